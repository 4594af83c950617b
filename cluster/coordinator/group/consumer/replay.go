package consumer

import (
	"errors"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/group/flexible"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

func check(r journal.Record) (string, group.RecordKey, error) {
	return records.Check(r, newMembership(nil).read)
}

// resume takes the groups that have a record of their epoch.
func resume(host *group.Group) group.Membership {
	if host.Stored(records.EpochKey()) == nil {
		return nil
	}
	c := newMembership(host)
	records.Replay(host, c.dirty, c.read)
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
func (c *membership) read(key group.RecordKey, r *flexible.Reader) {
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
		c.ReadTargetEpoch(r)
	case patternType:
		topics, _, resolvedAt := sortedSet(r.Texts()), r.Int64(), time.UnixMilli(r.Int64())
		c.patterns[key.Name] = &pattern{users: group.Counts[acl.Client]{}, topics: topics, resolvedAt: resolvedAt}
		r.Tags(nil)
	case memberType:
		member.readDescription(r)
		c.members[key.Name] = member
	case memberTargetType:
		member.ReadTarget(r, readPartitions)
	case memberAssignmentType:
		member.ReadAssignment(r, readPartitions)
	}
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
