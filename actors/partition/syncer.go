package partition

import (
	"math"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
)

// syncRetryPause is how long a sync waits after the disk had no room for it.
const syncRetryPause = time.Second

// syncer gets the log to disk, with one fsync at a time.
type syncer struct {
	part
	// While flush.messages calls for an fsync, nothing from ceiling on counts as stored. The ceiling
	// lifts once a sync has reached owedEnd.
	ceiling, owedEnd batch.Offset
	seenEnd          batch.Offset // The log's end at the last look.
	syncedStart      batch.Offset

	syncing   bool
	notBefore time.Time
	alarm     *shell.Alarm
}

// allSynced is for a log that has just been cut or moved, which syncs it.
func (s *syncer) allSynced() { s.ceiling, s.syncedStart = replica.NoCeiling, s.log.Start() }

// consider starts or schedules the fsync that the log's state and the settings call for.
func (s *syncer) consider(now time.Time) {
	topic := s.assigned.Topic
	if s.log.Unsynced() >= topic.FlushMessages {
		s.ceiling, s.owedEnd = min(s.ceiling, s.seenEnd), s.log.End()
	}
	s.seenEnd = s.log.End()
	switch {
	case s.ceiling != replica.NoCeiling || s.log.NeedsSync():
		s.sync()
	case s.log.Dirty():
		wait := settings.LogFlushOffsetCheckpointInterval.Of(s.assigned.Broker)
		if s.log.Unsynced() > 0 && topic.FlushMs < math.MaxInt32 {
			wait = min(wait, time.Duration(topic.FlushMs)*time.Millisecond)
		}
		s.alarm.RingBy(now.Add(wait))
	}
}

func (s *syncer) sync() {
	if s.log == nil || s.syncing {
		return
	}
	if time.Now().Before(s.notBefore) {
		s.alarm.RingBy(s.notBefore)
		return
	}
	s.syncing = true
	s.alarm.Clear()
	log, job, start := s.log, s.log.BeginSync(), s.log.Start()
	turns := s.env.DiskWork
	if s.ceiling != replica.NoCeiling {
		turns = s.env.Files.urgentWork
	}
	s.spawn(&s.onDisk, func() chore {
		began := time.Now()
		err := inTurn(turns, job.Run)
		s.env.SyncSeconds.Observe(time.Since(began).Seconds())
		return func() {
			s.syncing = false
			if s.log == log {
				log.FinishSync(job)
				s.synced(msg.Span{Start: start, End: job.End()}, err)
			}
		}
	})
}

func (s *syncer) synced(span msg.Span, err error) {
	now := time.Now()
	if err != nil {
		s.notBefore = now.Add(syncRetryPause)
		_ = s.head.diskError(err)
		if s.log != nil {
			s.alarm.RingBy(s.notBefore)
		}
		return
	}
	s.syncedStart = span.Start
	if span.End >= s.owedEnd {
		s.ceiling = replica.NoCeiling
	} else if s.ceiling != replica.NoCeiling {
		s.ceiling = max(s.ceiling, span.End)
	}
	s.consider(now)
	if l := s.head.leading; l != nil {
		l.Appended(now, s.log.End(), s.ceiling)
		l.progress(now)
	}
	s.head.follow()
	s.head.mover.proceed()
}
