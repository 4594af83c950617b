package partition

import (
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/retention"
)

// yieldInterval gives a volume time to show the room that one segment has made, before the next goes.
const yieldInterval = 900 * time.Millisecond

// hold returns what retention must leave for the groups that the topic names, or nil.
func (a *classic) hold(now time.Time) *retention.Hold {
	image := a.env.State.Image()
	hold := lag.HoldOn(image, a.slot.ID, a.assigned.Topic, now.UnixMilli())
	if hold == nil {
		return nil
	}
	if a.leading == nil { // It may lead next, so it deletes only what the leader has.
		return &retention.Hold{Caps: retention.Unlimited}
	}
	short := image.ShortOfSpace(a.slot.ID) || slices.Contains(a.env.Dirs.Short(), a.dir)
	hold.Yield = short && now.Sub(a.disk.yielded) >= yieldInterval
	return hold
}

// overdue returns what the hold, which may be nil, keeps from retention now.
func (a *classic) overdue(now time.Time, hold *retention.Hold) metadata.Overdue {
	if hold == nil || a.leading == nil {
		return metadata.Overdue{}
	}
	end := a.log.Expiry(now.UnixMilli(), nil)
	if end <= hold.From {
		return metadata.Overdue{}
	}
	return metadata.Overdue{End: end, SinceMs: now.UnixMilli()}
}

// retainHolding applies retention to the log below limit, as far as a hold lets it.
func (a *classic) retainHolding(now time.Time, limit batch.Offset) (deletedSegments int, err error) {
	hold := a.hold(now)
	deletedSegments, err = a.log.DropSegmentsBefore(min(a.log.Expiry(now.UnixMilli(), hold), limit))
	if hold != nil && hold.Yield && deletedSegments > 0 && a.log.Start() > hold.From {
		a.disk.yielded = now
		a.logger.Warn().Int64("held_from", int64(hold.From)).Int64("start", int64(a.log.Start())).
			Msg("the retention hold yields to the storage quota: records that a held group has not read were deleted")
	}
	return deletedSegments, err
}
