package share

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// The types of a share group's records, far above Kafka's own. docs/reference/formats/shares.md describes them.
const (
	groupType  = 1000
	memberType = 1001

	valueVersion = 0
)

var (
	recordTypes = []int16{groupType, memberType}
	groupKey    = group.RecordKey{Type: groupType}
)

// groupValue is the value of a group's own record.
type groupValue struct {
	Epoch       int32 `cbor:"1,keyasint"`
	TargetEpoch int32 `cbor:"2,keyasint"`
	// StoredTopics is set only on the way to and from the log.
	StoredTopics []topicValue `cbor:"3,keyasint,omitempty"`
}

type topicValue struct {
	ID         [16]byte `cbor:"1,keyasint"`
	Partitions int32    `cbor:"2,keyasint"`
}

// memberValue is the value of a member's record. Its assignment is not stored, as it can be made again.
type memberValue struct {
	Epoch         int32    `cbor:"1,keyasint"`
	PreviousEpoch int32    `cbor:"2,keyasint"`
	ClientID      string   `cbor:"3,keyasint"`
	ClientHost    string   `cbor:"4,keyasint"`
	Rack          *string  `cbor:"5,keyasint,omitempty"`
	Topics        []string `cbor:"6,keyasint"` // Sorted.
}

// values reads whatever a client may have sent: text that is not UTF-8, and as many topics as a request holds.
var values, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: 1<<31 - 1}.DecMode()

func encodeKey(groupID string, key group.RecordKey) []byte {
	return kbin.AppendString(kbin.AppendString(kbin.AppendInt16(nil, key.Type), groupID), key.Name)
}

func encodeValue(value any) []byte {
	encoded, _ := cbor.Marshal(value) // Numbers and strings cannot fail.
	return append(kbin.AppendInt16(nil, valueVersion), encoded...)
}

func check(r journal.Record) (string, group.RecordKey, error) {
	reader := kbin.Reader{Src: r.Key}
	recordType, id := reader.Int16(), reader.String()
	key := group.RecordKey{Type: recordType, Name: reader.String()}
	err := reader.Complete()
	if err == nil && r.Value != nil {
		err = newMembership(nil).read(key, r.Value)
	}
	if err != nil {
		return "", key, fmt.Errorf("decode a record of kind %d of group %q: %w", key.Type, id, err)
	}
	return id, key, nil
}

func (s *membership) read(key group.RecordKey, value []byte) error {
	if len(value) < 2 || binary.BigEndian.Uint16(value) != valueVersion {
		return errors.New("its value's version is unknown: this Tarn reads 0")
	}
	if key.Type == memberType {
		m := &member{id: key.Name}
		s.members[m.id] = m
		return values.Unmarshal(value[2:], &m.memberValue)
	}
	err := values.Unmarshal(value[2:], &s.groupValue)
	for _, t := range s.StoredTopics {
		s.topics[t.ID] = &topic{partitions: t.Partitions}
	}
	s.StoredTopics = nil
	return err
}

// resume takes the groups that have a record of their own.
func resume(host *group.Group) group.Membership {
	if host.Stored(groupKey) == nil {
		return nil
	}
	s := newMembership(host)
	for _, key := range host.StoredKeys(recordTypes) {
		if err := s.read(key, host.Stored(key)); err != nil {
			panic(fmt.Sprintf("share: cannot read a record a second time: %v", err))
		}
	}
	for _, m := range s.members {
		s.renewSession(m)
		m.assigned = []assignor.Partition{{Index: -1}} // No target is the same, so the member will be told of its next.
		s.outdated = true
	}
	return s
}

func (s *membership) touchGroup() { s.dirty[groupKey] = true }

func (s *membership) touchMember(id string) {
	s.dirty[group.RecordKey{Type: memberType, Name: id}] = true
}

func (s *membership) saveAndReply(ticket journal.Ticket, result any) {
	s.host.Save(s, func(err error) {
		if err != nil {
			result = nil
		}
		s.host.Reply(ticket, result, err)
	})
}

// TakeChanges implements group.Savable. The group's own record comes first, as it is what makes the group exist.
func (s *membership) TakeChanges() (records []journal.Record) {
	inOrder := func(a, b group.RecordKey) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name))
	}
	for _, key := range slices.SortedFunc(maps.Keys(s.dirty), inOrder) {
		if value := s.valueOf(key); !bytes.Equal(value, s.host.Stored(key)) {
			records = append(records, journal.Record{Key: encodeKey(s.host.ID, key), Value: value})
		}
	}
	clear(s.dirty)
	return records
}

// valueOf returns what a record should hold, which is nil if there should be none.
func (s *membership) valueOf(key group.RecordKey) []byte {
	if key.Type == groupType {
		value := s.groupValue
		for _, t := range s.sortedTopics() {
			value.StoredTopics = append(value.StoredTopics, topicValue(t))
		}
		return encodeValue(value)
	}
	if m := s.members[key.Name]; m != nil {
		return encodeValue(m.memberValue)
	}
	return nil
}

// Saved implements group.Savable.
func (s *membership) Saved() {}

// tombstones deletes all the records of a share group, last the one that makes it exist.
func tombstones(host *group.Group) (records []journal.Record) {
	for _, key := range slices.Backward(host.StoredKeys(recordTypes)) {
		records = append(records, journal.Record{Key: encodeKey(host.ID, key)})
	}
	return records
}
