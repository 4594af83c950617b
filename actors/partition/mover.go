package partition

import (
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/refusal"
)

const moveStepBytes = 1 << 20

// move copies a replica to another log directory, step by step on a goroutine, while it goes on
// serving. Only the last step and the swap hold up its requests.
type move struct {
	dir   string
	end   batch.Offset // How far the copy had got after the last step.
	bytes int64
	busy  bool // A step or a pause is under way.
	// redirect, if set, is where to move instead, from the beginning.
	redirect string

	running sync.WaitGroup
	future  *locallog.Log // Belongs to the running step.
}

func (a *classic) startMove(dir string) error {
	if a.log == nil {
		return a.failure
	}
	if a.damage.unsound || a.damage.aside {
		return refusal.New(kerr.KafkaStorageError, "the replica cannot move until its damage is repaired")
	}
	if a.move != nil {
		if dir != a.move.dir || a.move.redirect != "" {
			a.move.redirect = dir
		}
	} else if dir != a.dir {
		a.logger.Info().Str("from", a.dir).Str("to", dir).Msg("moving the replica")
		a.move = &move{dir: dir, end: -1}
		a.cleaning.abandon()
	}
	a.continueMove()
	return nil
}

// restartMove is for a log that is about to lose records which the copy may hold.
func (a *classic) restartMove() {
	if a.move != nil && a.move.redirect == "" {
		a.move.redirect = a.move.dir
	}
}

func (a *classic) continueMove() {
	m := a.move
	if m == nil || m.busy || a.log == nil {
		return
	}
	if m.redirect != "" {
		a.lend(func() error { a.dropMove(); return nil }, func(error) { _ = a.startMove(m.redirect) })
		return
	}
	if wait := a.env.MoveRate.Wait(time.Now()); wait > 0 {
		m.busy = true
		time.AfterFunc(min(wait, time.Second), func() { a.later(func() { m.busy = false; a.continueMove() }) })
		return
	}
	from := max(m.end, a.log.Start())
	section, err := a.log.Read(from, a.log.End(), moveStepBytes, true)
	if err != nil {
		_ = a.diskError(err)
		a.abandonMove(err)
		return
	}
	if err := errors.Join(a.env.Dirs.CheckLimit(m.dir), a.env.Dirs.Admit(m.dir, section.Size())); err != nil {
		section.Release()
		a.abandonMove(err)
		return
	}
	a.env.MoveRate.Spend(time.Now(), section.Size())
	if section.More() || m.future == nil {
		a.stepMove(m, from, section)
	} else if a.disk.syncing { // The swap must not run beside a sync, whose end brings us back.
		section.Release()
	} else {
		a.finishMove(m, from, section)
	}
}

func (a *classic) stepMove(m *move, from batch.Offset, section *locallog.Section) {
	m.busy = true
	name, config := a.name(), a.logConfig()
	m.running.Go(func() {
		defer section.Release()
		var err error
		if m.future == nil {
			m.future, err = locallog.OpenFuture(m.dir, name, config, a.logger)
		}
		if err == nil {
			err = m.copy(from, section)
		}
		a.later(func() {
			if m.busy = false; a.move != m {
				return
			}
			if err != nil && m.redirect == "" {
				a.abandonMove(err)
				return
			}
			if err == nil {
				m.end, m.bytes = m.future.End(), m.future.SizeBytes()
			}
			a.continueMove()
		})
	})
}

func (a *classic) finishMove(m *move, from batch.Offset, section *locallog.Section) {
	a.lend(func() error {
		defer section.Release()
		if err := errors.Join(m.copy(from, section), m.future.TrimTo(a.log.Start())); err != nil {
			return err
		}
		m.future.SetHighWatermark(a.log.HighWatermark())
		if err := locallog.Promote(m.future, a.log); err != nil {
			return err
		}
		a.env.Dirs.Moved(a.name(), m.dir)
		a.log, a.dir, a.move = m.future, m.dir, nil
		return nil
	}, func(err error) {
		if err != nil {
			a.abandonMove(err)
			return
		}
		a.logger.Info().Str("dir", a.dir).Msg("moved the replica")
		if a.disk.ceiling = replica.NoCeiling; a.leading != nil {
			a.log.BeginEpoch(a.assigned.Partition.LeaderEpoch)
			a.leading.Appended(time.Now(), a.log.End(), replica.NoCeiling)
		}
		a.disk.syncedStart = a.log.Start()
		a.assign()
		a.follow()
	})
}

// copy appends a section that was read at from to the future log, and syncs it.
func (m *move) copy(from batch.Offset, section *locallog.Section) error {
	records := buffer.Get(section.Size())
	defer records.Release()
	if section != nil {
		if err := section.ReadInto(records.Bytes); err != nil {
			return err
		}
		from = min(from, batch.Batch(records.Bytes).BaseOffset())
	}
	if from > m.future.End() { // The log starts later than the copy ends.
		if err := m.future.ResetTo(from); err != nil {
			return err
		}
	}
	if err := m.future.AppendReplicated(records.Bytes, time.Now().UnixMilli()); err != nil {
		return err
	}
	m.future.SetHighWatermark(m.future.End()) // Or it keeps every ended transaction in memory. The swap sets the real one.
	job := m.future.BeginSync()
	defer m.future.FinishSync(job)
	return job.Run()
}

func (a *classic) abandonMove(cause error) {
	a.logger.Error().Err(cause).Msg("cannot move the replica; it stays where it is")
	a.suspectDamage(cause)
	if a.lent == nil {
		a.lend(func() error { a.dropMove(); return nil }, func(error) {})
	}
}

// dropMove deletes the unfinished copy. It waits on the disk.
func (a *classic) dropMove() {
	m := a.move
	if m == nil {
		return
	}
	a.move = nil
	m.running.Wait()
	if m.future != nil {
		if err := errors.Join(m.future.Close(), locallog.RemoveFuture(m.dir, a.name())); err != nil {
			a.logger.Warn().Err(err).Msg("cannot delete an unfinished copy; the next start will")
		}
	}
}
