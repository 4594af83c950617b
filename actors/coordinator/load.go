package coordinator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	// Most loads take milliseconds, so a request waits a little rather than make its client back off.
	maxLoadWait        = time.Second
	maxWaitingRequests = 4096

	minRetryPause = 50 * time.Millisecond
	maxRetryPause = 5 * time.Second
)

// loading is the part of a coordinator that matters while it has no machine.
type loading[M Machine] struct {
	waiting  []request[M]
	patience *shell.Alarm // Ends the wait.
	retry    *shell.Alarm
	backoff  pause.Backoff
}

// load fills a new machine on another goroutine, and tries again until that works.
func (c *host[M]) load() {
	machine, log := c.newMachine(), c.journal
	c.self.Go(func(ctx context.Context) func() {
		err := log.Replay(ctx, func(b batch.Batch) error { return c.replay(machine, b) })
		if err != nil {
			return func() { c.loadFailed(err) }
		}
		return func() { c.loaded(machine) }
	})
}

// eachRecord applies the records of a batch, unless it is a marker.
func eachRecord(b batch.Batch, apply func(journal.Record) error) error {
	if b.Control() {
		return nil
	}
	var applyErr error
	err := b.Each(func(record batch.Record) bool {
		applyErr = apply(journal.Record{Key: record.Key, Value: record.Value})
		return applyErr == nil
	})
	if err := errors.Join(err, applyErr); err != nil {
		return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
	}
	return nil
}

func (c *host[M]) loadFailed(err error) {
	wait := c.backoff.Next()
	c.retry.RingIn(wait)
	c.log.Warn().Err(err).Dur("retry_in", wait).Msg("cannot load a coordinator's log")
}

func (c *host[M]) loaded(machine M) {
	c.machine = machine
	c.backoff.Reset()
	c.life, c.endLife = context.WithCancel(c.self.Context())
	c.perform(machine.Start(time.Now()))
	for _, r := range c.waiting {
		r.serve(c)
	}
	c.waiting = nil
	c.patience.Clear()
}

func (c *host[M]) wait(r request[M]) {
	if len(c.waiting) >= maxWaitingRequests {
		r.Fail(kerr.CoordinatorLoadInProgress)
		return
	}
	c.waiting = append(c.waiting, r)
	c.patience.RingIn(maxLoadWait)
}

func (c *host[M]) failWaiting(err error) {
	for _, r := range c.waiting {
		r.Fail(err)
	}
	c.waiting = nil
	c.patience.Clear()
}
