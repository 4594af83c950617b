package partition

import (
	"slices"
	"sync"
	"time"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/retention"
)

// notePatience is how long a deletion waits for its note. Without a quorum, freeing the disk matters
// more than an exact count of what a group has lost.
const notePatience = 3 * time.Second

// yieldInterval gives a volume time to show the room that one segment has made, before the next goes.
const yieldInterval = 900 * time.Millisecond

// retainer deletes the segments below the floor that package retention finds, and forgets idle producers.
type retainer struct {
	part
	yielded     time.Time // When a hold last gave way.
	notingSince time.Time // When it sent the note that it waits for, or zero.
	advancing   bool      // A new start of an offloaded partition is on its way.

	alarm, producersAlarm *shell.Alarm
}

// schedule sets the first checks of a log that has just been opened.
func (r *retainer) schedule() {
	r.alarm.RingIn(settings.FirstCheck(settings.LogRetentionCheckInterval.Of(r.assigned.Broker)))
	r.producersAlarm.RingIn(settings.FirstCheck(settings.ProducerIDExpirationCheckInterval.Of(r.assigned.Broker)))
}

// check deletes what retention calls for. Whatever the metadata should remember of it goes there
// first, so that nobody sees the new start without its note.
func (r *retainer) check() {
	if r.log == nil {
		return
	}
	now := time.Now()
	r.alarm.RingBy(now.Add(settings.LogRetentionCheckInterval.Of(r.assigned.Broker)))
	if r.isOffloaded() {
		r.offload(now, false)
		return
	}
	stored := r.storedStart()
	hold := r.hold(now)
	start := min(r.log.Expiry(now.UnixMilli(), hold), r.deletableTo())
	note := metadata.RetentionNote{Start: stored, Overdue: r.overdue(now, hold), Blank: r.blankBefore(start)}
	switch {
	case !r.wantsNote(note):
		r.deleteExpired(start)
	case r.notingSince.IsZero():
		r.notingSince = now
		r.alarm.RingBy(now.Add(notePatience))
		r.update(metadata.ReplicaUpdate{Note: &note}, func() {
			r.notingSince = time.Time{}
			r.deleteExpired(start)
		})
	case now.Sub(r.notingSince) >= notePatience:
		r.deleteExpired(start)
	default:
		r.alarm.RingBy(r.notingSince.Add(notePatience))
	}
}

// storedStart is the first offset that either part has. The notes of records that are kept for a table must stay.
func (r *retainer) storedStart() batch.Offset {
	if index := r.lookAtBody(); r.body.begun {
		return min(index.Start, r.log.Start())
	}
	return r.log.Start()
}

func (r *retainer) wantsNote(note metadata.RetentionNote) bool {
	return r.assigned.NodeEpoch != 0 && r.env.State.Image().WantsNote(r.slot.ID, note)
}

// blankBefore returns the stretch without a record that ends at an offset. What cannot be read is
// taken for records: it is about to go, and is no reason to take the replica offline.
func (r *retainer) blankBefore(to batch.Offset) metadata.Blank {
	if to <= r.log.Start() {
		return metadata.Blank{}
	}
	from, err := r.log.RecordsEndBefore(to)
	if err != nil {
		return metadata.Blank{}
	}
	return metadata.Blank{From: from, To: to}
}

// deleteExpired applies retention to the log below limit, as far as a hold lets it.
func (r *retainer) deleteExpired(limit batch.Offset) {
	if r.log == nil || r.isOffloaded() { // It may have become so while the note was made.
		return
	}
	now := time.Now()
	hold := r.hold(now)
	deleted, err := r.log.DropSegmentsBefore(min(r.log.Expiry(now.UnixMilli(), hold), limit, r.deletableTo()))
	if hold != nil && hold.Yield && deleted > 0 && r.log.Start() > hold.From {
		r.noteYield(now, hold, r.log.Start())
	}
	if err != nil {
		_ = r.head.diskError(err)
		return
	}
	if deleted > 0 {
		r.logger.Info().Int("segments", deleted).Int64("start", int64(r.log.Start())).Msg("deleted old segments")
		r.signal()
	}
	r.head.syncer.consider(now)
}

func (r *retainer) noteYield(now time.Time, hold *retention.Hold, start batch.Offset) {
	r.yielded = now
	r.logger.Warn().Int64("held_from", int64(hold.From)).Int64("start", int64(start)).
		Msg("the retention hold yields to the storage quota: records that a held group has not read were deleted")
}

// noteThen runs then once the metadata has a note, or the quorum has taken too long over it.
func (r *retainer) noteThen(note metadata.RetentionNote, then func()) {
	if !r.wantsNote(note) {
		then()
		return
	}
	once := sync.OnceFunc(then)
	timer := r.after(notePatience, once)
	r.update(metadata.ReplicaUpdate{Note: &note}, func() {
		timer.Stop()
		once()
	})
}

// hold returns what retention must leave for the groups that the topic names, or nil.
func (r *retainer) hold(now time.Time) *retention.Hold {
	image := r.env.State.Image()
	hold := lag.HoldOn(image, r.slot.ID, r.assigned.Topic, now.UnixMilli())
	if hold == nil {
		return nil
	}
	if r.head.leading == nil { // It may lead next, so it deletes only what the leader has.
		return &retention.Hold{Caps: retention.Unlimited}
	}
	short := image.ShortOfSpace(r.slot.ID) || slices.Contains(r.env.Dirs.Short(), r.dir)
	hold.Yield = short && now.Sub(r.yielded) >= yieldInterval
	return hold
}

// overdue returns what the hold, which may be nil, keeps from retention now.
func (r *retainer) overdue(now time.Time, hold *retention.Hold) metadata.Overdue {
	if hold == nil || r.head.leading == nil {
		return metadata.Overdue{}
	}
	end := r.log.Expiry(now.UnixMilli(), nil)
	if end <= hold.From {
		return metadata.Overdue{}
	}
	return metadata.Overdue{End: end, SinceMs: now.UnixMilli()}
}

func (r *retainer) expireProducers() {
	if r.log != nil {
		r.log.Producers().Expire(time.Now().Add(-settings.ProducerIDExpiration.Of(r.assigned.Broker)).UnixMilli())
		r.producersAlarm.RingIn(settings.ProducerIDExpirationCheckInterval.Of(r.assigned.Broker))
	}
}
