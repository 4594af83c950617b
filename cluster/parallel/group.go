// Package parallel has an errgroup whose panics come back to the goroutine that waits for it. If that
// goroutine is an actor's, the actor restarts. A panic in a plain errgroup would end the process.
package parallel

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Group runs a limited number of functions at once.
type Group struct {
	group    *errgroup.Group
	panicked atomic.Pointer[error] // The first panic, with its stack.
}

// New returns a group, and a context that ends at the group's first error or panic, or once Wait returns.
func New(ctx context.Context, limit int) (*Group, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	return &Group{group: group}, ctx
}

// Unlimited returns a group without a limit.
func Unlimited() *Group { return &Group{group: new(errgroup.Group)} }

// Run is Go for work that cannot fail.
func (g *Group) Run(work func()) {
	g.Go(func() error {
		work()
		return nil
	})
}

// Join is Wait for work that cannot fail.
func (g *Group) Join() { _ = g.Wait() }

// Go waits until fewer functions than the limit are running, and starts work.
func (g *Group) Go(work func() error) {
	g.group.Go(func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("%v\n%s", cause, debug.Stack())
				g.panicked.CompareAndSwap(nil, new(err))
			}
		}()
		return work()
	})
}

// Wait returns the first error once all the functions have ended. If one of them panicked, so does Wait.
func (g *Group) Wait() error {
	err := g.group.Wait()
	if cause := g.panicked.Load(); cause != nil {
		panic(*cause)
	}
	return err
}
