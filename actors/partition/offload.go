package partition

import (
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/retention"
)

// minRollBytes keeps a small limit on a replica's size from making a segment of every few records.
const minRollBytes = 1 << 20

// offload is the check of an offloaded replica. Retention itself applies to the body, so all that is to be
// decided here is which uploaded segments the replica can do without. In a crowded directory, that is the older
// half of them.
func (r *retainer) offload(now time.Time, crowded bool) {
	index := r.lookAtBody()
	if r.head.leading != nil && r.assigned.Topic.Tier.CopyDisabled {
		r.retainUncopied(now, index)
	}
	if index.Backfilling() {
		return
	}
	uploadedTo := min(r.deletableTo(), r.log.HighWatermark())
	end := max(r.log.Expiry(now.UnixMilli(), nil), r.body.cleanedTo, r.beyondTwiceTheLimit())
	if crowded {
		end = max(end, r.halfOfSegmentsBefore(uploadedTo))
	}
	if err := r.rollToOffload(now, crowded); err != nil {
		_ = r.head.diskError(err)
		return
	}
	if end = min(end, uploadedTo); end > r.log.Start() {
		if _, err := r.log.DropSegmentsBefore(end); err != nil {
			_ = r.head.diskError(err)
			return
		}
	}
	r.head.syncer.consider(now)
}

// rollToOffload closes an active segment that is past the local limits by itself. It would otherwise stay until it
// was full, as there are always newer records in it that have yet to be uploaded.
func (r *retainer) rollToOffload(now time.Time, crowded bool) error {
	limits := r.assigned.Topic.LocalRetention()
	if crowded {
		limits.Bytes = 0
	}
	if limits.Bytes >= 0 {
		if err := r.log.RollIfLarger(max(limits.Bytes, minRollBytes)); err != nil {
			return err
		}
	}
	if limits.Ms >= 0 {
		return r.log.RollIfOlder(limits.Ms, now.UnixMilli())
	}
	return nil
}

// beyondTwiceTheLimit returns where the segments end that keep the replica above twice its limit in bytes. By Kafka's
// rule alone, a large segment from before the limit was set would stay until newer ones had filled the limit.
func (r *retainer) beyondTwiceTheLimit() (end batch.Offset) {
	limit := r.assigned.Topic.LocalRetention().Bytes
	if limit < 0 {
		return 0
	}
	var size int64
	for segment := range r.log.Segments() {
		size += segment.Bytes
	}
	for segment := range r.log.Segments() {
		if size/2 <= max(limit, minRollBytes) {
			break
		}
		end, size = segment.End, size-segment.Bytes
	}
	return end
}

// halfOfSegmentsBefore returns where the older half, rounded up, of the segments that end by an offset ends.
func (r *retainer) halfOfSegmentsBefore(limit batch.Offset) batch.Offset {
	var ends []batch.Offset
	for segment := range r.log.Segments() {
		if segment.End <= limit {
			ends = append(ends, segment.End)
		}
	}
	if len(ends) == 0 {
		return 0
	}
	return ends[(len(ends)-1)/2]
}

// retainUncopied applies retention to a tiered partition that has stopped uploading. Only its leader knows both
// parts, and the body alone would never seem too large.
func (r *retainer) retainUncopied(now time.Time, index sequencer.Index) {
	if r.advancing {
		return
	}
	var units []retention.Unit
	var sizes []int64
	for extent := range index.Extents.From(r.partitionStart()).All() {
		if extent.End > r.log.Start() {
			break
		}
		units, sizes = append(units, retention.Unit{End: extent.End, LatestMs: extent.MaxTimestamp}), append(sizes, int64(extent.Length))
		if extent.MaxTimestamp < 0 {
			units[len(units)-1].LatestMs = index.Copying.UploadedMs
		}
	}
	for segment := range r.log.Segments() {
		units, sizes = append(units, retention.Unit{End: segment.End, LatestMs: segment.LatestMs}), append(sizes, segment.Bytes)
	}
	for i := len(units) - 2; i >= 0; i-- {
		units[i].BytesAfter = units[i+1].BytesAfter + sizes[i+1]
	}
	units = slices.DeleteFunc(units, func(u retention.Unit) bool { return u.End > r.log.HighWatermark() })

	limits, hold := r.assigned.Topic.Retention(), r.hold(now)
	floor := retention.Floor(slices.Values(units), limits, hold, now.UnixMilli())
	note := metadata.RetentionNote{Start: index.Start, Blank: r.blankBefore(floor)}
	if due := retention.Floor(slices.Values(units), limits, nil, now.UnixMilli()); hold != nil && due > hold.From {
		note.Overdue = metadata.Overdue{End: due, SinceMs: now.UnixMilli()}
	}
	l := r.head.leading
	r.advancing = true
	r.noteThen(note, func() {
		if l.ended() || floor <= r.partitionStart() {
			r.advancing = false
			return
		}
		if hold != nil && hold.Yield && floor > hold.From {
			r.noteYield(now, hold, floor)
		}
		l.advance(floor, notePatience, func(error) { r.advancing = false }) // The next check tries again.
	})
}
