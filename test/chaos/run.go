package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/tarnlog/tarn/test/chaos/check"
	"github.com/tarnlog/tarn/test/chaos/fault"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
	"github.com/tarnlog/tarn/test/chaos/report"
	"github.com/tarnlog/tarn/test/chaos/workload"
)

const (
	// recoveryDeadline is how long after the healing every client must have made progress.
	recoveryDeadline = 30 * time.Second
	// simulatedDeadline also allows for the default session of a group's member, and for the clients' rests.
	simulatedDeadline = 3 * time.Minute
	progressInterval  = 5 * time.Second
	printedAnomalies  = 10
	historyFile       = "history.jsonl"
)

// run is one seed's cluster, from its start to the verdict.
type run struct {
	options
	schedule   fault.Schedule
	workloads  []workload.Workload
	smallDisks bool

	recorder *history.Recorder
}

func (r *run) perform(ctx context.Context) error {
	fmt.Printf("seed %d, files in %s\n", r.seed, r.dir)
	file, err := os.Create(filepath.Join(r.dir, historyFile))
	if err != nil {
		return err
	}
	defer file.Close()
	r.recorder = history.NewRecorder(file)
	config := lab.Config{
		Dir: r.dir, Binary: r.binary, Store: lab.Backend(r.store), SmallDisks: r.smallDisks, Secure: r.secure,
		Simulated: r.simulate, Timers: map[string]string{}, History: r.recorder,
	}
	config.SpareVoter = len(r.schedule[fault.VoterLane]) > 0
	config.Clocks, config.Release = len(r.schedule[fault.ClockLane]) > 0, r.release
	for _, w := range r.workloads {
		maps.Copy(config.Timers, w.Timers)
	}
	for _, step := range r.schedule[fault.NodeLane] {
		maps.Copy(config.Timers, step.Fault.Timers)
	}
	l, err := lab.Start(ctx, config)
	if err == nil {
		err = r.exercise(ctx, l)
	}
	err = errors.Join(err, l.Close(), context.Cause(ctx))
	h := r.recorder.History()
	if err := errors.Join(err, r.recorder.Err()); err != nil {
		return fmt.Errorf("the run in %s did not finish: %w", r.dir, err)
	}
	if err := r.judge(h); err != nil {
		return errors.Join(err, l.SaveBucket())
	}
	if r.simulate {
		return l.RemoveData()
	}
	return errors.Join(l.RemoveData(), os.Remove(r.binary))
}

func (r *run) deadline() time.Duration {
	if r.simulate {
		return simulatedDeadline
	}
	return recoveryDeadline
}

func (r *run) exercise(ctx context.Context, l *lab.Lab) error {
	env := workload.NewEnv(ctx, l, r.seed)
	defer env.Close()
	env.Faulting = r.duration
	for _, w := range r.workloads {
		if err := w.Start(env); err != nil {
			return fmt.Errorf("start the workload %s: %w", w.Name, err)
		}
	}

	if r.release != "" {
		if err := l.MixBuilds(ctx, r.seed); err != nil {
			return err
		}
	}
	if err := r.injectFaults(ctx, l); err != nil {
		return err
	}
	if err := l.FinishUpgrade(ctx); err != nil { // The schedule may have left that out.
		return err
	}

	r.say("healed; waiting for every client to make progress")
	healed := r.recorder.Now()
	r.recorder.Add(history.Op{Kind: history.Heal, Start: healed, End: healed + r.deadline()})
	r.awaitClean(ctx, l, check.Progress)
	if err := l.AwaitRecovered(ctx); err != nil {
		r.recorder.Trouble("cluster", "unsettled", "%v", err)
	}
	r.say("stopping the writers, and reading everything back from every broker")
	env.StopWriters()
	l.AuditModes(ctx)
	l.AuditRepairs(ctx)
	if err := l.AwaitWhole(ctx); err != nil {
		r.recorder.Trouble("cluster", "unsettled", "%v", err)
	}
	l.AuditVoters(ctx)
	l.AuditFormat(ctx)
	env.Audit()
	r.awaitClean(ctx, l, check.Backlog)
	if r.simulate {
		env.Close()
		r.passDays(ctx, l, env)
	}
	r.settleBucket(ctx, l)
	if err := l.AwaitAgreement(ctx); err != nil {
		r.recorder.Trouble("cluster", "unsettled", "%v", err)
	}
	return nil
}

