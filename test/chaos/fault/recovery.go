package fault

import (
	"context"
	"errors"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// RecoveryLane takes all nodes from the other lanes while it replaces their disks. Their faults go on
// as soon as the nodes have been started again.
const RecoveryLane Lane = "recovery"

const (
	// returnPatience is how long the fault waits for the cluster to serve, which other faults may prevent.
	returnPatience = 6 * time.Second
	// loadWrites is how many acknowledged writes show that the cluster is under load.
	loadWrites = 8
	// minLosses makes every run recover a cluster that was itself recovered.
	minLosses = 2
)

func recoveryFaults() []Fault {
	return []Fault{{
		Name: "recover", Lane: RecoveryLane, LosesAll: true, Inject: loseAndRecover,
		Summary: "every node is killed and loses its disk, and `tarn recover` rebuilds the cluster from the bucket",
	}}
}

func loseAndRecover(t *Turn) error {
	voter := t.Nodes[t.Rand.IntN(lab.Voters)]
	if err := t.loseEverything(voter); err != nil {
		return err
	}
	switch t.Rand.IntN(3) {
	case 0:
		t.Notef("on %s, left unconfirmed", voter)
		return nil
	case 1:
		t.Notef("on %s, to be confirmed later", voter)
		t.Hold()
	default:
		t.Notef("on %s, to be confirmed at once", voter)
	}
	ctx, cancel := context.WithTimeout(t.ctx, returnPatience)
	defer cancel()
	_ = t.ConfirmRecovery(ctx) // Other faults may prevent it. It must succeed once they have ended.
	return nil
}

func (t *Turn) loseEverything(voter *lab.Node) error {
	t.processes.Lock()
	defer t.processes.Unlock()
	if t.ctx.Err() != nil {
		return errWithheld
	}
	if t.Rand.IntN(5) > 0 { // Or else the loss may find the cluster still coming back from the last fault.
		t.awaitLoad()
	}
	if t.Rand.IntN(3) == 0 { // One broker's last objects are then much older than the others'.
		t.Nodes[t.Rand.IntN(lab.Brokers)].Pause()
		lab.Sleep(t.ctx, time.Duration(t.Rand.Int64N(int64(time.Second))))
	}
	return t.LoseEverything(context.WithoutCancel(t.ctx), voter) // The healing needs a cluster.
}

// awaitLoad waits, for a while, until transactions are being written. Their producers are the last
// clients to come back after a fault.
func (t *Turn) awaitLoad() {
	ctx, cancel := context.WithTimeout(t.ctx, returnPatience)
	defer cancel()
	since := len(t.History.History())
	_ = lab.Await(ctx, func() error {
		acknowledged := 0
		for _, op := range t.History.History()[since:].Of(history.Stage) {
			if op.Outcome == history.OK && op.Transaction != "" {
				acknowledged++
			}
		}
		if acknowledged < loadWrites {
			return errors.New("the cluster is idle")
		}
		return nil
	})
}
