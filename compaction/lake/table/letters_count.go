package table

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// recountInterval is how long a table that makes no dead letters trusts that its dead-letter table is empty.
const recountInterval = time.Minute

// Letters says what a dead-letter table holds.
type Letters struct {
	// Count is its rows. It falls when they are retried, and when an engine deletes them.
	Count int64
	// Reason is that of the topic's latest dead letter, while Count is above 0. It may quote the record.
	Reason string
}

// letterTally is the last count of a dead-letter table.
type letterTally struct {
	Letters
	at       time.Time
	snapshot int64 // The one that was counted.
	made     int64 // The cursor's DeadLetters at the time.
}

// countLetters returns what the dead-letter table holds, given the topic's cursor. t.turn is held.
func (t *Table) countLetters(ctx context.Context, source Source, cursor Cursor) (*Letters, error) {
	last := t.tally
	if last.Count == 0 && last.made == cursor.DeadLetters && time.Since(last.at) < recountInterval {
		return &Letters{}, nil
	}
	table, err := t.openLetters(ctx)
	if err != nil {
		return nil, err
	}
	next := letterTally{at: time.Now(), made: cursor.DeadLetters}
	if table != nil && table.CurrentSnapshot() != nil {
		next.Letters, next.snapshot = last.Letters, table.CurrentSnapshot().SnapshotID
	}
	if next.snapshot != 0 && next.snapshot != last.snapshot {
		next.Count, err = t.countRows(ctx, table)
		next.Reason = ""
		if err == nil && next.Count > 0 && cursor.Reason == "" {
			next.Reason, err = t.lastReason(ctx, table, source)
		}
		if err != nil {
			return nil, fmt.Errorf("count the dead letters in %s: %w", table.Name, err)
		}
	}
	if next.Count > 0 && cursor.Reason != "" {
		next.Reason = cursor.Reason
	}
	t.tally = next
	return &next.Letters, nil
}

// countRows reads no data file but those from which engines have deleted rows.
func (l Lake) countRows(ctx context.Context, table *catalog.Table) (count int64, err error) {
	manifests, err := table.CurrentSnapshot().Manifests(l.Warehouse.Files(ctx, table.Location()))
	if err != nil {
		return 0, err
	}
	hasDeletes := false
	for _, manifest := range manifests {
		hasDeletes = hasDeletes || manifest.ManifestContent() != iceberg.ManifestContentData
		count += manifest.AddedRows() + manifest.ExistingRows()
	}
	if !hasDeletes {
		return count, nil
	}
	files, err := l.planScan(ctx, table, iceberg.AlwaysTrue{})
	if err != nil {
		return 0, err
	}
	count = 0
	for _, file := range files {
		if file.deleteFiles() == 0 {
			count += file[0].File.Count()
			continue
		}
		err := l.eachBatch(ctx, table, file, []string{offsetColumn}, func(rows arrow.RecordBatch) bool {
			count += rows.NumRows()
			return true
		})
		if err != nil {
			return 0, err
		}
	}
	return count, nil
}

// lastReason stands in for a cursor that has no reason, as those of Tarn's first release. It looks in the
// newest file, and only at the topic's own letters, since others' are not for this topic's readers.
func (l Lake) lastReason(ctx context.Context, table *catalog.Table, source Source) (reason string, err error) {
	files, err := l.planScan(ctx, table, iceberg.AlwaysTrue{})
	if err != nil || len(files) == 0 {
		return "", err
	}
	id, newest := source.ID.String(), files[len(files)-1]
	err = l.eachBatch(ctx, table, newest, []string{topicIDColumn, reasonColumn}, func(rows arrow.RecordBatch) bool {
		ids, hasIDs := columnOf[array.StringLike](rows, topicIDColumn)
		reasons, hasReasons := columnOf[array.StringLike](rows, reasonColumn)
		for i := 0; hasIDs && hasReasons && i < ids.Len(); i++ {
			if ids.Value(i) == id {
				reason = strings.Clone(reasons.Value(i))
			}
		}
		return true
	})
	return reason, err
}
