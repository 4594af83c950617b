package partition

import (
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

const reopenPause = 500 * time.Millisecond

// isShortage picks the errors that pass by themselves: no space, or no file descriptors.
func isShortage(err error) bool {
	return slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE},
		func(shortage error) bool { return errors.Is(err, shortage) })
}

// suspend is for an error that leaves the replica without a usable log. After a shortage the log is
// opened afresh, as after a crash, as soon as that works. Any other error takes the replica offline.
func (a *classic) suspend(cause error) {
	if !isShortage(cause) {
		a.fail(cause)
		return
	}
	if !a.disk.suspended {
		a.logger.Error().Err(cause).Msg("the replica is waiting for room")
	}
	a.setSuspended(true)
	a.failure = refusal.New(kerr.KafkaStorageError, "the replica is waiting for room: %v", cause)
	a.resign(ErrNotLeader)
	a.dropLog()
	a.disk.reopenAlarm.RingIn(reopenPause)
}

func (a *classic) reopen() {
	a.open(func() {
		if a.log != nil {
			a.logger.Info().Msg("the replica has room again")
			a.setSuspended(false)
			a.assign()
		}
	})
}

func (a *classic) setSuspended(suspended bool) {
	switch {
	case suspended == a.disk.suspended:
	case suspended:
		a.env.Files.suspended.Inc()
	default:
		a.env.Files.suspended.Dec()
	}
	a.disk.suspended = suspended
}

func (a *classic) checkLimit(applies bool) error {
	if !applies {
		return nil
	}
	return a.env.Dirs.CheckLimit(a.dir)
}

// admitReplicated returns the records that there is room for, and why there is none for the rest.
// A follower in the ISR takes what its leader let in, which kept to this volume's limit. One that
// is catching up must keep to the limit itself, but for markers, which no limit holds back.
func (a *classic) admitReplicated(records []byte) ([]byte, error) {
	overLimit := a.checkLimit(len(records) > 0 && !a.assigned.Partition.ISR.Has(a.env.Node) && !metadata.IsInternal(a.slot.Topic))
	if overLimit != nil {
		markers := leadingBatches(records, batch.Batch.Control)
		if len(markers) == len(records) {
			overLimit = nil
		}
		records = markers
	}
	if err := a.env.Dirs.AdmitCopy(a.dir, len(records)); err != nil {
		return nil, err
	}
	return records, overLimit
}

func (a *classic) dirsShort(m msg.DirsShort) {
	if slices.Contains(m.Dirs, a.dir) {
		a.retain()
	}
}
