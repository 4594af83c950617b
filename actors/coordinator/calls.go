package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// ErrNotHere sends a client to look for its coordinator again.
var ErrNotHere = refusal.New(kerr.NotCoordinator, "this broker does not coordinate the group or transaction")

// Handle is the way to a coordinator whose machine is an M, or the reason why there is none.
type Handle[M Machine] struct {
	Actor msg.Receiver
	Log   PartitionLog
	// Err, unless nil, is the outcome of every call.
	Err error
}

// Ask calls a method of a coordinator's machine, and waits until the machine answers with a T. The method
// gives the contract. The machine keeps the slices in a request, so they must not lie in a pooled buffer.
//
//	coordinator.Ask[group.JoinResult](ctx, handle, (*group.Machine).Join, request)
func Ask[T any, M Machine, R any](
	ctx context.Context, to Handle[M], method func(M, time.Time, journal.Ticket, R) journal.Effects, request R,
) (T, error) {
	m := &call[M, T]{}
	m.run = func(c *host[M]) { c.perform(method(c.machine, time.Now(), ticket(c, &m.Reply), request)) }
	return m.ask(ctx, to)
}

// Look runs a function inside a coordinator, for whatever the machine answers at once and without effects.
func Look[T any, M Machine](ctx context.Context, to Handle[M], look func(M) (T, error)) (T, error) {
	return newLook(look).ask(ctx, to)
}

// Seen is one coordinator's answer to LookAll.
type Seen[T any] struct {
	Log   PartitionLog
	Value T
	Err   error
}

// LookAll is Look at many coordinators at once. It leaves out those that have not answered when ctx ends.
func LookAll[T any, M Machine](ctx context.Context, all []Handle[M], look func(M) (T, error)) (seen []Seen[T]) {
	answers := make(chan Seen[T], len(all))
	for _, to := range all {
		m := newLook(look)
		m.To = func(value T, err error) { answers <- Seen[T]{Log: to.Log, Value: value, Err: err} }
		to.Actor.Send(m)
	}
	for range all {
		select {
		case answer := <-answers:
			seen = append(seen, answer)
		case <-ctx.Done():
			return seen
		}
	}
	return seen
}

// List joins the lists of many coordinators, but for those that have moved away.
func List[T any, M Machine](ctx context.Context, all []Handle[M], list func(M) []T) (joined []T, _ error) {
	seen := LookAll(ctx, all, func(machine M) ([]T, error) { return list(machine), nil })
	if len(seen) < len(all) {
		return nil, kerr.CoordinatorNotAvailable
	}
	for _, answer := range seen {
		if answer.Err != nil && !errors.Is(answer.Err, kerr.NotCoordinator) {
			return nil, answer.Err
		}
		joined = append(joined, answer.Value...)
	}
	return joined, nil
}

// call is the message behind all these.
type call[M Machine, T any] struct {
	msg.Reply[T]
	run func(*host[M])
}

// The linter does not see that a method is called through a generic interface, unless it is spelled out.
var _ interface{ serve(*host[Machine]) } = request[Machine](&call[Machine, any]{})

func newLook[T any, M Machine](look func(M) (T, error)) *call[M, T] {
	m := &call[M, T]{}
	m.run = func(c *host[M]) { m.Answer(look(c.machine)) }
	return m
}

func (m *call[M, T]) serve(c *host[M]) { m.run(c) }

func (m *call[M, T]) ask(ctx context.Context, to Handle[M]) (answer T, err error) {
	if to.Err != nil {
		return answer, to.Err
	}
	answer, err = msg.Ask(ctx, to.Actor, m, &m.Reply)
	if err != nil && ctx.Err() != nil {
		// The broker may be shutting down. Clients retry this code, and give up on an unknown error.
		err = ErrNotHere
	}
	return answer, err
}
