package fault

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// Holds straddle the timeouts that matter: 1 s for an election, 3 s for a broker's session. Gaps are
// long enough that the cluster often has time to recover, and to acknowledge more writes.
const (
	minHold, maxHold = 200 * time.Millisecond, 6 * time.Second
	minGap, maxGap   = 300 * time.Millisecond, 7 * time.Second
)

// Step is a fault's place in its lane.
type Step struct {
	Fault Fault
	// Gap is the calm before it.
	Gap, Hold time.Duration
	Seed      uint64
	// Number counts the steps of its lane, from 1.
	Number int64
	// Omitted makes it calm for as long as it would have held.
	Omitted bool
}

// Schedule has each lane's steps.
type Schedule map[Lane][]Step

// Plan returns the schedule that a seed stands for. A longer duration only adds steps at the end.
// Each lane deals its faults like a deck of cards, so none repeats until all have had their turn.
func Plan(seed uint64, faults []Fault, duration time.Duration) Schedule {
	decks := map[Lane][]Fault{}
	for _, f := range faults {
		decks[f.Lane] = append(decks[f.Lane], f)
	}
	schedule := Schedule{}
	for lane, deck := range decks {
		name := fnv.New64a()
		name.Write([]byte(lane))
		random := rand.New(rand.NewPCG(seed, name.Sum64()))
		between := func(low, high time.Duration) time.Duration {
			return low + time.Duration(random.Int64N(int64(high-low)))
		}
		for i, at := 0, time.Duration(0); at < duration; i++ {
			if i%len(deck) == 0 {
				random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			step := Step{Fault: deck[i%len(deck)], Gap: between(minGap, maxGap), Hold: between(minHold, maxHold), Seed: random.Uint64()}
			step.Number = int64(i + 1)
			schedule[lane] = append(schedule[lane], step)
			at += step.Gap // Some faults end early.
		}
	}
	return schedule
}

// Run injects the faults until ctx ends, and returns once all are undone.
func (s Schedule) Run(ctx context.Context, l *lab.Lab) error {
	var processes sync.RWMutex
	lanes, ctx := errgroup.WithContext(ctx)
	lanes.Go(func() error {
		<-ctx.Done()
		return nil
	})
	for _, steps := range s {
		lanes.Go(func() error {
			for step := range slices.Values(steps) {
				if !lab.Sleep(ctx, step.Gap) {
					break
				}
				if err := step.run(ctx, l, &processes); err != nil {
					return fmt.Errorf("inject %s: %w", step.Fault.Name, err)
				}
			}
			return nil
		})
	}
	if err := lanes.Wait(); err != nil {
		return err
	}
	// Other faults may have kept the nodes from the recovery lane until the time was up.
	for steps := s[RecoveryLane]; len(steps) > 0 && l.Losses() < minLosses && !interrupted(ctx); {
		if err := steps[0].run(context.WithoutCancel(ctx), l, &processes); err != nil {
			return fmt.Errorf("inject %s: %w", steps[0].Fault.Name, err)
		}
	}
	return nil
}

func interrupted(ctx context.Context) bool { return !errors.Is(ctx.Err(), context.DeadlineExceeded) }

func (s Step) run(ctx context.Context, l *lab.Lab, processes *sync.RWMutex) error {
	if s.Omitted {
		lab.Sleep(ctx, s.Hold)
		return nil
	}
	if s.Fault.Lane == NodeLane || s.Fault.Lane == CompactorLane {
		processes.RLock()
		defer processes.RUnlock()
	}
	if ctx.Err() != nil {
		return nil
	}
	turn := &Turn{Lab: l, Rand: rand.New(rand.NewPCG(s.Seed, 0)), ctx: ctx, duration: s.Hold, processes: processes}
	turn.stir(s.Fault.Lane, s.Seed)
	op := history.Op{Kind: history.Fault, Client: string(s.Fault.Lane), Value: s.Fault.Name, Start: l.History.Now(), Outcome: history.OK}
	op.Sequence = s.Number
	err := s.Fault.Inject(turn)
	if op.Note = turn.note; errors.Is(err, errWithheld) {
		op.Outcome, op.Note, err = history.Failed, err.Error(), nil
	}
	l.History.Add(op)
	return err
}
