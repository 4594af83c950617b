// Package fault has the faults of a chaos run, and the seeded schedule that injects them.
//
// Faults run in lanes. Those of one lane follow each other, and those of different lanes overlap. A
// fault undoes itself before it returns. To add some, write them in a file of their own and list
// them in All.
package fault

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tarnlog/tarn/test/chaos/lab"
)

// Lane is a sequence of faults that must not overlap.
type Lane string

// The lanes. Only the first may start, stop or pause a broker.
const (
	NodeLane    Lane = "nodes"
	NetworkLane Lane = "network"
	StoreLane   Lane = "store"
)

// Fault is one way to harm the cluster.
type Fault struct {
	Name, Summary string
	Lane          Lane
	// SmallDisks marks a fault that needs a lab with small disks, and so root. It is never a default.
	SmallDisks bool
	// Traps marks a fault that waits for a request in the object store's proxy.
	Traps bool
	// LosesAll marks a fault that leaves only the bucket. It runs only if it is named.
	LosesAll bool
	// Floods marks a fault that takes all the machine has. It needs real processes, and runs only if it is named.
	Floods bool
	// Timers replace the lab's own in a run with this fault, which must be of the lane of the nodes.
	Timers map[string]string
	// Inject does the harm and undoes it. An error means that the harness has failed.
	Inject func(*Turn) error
}

// All returns every fault.
func All() []Fault {
	return slices.Concat(processFaults(), diskFaults(), quotaFaults(), networkFaults(), storeFaults(), compactionFaults(),
		uploadFaults(), switchFaults(), damageFaults(), objectFaults(), overloadFaults(),
		voterFaults(), clockFaults(), upgradeFaults(), recoveryFaults())
}

// Select returns the faults with the given names. A lane's name stands for its default faults, and
// there are also "default", "all" and "none". Faults of the store are left out if it can have none.
// Beside "upgrade", a lane and "default" stand only for faults that suit the release.
func Select(names []string, store lab.Backend) (chosen []Fault, err error) {
	matches := func(f Fault, name string) bool {
		if f.LosesAll || f.Floods {
			return name == f.Name
		}
		if f.Lane == ClockLane || f.Lane == UpgradeLane {
			return name == f.Name || name == string(f.Lane)
		}
		if slices.Contains(names, string(UpgradeLane)) && !f.SuitsRelease() {
			return name == f.Name
		}
		possible := f.Lane != StoreLane && !f.Traps || store != lab.LocalBackend
		return possible && (name == f.Name || name == "all" || !f.SmallDisks && (name == "default" || name == string(f.Lane)))
	}
	for _, name := range names {
		if name != "none" && !slices.ContainsFunc(All(), func(f Fault) bool { return matches(f, name) }) {
			return nil, fmt.Errorf("there is no fault %q with the %s store; see --list", name, store)
		}
	}
	return slices.DeleteFunc(All(), func(f Fault) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return matches(f, name) })
	}), nil
}

// errWithheld ends a fault that would have gone beyond what Tarn promises.
var errWithheld = errors.New("withheld")

// Turn is one injection of a fault.
type Turn struct {
	*lab.Lab
	// Rand is the source of all the turn's choices.
	Rand *rand.Rand

	ctx      context.Context // Ends when it is time to heal.
	duration time.Duration
	note     string
	// processes is shared by the lanes that each have some nodes to start, stop and pause. A fault
	// that needs all the nodes holds it alone.
	processes *sync.RWMutex
}

// Notef says what the fault has chosen to harm, for the history.
func (t *Turn) Notef(format string, args ...any) { t.note = fmt.Sprintf(format, args...) }

// Hold waits for as long as the schedule gives the fault.
func (t *Turn) Hold() { lab.Sleep(t.ctx, t.duration) }

// During holds, and then calls lift.
func (t *Turn) During(lift func()) error {
	t.Hold()
	lift()
	return nil
}

// Repeat calls do at intervals, for as long as the schedule gives the fault.
func (t *Turn) Repeat(interval time.Duration, do func() error) error {
	ctx, cancel := context.WithTimeout(t.ctx, t.duration)
	defer cancel()
	for {
		if err := do(); err != nil || !lab.Sleep(ctx, interval) {
			return err
		}
	}
}

// Victims returns the nodes in a random order. One time in three the quorum's leader comes first.
func (t *Turn) Victims() []*lab.Node {
	nodes := slices.Clone(t.Nodes)
	t.Rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	if t.Rand.IntN(3) == 0 {
		if i := slices.Index(nodes, t.QuorumLeader()); i > 0 {
			nodes[0], nodes[i] = nodes[i], nodes[0]
		}
	}
	return nodes
}

// Victim picks one node, and notes it.
func (t *Turn) Victim() *lab.Node {
	n := t.Victims()[0]
	t.Notef("%s", n)
	return n
}
