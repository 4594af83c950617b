package consumer

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

func check(r journal.Record) (string, group.RecordKey, error) {
	reader := kbin.Reader{Src: r.Key}
	key, id := group.RecordKey{Type: reader.Int16()}, reader.String()
	if named(key) {
		key.Name = reader.String()
	}
	if err := reader.Complete(); err != nil {
		return "", key, fmt.Errorf("decode a key of kind %d: %w", key.Type, err)
	}
	if r.Value != nil {
		if err := newMembership(nil).read(key, r.Value); err != nil {
			return "", key, fmt.Errorf("decode a record of kind %d of group %q: %w", key.Type, id, err)
		}
	}
	return id, key, nil
}

// resume takes the groups that have a record of their epoch.
func resume(host *group.Group) group.Membership {
	if host.Stored(epochKey) == nil {
		return nil
	}
	c := newMembership(host)
	for _, key := range host.StoredKeys(recordTypes) {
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
	r := &valueReader{Reader: kbin.Reader{Src: value}}
	if version := r.Int16(); version != 0 {
		return fmt.Errorf("value version %d is unknown: this Tarn reads 0", version)
	}
	member := c.members[key.Name]
	if member == nil {
		member = newMember(group.Identity{MemberID: key.Name})
	}
	switch key.Type {
	case epochType:
		c.Epoch = r.Int32()
		r.tags(map[uint32]func(*valueReader){
			0:             func(r *valueReader) { c.topicsHash = r.Int64() },
			emptySinceTag: func(r *valueReader) { c.emptySince = time.UnixMilli(r.Int64()) },
		})
	case targetEpochType:
		c.TargetEpoch = r.Int32()
		r.tags(map[uint32]func(*valueReader){0: func(r *valueReader) { c.AssignedAt = time.UnixMilli(r.Int64()) }})
	case patternType:
		topics, _, resolvedAt := r.texts(), r.Int64(), time.UnixMilli(r.Int64())
		c.patterns[key.Name] = &pattern{users: group.Counts[acl.Client]{}, topics: topics, resolvedAt: resolvedAt}
		r.tags(nil)
	case memberType:
		member.readDescription(r)
		c.members[key.Name] = member
	case memberTargetType:
		member.Target = r.partitions(0).Sorted()
		r.tags(nil)
	case memberAssignmentType:
		member.Epoch, member.PreviousEpoch, member.Awaiting = r.Int32(), r.Int32(), r.Int8() != memberStable
		member.Assigned, member.Revoking = r.partitions(member.Epoch), r.partitions(member.Epoch)
		r.tags(nil)
	}
	return errors.Join(r.Complete(), r.err)
}

func (m *member) readDescription(r *valueReader) {
	m.InstanceID, m.rack = r.CompactNullableString(), r.CompactNullableString()
	m.clientID, m.clientHost, m.topics = r.CompactString(), r.CompactString(), r.texts()
	if regex := r.CompactNullableString(); regex != nil {
		m.regex = *regex
	}
	m.rebalanceTimeout, m.assignor = r.millis(), r.CompactNullableString()
	r.tags(map[uint32]func(*valueReader){0: func(r *valueReader) {
		if present := r.Int8() > 0; !present {
			return
		}
		m.classic = &classicTerms{sessionTimeout: r.millis()}
		for range r.CompactArrayLen() {
			protocol := group.Protocol{Name: r.CompactString(), Metadata: r.CompactBytes()}
			m.classic.protocols = append(m.classic.protocols, protocol)
			r.tags(nil)
		}
		r.tags(nil)
		if len(m.classic.protocols) == 0 {
			r.err = errors.New("a classic member has no protocol")
		}
	}})
}

type valueReader struct {
	kbin.Reader
	err error // From a tagged field.
}

func (r *valueReader) millis() time.Duration { return time.Duration(r.Int32()) * time.Millisecond }

func (r *valueReader) texts() (texts []string) {
	for range r.CompactArrayLen() {
		texts = append(texts, r.CompactString())
	}
	return sortedSet(texts)
}

// tags reads the tagged fields that are known, and skips the others.
func (r *valueReader) tags(known map[uint32]func(*valueReader)) {
	for count := r.Uvarint(); count > 0 && r.Ok(); count-- {
		read, field := known[r.Uvarint()], &valueReader{}
		field.Src = r.Span(int(r.Uvarint()))
		if read != nil {
			read(field)
			r.err = errors.Join(r.err, field.Complete(), field.err)
		}
	}
}

// partitions reads a set of partitions. Those that have no epoch of their own get the one given.
func (r *valueReader) partitions(epoch int32) epochs.Holdings {
	set := epochs.Holdings{}
	for range r.CompactArrayLen() {
		topic := r.Uuid()
		var listed []assignor.Partition
		for range r.CompactArrayLen() {
			p := assignor.Partition{Topic: topic, Index: r.Int32()}
			listed, set[p] = append(listed, p), epoch
		}
		r.tags(map[uint32]func(*valueReader){0: func(r *valueReader) {
			for i := range min(int(r.CompactArrayLen()), len(listed)) {
				set[listed[i]] = r.Int32()
			}
		}})
	}
	return set
}
