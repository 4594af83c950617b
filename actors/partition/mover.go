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
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

const moveStepBytes = 1 << 20

// mover copies a replica to another log directory, step by step on a goroutine, while it goes on
// serving. Only the last step and the swap hold up its requests.
type mover struct {
	part
	move *move // Nil unless one is under way.
}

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

func (mv *mover) start(dir string) error {
	if mv.log == nil {
		return mv.failure
	}
	if mv.head.repairer.unsound || mv.head.repairer.aside {
		return refusal.New(kerr.KafkaStorageError, "the replica cannot move until its damage is repaired")
	}
	if mv.move != nil {
		if dir != mv.move.dir || mv.move.redirect != "" {
			mv.move.redirect = dir
		}
	} else if dir != mv.dir {
		mv.logger.Info().Str("from", mv.dir).Str("to", dir).Msg("moving the replica")
		mv.move = &move{dir: dir, end: -1}
		mv.head.cleaner.abandon()
	}
	mv.proceed()
	return nil
}

// restart is for a log that is about to lose records which the copy may hold.
func (mv *mover) restart() {
	if mv.move != nil && mv.move.redirect == "" {
		mv.move.redirect = mv.move.dir
	}
}

func (mv *mover) proceed() {
	m := mv.move
	if m == nil || m.busy || mv.log == nil {
		return
	}
	if m.redirect != "" {
		mv.dropThen(func() { _ = mv.start(m.redirect) })
		return
	}
	if wait := mv.env.MoveRate.Wait(time.Now()); wait > 0 {
		m.busy = true
		mv.after(min(wait, time.Second), func() {
			m.busy = false
			mv.proceed()
		})
		return
	}
	from := max(m.end, mv.log.Start())
	section, err := mv.log.Read(from, mv.log.End(), moveStepBytes, true)
	if err != nil {
		_ = mv.head.diskError(err)
		mv.abandon(err)
		return
	}
	if err := errors.Join(mv.env.Dirs.CheckLimit(m.dir), mv.env.Dirs.Admit(m.dir, section.Size())); err != nil {
		section.Release()
		mv.abandon(err)
		return
	}
	mv.env.MoveRate.Spend(time.Now(), section.Size())
	if section.More() || m.future == nil {
		mv.step(m, from, section)
	} else if mv.head.syncer.syncing { // The swap must not run beside a sync, whose end brings us back.
		section.Release()
	} else {
		mv.finish(m, from, section)
	}
}

func (mv *mover) step(m *move, from batch.Offset, section *locallog.Section) {
	m.busy = true
	name, config := mv.name(), mv.logConfig()
	mv.spawn(&m.running, func() chore {
		defer section.Release()
		var err error
		if m.future == nil {
			m.future, err = locallog.OpenFuture(m.dir, name, config, mv.logger)
		}
		if err == nil {
			err = m.copy(from, section, mv.producersAt)
		}
		return func() {
			m.busy = false
			if mv.move != m {
				return
			}
			if err != nil && m.redirect == "" {
				mv.abandon(err)
				return
			}
			if err == nil {
				m.end, m.bytes = m.future.End(), m.future.SizeBytes()
			}
			mv.proceed()
		}
	})
}

func (mv *mover) finish(m *move, from batch.Offset, section *locallog.Section) {
	mv.lend(func() error {
		defer section.Release()
		if err := errors.Join(m.copy(from, section, mv.producersAt), m.future.TrimTo(mv.log.Start())); err != nil {
			return err
		}
		m.future.SetHighWatermark(mv.log.HighWatermark())
		if err := locallog.Promote(m.future, mv.log); err != nil {
			return err
		}
		mv.env.Dirs.Moved(mv.name(), m.dir)
		mv.log, mv.dir, mv.move = m.future, m.dir, nil
		return nil
	}, func(err error) {
		if err != nil {
			mv.abandon(err)
			return
		}
		mv.logger.Info().Str("dir", mv.dir).Msg("moved the replica")
		mv.head.syncer.allSynced()
		if mv.head.leading != nil {
			mv.log.BeginEpoch(mv.assigned.Partition.LeaderEpoch)
			mv.head.leading.Appended(time.Now(), mv.log.End(), replica.NoCeiling)
		}
		mv.head.assign()
		mv.head.follow()
	})
}

// copy appends a section that was read at from to the future log, and syncs it.
func (m *move) copy(from batch.Offset, section *locallog.Section, producersAt func(batch.Offset) *producer.Table) error {
	records := buffer.Get(section.Size())
	defer records.Release()
	if section != nil {
		if err := section.ReadInto(records.Bytes); err != nil {
			return err
		}
		from = min(from, batch.Batch(records.Bytes).BaseOffset())
	}
	if from > m.future.End() { // The log starts later than the copy ends.
		if err := m.future.ResetWith(from, producersAt(from)); err != nil {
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

func (mv *mover) abandon(cause error) {
	mv.logger.Error().Err(cause).Msg("cannot move the replica; it stays where it is")
	mv.head.repairer.suspectDamage(cause)
	if mv.lent == nil {
		mv.dropThen(func() {})
	}
}

func (mv *mover) dropThen(then func()) {
	mv.lend(func() error { mv.drop(); return nil }, func(error) { then() })
}

// drop deletes the unfinished copy. It waits on the disk.
func (mv *mover) drop() {
	m := mv.move
	if m == nil {
		return
	}
	mv.move = nil
	m.running.Wait()
	if m.future != nil {
		if err := errors.Join(m.future.Close(), locallog.RemoveFuture(m.dir, mv.name())); err != nil {
			mv.logger.Warn().Err(err).Msg("cannot delete an unfinished copy; the next start will")
		}
	}
}
