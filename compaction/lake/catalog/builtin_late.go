package catalog

import (
	"context"
	"errors"
	"fmt"

	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/storage/object"
)

// checkNotLate refuses an engine's commit that makes a snapshot, or points a branch at one, whose rows lack the
// values of a widened column. The error is ErrInvalid, since sending the same files again cannot help.
func (b *Builtin) checkNotLate(ctx context.Context, base, next *Table) error {
	retired, err := RetiredFields(next)
	if err != nil {
		return invalid(err)
	}
	if len(retired) == 0 {
		return nil
	}
	widened := retired[len(retired)-1].Sequence
	known := map[int64]bool{}
	for _, s := range base.Snapshots() {
		known[s.SnapshotID] = true
	}
	for _, s := range next.Snapshots() {
		if known[s.SnapshotID] {
			continue
		}
		var since int64
		if s.ParentSnapshotID != nil {
			if parent := next.SnapshotByID(*s.ParentSnapshotID); parent != nil && parent.SequenceNumber >= widened {
				since = parent.SequenceNumber
			}
		}
		advice := "load the table again, and write the rows anew"
		if err := b.checkFiles(ctx, next, retired, &s, since, advice); err != nil {
			return err
		}
	}
	// Engines read a branch with the current schema, and main too after a rollback. A tag has its snapshot's.
	for name, ref := range next.Refs() {
		head, before := next.SnapshotByID(ref.SnapshotID), base.SnapshotByName(name)
		moved := before == nil || before.SnapshotID != ref.SnapshotID
		if ref.SnapshotRefType == ice.BranchRef && moved && head != nil && head.SequenceNumber < widened {
			advice := "start the branch from a later snapshot, or make a tag"
			if name == ice.MainBranch {
				advice = rollbackAdvice(next, head, widened)
			}
			if err := b.checkFiles(ctx, next, retired, head, 0, advice); err != nil {
				return err
			}
		}
	}
	return nil
}

// rollbackAdvice says what to do in place of making a snapshot from before a widening current.
func rollbackAdvice(table *Table, wanted *ice.Snapshot, widened int64) string {
	earliest := "a snapshot since the widening"
	for _, s := range table.Snapshots() {
		if s.SequenceNumber == widened {
			earliest = fmt.Sprintf("snapshot %d, which widened it", s.SnapshotID)
		}
	}
	return fmt.Sprintf("roll back no further than to %s, or read snapshot %d by time travel and write its rows back",
		earliest, wanted.SnapshotID)
}

func (b *Builtin) checkFiles(
	ctx context.Context, table *Table, retired []Retired, snapshot *ice.Snapshot, since int64, advice string,
) error {
	late, err := b.warehouse.LateFiles(ctx, table, retired, snapshot, since)
	if errors.Is(err, ErrOutside) || errors.Is(err, object.ErrNotFound) {
		return invalid(err)
	}
	if err != nil || len(late) == 0 {
		return err
	}
	if late[0].Mapped && snapshot.SequenceNumber > retired[len(retired)-1].Sequence {
		advice = "if it has the column's new type, remove the table's property " + ice.DefaultNameMappingKey +
			", which has the old column's id, and add the file again"
	}
	return invalid(fmt.Errorf("the column %s of %s has been widened, and %s was written for the column as it was "+
		"before, so queries would miss its values: %s", late[0].Column, table.Name, late[0].Location, advice))
}

// checkNoNewBranch refuses the writer's commit that retires fields, if a branch has been made since the
// writer looked for one. No requirement can say that a table has no other branch.
func checkNoNewBranch(base, next ice.Metadata) error {
	if base.Properties()[RetiredKey] == next.Properties()[RetiredKey] {
		return nil
	}
	if name, found := SideBranch(next); found {
		return fmt.Errorf("%w: the branch %.100q was made during a widening", ErrConflict, name)
	}
	return nil
}

// SideBranch returns one of a table's branches other than main, if it has any.
func SideBranch(table ice.Metadata) (name string, found bool) {
	for name, ref := range table.Refs() {
		if ref.SnapshotRefType == ice.BranchRef && name != ice.MainBranch {
			return name, true
		}
	}
	return "", false
}
