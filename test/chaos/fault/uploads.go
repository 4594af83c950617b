package fault

import (
	"fmt"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// killsPerTurn keeps a fault that kills brokers from taking up their lane for most of a run.
const killsPerTurn = 3

func uploadFaults() []Fault {
	return []Fault{
		{
			Name: "kill-uploader", Lane: NodeLane, Traps: true, Inject: killAtSome(uploadSteps),
			Summary: "SIGKILL for a broker at some steps of an upload of classic partitions in turn",
		},
		{
			Name: "stall-uploader", Lane: NodeLane, Traps: true, Inject: stallAtOne(uploadSteps),
			Summary: "a broker is paused, or loses the other nodes, at a step of such an upload",
		},
	}
}

// brokerStep is a moment in a broker's work.
type brokerStep struct {
	name string
	// reach waits for a broker to come to the step, and strikes it there at most once. It reports whether it did
	// so at the step.
	reach func(t *Turn, strike func(*lab.Node)) bool
}

// putStep is a moment around the PUT of an upload.
type putStep struct {
	name   string
	landed bool
	// strike harms the broker whose PUT was caught, lets that go, and reports whether it was at the step.
	strike func(t *Turn, caught *lab.Caught, strike func(*lab.Node)) bool
}

func putSteps() []putStep {
	return []putStep{
		{"before-put", false, strikeUnanswered},
		{"after-put", true, strikeUnanswered},
		{"before-commit", true, strikeBeforeCommit},
		{"after-commit", true, strikeAfterCommit},
	}
}

func uploadSteps() (steps []brokerStep) {
	for _, step := range putSteps() {
		steps = append(steps, brokerStep{"upload-" + step.name, func(t *Turn, strike func(*lab.Node)) bool {
			t.Stir()
			caught := t.catch(stepPatience, lab.Trap{Nodes: t.Nodes, Request: lab.PutUpload, Landed: step.landed})
			return caught != nil && step.strike(t, caught, strike)
		}})
	}
	return steps
}

// strikeUnanswered has the PUT fail half of the time. Otherwise it goes on, even if its sender is dead.
func strikeUnanswered(t *Turn, caught *lab.Caught, strike func(*lab.Node)) bool {
	strike(caught.Node)
	if t.Rand.IntN(2) == 0 {
		caught.Drop()
	} else {
		caught.Pass()
	}
	return true
}

// strikeBeforeCommit holds the proposal back. It is then lost, or arrives after the blow.
func strikeBeforeCommit(t *Turn, caught *lab.Caught, strike func(*lab.Node)) bool {
	defer t.Network.Impose(t.toQuorum(caught.Node))()
	caught.Pass()
	lab.Sleep(t.ctx, proposeTime)
	strike(caught.Node)
	if t.Rand.IntN(2) == 0 {
		t.Network.Cut(caught.Node.Party())
	}
	return true
}

// strikeAfterCommit keeps the broker from hearing of its commit, so that it cannot take its next step.
func strikeAfterCommit(t *Turn, caught *lab.Caught, strike func(*lab.Node)) bool {
	defer t.Network.Impose(t.toQuorum(caught.Node).Reversed())()
	caught.Pass()
	_, committed := t.awaitLedger(stepPatience/2, func(l lab.Ledger) bool { return l.Lists(caught.Key) })
	strike(caught.Node)
	return committed
}

// blow is a way to stop a broker in its tracks.
type blow struct {
	// suffix follows the name of the step that is hit.
	suffix string
	deal   func(*Turn, *lab.Node) (undo func() error)
}

func killBlow(_ *Turn, n *lab.Node) func() error {
	lab.Kill(n)
	return n.Start
}

func pauseBlow(_ *Turn, n *lab.Node) func() error {
	n.Pause()
	return func() error {
		n.Resume()
		return nil
	}
}

func isolateBlow(t *Turn, n *lab.Node) func() error {
	rule := lab.Rule{From: []lab.Party{n.Party()}, To: parties(t.Nodes), Links: lab.QuorumLink | lab.ReplicaLink, Hold: true}
	lift := t.Network.Impose(rule, rule.Reversed())
	return func() error {
		lift()
		return nil
	}
}

// strikeAt deals a blow at a step, and undoes it some time later. It reports whether the step was hit.
func (t *Turn) strikeAt(step brokerStep, b blow, lasting time.Duration) (hit bool, err error) {
	var victim *lab.Node
	var undo func() error
	hit = step.reach(t, func(n *lab.Node) { victim, undo = n, b.deal(t, n) })
	if victim == nil {
		return false, nil
	}
	if hit {
		t.History.Add(history.Op{Kind: history.Hit, Client: victim.String(), Value: step.name + b.suffix})
	}
	lab.Sleep(t.ctx, lasting)
	return hit, undo()
}

func killAtSome(steps func() []brokerStep) func(*Turn) error {
	return func(t *Turn) error { return t.strikeAtSome(steps(), blow{deal: killBlow}, killsPerTurn) }
}

func stallAtOne(steps func() []brokerStep) func(*Turn) error {
	return func(t *Turn) error {
		blows := []blow{{"-paused", pauseBlow}, {"-isolated", isolateBlow}}
		return t.strikeAtSome(steps(), blows[t.Rand.IntN(len(blows))], 1)
	}
}

// strikeAtSome tries random steps until it has hit enough, and may miss one. Its blows share the fault's hold.
func (t *Turn) strikeAtSome(steps []brokerStep, b blow, wanted int) error {
	t.Rand.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	var hits []string
	for _, step := range steps[:wanted+1] {
		if len(hits) == wanted || t.ctx.Err() != nil {
			break
		}
		hit, err := t.strikeAt(step, b, t.duration/time.Duration(wanted))
		if err != nil {
			return fmt.Errorf("at %s: %w", step.name, err)
		}
		if hit {
			hits = append(hits, step.name+b.suffix)
		}
	}
	if len(hits) == 0 {
		return errNotReached
	}
	t.Notef("at %v", hits)
	return nil
}
