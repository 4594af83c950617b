package fault

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/flip"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	// maxFlips is how many files of a node one fault may damage.
	maxFlips = 8
	// scrubPatience outlasts the interval between the scrub's passes.
	scrubPatience = 7 * time.Second
)

func damageFaults() []Fault {
	return []Fault{
		{
			Name: "flip-running", Lane: NodeLane, Inject: flipRunning,
			Summary: "a byte flips in each of some files of a running node",
		},
		{
			Name: "flip-stopped", Lane: NodeLane, Inject: flipStopped,
			Summary: "a node is killed or stopped, and a byte flips in each of some of its files",
		},
		{
			Name: "fail-dir", Lane: NodeLane, Inject: failDir,
			Summary: "one of a broker's two log directories fails, and after a restart is back or replaced",
		},
	}
}

// claimLoss withholds a fault unless the cluster has recovered from the last loss or damage.
func (t *Turn) claimLoss() error {
	ctx, cancel := context.WithTimeout(t.ctx, repairPatience)
	defer cancel()
	if err := t.ClaimLoss(ctx); err != nil {
		return fmt.Errorf("%w: %w", errWithheld, err)
	}
	return nil
}

func (t *Turn) claimDamage() error {
	ctx, cancel := context.WithTimeout(t.ctx, repairPatience)
	defer cancel()
	if err := lab.Await(ctx, t.RepairsDamage); err != nil { // Every node may have only just started.
		return fmt.Errorf("%w: %w", errWithheld, err)
	}
	return t.claimLoss()
}

func flipRunning(t *Turn) error {
	n := t.Victim()
	if err := t.claimDamage(); err != nil {
		return err
	}
	n.Pause() // Or it might cut a file between the reading and the writing of the byte.
	err := t.flipFiles(n, slices.DeleteFunc(flip.Kinds(), func(k flip.Kind) bool { return k.AtRest }))
	n.Resume()
	if err != nil {
		return err
	}
	t.Stir()
	t.Hold()
	t.mostlyAwaitRepair()
	return nil
}

func flipStopped(t *Turn) error {
	n := t.Victim()
	if err := t.claimDamage(); err != nil {
		return err
	}
	t.killOrStop(n)
	harm := t.flipFiles(n, flip.Kinds())
	t.Hold()
	if err := n.Start(); err != nil {
		return err
	}
	if harm == nil {
		t.mostlyAwaitRepair()
	}
	return harm
}

func (t *Turn) killOrStop(n *lab.Node) {
	if t.Rand.IntN(2) == 0 {
		lab.Kill(n)
	} else {
		n.Stop()
	}
}

// flipFiles damages one file each of some kinds.
func (t *Turn) flipFiles(n *lab.Node, kinds []flip.Kind) error {
	t.Rand.Shuffle(len(kinds), func(i, j int) { kinds[i], kinds[j] = kinds[j], kinds[i] })
	var flaws []*flip.Flaw
	damaged := func(file string) bool {
		return slices.ContainsFunc(flaws, func(f *flip.Flaw) bool { return f.File == file })
	}
	for wanted := 1 + t.Rand.IntN(maxFlips); len(flaws) < wanted && len(kinds) > 0; kinds = kinds[1:] {
		flaw, err := kinds[0].Flip(t.Rand, n.LogDirs(), damaged)
		if err != nil {
			return err
		}
		if flaw != nil {
			flaws = append(flaws, flaw)
			t.History.Add(history.Op{
				Kind: history.Hit, Client: n.String(), Value: "flip-" + flaw.Kind.Name, Note: flaw.String(),
			})
		}
	}
	if len(flaws) == 0 {
		return fmt.Errorf("%w: %s has no files", errWithheld, n)
	}
	t.Notef("%s: %v", n, flaws)
	t.ExpectRepair(n, flaws)
	return nil
}

// mostlyAwaitRepair gives the node time to repair itself without a restart. One time in three the lane's
// next faults meet the damage instead, though none that would destroy more.
func (t *Turn) mostlyAwaitRepair() {
	if t.Rand.IntN(3) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(t.ctx, t.Scaled(scrubPatience))
	defer cancel()
	_ = t.AwaitRepair(ctx) // Other faults may prevent it. It must succeed once they have ended.
}

// failDir takes the directory from under the broker, or else while that is down, so that it starts without.
func failDir(t *Turn) error {
	victims := t.Victims()
	n := victims[slices.IndexFunc(victims, func(n *lab.Node) bool { return len(n.LogDirs()) > 1 })]
	if err := t.claimLoss(); err != nil {
		return err
	}
	running, withFiles := t.Rand.IntN(3) > 0, t.Rand.IntN(2) == 0
	t.Notef("%s; while it runs: %t; the files come back: %t", n, running, withFiles)
	if !running {
		t.killOrStop(n)
	}
	failure := n.FailSecondDir()
	if !running {
		if err := n.Start(); err != nil {
			return err
		}
	}
	if errors.Is(failure, fs.ErrNotExist) {
		return fmt.Errorf("%w: %s has yet to make the directory", errWithheld, n)
	} else if failure != nil {
		return failure
	}
	t.Stir()
	t.Hold()
	t.killOrStop(n)
	return errors.Join(n.MendSecondDir(withFiles), n.Start())
}
