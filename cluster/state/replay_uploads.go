package state

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

// A recovery finds uploads that the restored state does not know. Some were committed, and some were attempts that
// failed. That makes no difference, since both hold only committed records. It takes the longest chain of them that
// continues each body.

// uploadedRange is one range of such an upload.
type uploadedRange struct {
	upload *sequencer.Upload
	sequencer.Uploaded
}

func rangesOf(uploads []*sequencer.Upload) map[metadata.PartitionID][]uploadedRange {
	ranges := map[metadata.PartitionID][]uploadedRange{}
	for _, upload := range uploads {
		for _, r := range upload.Ranges {
			ranges[r.Leader.Partition] = append(ranges[r.Leader.Partition], uploadedRange{upload, r})
		}
	}
	return ranges
}

// redoAllUploads is for the partitions that are classic when the journal ends.
func (r *replay) redoAllUploads() {
	for _, id := range slices.SortedFunc(maps.Keys(r.uploads), metadata.ComparePartitions) {
		r.redoUploads(id, math.MaxInt64)
	}
}

// redoUnreachedHandOvers is for those beyond a break in the journal. The diskless batches that followed them can then
// be restored after the gap, like those of any other diskless partition.
func (r *replay) redoUnreachedHandOvers(all []*Notes) {
	for _, notes := range all {
		for _, event := range notes.Journal.Events {
			for _, log := range event.HandedOver {
				if p := r.Image().Partition(log.Leader.Partition); event.Index > r.reached && p != nil && p.Mode() == metadata.Classic {
					r.redoHandOver(event, log)
				}
			}
		}
	}
}

func (r *replay) redoHandOver(event sequencer.Event, log sequencer.SealedLog) {
	r.redoUploads(log.Leader.Partition, log.End)
	image, incomplete := r.sequencer.RedoHandOver(r.Image(), event, log)
	r.image.Store(image)
	r.someLost = r.someLost || incomplete
}

// redoUploads continues the body of a classic partition, to no further than an offset.
func (r *replay) redoUploads(id metadata.PartitionID, limit batch.Offset) {
	body := r.sequencer.StoredIndex(id)
	if p := r.Image().Partition(id); p == nil || p.Copy == metadata.NotCopied || !body.Copying.Begun {
		return
	}
	usable := slices.DeleteFunc(slices.Clone(r.uploads[id]), func(each uploadedRange) bool {
		foreign := body.Backfilling() && each.upload.Object.Node != int32(body.Copying.BackfillBy)
		return foreign || each.Extent.Base < body.End || each.Extent.End > limit
	})
	for _, each := range longestChain(usable, body.End) {
		r.sequencer.RedoUpload(r.Image(), each.upload, each.Uploaded)
	}
}

// longestChain picks ranges that follow each other from an offset on. A range may also begin where the partition then
// started, since all before it had been deleted. Of two chains, that of the later leader wins: after an unclean election,
// the earlier one's records may have been replaced.
func longestChain(ranges []uploadedRange, from batch.Offset) []uploadedRange {
	slices.SortFunc(ranges, func(a, b uploadedRange) int {
		return cmp.Or(cmp.Compare(a.Extent.Base, b.Extent.Base), cmp.Compare(a.Leader.Epoch, b.Leader.Epoch),
			cmp.Compare(a.upload.TimeMs, b.upload.TimeMs))
	})
	const none = -1
	endingAt := map[batch.Offset]int{from: none} // The last range of a chain that reaches each offset.
	previous, best := make([]int, len(ranges)), none
	for i, each := range ranges {
		before, continues := endingAt[each.Extent.Base]
		if !continues && each.Start == each.Extent.Base {
			before, continues = none, true
		}
		if !continues || before != none && ranges[before].Leader.Epoch > each.Leader.Epoch {
			continue
		}
		previous[i] = before
		if rival, taken := endingAt[each.Extent.End]; !taken || ranges[rival].Leader.Epoch <= each.Leader.Epoch {
			endingAt[each.Extent.End] = i
		}
		if best == none || cmp.Or(cmp.Compare(each.Leader.Epoch, ranges[best].Leader.Epoch), cmp.Compare(each.Extent.End, ranges[best].Extent.End)) > 0 {
			best = i
		}
	}
	var chain []uploadedRange
	for at := best; at != none; at = previous[at] {
		chain = append(chain, ranges[at])
	}
	slices.Reverse(chain)
	return chain
}
