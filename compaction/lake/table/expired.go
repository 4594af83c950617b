package table

import (
	"context"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// onlyNewFilesKey marks, in its summary, a snapshot whose every file and manifest is either its
// parent's or was never in the table before. An engine's snapshot may bring an old file back.
const onlyNewFilesKey = "tarn.only-new-files"

func onlyNewFiles() iceberg.Properties { return iceberg.Properties{onlyNewFilesKey: "true"} }

// hasOnlyNewFiles holds only for snapshots that Tarn has made.
func hasOnlyNewFiles(s *ice.Snapshot) bool {
	return s.Summary != nil && s.Summary.Properties[onlyNewFilesKey] != ""
}

// deleteExpiredFiles deletes the files that the expired snapshots reach and the remaining ones do not.
func (l Lake) deleteExpiredFiles(ctx context.Context, before, after *catalog.Table, expired []int64) error {
	var lastExpired int64
	for _, id := range expired {
		lastExpired = max(lastExpired, before.SnapshotByID(id).SequenceNumber)
	}
	// Reading every remaining snapshot would take two requests for each. One that adds only new files,
	// and is later than all that expired, shares no file with those that its parent does not share too.
	remaining := someSnapshots{Metadata: after.Metadata}
	for _, s := range after.Snapshots() {
		if !hasOnlyNewFiles(&s) || s.SequenceNumber <= lastExpired || parentOf(after, &s) == nil {
			remaining.snapshots = append(remaining.snapshots, s)
		}
	}
	removal := ice.NewRemoveSnapshotsUpdate(expired, true)
	return removal.PostCommit(ctx, l.draft(before).table(), l.view(after.Name, remaining, nil))
}

// someSnapshots is a table that lists only some of its snapshots.
type someSnapshots struct {
	ice.Metadata
	snapshots []ice.Snapshot
}

func (s someSnapshots) Snapshots() []ice.Snapshot { return s.snapshots }
