package uploader

import (
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// bookmark is where the last regular round stood when it gave way to a commit. It is zero if it did not.
type bookmark struct {
	// unfinished has the partitions that had more to upload, and next is the one whose turn it was.
	unfinished map[metadata.PartitionID]bool
	next       metadata.PartitionID
}

// leave takes the cursors that have more to upload, in the order of their turns. There must be some.
func (b *bookmark) leave(waiting []*cursor) {
	b.unfinished, b.next = map[metadata.PartitionID]bool{}, waiting[0].ID
	for _, c := range waiting {
		b.unfinished[c.ID] = true
	}
}

// take clears the bookmark. It rotates sorted cursors to begin with the one whose turn it was, so that the last do not starve.
func (b *bookmark) take(cursors []*cursor) []*cursor {
	at, _ := slices.BinarySearchFunc(cursors, b.next, func(c *cursor, id metadata.PartitionID) int { return metadata.ComparePartitions(c.ID, id) })
	*b = bookmark{}
	return slices.Concat(cursors[at:], cursors[:at])
}
