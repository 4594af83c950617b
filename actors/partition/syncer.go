package partition

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/refusal"
)

// syncRetryPause is how long a sync waits after the disk had no room for it.
const syncRetryPause = time.Second

// diskState is what a replica knows about getting its log to disk.
type diskState struct {
	// While flush.messages calls for an fsync, nothing from ceiling on counts as stored. The ceiling
	// lifts once a sync has reached owedEnd.
	ceiling, owedEnd batch.Offset
	seenEnd          batch.Offset // The log's end at the last look.
	syncedStart      batch.Offset

	suspended    bool // The log is closed until a shortage has passed.
	syncing      bool
	running      sync.WaitGroup
	notBefore    time.Time
	lastComplain time.Time
	yielded      time.Time // When a retention hold last gave way.
	notingSince  time.Time // When retention sent the note that it waits for, or zero.

	syncAlarm, retainAlarm, expireAlarm, reopenAlarm *shell.Alarm
}

func (a *classic) logConfig() locallog.Config {
	topic, limits := a.assigned.Topic, a.assigned.Topic.Retention()
	return locallog.Config{
		SegmentBytes: topic.SegmentBytes, SegmentMs: topic.SegmentMs, SegmentJitterMs: topic.SegmentJitterMs,
		IndexIntervalBytes: topic.IndexIntervalBytes, IndexMaxBytes: topic.SegmentIndexBytes,
		RetentionMs: limits.Ms, RetentionBytes: limits.Bytes, Descriptors: a.env.Files.logs, Findings: a.env.Findings,
		OthersInSync: len(a.assigned.Partition.ISR.Without(a.env.Node)) > 0,
	}
}

func (a *classic) close() {
	a.setSuspended(false)
	a.disk.running.Wait()
	_ = a.withDisk(func() error {
		a.dropMove()
		if a.log != nil {
			if err := a.log.Close(); err != nil && !a.slot.Removed.Load() {
				a.logger.Error().Err(err).Msg("cannot close the log")
				a.env.Dirs.MarkUnclean()
			}
		}
		if a.slot.Removed.Load() {
			a.env.Findings.Forget(a.name().String())
			if err := a.env.Dirs.Remove(a.name()); err != nil {
				a.logger.Error().Err(err).Msg("cannot delete the log")
			}
		}
		return nil
	})
}

func (a *classic) withDisk(work func() error) error {
	_ = a.env.DiskWork.Acquire(context.Background(), 1) // Fails only with its context.
	defer a.env.DiskWork.Release(1)
	return work()
}

// urgently is withDisk for work that requests are waiting for.
func (a *classic) urgently(work func() error) error {
	_ = a.env.Files.urgentWork.Acquire(context.Background(), 1) // Fails only with its context.
	defer a.env.Files.urgentWork.Release(1)
	return work()
}

// considerSync starts or schedules the fsync that the log's state and the settings call for.
func (a *classic) considerSync(now time.Time) {
	d, topic := &a.disk, a.assigned.Topic
	if a.log.Unsynced() >= topic.FlushMessages {
		d.ceiling, d.owedEnd = min(d.ceiling, d.seenEnd), a.log.End()
	}
	d.seenEnd = a.log.End()
	switch {
	case d.ceiling != replica.NoCeiling || a.log.NeedsSync():
		a.sync()
	case a.log.Dirty():
		wait := settings.LogFlushOffsetCheckpointInterval.Of(a.assigned.Broker)
		if a.log.Unsynced() > 0 && topic.FlushMs < math.MaxInt32 {
			wait = min(wait, time.Duration(topic.FlushMs)*time.Millisecond)
		}
		d.syncAlarm.RingBy(now.Add(wait))
	}
}

