package remote

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tarnlog/tarn/storage/pause"
)

// A store that asks for fewer requests works, so a call waits for it until its deadline. A store that
// fails in any other way may be down. Callers act on that, as by refusing writes at once, so a call
// tells them within a fraction of a second.
const (
	// faultsInARow is how many failures of that other kind end a call.
	faultsInARow = 3
	// Each pause is a random time between half of a limit and the limit, which doubles between these.
	firstPause   = 80 * time.Millisecond
	longestPause = 2 * time.Second
	// patienceWithoutDeadline stands in for the deadline of a call that has none.
	patienceWithoutDeadline = 8 * time.Second
)

// final marks an error that another attempt would meet again.
type final struct{ error }

func (f final) Unwrap() error { return f.error }

// advanced marks the error of an attempt that did a part of the work.
type advanced struct{ error }

func (a advanced) Unwrap() error { return a.error }

// attempts is what a call remembers of its failures.
type attempts struct {
	began   time.Time
	faults  int // Since the store last asked for fewer requests.
	backoff pause.Backoff
}

func newAttempts() attempts {
	return attempts{began: time.Now(), backoff: pause.Backoff{Shortest: firstPause, Longest: longestPause}}
}

// next returns the pause before another attempt, or false if the call is to fail with err.
func (a *attempts) next(err error, hasDeadline bool) (time.Duration, bool) {
	if !transient(err) {
		return 0, false
	}
	if errors.As(err, new(advanced)) {
		*a = newAttempts()
	}
	if asksForFewer(err) {
		a.faults = 0
	} else {
		a.faults++
	}
	limit := a.backoff.Next()
	wait := limit/2 + rand.N(limit/2)
	outOfPatience := !hasDeadline && time.Since(a.began)+wait > patienceWithoutDeadline
	return wait, a.faults < faultsInARow && !outOfPatience
}

// Call makes a Client's request that an object.Store has no method for, with the same retries and errors.
func Call(ctx context.Context, request func() error) error { return explain(retry(ctx, request)) }

// retry makes a request until it succeeds, fails for good, or has used up its attempts or its time.
func retry(ctx context.Context, request func() error) error {
	_, hasDeadline := ctx.Deadline()
	tried := newAttempts()
	var failure error
	for ctx.Err() == nil {
		err := request()
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		wait, again := tried.next(err, hasDeadline)
		if !again {
			return err
		}
		failure = err
		pause.For(ctx, wait)
	}
	if failure != nil {
		return fmt.Errorf("%w, after an attempt that failed: %w", ctx.Err(), failure)
	}
	return ctx.Err()
}
