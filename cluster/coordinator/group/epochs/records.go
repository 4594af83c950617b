package epochs

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/flexible"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// Records describes the records in which one kind of group is stored. A key is a type and the group's
// id, and in most types then a name.
type Records struct {
	// Types is in the order in which changes are written, so that a write may be cut anywhere. The first is
	// that of the group's epoch, which makes the group exist. It comes before the target that it calls for,
	// and members go before others gain from that.
	Types []int16
	// Single lists the types of which a group has one record, whose key has no name.
	Single []int16
}

// EpochKey names the record that makes a group one of this kind.
func (r Records) EpochKey() group.RecordKey { return group.RecordKey{Type: r.Types[0]} }

func (r Records) encodeKey(groupID string, key group.RecordKey) []byte {
	encoded := kbin.AppendString(kbin.AppendInt16(nil, key.Type), groupID)
	if !slices.Contains(r.Single, key.Type) {
		encoded = kbin.AppendString(encoded, key.Name)
	}
	return encoded
}

// ReadFields takes in the fields of one record's value, which follow its version.
type ReadFields func(group.RecordKey, *flexible.Reader)

func (read ReadFields) decode(key group.RecordKey, value []byte) error {
	fields, err := flexible.Open(value)
	if err != nil {
		return err
	}
	read(key, fields)
	return fields.Finish()
}

// Replay reads all that the log has of a group, which Check has passed. It marks every record as dirty, so that the
// next write deletes those that belong to nothing.
func (r Records) Replay(host *group.Group, dirty Dirty, read ReadFields) {
	for _, key := range host.StoredKeys(r.Types) {
		if err := read.decode(key, host.Stored(key)); err != nil {
			panic(fmt.Sprintf("group: cannot read a record a second time: %v", err))
		}
		dirty[key] = true
	}
}

// Check is a group.Kind's Check. It fails on a record that cannot be read.
func (r Records) Check(record journal.Record, read ReadFields) (string, group.RecordKey, error) {
	reader := kbin.Reader{Src: record.Key}
	key, id := group.RecordKey{Type: reader.Int16()}, reader.String()
	if !slices.Contains(r.Single, key.Type) {
		key.Name = reader.String()
	}
	if err := reader.Complete(); err != nil {
		return "", key, fmt.Errorf("decode a key of kind %d: %w", key.Type, err)
	}
	if record.Value != nil {
		if err := read.decode(key, record.Value); err != nil {
			return "", key, fmt.Errorf("decode a record of kind %d of group %q: %w", key.Type, id, err)
		}
	}
	return id, key, nil
}

// Tombstones deletes all the records of a group, first the one that makes it exist.
func (r Records) Tombstones(host *group.Group) (records []journal.Record) {
	for _, key := range slices.SortedFunc(slices.Values(host.StoredKeys(r.Types)), r.inWritingOrder) {
		records = append(records, journal.Record{Key: r.encodeKey(host.ID, key)})
	}
	return records
}

// Dirty is the records of a group that may differ from the log's.
type Dirty map[group.RecordKey]bool

// Touch marks the records of these types and this name as changed.
func (d Dirty) Touch(name string, types ...int16) {
	for _, recordType := range types {
		d[group.RecordKey{Type: recordType, Name: name}] = true
	}
}

// TakeChanges is a group.Savable's TakeChanges, given a function that returns a record's value as it should be,
// or nil if there should be none. A new group's epoch comes last, as that record is what makes it exist.
func (r Records) TakeChanges(host *group.Group, dirty Dirty, valueOf func(group.RecordKey) []byte) (records []journal.Record) {
	record := func(key group.RecordKey) journal.Record {
		return journal.Record{Key: r.encodeKey(host.ID, key), Value: valueOf(key)}
	}
	founding := host.Stored(r.EpochKey()) == nil
	if founding {
		for _, key := range host.StoredKeys(r.Types) { // Left by a change of kind that was cut short.
			dirty[key] = true
		}
		delete(dirty, r.EpochKey())
	}
	if len(dirty) == 0 && !founding {
		return nil
	}
	for _, key := range slices.SortedFunc(maps.Keys(dirty), r.inWritingOrder) {
		if changed := record(key); !bytes.Equal(changed.Value, host.Stored(key)) {
			records = append(records, changed)
		}
	}
	clear(dirty)
	if founding {
		records = append(records, record(r.EpochKey()), group.ClassicTombstone(host.ID))
	}
	return records
}

func (r Records) inWritingOrder(a, b group.RecordKey) int {
	byType := cmp.Compare(slices.Index(r.Types, a.Type), slices.Index(r.Types, b.Type))
	return cmp.Or(byType, cmp.Compare(a.Name, b.Name))
}
