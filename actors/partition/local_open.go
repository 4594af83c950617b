package partition

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/refusal"
)

// openingPatience is how long clients' requests wait for a log to open. They hold up all that follows
// them on their connections, so after it they are refused, and the clients retry.
const openingPatience = 2 * time.Second

const reopenPause = 500 * time.Millisecond

// opening is the state of a replica whose log a goroutine is opening. That can take long: the log may
// need recovery, or wait for that of a deleted topic with the same name to be closed and removed.
type opening struct {
	// overdue says that it has taken more than openingPatience.
	overdue bool
	timer   *time.Timer
}

// open opens the log, and calls then once the replica has it, or is offline or suspended.
func (h *localHead) open(then func()) {
	h.syncer.ceiling = replica.NoCeiling
	p := h.assigned.Partition
	offline := h.assigned.NodeEpoch != 0 && p.Failed.Has(h.env.Node) && !p.Damaged.Has(h.env.Node) && !h.repairer.unsound
	state := &opening{}
	state.timer = time.AfterFunc(openingPatience, func() { h.self.Later(func() { h.losePatience(state) }) })
	h.opening = state
	h.lend(func() error {
		if h.slot.Vacated != nil {
			<-h.slot.Vacated
		}
		if offline {
			return nil
		}
		return inTurn(h.env.DiskWork, h.openLog)
	}, func(err error) {
		state.timer.Stop()
		h.opening = nil
		damage, damaged := errors.AsType[*locallog.DamageError](err)
		switch {
		case offline:
			h.failure = refusal.New(kerr.KafkaStorageError, "the replica is offline until the broker restarts")
		case damaged:
			h.repairer.cannotOpen(damage)
		case err != nil:
			h.suspend(err)
		default:
			h.opened()
		}
		then()
		h.signal() // Fetches have left the partition out, and wait to hear of it.
	})
}

// openLog waits on the disk.
func (h *localHead) openLog() (err error) {
	h.dir, err = h.env.Dirs.Place(h.name())
	if err != nil {
		return err
	}
	h.log, err = locallog.Open(h.dir, h.name(), h.logConfig(), h.logger)
	return err
}

func (h *localHead) opened() {
	h.syncer.seenEnd, h.syncer.syncedStart = h.log.End(), h.log.Start()
	h.retainer.schedule()
	h.repairer.recall()
}

func (h *localHead) losePatience(state *opening) {
	if h.opening == state {
		state.overdue = true
		h.backlog = slices.DeleteFunc(h.backlog, state.turnsAway)
	}
}

// turnsAway answers a message that should not wait for the log, and reports whether it did.
func (o *opening) turnsAway(message any) bool {
	var refuse bool
	switch m := message.(type) {
	case *msg.Read:
		refuse = m.Reader.SkipsOpening
	case *msg.Append:
		refuse = o.overdue && m.Stream.Origin != nil
	case *msg.Locate, *msg.EndOfEpoch, *msg.Guard, *msg.Producers:
		refuse = o.overdue
	}
	if refuse {
		message.(shell.Request).Fail(msg.ErrOpening)
	}
	return refuse
}

// isShortage picks the errors that pass by themselves: no space, or no file descriptors.
func isShortage(err error) bool {
	return slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE},
		func(shortage error) bool { return errors.Is(err, shortage) })
}

// suspend is for an error that leaves the replica without a usable log. After a shortage the log is
// opened afresh, as after a crash, as soon as that works. Any other error takes the replica offline.
func (h *localHead) suspend(cause error) {
	if !isShortage(cause) {
		h.fail(cause)
		return
	}
	if !h.suspended {
		h.logger.Error().Err(cause).Msg("the replica is waiting for room")
	}
	h.setSuspended(true)
	h.failure = refusal.New(kerr.KafkaStorageError, "the replica is waiting for room: %v", cause)
	h.resign(ErrNotLeader)
	h.dropLog()
	h.reopenAlarm.RingIn(reopenPause)
}

func (h *localHead) reopen() {
	h.open(func() {
		if h.log != nil {
			h.logger.Info().Msg("the replica has room again")
			h.setSuspended(false)
			h.assign()
		}
	})
}

func (h *localHead) setSuspended(suspended bool) {
	switch {
	case suspended == h.suspended:
	case suspended:
		h.env.Files.suspended.Inc()
	default:
		h.env.Files.suspended.Dec()
	}
	h.suspended = suspended
}

// diskError turns an error from the log into the answer for a client. A shortage of space or of
// file descriptors passes, and damage is repaired. After any other fault, the replica goes offline.
func (h *localHead) diskError(err error) error {
	if _, refused := errors.AsType[*refusal.Error](err); refused {
		return err
	}
	if isShortage(err) || h.repairer.suspectDamage(err) {
		return h.complain(err)
	}
	h.fail(err)
	return h.failure
}

// complain logs an error that every request may run into, at most once a second.
func (h *localHead) complain(err error) error {
	if now := time.Now(); now.Sub(h.lastComplain) > time.Second {
		h.lastComplain = now
		h.logger.Error().Err(err).Msg("the log cannot serve a request")
	}
	return refusal.New(kerr.KafkaStorageError, "%v", err)
}

// fail takes the replica offline until it is repaired or the broker restarts. Its files stay as they are.
func (h *localHead) fail(cause error) {
	h.logger.Error().Err(cause).Msg("the replica is offline")
	h.failure = refusal.New(kerr.KafkaStorageError, "the replica is offline: %v", cause)
	h.resign(refusal.New(kerr.NotLeaderForPartition, "%v", h.failure)) // What waited may be on a follower.
	h.setSuspended(false)
	h.dropLog()
	h.report()
}

// dropLog closes a log that cannot be used any more.
func (h *localHead) dropLog() {
	h.cleaner.abandon()
	if log := h.log; log != nil {
		h.log = nil
		h.env.Dirs.MarkUnclean()
		h.lend(func() error {
			h.onDisk.Wait()
			h.mover.drop()
			return log.Close()
		}, func(error) {})
	}
}

func (h *localHead) close() {
	h.setSuspended(false)
	h.onDisk.Wait()
	_ = inTurn(h.env.DiskWork, func() error {
		h.mover.drop()
		if h.log != nil {
			if err := h.log.Close(); err != nil && !h.slot.Removed.Load() {
				h.logger.Error().Err(err).Msg("cannot close the log")
				h.env.Dirs.MarkUnclean()
			}
		}
		if h.slot.Removed.Load() {
			h.env.Findings.Forget(h.name().String())
			if err := h.env.Dirs.Remove(h.name()); err != nil {
				h.logger.Error().Err(err).Msg("cannot delete the log")
			}
		}
		return nil
	})
}
