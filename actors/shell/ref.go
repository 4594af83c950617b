package shell

import (
	"context"
	"runtime/debug"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
)

// Ref is the address of an actor. It outlives the actor's incarnations.
type Ref struct {
	*reports
	root    *actor.RootContext
	pid     *actor.PID
	lost    error
	spawned chan struct{} // Closed once pid is set.
	done    chan struct{} // Closed once the last incarnation has stopped.

	// mail counts the messages admitted and not yet handled, plus closedBit once no more are
	// admitted. The library drops what is queued when an actor stops, so we stop it only at zero.
	mail atomic.Int64
}

const closedBit = 1 << 62

// stopMessage is the last message that a behaviour's mailbox delivers.
type stopMessage struct{}

// Send queues a message and never blocks. Senders bound what they have in flight.
func (r *Ref) Send(message any) {
	if !r.post(message, 1) {
		r.refuse(message)
	}
}

// Hand is Send for a goroutine that would only wait for the answer. If the actor is idle, that
// goroutine handles the message, which saves waking another thread. The caller must hold no lock that
// the actor, or the answer's callback, may take.
func (r *Ref) Hand(message any) {
	if !r.post(handed{message}, 1) {
		r.refuse(message)
	}
}

// Stop ends the actor after the messages already sent. The channel closes when it has stopped.
func (r *Ref) Stop() <-chan struct{} {
	r.post(stopMessage{}, closedBit+1)
	return r.done
}

func (r *Ref) post(message any, delta int64) bool {
	for {
		mail := r.mail.Load()
		if mail&closedBit != 0 {
			return false
		}
		if r.mail.CompareAndSwap(mail, mail+delta) {
			r.queued.Inc()
			r.root.Send(r.pid, message)
			return true
		}
	}
}

func (r *Ref) refuse(message any) {
	if request, ok := message.(Request); ok {
		request.Fail(r.lost)
	}
}

// incarnation adapts a Behavior to the library's Actor.
type incarnation struct {
	ref       *Ref
	incarnate func() Behavior
	behavior  Behavior // Nil once stopped.
	self      *Self
}

func (in *incarnation) Receive(ctx actor.Context) {
	message := ctx.Message()
	defer in.reportPanic(message)
	switch message.(type) {
	case *actor.Started:
		in.start()
	case *actor.Restarting:
		in.stop()
	case *actor.Stopping, *actor.Stopped:
	default:
		in.ref.queued.Dec()
		defer func() {
			if in.ref.mail.Add(-1) == closedBit {
				ctx.Stop(ctx.Self())
			}
		}()
		in.handle(message)
	}
}

func (in *incarnation) handle(message any) {
	if _, last := message.(stopMessage); last {
		in.stop()
		close(in.ref.done)
	} else if in.behavior == nil {
		in.ref.refuse(message)
	} else if task, ok := message.(*task); !ok {
		in.behavior.Receive(message)
	} else if task.self == in.self {
		task.run()
	}
}

func (in *incarnation) start() {
	<-in.ref.spawned
	in.self = &Self{ref: in.ref}
	in.self.ctx, in.self.cancel = context.WithCancel(context.Background())
	in.behavior = in.incarnate()
	in.behavior.Start(in.self)
}

// stop survives a panic in Behavior.Stop, which may be looking at the wreck of an earlier one.
func (in *incarnation) stop() {
	behavior := in.behavior
	if behavior == nil {
		return
	}
	in.behavior = nil
	in.self.cancel()
	defer func() {
		if cause := recover(); cause != nil {
			in.logPanic(cause)
		}
	}()
	behavior.Stop()
}

// reportPanic does what the library's supervision does not, then hands the panic on to it.
func (in *incarnation) reportPanic(message any) {
	if cause := recover(); cause != nil {
		in.logPanic(cause)
		in.ref.refuse(message)
		panic(cause)
	}
}

func (in *incarnation) logPanic(cause any) {
	in.ref.restarts.Inc()
	in.ref.log.Error().Str("stack", string(debug.Stack())).Msgf("actor panicked: %v", cause)
}
