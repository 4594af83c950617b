package shell

import (
	"context"
	"sync"
)

// Run supervises work that takes no messages, such as a loop round a timer. It runs until it returns or
// the Ref is stopped, which ends its context and waits for it. If it panics, it is begun again.
func (s *Stage) Run(kind string, work func(context.Context)) *Ref {
	return s.Spawn(kind, nil, func() Behavior { return &chore{work: work} })
}

type chore struct {
	work    func(context.Context)
	running sync.WaitGroup
}

func (c *chore) Start(self *Self) {
	c.running.Add(1)
	self.Go(func(ctx context.Context) func() {
		defer c.running.Done()
		c.work(ctx)
		return func() {}
	})
}

func (c *chore) Receive(any) {}

func (c *chore) Stop() { c.running.Wait() }
