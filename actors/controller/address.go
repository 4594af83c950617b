package controller

import (
	"sync/atomic"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Address is the way to a node's controller, which starts later than those that call it. What is sent before
// then is dropped or refused: the controller looks for itself when it starts.
type Address struct {
	ref atomic.Pointer[shell.Ref]
}

// Spawn starts the controller.
func (a *Address) Spawn(stage *shell.Stage, config Config) *shell.Ref {
	reachable := make(chan struct{})
	defer close(reachable)
	a.ref.Store(stage.Spawn("controller", ErrStopped, func() shell.Behavior {
		<-reachable // Nothing may be dropped after it has looked.
		return New(config)
	}))
	return a.ref.Load()
}

// Send implements msg.Receiver.
func (a *Address) Send(message any) {
	if ref := a.ref.Load(); ref != nil {
		ref.Send(message)
	} else if request, ok := message.(shell.Request); ok {
		request.Fail(ErrStopped)
	}
}

// Listen has a quorum pass its news on to the controller.
func (a *Address) Listen(config *quorum.Config) {
	config.Answer = func(from quorum.NodeID, question []byte, reply func([]byte)) {
		a.Send(Heartbeat{From: metadata.NodeID(from), Payload: question, Reply: reply})
	}
	config.Gone = func(id quorum.NodeID) { a.Send(Disconnected{Node: metadata.NodeID(id)}) }
	config.LeaderChanged = func() { a.Send(LeaderChanged{}) }
}
