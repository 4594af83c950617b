package table

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/current"
	"github.com/tarnlog/tarn/storage/batch"
)

// Cursor is how much of one topic a table has taken in.
type Cursor struct {
	Topic string `json:"topic"`
	// Offsets has, for each partition, the next offset to read.
	Offsets []batch.Offset `json:"offsets"`
	// Era is the raft index of the last recovery that the offsets take account of.
	Era uint64 `json:"era,omitempty"`

	Rows        int64 `json:"rows"`
	DeadLetters int64 `json:"dead-letters"`
	// Reason is why a record was last refused, and Moved counts the dead letters that retries made rows of.
	Reason string `json:"reason,omitempty"`
	Moved  int64  `json:"moved,omitempty"`
	// RestValues counts the values that were put in a _rest, as no column holds them.
	RestValues int64 `json:"rest-values,omitempty"`
	// Lost counts the offsets that were deleted before they were read.
	Lost int64 `json:"lost"`
	// Truncated is the last truncation, and Unfilled counts the unavailable values that no earlier row had.
	Truncated *current.Origin `json:"truncated,omitempty"`
	Unfilled  int64           `json:"unfilled,omitempty"`
}

// anchor is the snapshot in which a cursor last moved. Properties are not rolled back with snapshots,
// so the cursors are true only while the table descends from it.
type anchor struct {
	Snapshot int64 `json:"snapshot"`
	Sequence int64 `json:"sequence"`
}

// property decodes one of our properties, if the table has it.
func property(table *catalog.Table, key string, into any) (found bool, err error) {
	text, found := table.Properties()[key]
	if !found {
		return false, nil
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return false, fmt.Errorf("%w: the property %s of %s cannot be read: %w", ErrStopped, key, table.Name, err)
	}
	return true, nil
}

// cursorOf returns where a table goes on reading a source, before any loss is counted.
func cursorOf(table *catalog.Table, source Source) (Cursor, error) {
	cursor := Cursor{Era: source.Era}
	found := false
	if table != nil {
		var stored Cursor
		var err error
		if found, err = property(table, cursorKey+source.ID.String(), &stored); err != nil {
			return cursor, err
		} else if found {
			cursor = stored
		}
	}
	for p := len(cursor.Offsets); p < len(source.Partitions); p++ {
		var begin batch.Offset // A partition that was added is owed from its beginning.
		if !found && p < len(source.Owed) {
			begin = min(source.Owed[p], source.Partitions[p].Start)
		}
		cursor.Offsets = append(cursor.Offsets, begin)
	}
	if cursor.Era < source.Era && source.Rewind != nil {
		for p := range cursor.Offsets {
			var end batch.Offset
			if p < len(source.Rewind) {
				end = source.Rewind[p]
			}
			cursor.Offsets[p] = min(cursor.Offsets[p], end)
		}
	}
	cursor.Topic, cursor.Era = cmp.Or(source.Topic, cursor.Topic), max(cursor.Era, source.Era)
	return cursor, nil
}

// storedOffsets returns a topic's offsets as the table has them, or nil.
func storedOffsets(table *catalog.Table, topic metadata.TopicID) []batch.Offset {
	var stored Cursor
	_, _ = property(table, cursorKey+topic.String(), &stored) // cursorOf has reported what is wrong with it.
	return stored.Offsets
}

// MadeByTarn tells a topic's table, or its dead-letter table, from an engine's.
func MadeByTarn(table *catalog.Table) bool { return table.Properties()[formatKey] != "" }

// Topics lists the topics whose records a table has taken in, deleted ones included.
func Topics(table *catalog.Table) (topics []string) {
	for key := range table.Properties() {
		var cursor Cursor
		if strings.HasPrefix(key, cursorKey) {
			_, _ = property(table, key, &cursor) // One that cannot be read names no topic.
		}
		if cursor.Topic != "" {
			topics = append(topics, cursor.Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// Origins returns the topics whose records a table and its dead-letter table hold. foreign says that
// one of the two holds what no cursor accounts for. Tables that do not exist hold nothing.
func (l Lake) Origins(ctx context.Context, name string) (topics []string, foreign bool, err error) {
	records, err := l.loadIfAny(ctx, name)
	if err != nil {
		return nil, false, err
	}
	letters, err := l.loadIfAny(ctx, name+metadata.DeadLetterSuffix)
	if err != nil || records == nil {
		return nil, letters != nil, err
	}
	foreign = records.Properties()[formatKey] != recordsFormat || letters != nil && letters.Properties()[formatKey] != lettersFormat
	for key := range records.Properties() {
		if strings.HasPrefix(key, cursorKey) {
			var cursor Cursor
			_, unreadable := property(records, key, &cursor)
			topics, foreign = append(topics, cursor.Topic), foreign || unreadable != nil
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics), foreign, nil
}

func (l Lake) loadIfAny(ctx context.Context, name string) (*catalog.Table, error) {
	table, err := l.Catalog.Load(ctx, catalog.ParseName(name))
	if errors.Is(err, catalog.ErrNoTable) || errors.Is(err, catalog.ErrNoNamespace) {
		return nil, nil
	}
	return table, err
}

// checkAnchor refuses a table that was rolled back to before its cursors. Where the snapshots that
// would tell have expired, it trusts the table.
func checkAnchor(table *catalog.Table) error {
	var a anchor
	if found, err := property(table, anchorKey, &a); !found {
		return err
	}
	for s := table.CurrentSnapshot(); s != nil && s.SequenceNumber >= a.Sequence; s = parentOf(table, s) {
		// Some catalogs forget that a snapshot had a parent once that has expired.
		expired := parentOf(table, s) == nil && (s.ParentSnapshotID != nil || table.SnapshotByID(a.Snapshot) == nil)
		if s.SnapshotID == a.Snapshot || expired {
			return nil
		}
	}
	return fmt.Errorf("%w: the table %s was rolled back to before snapshot %d, and lacks rows that its cursors have passed: "+
		"make that snapshot current again, remove the table's property %s to go on without those rows, or drop the table to have it rebuilt",
		ErrStopped, table.Name, a.Snapshot, anchorKey)
}

func parentOf(table ice.Metadata, s *ice.Snapshot) *ice.Snapshot {
	if s.ParentSnapshotID == nil {
		return nil
	}
	return table.SnapshotByID(*s.ParentSnapshotID)
}
