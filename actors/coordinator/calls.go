package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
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
	reply := new(msg.Reply[T])
	return ask(ctx, to, reply, func(c *host[M]) { c.perform(method(c.machine, time.Now(), ticket(c, reply), request)) })
}

// Look runs a function inside a coordinator, for whatever the machine answers at once and without effects.
func Look[T any, M Machine](ctx context.Context, to Handle[M], look func(M) (T, error)) (T, error) {
	reply := new(msg.Reply[T])
	return ask(ctx, to, reply, func(c *host[M]) { reply.Answer(look(c.machine)) })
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
		reply := &msg.Reply[T]{To: func(value T, err error) { answers <- Seen[T]{Log: to.Log, Value: value, Err: err} }}
		to.Actor.Send(&call[M]{reply, func(c *host[M]) { reply.Answer(look(c.machine)) }})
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
type call[M Machine] struct {
	shell.Request
	serve func(*host[M])
}

func ask[T any, M Machine](
	ctx context.Context, to Handle[M], reply *msg.Reply[T], serve func(*host[M]),
) (answer T, err error) {
	if to.Err != nil {
		return answer, to.Err
	}
	answer, err = msg.Ask(ctx, to.Actor, &call[M]{reply, serve}, reply)
	if err != nil && ctx.Err() != nil {
		// The broker may be shutting down. Clients retry this code, and give up on an unknown error.
		err = ErrNotHere
	}
	return answer, err
}