// injectFaults follows the schedule. In a simulation it does so in spells, with a night between them.
func (r *run) injectFaults(ctx context.Context, l *lab.Lab) error {
	spells := 1
	if r.simulate {
		spells = int((r.duration + spell - 1) / spell)
	}
	for i := range spells {
		if i > 0 {
			r.say("every node is down for %v", lab.Night)
			if err := l.PassNight(); err != nil {
				return err
			}
		}
		faulty, cancel := context.WithTimeout(ctx, r.duration/time.Duration(spells))
		var showing sync.WaitGroup
		showing.Go(func() { r.showProgress(faulty, l) })
		err := r.schedule.Spell(i, spells).Run(faulty, l)
		cancel()
		showing.Wait()
		if err != nil {
			return err
		}
		if err := l.ReviveCrashed(); err != nil {
			return err
		}
	}
	return nil
}

// passDays ends a simulation with two long nights. The first outlasts an idle producer. Together they outlast
// the default retention, offsets and transactional ids, which the second alone does not. A sweep follows each,
// and an object that was never committed goes at the second.
func (r *run) passDays(ctx context.Context, l *lab.Lab, env *workload.Env) {
	for i, night := range []time.Duration{25 * time.Hour, 166 * time.Hour} {
		r.say("every node is down for %v, and then sweeps", night)
		err := l.SweepOvernight(ctx, night)
		if err == nil && i == 0 { // Before retention can hide that an object is missing.
			err = l.TakeInventory(ctx)
		}
		if err != nil {
			r.recorder.Trouble("bucket", "unsettled", "%v", err)
		}
		env.Wake(ctx, i == 1)
	}
}

// settleBucket takes inventories until one is clean, or the deadline has passed.
func (r *run) settleBucket(ctx context.Context, l *lab.Lab) {
	for deadline := time.Now().Add(r.deadline()); ; {
		if err := l.TakeInventory(ctx); err != nil {
			r.recorder.Trouble("bucket", "unsettled", "%v", err)
			return
		}
		clean := len(check.Objects(r.recorder.History())) == 0
		if clean || time.Now().After(deadline) || !lab.Sleep(ctx, l.Scaled(time.Second)) {
			return
		}
	}
}

// awaitClean gives the cluster until the deadline to satisfy a check. The verdict comes later.
func (r *run) awaitClean(ctx context.Context, l *lab.Lab, find func(history.History) []check.Anomaly) {
	ctx, cancel := context.WithTimeout(ctx, r.deadline())
	defer cancel()
	pause := time.Second
	if r.simulate {
		pause *= 4
	}
	for len(find(r.recorder.History())) > 0 && lab.Sleep(ctx, pause) {
		l.Stir()
	}
}

func (r *run) showProgress(ctx context.Context, l *lab.Lab) {
	shown := len(r.recorder.History())
	for more := true; more; {
		more = lab.Sleep(ctx, l.Scaled(progressInterval))
		h := r.recorder.History()
		var names []string
		for _, op := range h[shown:].Of(history.Fault) {
			if op.Outcome == history.OK {
				names = append(names, op.Value)
			}
		}
		shown = len(h)
		r.say("%s %v", report.Count(h), names)
	}
}

func (r *run) say(format string, args ...any) {
	fmt.Printf("%5.0fs  %s\n", r.recorder.Now().Seconds(), fmt.Sprintf(format, args...))
}

// judge checks the history, writes the report and prints the verdict, whose line comes last.
func (r *run) judge(h history.History) error {
	anomalies := check.All(h)
	page := report.Run{Seed: r.seed, Command: r.command(), History: h, Anomalies: anomalies}
	if err := r.save("report.html", page.Write); err != nil {
		return err
	}
	for _, a := range anomalies[:min(len(anomalies), printedAnomalies)] {
		fmt.Printf("  %s: %s\n", a.Name, a.Summary)
	}
	injected, missed := coverage(r.schedule, h)
	fmt.Printf("faults injected: %v\nplanned, but not injected: %v\n", injected, missed)
	fmt.Println("steps hit:", check.Hits(h))
	if summary := check.DescribeLosses(h); summary != "" {
		fmt.Println(summary)
	}
	fmt.Println("report:", filepath.Join(r.dir, "report.html"))
	switch {
	case foundAsExpected(r.expect, anomalies, h):
		fmt.Printf("ok: found %v, as expected; %s\n", check.Tally(anomalies), report.Count(h))
	case r.expect != "":
		fmt.Printf("repeat: %s\nFAIL: %q was expected from an otherwise healthy cluster, and found were %v\n", r.command(), r.expect, check.Tally(anomalies))
		return errAnomaly
	case len(anomalies) > 0:
		fmt.Printf("repeat: %s\nFAIL: %v; %s\n", r.command(), check.Tally(anomalies), report.Count(h))
		return errAnomaly
	case len(injected) == 0 && len(missed) > 0:
		return errors.New("no fault was injected, so the run proves nothing: give a longer --duration")
	default:
		fmt.Printf("ok: %s\n", report.Count(h))
	}
	return nil
}

func (r *run) save(name string, write func(io.Writer) error) error {
	file, err := os.Create(filepath.Join(r.dir, name))
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
