package fault

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	// In a simulation gaps are longer, and so are some of the holds. Those then straddle the default
	// timeouts of an in-sync replica (30 s) and of a group's member (45 s).
	gapFactor, holdFactor = 4, 10
	// maxLead is about how long a write takes in a simulation, and maxLag is less than a broker's session.
	maxLead, maxLag = 24 * time.Millisecond, 2 * time.Second
)

// PlanSimulated is Plan for nodes that keep their default timers.
func PlanSimulated(seed uint64, faults []Fault, duration time.Duration) Schedule {
	schedule := Plan(seed, faults, duration/gapFactor)
	for _, steps := range schedule {
		for i := range steps {
			steps[i].Gap *= gapFactor
			if steps[i].Seed%3 == 0 {
				steps[i].Hold *= holdFactor
			}
		}
	}
	return schedule
}

// Spell returns one of count schedules, counted from 0, among which each lane's steps are divided.
func (s Schedule) Spell(index, count int) Schedule {
	spell := Schedule{}
	for lane, steps := range s {
		spell[lane] = steps[len(steps)*index/count : len(steps)*(index+1)/count]
	}
	return spell
}

// StepName names a step within its schedule, as in "network.3".
func StepName(lane Lane, number int64) string { return fmt.Sprint(lane, ".", number) }

// Only returns the schedule with calm in place of each step that is not named. The others keep
// roughly their times.
func (s Schedule) Only(names []string) (Schedule, error) {
	only, unknown := Schedule{}, slices.Clone(names)
	for lane, steps := range s {
		for _, step := range steps {
			name := StepName(lane, step.Number)
			step.Omitted = !slices.Contains(names, name)
			unknown = slices.DeleteFunc(unknown, func(other string) bool { return other == name })
			only[lane] = append(only[lane], step)
		}
	}
	if len(unknown) > 0 {
		return nil, fmt.Errorf("the schedule of this seed, these faults and this duration has no step %q", unknown[0])
	}
	return only, nil
}

// stir has a simulation's writers send just before a fault of a node or of the network, or else in the
// moments after it, before the cluster has noticed.
func (t *Turn) stir(lane Lane, seed uint64) {
	if !t.Simulated() || lane != NodeLane && lane != NetworkLane {
		return
	}
	random := rand.New(rand.NewPCG(seed, 1))
	if lane == NetworkLane && random.IntN(2) == 0 {
		time.AfterFunc(time.Duration(random.Int64N(int64(maxLag))), t.Stir)
		return
	}
	t.Stir()
	lab.Sleep(t.ctx, time.Duration(random.Int64N(int64(maxLead))))
}
