package catalog

import (
	"fmt"
	"time"

	ice "github.com/apache/iceberg-go/table"
)

// maxSnapshotLag is how much older than a table's last change Iceberg lets a new snapshot be.
const maxSnapshotLag = time.Minute

// checkFresh refuses with ErrConflict a snapshot that a commit to another branch has overtaken. No
// requirement guards the counters that all branches share, and the engine succeeds if it tries again.
func checkFresh(base ice.Metadata, updates []ice.Update) error {
	for _, update := range updates {
		if update.Action() != ice.UpdateAddSnapshot {
			continue
		}
		var added struct{ Snapshot *ice.Snapshot }
		if err := DecodeUpdate(update, &added); err != nil {
			return invalid(err)
		}
		if added.Snapshot == nil {
			continue
		}
		if err := checkSnapshotFresh(base, added.Snapshot); err != nil {
			return fmt.Errorf("%w: %w", ErrConflict, err)
		}
	}
	return nil
}

func checkSnapshotFresh(base ice.Metadata, s *ice.Snapshot) error {
	least := base.LastSequenceNumber() + 1
	if s.ParentSnapshotID == nil { // It replaces all the rows, so it may share the last one's number.
		least--
	}
	switch {
	case base.Version() >= 2 && s.SequenceNumber < least:
		return fmt.Errorf("the snapshot has the sequence number %d, and the table has reached %d",
			s.SequenceNumber, base.LastSequenceNumber())
	case base.Version() >= 3 && s.FirstRowID != nil && *s.FirstRowID < base.NextRowID():
		return fmt.Errorf("the snapshot's first row id is %d, and the table has reached %d", *s.FirstRowID, base.NextRowID())
	case s.TimestampMs < base.LastUpdatedMillis()-maxSnapshotLag.Milliseconds():
		return fmt.Errorf("the snapshot's time, %d ms, is over a minute before the table's last change, at %d ms",
			s.TimestampMs, base.LastUpdatedMillis())
	}
	return nil
}
