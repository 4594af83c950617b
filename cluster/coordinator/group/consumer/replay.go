package consumer

import (
	"errors"
	"fmt"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/group/flexible"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

func check(r journal.Record) (string, group.RecordKey, error) {
	return records.Check(r, func(key group.RecordKey, value []byte) error { return newMembership(nil).read(key, value) })
}

// resume takes the groups that have a record of their epoch.
func resume(host *group.Group) group.Membership {
	if host.Stored(records.EpochKey()) == nil {
		return nil
	}
	c := newMembership(host)
	for _, key := range host.StoredKeys(records.Types) {
		if err := c.read(key, host.Stored(key)); err != nil {
			panic(fmt.Sprintf("group: cannot read a record a second time: %v", err))
		}
		c.dirty[key] = true // The next write deletes those that belong to nothing.
	}
	for _, member := range c.members {
		c.add(member)
		c.renewSession(member)
		if len(member.Revoking) > 0 {
			c.demandAction(member)
		}
	}
	return c
}

// read takes in one record. A member's own must be read before its others, and the member is in no
// tally until it is added.
func (c *membership) read(key group.RecordKey, value []byte) error {
	r, err := flexible.Open(value)
	if err != nil {
		return err
	}
	member := c.members[key.Name]
	if member == nil {
		member = newMember(group.Identity{MemberID: key.Name})
	}
	switch key.Type {
	case epochType:
		c.Epoch = r.Int32()
		r.Tags(flexible.Fields{
			0:             func(r *flexible.Reader) { c.topicsHash = r.Int64() },
			emptySinceTag: func(r *flexible.Reader) { c.emptySince = time.UnixMilli(r.Int64()) },
		})
	case targetEpochType:
		c.TargetEpoch = r.Int32()
		r.Tags(flexible.Fields{0: func(r *flexible.Reader) { c.AssignedAt = time.UnixMilli(r.Int64()) }})
	case patternType:
		topics, _, resolvedAt := sortedSet(r.Texts()), r.Int64(), time.UnixMilli(r.Int64())
		c.patterns[key.Name] = &pattern{users: group.Counts[acl.Client]{}, topics: topics, resolvedAt: resolvedAt}
		r.Tags(nil)
	case memberType:
		member.readDescription(r)
		c.members[key.Name] = member
	case memberTargetType:
		member.Target = readPartitions(r, 0).Sorted()
		r.Tags(nil)
	case memberAssignmentType:
		member.ReadProgress(r)
		member.Assigned, member.Revoking = readPartitions(r, member.Epoch), readPartitions(r, member.Epoch)
		r.Tags(nil)
	}
	return r.Finish()
}

func (m *member) readDescription(r *flexible.Reader) {
	m.InstanceID, m.rack = r.CompactNullableString(), r.CompactNullableString()
	m.clientID, m.clientHost, m.topics = r.CompactString(), r.CompactString(), sortedSet(r.Texts())
	if regex := r.CompactNullableString(); regex != nil {
		m.regex = *regex
	}
	m.rebalanceTimeout, m.assignor = r.Millis(), r.CompactNullableString()
	r.Tags(flexible.Fields{0: func(r *flexible.Reader) {
		if present := r.Int8() > 0; !present {
			return
		}
		m.classic = &classicTerms{sessionTimeout: r.Millis()}
		for range r.CompactArrayLen() {
			protocol := group.Protocol{Name: r.CompactString(), Metadata: r.CompactBytes()}
			m.classic.protocols = append(m.classic.protocols, protocol)
			r.Tags(nil)
		}
		r.Tags(nil)
		if len(m.classic.protocols) == 0 {
			r.Fail(errors.New("a classic member has no protocol"))
		}
	}})
}

// readPartitions reads a set of partitions. Those that have no epoch of their own get the one given.
func readPartitions(r *flexible.Reader, epoch int32) epochs.Holdings {
	set := epochs.Holdings{}
	for range r.CompactArrayLen() {
		topic := r.Uuid()
		var listed []assignor.Partition
		for range r.CompactArrayLen() {
			p := assignor.Partition{Topic: topic, Index: r.Int32()}
			listed, set[p] = append(listed, p), epoch
		}
		r.Tags(flexible.Fields{0: func(r *flexible.Reader) {
			for i := range min(int(r.CompactArrayLen()), len(listed)) {
				set[listed[i]] = r.Int32()
			}
		}})
	}
	return set
}
