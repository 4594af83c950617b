package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tarnlog/tarn/protocol/web"
	"github.com/tarnlog/tarn/storage/wal"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// CompactorLane alone may start, stop or pause a compactor.
const CompactorLane Lane = "compactors"

const (
	// stepPatience is how long a fault waits for a node to reach a step, which other faults may prevent.
	stepPatience = 4 * time.Second
	// takeoverPatience outlasts a session, and the work that another node then has to do.
	takeoverPatience = 10 * time.Second
	// proposeTime is ample for a node to propose the swap of an object that it knows to have landed.
	proposeTime = 150 * time.Millisecond
)

var errNotReached = fmt.Errorf("%w: no node reached the step", errWithheld)

func compactionFaults() []Fault {
	return []Fault{
		{Name: "kill-compactor", Lane: CompactorLane, Traps: true, Summary: "SIGKILL for a compactor at each step of its work in turn", Inject: killAtEach(jobSteps)},
		{Name: "kill-table-writer", Lane: CompactorLane, Traps: true, Summary: "SIGKILL for a compactor at each step of a table's commit in turn", Inject: killAtEach(tableSteps)},
		{Name: "pause-table-writer", Lane: CompactorLane, Traps: true, Summary: "a compactor stops before a table's commit, until another has written that table", Inject: pauseTableWriter},
		{Name: "pause-compactor", Lane: CompactorLane, Traps: true, Summary: "a compactor stops before its swap, until another has repeated its job", Inject: pauseCompactor},
		{Name: "no-compactors", Lane: CompactorLane, Traps: true, Summary: "both compactors are killed, and the brokers take over", Inject: killCompactors},
		{Name: "isolate-compactor", Lane: CompactorLane, Summary: "a compactor loses the quorum, but not the object store", Inject: isolateCompactor},
		{Name: "pause-upload", Lane: NodeLane, Traps: true, Summary: "a broker stops between an upload and its commit, until the object has been swept", Inject: pauseUpload},
	}
}

// jobStep is a moment in a compactor's work.
type jobStep struct {
	name    string
	request lab.Request
	landed  bool
	// kill ends the compactor whose request was caught, and reports whether it was at the step.
	kill func(*Turn, *lab.Caught) bool
}

func jobSteps() []jobStep {
	return []jobStep{
		{"before-get", lab.GetObject, false, killUnanswered},
		{"after-get", lab.GetObject, true, killAnswered},
		{"put-not-landed", lab.PutCompacted, false, killUnanswered},
		{"put-landed", lab.PutCompacted, true, killUnanswered},
		{"before-swap", lab.PutCompacted, true, killBeforeSwap},
		{"after-swap", lab.PutCompacted, true, killAfterSwap},
		{"amid-deletes", lab.DeleteObject, true, killUnanswered},
		{"amid-listing", lab.ListObjects, true, killAnswered},
	}
}

func (t *Turn) catch(patience time.Duration, trap lab.Trap) *lab.Caught {
	ctx, cancel := context.WithTimeout(t.ctx, t.Scaled(patience))
	defer cancel()
	return t.Store.Catch(ctx, trap)
}

func (t *Turn) awaitLedger(patience time.Duration, condition func(lab.Ledger) bool) (lab.Ledger, bool) {
	ctx, cancel := context.WithTimeout(t.ctx, t.Scaled(patience))
	defer cancel()
	return t.AwaitLedger(ctx, condition)
}

func (t *Turn) hit(step string, caught *lab.Caught) {
	t.History.Add(history.Op{Kind: history.Hit, Client: caught.Node.String(), Value: step, Note: caught.Key})
}

func killAtEach(steps func() []jobStep) func(*Turn) error {
	return func(t *Turn) error { return killAtEveryStep(t, steps()) }
}

// killAtEveryStep comes back to a step that it has missed, once.
func killAtEveryStep(t *Turn, steps []jobStep) error {
	t.Rand.Shuffle(len(steps), func(i, j int) { steps[i], steps[j] = steps[j], steps[i] })
	var hits []string
	for _, step := range slices.Concat(steps, steps) {
		if slices.Contains(hits, step.name) {
			continue
		}
		caught := t.catch(stepPatience, lab.Trap{Nodes: t.Compactors, Request: step.request, Landed: step.landed})
		if caught == nil {
			continue
		}
		if step.kill(t, caught) {
			hits = append(hits, step.name)
			t.hit(step.name, caught)
		}
		if err := caught.Node.Start(); err != nil {
			return err
		}
	}
	if t.Notef("at %v", hits); len(hits) == 0 {
		return errNotReached
	}
	return nil
}

