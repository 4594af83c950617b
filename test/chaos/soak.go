package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/report"
)

// soak runs many seeds, each as a process of its own in a folder of its own, and sums them up.
func (o options) soak(ctx context.Context) error {
	fmt.Printf("%d seeds from %d, %d at a time, files in %s\n", o.seeds, o.seed, o.parallel, o.dir)
	var (
		mu       sync.Mutex
		total    report.Counts
		costs    []time.Duration // Of the seeds that passed.
		failures []string
		runs     errgroup.Group
	)
	runs.SetLimit(o.parallel)
	for i := range uint64(o.seeds) {
		one := o
		one.seed += i
		one.dir = filepath.Join(o.dir, fmt.Sprint("seed-", one.seed))
		runs.Go(func() error {
			if ctx.Err() != nil {
				return nil
			}
			verdict, cpu, err := one.runAsChild(ctx)
			counts, failure := report.Count(historyIn(one.dir)), ""
			if err != nil {
				failure = one.describeFailure(ctx, verdict)
			} else if o.simulate && o.seeds > 1 {
				_ = os.RemoveAll(one.dir) // A thousand histories would fill the memory that they are kept in.
			}
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				costs, total = append(costs, cpu), total.Plus(counts)
			} else {
				failures = append(failures, failure)
			}
			done := len(costs) + len(failures)
			fmt.Printf("%3d/%d  seed %d  %.1f CPU-s  %s\n", done, o.seeds, one.seed, cpu.Seconds(), verdict)
			return nil
		})
	}
	_ = runs.Wait() // None returns an error.

	clean := len(costs)
	fmt.Printf("\n%d of %d seeds passed, with %v under faults: %s\n", clean, o.seeds, time.Duration(clean)*o.duration, total)
	if clean > 0 {
		slices.Sort(costs)
		fmt.Printf("CPU-seconds for each: %.1f in the median, %.1f at most\n",
			costs[clean/2].Seconds(), costs[clean-1].Seconds())
	}
	for _, failure := range failures {
		fmt.Println(" ", failure)
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case len(failures) > 0:
		return errAnomaly
	case !o.simulate:
		return os.Remove(o.binary)
	case o.seeds > 1:
		return os.Remove(o.dir)
	}
	return nil
}

func (o options) describeFailure(ctx context.Context, verdict string) string {
	description := fmt.Sprintf("%s\n    %s\n    files in %s", verdict, o.command(), o.dir)
	if o.simulate && o.shrink > 0 && o.expect == "" && ctx.Err() == nil {
		fmt.Printf("seed %d failed; shrinking its schedule in up to %d runs\n", o.seed, o.shrink)
		description += "\n    " + o.shrunk(ctx, verdict)
	}
	return description
}

// crashLine begins what Go prints when a simulated node brings the process down.
var crashLine = regexp.MustCompile(`(?m)^(panic|fatal error): .*`)

// runAsChild returns the last line of a run's output, and keeps the whole in its folder. cpu is the user
// and system time of the run and of its nodes.
func (o options) runAsChild(ctx context.Context) (verdict string, cpu time.Duration, err error) {
	flags := append(o.scheduleFlags(), "--dir", o.dir)
	if o.simulate {
		flags = append(flags, fmt.Sprint("--profile=", o.profile))
	} else {
		flags = append(flags, "--binary", o.binary)
	}
	cmd, err := child(ctx, flags...)
	if err != nil {
		return err.Error(), 0, err
	}
	if o.simulate { // Stacks that shrink at each collection must grow again.
		cmd.Env = append(os.Environ(), simulatingVariable+"=1", "GODEBUG=gcshrinkstackoff=1")
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState != nil {
		cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	if failure := os.WriteFile(filepath.Join(o.dir, "output.txt"), output, 0o644); failure != nil {
		return fmt.Sprintf("%v\n%s", failure, output), cpu, failure
	}
	if crash := crashLine.Find(output); err != nil && crash != nil {
		return "FAIL: " + string(crash), cpu, err
	}
	lines := strings.Split(strings.TrimSpace(string(output)), "\n")
	return lines[len(lines)-1], cpu, err
}

// historyIn reads a run's history. A run that left none has failed, and counts for nothing.
func historyIn(dir string) history.History {
	data, _ := os.ReadFile(filepath.Join(dir, historyFile))
	h, _ := history.Parse(bytes.NewReader(data))
	return h
}
