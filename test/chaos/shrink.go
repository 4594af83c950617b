package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/test/chaos/fault"
	"github.com/tarnlog/tarn/test/chaos/history"
)

// shrunk looks for fewer steps of a failed seed's schedule that fail in the same way, and describes
// the fewest that it finds. Their run's files are kept beside the seed's.
func (o options) shrunk(ctx context.Context, verdict string) string {
	var steps []string
	for _, op := range historyIn(o.dir).Of(history.Fault) {
		steps = append(steps, fault.StepName(fault.Lane(op.Client), op.Sequence))
	}
	best, trial := o, o
	best.dir, trial.dir = filepath.Join(o.dir, "shrunk"), filepath.Join(o.dir, "trial")
	fewest := shrink(steps, o.shrink, func(kept []string) bool {
		trial.steps = strings.Join(kept, ",")
		again, _, err := trial.runAsChild(ctx)
		if err == nil || ctx.Err() != nil || !failAlike(verdict, again) {
			_ = os.RemoveAll(trial.dir) // What is left of it would make the next trial refuse to run.
			return false
		}
		best.steps = trial.steps
		return os.RemoveAll(best.dir) == nil && os.Rename(trial.dir, best.dir) == nil
	})
	if len(fewest) == len(steps) {
		return fmt.Sprintf("it did not fail so with fewer than its %d faults", len(steps))
	}
	var names []string
	for _, op := range historyIn(best.dir).Of(history.Fault) {
		names = append(names, op.Value)
	}
	return fmt.Sprintf("shrunk from %d faults to %v, with files in %s\n    %s",
		len(steps), names, best.dir, best.command())
}

// shrink leaves out ever smaller runs of steps, and goes on without each that the failure does not
// need. It calls fails at most tries times. A failure that repeats only sometimes shrinks less far.
func shrink(steps []string, tries int, fails func([]string) bool) []string {
	for size := len(steps) / 2; size > 0 && tries > 0; size = min(size, len(steps)) / 2 {
		for end := len(steps); end > 0 && tries > 0; end -= size {
			kept := slices.Concat(steps[:max(end-size, 0)], steps[end:])
			if len(kept) == 0 {
				break
			}
			tries--
			if fails(kept) {
				steps = kept
			}
		}
	}
	return steps
}

var anomalyName = regexp.MustCompile(`[a-z-]+ ×`)

// failAlike reports whether the last lines of two failed runs share an anomaly, or are the same panic.
func failAlike(first, second string) bool {
	others := anomalyName.FindAllString(second, -1)
	inSecond := func(name string) bool { return slices.Contains(others, name) }
	return first == second || slices.ContainsFunc(anomalyName.FindAllString(first, -1), inSecond)
}
