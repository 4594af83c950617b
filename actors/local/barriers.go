package local

import (
	"context"
	"time"

	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/supervisor"
)

// confirmTimeout bounds the waits for the quorum that a request can do without.
const confirmTimeout = time.Second

// Barrier waits until the state and the view hold every change acknowledged, by any node, before the call.
func (n *Node) Barrier(ctx context.Context) error {
	if err := n.Quorum.Barrier(ctx); err != nil {
		return err
	}
	return n.Supervisor.CatchUp(ctx)
}

// Confirm returns a view that holds every change acknowledged, by any node, before the call, or
// REQUEST_TIMED_OUT with what the node has. A request that changes metadata must be judged by such a
// view: a client takes "no such topic" to mean that its deletion is done.
func (n *Node) Confirm(ctx context.Context) (*supervisor.View, error) {
	if n.Barrier(ctx) != nil {
		return n.View(), controller.ErrNoQuorum
	}
	return n.View(), nil
}

// Refresh is Confirm for requests that only read. Without a quorum it soon gives up and returns what
// the node has.
func (n *Node) Refresh(ctx context.Context) *supervisor.View {
	if n.InTouch() && len(n.View().Nodes) > 1 {
		ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
		defer cancel()
		_ = n.Barrier(ctx)
	}
	return n.View()
}

// CaughtUpSince reports whether the node's metadata has all that was committed before a moment. The
// groups of one request share a barrier.
func (n *Node) CaughtUpSince(ctx context.Context, moment time.Time) bool {
	if last := n.barrierBegan.Load(); last != nil && last.After(moment) {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	began := time.Now()
	if !n.InTouch() || n.Barrier(ctx) != nil {
		return false
	}
	n.barrierBegan.Store(&began)
	return true
}