func (a *classic) sync() {
	d := &a.disk
	if a.log == nil || d.syncing {
		return
	}
	if time.Now().Before(d.notBefore) {
		d.syncAlarm.RingBy(d.notBefore)
		return
	}
	d.syncing = true
	d.syncAlarm.Clear()
	log, job, start, awaited := a.log, a.log.BeginSync(), a.log.Start(), d.ceiling != replica.NoCeiling
	d.running.Go(func() {
		var err error
		began := time.Now()
		if awaited {
			err = a.urgently(job.Run)
		} else {
			err = a.withDisk(job.Run)
		}
		a.env.SyncSeconds.Observe(time.Since(began).Seconds())
		a.later(func() {
			if d.syncing = false; a.log == log {
				log.FinishSync(job)
				a.synced(msg.Span{Start: start, End: job.End()}, err)
			}
		})
	})
}

func (a *classic) synced(span msg.Span, err error) {
	d, now := &a.disk, time.Now()
	if err != nil {
		d.notBefore = now.Add(syncRetryPause)
		if _ = a.diskError(err); a.log != nil {
			d.syncAlarm.RingBy(d.notBefore)
		}
		return
	}
	if d.syncedStart = span.Start; span.End >= d.owedEnd {
		d.ceiling = replica.NoCeiling
	} else if d.ceiling != replica.NoCeiling {
		d.ceiling = max(d.ceiling, span.End)
	}
	a.considerSync(now)
	if a.leading != nil {
		a.leading.Appended(now, a.log.End(), d.ceiling)
		a.progress(now)
	}
	a.follow()
	a.continueMove()
}

func (a *classic) expireProducers() {
	if a.log != nil {
		a.log.Producers().Expire(time.Now().Add(-settings.ProducerIDExpiration.Of(a.assigned.Broker)).UnixMilli())
		a.disk.expireAlarm.RingIn(settings.ProducerIDExpirationCheckInterval.Of(a.assigned.Broker))
	}
}

// diskError turns an error from the log into the answer for a client. A shortage of space or of
// file descriptors passes, and damage is repaired. After any other fault, the replica goes offline.
func (a *classic) diskError(err error) error {
	if _, refused := errors.AsType[*refusal.Error](err); refused {
		return err
	}
	if isShortage(err) || a.suspectDamage(err) {
		return a.complain(err)
	}
	a.fail(err)
	return a.failure
}

// complain logs an error that every request may run into, at most once a second.
func (a *classic) complain(err error) error {
	if now := time.Now(); now.Sub(a.disk.lastComplain) > time.Second {
		a.disk.lastComplain = now
		a.logger.Error().Err(err).Msg("the log cannot serve a request")
	}
	return refusal.New(kerr.KafkaStorageError, "%v", err)
}

// fail takes the replica offline until it is repaired or the broker restarts. Its files stay as they are.
func (a *classic) fail(cause error) {
	a.logger.Error().Err(cause).Msg("the replica is offline")
	a.failure = refusal.New(kerr.KafkaStorageError, "the replica is offline: %v", cause)
	a.resign(refusal.New(kerr.NotLeaderForPartition, "%v", a.failure)) // What waited may be on a follower.
	a.setSuspended(false)
	a.dropLog()
	a.report()
}

// dropLog closes a log that cannot be used any more.
func (a *classic) dropLog() {
	a.cleaning.abandon()
	if log := a.log; log != nil {
		a.log = nil
		a.env.Dirs.MarkUnclean()
		a.lend(func() error {
			a.disk.running.Wait()
			a.dropMove()
			return log.Close()
		}, func(error) {})
	}
}

func (a *classic) dirFailed(m msg.DirFailed) {
	if a.log != nil && m.Dir == a.dir {
		a.fail(m.Cause)
	}
}

func (a *classic) inspect() (msg.ReplicaFiles, error) {
	if a.log == nil {
		return msg.ReplicaFiles{}, a.failure
	}
	files := msg.ReplicaFiles{Current: msg.Copy{Dir: a.dir, Bytes: a.log.SizeBytes()}}
	if m := a.move; m != nil {
		files.Future = &msg.Copy{Dir: m.dir, Bytes: m.bytes, Lag: int64(a.log.End() - m.end)}
	}
	return files, nil
}
