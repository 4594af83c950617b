package fault

import (
	"context"
	"fmt"
	"time"

	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	// maxUnsealedPuts is how many uploads may come before the one of a sealed partition.
	maxUnsealedPuts = 4
	// glanceInterval is short, so that a broker is struck before it has finished what a change gives it to do.
	glanceInterval = 5 * time.Millisecond
	// switchPatience is ample for a change of mode that no other fault holds up.
	switchPatience = 4 * time.Second
)

func switchFaults() []Fault {
	return []Fault{
		{
			Name: "kill-switch", Lane: NodeLane, Traps: true, Inject: withSwitchable(killAtSome(switchSteps)),
			Summary: "a topic's mode is changed, with SIGKILL for a broker at some steps of that in turn",
		},
		{
			Name: "stall-switch", Lane: NodeLane, Traps: true, Inject: withSwitchable(stallAtOne(switchSteps)),
			Summary: "a broker is paused, or loses the other nodes, at a step of a change of mode",
		},
	}
}

func withSwitchable(inject func(*Turn) error) func(*Turn) error {
	return func(t *Turn) error {
		if t.Switchable == nil {
			return fmt.Errorf("%w: no workload has a topic for it", errWithheld)
		}
		return inject(t)
	}
}

// switchSteps are those of partition 0. The last upload's commit is the step before the hand-over, so
// "sealed-after-commit" lies between the two.
func switchSteps() []brokerStep {
	steps := []brokerStep{
		{"before-seal", reachUnsealed}, {"after-hand-over", reachHandedOver},
		{"before-placement", reachUnplaced}, {"after-placement", reachPlaced},
	}
	for _, step := range putSteps() {
		steps = append(steps, brokerStep{"sealed-" + step.name, func(t *Turn, strike func(*lab.Node)) bool {
			caught := t.catchSwitch(step.landed, true)
			return caught != nil && step.strike(t, caught, strike)
		}})
	}
	return steps
}

func reachUnsealed(t *Turn, strike func(*lab.Node)) bool {
	caught := t.catchSwitch(true, false)
	return caught != nil && strikeUnanswered(t, caught, strike)
}

// reachHandedOver strikes the former leader, which has yet to delete its replica, or has just begun to.
func reachHandedOver(t *Turn, strike func(*lab.Node)) bool {
	leader := t.bringTo(false)
	if leader == nil || t.switchTo(t.ctx, leader, true, glanceInterval) == nil {
		return false
	}
	strike(leader)
	return true
}

// reachUnplaced strikes the controller, which is to place the replicas.
func reachUnplaced(t *Turn, strike func(*lab.Node)) bool {
	if t.bringTo(true) == nil {
		return false
	}
	controller := t.QuorumLeader()
	if controller == nil || controller.ChangeMode(t.Switchable.Name, false) != nil {
		return false
	}
	partitions, err := controller.Partitions(t.Switchable.Name)
	strike(controller)
	return err == nil && lab.IsDiskless(partitions[0])
}

// reachPlaced strikes the new leader, which is to begin its log at the end of what the bucket has.
func reachPlaced(t *Turn, strike func(*lab.Node)) bool {
	n := t.bringTo(true)
	if n == nil {
		return false
	}
	leader := t.switchTo(t.ctx, n, false, glanceInterval)
	if leader != nil {
		strike(leader)
	}
	return leader != nil
}

// catchSwitch makes the partition diskless, and catches an upload of its leader's before or after the seal. The
// record that tells which it is also leaves something for the next upload.
func (t *Turn) catchSwitch(landed, sealed bool) *lab.Caught {
	leader := t.bringTo(false)
	if leader == nil {
		return nil
	}
	t.Switchable.Poke(leader)
	asked := make(chan struct{})
	acknowledged := false
	go func() {
		defer close(asked)
		acknowledged = leader.ChangeMode(t.Switchable.Name, true) == nil
	}()
	defer func() { <-asked }()

	ctx, cancel := context.WithTimeout(t.ctx, switchPatience)
	defer cancel()
	for range maxUnsealedPuts {
		caught := t.Store.Catch(ctx, lab.Trap{Nodes: []*lab.Node{leader}, Request: lab.PutUpload, Landed: landed})
		if caught == nil {
			return nil
		}
		<-asked
		if acknowledged && t.Switchable.Poke(leader) == sealed {
			return caught
		}
		caught.Pass()
	}
	return nil
}

// bringTo gives the partition a mode, and returns its leader, or nil if other faults prevent that.
func (t *Turn) bringTo(diskless bool) (leader *lab.Node) {
	ctx, cancel := context.WithTimeout(t.ctx, t.Scaled(switchPatience/2)+switchPatience)
	defer cancel()
	for leader == nil && lab.Sleep(ctx, t.Scaled(50*time.Millisecond)) {
		leader = t.switchTo(ctx, t.Nodes[t.Rand.IntN(len(t.Nodes))], diskless, 20*glanceInterval)
	}
	return leader
}

// switchTo asks a broker for a mode, and returns the partition's leader as soon as that broker shows it, or nil.
func (t *Turn) switchTo(ctx context.Context, n *lab.Node, diskless bool, interval time.Duration) *lab.Node {
	if n.ChangeMode(t.Switchable.Name, diskless) != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, switchPatience)
	defer cancel()
	for more := true; more; more = lab.Sleep(ctx, interval) {
		partitions, err := n.Partitions(t.Switchable.Name)
		if err != nil {
			return nil
		}
		if p := partitions[0]; lab.IsDiskless(p) == diskless && p.Leader > 0 {
			return t.Nodes[p.Leader-1]
		}
	}
	return nil
}
