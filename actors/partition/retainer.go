package partition

import (
	"sync"
	"time"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
)

// notePatience is how long a deletion waits for its note. Without a quorum, freeing the disk matters
// more than an exact count of what a group has lost.
const notePatience = 3 * time.Second

// retain deletes what retention calls for. Whatever the metadata should remember of it goes there
// first, so that nobody sees the new start without its note.
func (a *classic) retain() {
	if a.log == nil {
		return
	}
	now := time.Now()
	a.disk.retainAlarm.RingBy(now.Add(settings.LogRetentionCheckInterval.Of(a.assigned.Broker)))
	hold := a.hold(now)
	start := a.log.Expiry(now.UnixMilli(), hold)
	note := metadata.RetentionNote{Start: a.log.Start(), Overdue: a.overdue(now, hold), Blank: a.blankBefore(start)}
	switch {
	case !a.wantsNote(note):
		a.deleteExpired(start)
	case a.disk.notingSince.IsZero():
		a.disk.notingSince = now
		a.disk.retainAlarm.RingBy(now.Add(notePatience))
		a.update(metadata.ReplicaUpdate{Note: &note}, func() {
			a.disk.notingSince = time.Time{}
			a.deleteExpired(start)
		})
	case now.Sub(a.disk.notingSince) >= notePatience:
		a.deleteExpired(start)
	default:
		a.disk.retainAlarm.RingBy(a.disk.notingSince.Add(notePatience))
	}
}

func (a *classic) wantsNote(note metadata.RetentionNote) bool {
	return a.assigned.NodeEpoch != 0 && a.env.State.Image().WantsNote(a.slot.ID, note)
}

// blankBefore returns the stretch without a record that ends at an offset. What cannot be read is
// taken for records: it is about to go, and is no reason to take the replica offline.
func (a *classic) blankBefore(to batch.Offset) metadata.Blank {
	if to <= a.log.Start() {
		return metadata.Blank{}
	}
	from, err := a.log.RecordsEndBefore(to)
	if err != nil {
		return metadata.Blank{}
	}
	return metadata.Blank{From: from, To: to}
}

func (a *classic) deleteExpired(limit batch.Offset) {
	if a.log == nil {
		return
	}
	now := time.Now()
	deleted, err := a.retainHolding(now, limit)
	if err != nil {
		_ = a.diskError(err)
		return
	}
	if deleted > 0 {
		a.logger.Info().Int("segments", deleted).Int64("start", int64(a.log.Start())).Msg("deleted old segments")
		a.signal()
	}
	a.considerSync(now)
}

// noteThen runs then once the metadata has a note, or the quorum has taken too long over it.
func (a *classic) noteThen(note metadata.RetentionNote, then func()) {
	if !a.wantsNote(note) {
		then()
		return
	}
	once := sync.OnceFunc(then)
	timer := time.AfterFunc(notePatience, func() { a.later(once) })
	a.update(metadata.ReplicaUpdate{Note: &note}, func() {
		timer.Stop()
		once()
	})
}
