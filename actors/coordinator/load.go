package coordinator

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/shell"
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
	waiting  []*call[M]
	patience *shell.Alarm // Ends the wait.
	retry    *shell.Alarm
	backoff  pause.Backoff
}

// load fills a new machine on another goroutine, and tries again until that works.
func (c *host[M]) load() {
	machine := c.NewMachine()
	c.self.Go(func(ctx context.Context) func() {
		if err := c.Log.Replay(ctx, machine.Replay); err != nil {
			return func() { c.loadFailed(err) }
		}
		return func() { c.loaded(machine) }
	})
}

func (c *host[M]) loadFailed(err error) {
	wait := c.backoff.Next()
	c.retry.RingIn(wait)
	c.Logger.Warn().Err(err).Dur("retry_in", wait).Msg("cannot load a coordinator's log")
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

func (c *host[M]) wait(r *call[M]) {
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
