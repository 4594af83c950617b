package metadata_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// noting returns a function that adds a note to a diskless partition, and returns all its notes.
func noting(t *testing.T) func(metadata.RetentionNote) *metadata.RetentionNotes {
	partitions := []*metadata.Partition{{Leader: metadata.NoNode}}
	topic := &metadata.Topic{ID: only.Topic, Diskless: true, Partitions: partitions}
	image := metadata.NewImage(metadata.Globals{RaisedFormat: metadata.Format2}, nil, []*metadata.Topic{topic})
	return func(note metadata.RetentionNote) *metadata.RetentionNotes {
		record := &metadata.NoteRetention{Notes: []metadata.PartitionNote{{Partition: only, Note: note}}}
		next, _, err := image.Apply(1, record)
		require.NoError(t, err)
		image = next
		return image.NotesOf(only)
	}
}

func TestALongHoldIsNotedInFewEntriesThatAreNeverEarly(t *testing.T) {
	const checks = 2016 // A week of them, five minutes apart. Each finds one more offset overdue.
	add := noting(t)
	var notes *metadata.RetentionNotes
	for check := int64(1); check <= checks; check++ {
		notes = add(metadata.RetentionNote{Overdue: metadata.Overdue{End: batch.Offset(check), SinceMs: check}})
	}
	require.Len(t, notes.Overdue, 64)
	for offset := range int64(checks) {
		late := notes.OverdueSince(batch.Offset(offset)) - (offset + 1)
		require.GreaterOrEqual(t, late, int64(0))
		require.LessOrEqual(t, late, int64(checks/30))
	}

	again := add(metadata.RetentionNote{Overdue: metadata.Overdue{End: checks, SinceMs: 2 * checks}})
	require.Same(t, notes, again, "a later look does not restart the count")
	notes = add(metadata.RetentionNote{Start: checks, Overdue: metadata.Overdue{End: checks + 1, SinceMs: 5}})
	require.Equal(t, []metadata.Overdue{{End: checks + 1, SinceMs: 5}}, notes.Overdue)
}

func TestBlanksThatTouchAreJoinedAndOnlyTheLastAreKept(t *testing.T) {
	add := noting(t)
	add(metadata.RetentionNote{Blank: metadata.Blank{From: 7, To: 9}})
	add(metadata.RetentionNote{Blank: metadata.Blank{From: 2, To: 3}})
	notes := add(metadata.RetentionNote{Blank: metadata.Blank{From: 9, To: 12}})
	require.Equal(t, []metadata.Blank{{From: 2, To: 3}, {From: 7, To: 12}}, notes.Blanks)
	require.EqualValues(t, 4, notes.BlankOffsets(0, 10))
	require.Zero(t, notes.BlankOffsets(11, 8), "a group that is past the start")

	for from := batch.Offset(20); from < 200; from += 2 {
		notes = add(metadata.RetentionNote{Blank: metadata.Blank{From: from, To: from + 1}})
	}
	require.Len(t, notes.Blanks, 8)
	require.EqualValues(t, 1, notes.BlankOffsets(198, 199))
}
