package fault

import (
	"context"
	"errors"
	"time"

	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	// rollPatience is how long a rolling restart waits for a node, which other faults may hold up.
	rollPatience = 4 * time.Second
	// strandTime outlasts the lab's replica.lag.time.max.ms.
	strandTime = 4500 * time.Millisecond
)

func processFaults() []Fault {
	return []Fault{
		{Name: "kill", Lane: NodeLane, Summary: "SIGKILL for one node", Inject: func(t *Turn) error { return t.crash(nil, t.Victim()) }},
		{Name: "kill-two", Lane: NodeLane, Summary: "SIGKILL for two nodes, often a majority of voters", Inject: killTwo},
		{Name: "kill-all", Lane: NodeLane, Summary: "SIGKILL for every node at once", Inject: func(t *Turn) error { return t.crash(nil, t.Nodes...) }},
		{Name: "pause", Lane: NodeLane, Summary: "SIGSTOP, then SIGCONT", Inject: pause},
		{Name: "restart", Lane: NodeLane, Summary: "SIGTERM, and a start some time later", Inject: restart},
		{Name: "rolling-restart", Lane: NodeLane, Summary: "every node restarts in turn", Inject: roll},
		{Name: "strand", Lane: NodeLane, Summary: "a leader loses its followers, becomes the last in-sync replica, and is killed", Inject: strand},
	}
}

// crash kills nodes, lets harm at their files if it is set, and starts them again after the hold.
func (t *Turn) crash(harm func() error, nodes ...*lab.Node) (err error) {
	if lab.Kill(nodes...); harm != nil {
		err = harm()
	}
	t.Hold()
	for _, n := range nodes {
		err = errors.Join(err, n.Start())
	}
	return err
}

func killTwo(t *Turn) error {
	victims := t.Victims()[:2]
	t.Notef("%v", victims)
	return t.crash(nil, victims...)
}

func pause(t *Turn) error {
	n := t.Victim()
	n.Pause()
	return t.During(n.Resume)
}

func restart(t *Turn) error {
	n := t.Victim()
	n.Stop()
	t.Hold()
	return n.Start()
}

func roll(t *Turn) error {
	victims := t.Victims()
	for i, n := range victims {
		if t.ctx.Err() != nil {
			break
		}
		t.Notef("%v", victims[:i+1])
		n.Stop()
		if err := n.Start(); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(t.ctx, rollPatience)
		_ = lab.Await(ctx, n.Ready) // An impatient operator goes on.
		cancel()
	}
	return nil
}

func strand(t *Turn) error {
	victims := t.Victims()
	t.Notef("%s", victims[0])
	lift := t.Network.Impose(lab.Rule{From: parties(victims[1:]), To: parties(victims[:1]), Links: lab.ReplicaLink, Hold: true})
	lab.Sleep(t.ctx, t.Scaled(strandTime))
	return t.crash(func() error { lift(); return nil }, victims[0])
}