func killUnanswered(_ *Turn, caught *lab.Caught) bool {
	lab.Kill(caught.Node)
	caught.Drop()
	return true
}

func killAnswered(_ *Turn, caught *lab.Caught) bool {
	caught.Pass()
	lab.Kill(caught.Node)
	return true
}

func (t *Turn) toQuorum(n *lab.Node) lab.Rule {
	return lab.Rule{From: []lab.Party{n.Party()}, To: parties(t.Nodes), Links: lab.QuorumLink, Hold: true}
}

// killBeforeSwap holds the proposal back. It is then lost, or arrives after its sender's death.
func killBeforeSwap(t *Turn, caught *lab.Caught) bool {
	defer t.Network.Impose(t.toQuorum(caught.Node))()
	caught.Pass()
	lab.Sleep(t.ctx, proposeTime)
	if lab.Kill(caught.Node); t.Rand.IntN(2) == 0 {
		t.Network.Cut(caught.Node.Party())
	}
	return true
}

// killAfterSwap keeps the compactor from hearing of its swap, so that it cannot end the job.
func killAfterSwap(t *Turn, caught *lab.Caught) bool {
	defer t.Network.Impose(t.toQuorum(caught.Node).Reversed())()
	caught.Pass()
	_, swapped := t.awaitLedger(stepPatience, func(l lab.Ledger) bool { return l.Lists(caught.Key) })
	lab.Kill(caught.Node)
	return swapped
}

// freezeAfter pauses the first of some nodes to upload an object, before it hears that it has.
func (t *Turn) freezeAfter(put lab.Request, nodes []*lab.Node) *lab.Caught {
	caught := t.catch(stepPatience, lab.Trap{Nodes: nodes, Request: put, Landed: true})
	if caught != nil {
		t.Notef("%s", caught.Node)
		caught.Node.Pause()
		caught.Pass()
	}
	return caught
}

func pauseCompactor(t *Turn) error {
	caught := t.freezeAfter(lab.PutCompacted, t.Compactors)
	if caught == nil {
		return errNotReached
	}
	defer caught.Node.Resume()
	itsOwn := func(o web.LedgerObject) bool {
		return o.Indexed && o.ClaimedBy != nil && int(*o.ClaimedBy) == caught.Node.ID
	}
	before, claims := t.awaitLedger(stepPatience, func(l lab.Ledger) bool { return len(l.Keys(itsOwn)) > 0 })
	if !claims {
		return nil
	}
	claimed := before.Keys(itsOwn)
	if _, repeated := t.awaitLedger(takeoverPatience, func(l lab.Ledger) bool {
		return l.Index > before.Index && !slices.ContainsFunc(l.Indexed(), func(key string) bool { return slices.Contains(claimed, key) })
	}); repeated {
		t.hit("job-repeated", caught)
	}
	return nil
}

func killCompactors(t *Turn) (err error) {
	lab.Kill(t.Compactors...)
	if caught := t.catch(takeoverPatience, lab.Trap{Nodes: t.Nodes, Request: lab.PutCompacted, Landed: true}); caught != nil {
		caught.Pass()
		t.hit("broker-took-over", caught)
		t.Hold()
	}
	for _, n := range t.Compactors {
		err = errors.Join(err, n.Start())
	}
	return err
}

func isolateCompactor(t *Turn) error {
	n := t.Compactors[t.Rand.IntN(len(t.Compactors))]
	t.Notef("%s", n)
	return t.sever([]lab.Party{n.Party()}, parties(t.Nodes), lab.QuorumLink)
}

// pauseUpload waits for both sweeps: the floor passes the object's generation, and the object goes.
func pauseUpload(t *Turn) error {
	caught := t.freezeAfter(lab.PutWAL, t.Victims()[:1])
	if caught == nil {
		return errNotReached
	}
	defer caught.Node.Resume()
	cluster, id, err := wal.ParseKey(caught.Key)
	if err != nil {
		return err
	}
	committed := false
	if _, swept := t.awaitLedger(takeoverPatience, func(l lab.Ledger) bool {
		if committed = committed || l.Lists(caught.Key); committed || l.Floor <= id.Generation {
			return committed
		}
		stored, err := t.Store.Keys(t.ctx, wal.Prefix(cluster))
		return err == nil && !slices.Contains(stored, caught.Key)
	}); swept && !committed {
		t.hit("upload-swept", caught)
	}
	return nil
}
