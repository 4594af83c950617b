package consumer

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// touch marks the records of these types and this name as changed.
func (c *membership) touch(name string, types ...int16) {
	for _, recordType := range types {
		c.dirty[group.RecordKey{Type: recordType, Name: name}] = true
	}
}

// save is group.Group's Save, after raising the epoch if members have changed.
func (c *membership) save(done func(error)) {
	if c.outdated {
		c.refresh()
	}
	c.host.Save(c, done)
}

func (c *membership) saveAndReply(ticket journal.Ticket, result any) {
	c.save(func(err error) {
		if err != nil {
			result = nil
		}
		c.host.Reply(ticket, result, err)
	})
}

// TakeChanges implements group.Savable. The epoch comes before the target that it calls for, and members
// go before others gain from that. A new group is the exception. Its epoch comes last, as that record is
// what makes it exist.
func (c *membership) TakeChanges() (records []journal.Record) {
	founding := c.host.Stored(epochKey) == nil
	if founding {
		for _, key := range c.host.StoredKeys(recordTypes) { // Left by a change of kind that was cut short.
			c.dirty[key] = true
		}
		delete(c.dirty, epochKey)
	}
	if len(c.dirty) == 0 && !founding {
		return nil
	}
	for _, key := range slices.SortedFunc(maps.Keys(c.dirty), inWritingOrder) {
		if record := c.record(key); !bytes.Equal(record.Value, c.host.Stored(key)) {
			records = append(records, record)
		}
	}
	clear(c.dirty)
	if founding {
		records = append(records, c.record(epochKey), group.ClassicTombstone(c.host.ID))
	}
	return records
}

func inWritingOrder(a, b group.RecordKey) int {
	byType := cmp.Compare(slices.Index(recordTypes, a.Type), slices.Index(recordTypes, b.Type))
	return cmp.Or(byType, cmp.Compare(a.Name, b.Name))
}

// tombstones deletes all the records of a consumer group, first the one that makes it exist.
func tombstones(host *group.Group) (records []journal.Record) {
	for _, key := range host.StoredKeys(recordTypes) {
		records = append(records, journal.Record{Key: encodeKey(host.ID, key)})
	}
	return records
}
