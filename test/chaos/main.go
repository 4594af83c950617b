// Chaos runs a real Tarn cluster under injected faults, and checks that it kept its promises.
// docs/how-it-works/guarantees.md says what they are, and docs/contributing/chaos.md how to run it.
//
//	go run ./test/chaos --duration 1m
//	go run ./test/chaos --seeds 30 --parallel 3
//	go run -tags synctests ./test/chaos --simulate --seeds 100
//
// It exits with 1 after an anomaly, and with 2 if the harness itself failed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/tarnlog/tarn/test/chaos/fault"
	"github.com/tarnlog/tarn/test/chaos/lab"
	"github.com/tarnlog/tarn/test/chaos/workload"
)

const (
	exitAnomaly, exitBroken = 1, 2
	// isolatedVariable marks a harness that runs in a mount namespace of its own.
	isolatedVariable = "TARN_CHAOS_ISOLATED"
)

var errAnomaly = errors.New("the outcome is not as expected")

type options struct {
	seed                     uint64
	duration                 time.Duration
	faults, workloads, store string
	expect                   string
	binary, release, dir     string
	seeds, parallel          int
	secure, list             bool
	simulate, profile        bool
	steps                    string
	shrink                   int
}

func main() {
	var o options
	flag.Uint64Var(&o.seed, "seed", rand.Uint64(), "decides the schedule of faults")
	flag.DurationVar(&o.duration, "duration", time.Minute, "how long faults are injected")
	flag.StringVar(&o.faults, "faults", "default", "faults or lanes, separated by commas; or default, none, or all (which needs root)")
	flag.StringVar(&o.workloads, "workload", strings.Join(workload.Defaults(), ","), "workloads, separated by commas")
	flag.StringVar(&o.store, "store", string(lab.DirBackend), "the object store: dir (S3 over a directory), minio, gcs, azure, or local (no store faults)")
	flag.BoolVar(&o.secure, "secure", false, "put TLS and SASL on every listener, and the clients under ACLs (needs Linux)")
	flag.StringVar(&o.expect, "expect", "", "an anomaly, such as lost, without which the run fails")
	flag.StringVar(&o.binary, "binary", "", "a tarn binary to copy, instead of building one")
	flag.StringVar(&o.dir, "dir", "", "a new folder for the run's files (default: a temporary one)")
	flag.IntVar(&o.seeds, "seeds", 1, "run this many seeds, counting up from --seed, and print a summary")
	flag.IntVar(&o.parallel, "parallel", 2, "how many of --seeds run at once")
	flag.BoolVar(&o.list, "list", false, "list the faults and workloads")
	flag.BoolVar(&o.simulate, "simulate", false, "run the cluster in one process, on virtual time, for 10m by default")
	flag.StringVar(&o.steps, "steps", "", "inject only these steps of the schedule, such as nodes.3,network.1")
	flag.IntVar(&o.shrink, "shrink", 30, "how many runs may go into shrinking a failed simulation's schedule")
	flag.BoolVar(&o.profile, "profile", false, "leave a CPU profile of one simulated seed in its folder")
	flag.Lookup("seed").DefValue = "random"
	flag.Parse()
	if o.simulate {
		o.takeSimulatedDefaults()
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := o.dispatch(ctx)
	stop()
	exit(err)
}

func (o *options) takeSimulatedDefaults() {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	if !given["duration"] {
		o.duration = simulatedDuration
	}
	if !given["workload"] {
		o.workloads += "," + workload.Idle
	}
	if !given["store"] {
		o.store = string(lab.MemoryBackend)
	}
}

func exit(err error) {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		os.Exit(exit.ExitCode()) // A child harness has said why.
	} else if errors.Is(err, errAnomaly) {
		os.Exit(exitAnomaly)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(exitBroken)
	}
	os.Exit(0)
}

func (o options) dispatch(ctx context.Context) error {
	if o.list {
		return list()
	}
	if flag.NArg() > 0 || o.seeds < 1 || o.parallel < 1 || o.duration <= 0 {
		return errors.New("it takes only flags, and --seeds, --parallel and --duration must be positive")
	}
	faults, err := fault.Select(strings.Split(o.faults, ","), lab.Backend(o.store))
	if err != nil {
		return err
	}
	workloads, err := workload.Select(strings.Split(o.workloads, ","))
	if err != nil {
		return err
	}
	if err := checkPairing(faults, workloads); err != nil {
		return err
	}
	if err := o.checkWorkloads(workloads); err != nil {
		return err
	}
	schedule, err := o.plan(faults)
	if err != nil {
		return err
	}
	smallDisks := slices.ContainsFunc(faults, func(f fault.Fault) bool { return f.SmallDisks })
	if smallDisks && os.Getenv(isolatedVariable) == "" {
		return rerunIsolated(ctx)
	}
	if err := o.prepareDir(ctx, faults); err != nil {
		return err
	}
	if hasLane(faults, fault.UpgradeLane) {
		o.release, err = buildRelease(ctx)
		if err != nil {
			return err
		}
	}
	if o.seeds > 1 || o.simulate && os.Getenv(simulatingVariable) == "" {
		return o.soak(ctx)
	}
	r := &run{options: o, schedule: schedule, workloads: workloads, smallDisks: smallDisks}
	if o.simulate {
		r.performSimulated()
	}
	return r.perform(ctx)
}

func (o options) plan(faults []fault.Fault) (fault.Schedule, error) {
	if o.simulate != (o.store == string(lab.MemoryBackend)) {
		return nil, errors.New("a simulation takes only the memory store, and only a simulation takes that")
	}
	schedule := fault.Plan(o.seed, faults, o.duration)
	if o.simulate {
		if err := o.checkSimulable(faults); err != nil {
			return nil, err
		}
		schedule = fault.PlanSimulated(o.seed, faults, o.duration)
	}
	if o.steps == "" {
		return schedule, nil
	}
	return schedule.Only(strings.Split(o.steps, ","))
}

// checkPairing refuses a fault that would rightly destroy what a workload relies on.
func checkPairing(faults []fault.Fault, workloads []workload.Workload) error {
	losesAll := slices.ContainsFunc(faults, func(f fault.Fault) bool { return f.LosesAll })
	for _, f := range faults {
		if losesAll && f.Lane == fault.VoterLane {
			return fmt.Errorf("the fault %s changes the voters, and a recovery brings back those of one node's "+
				"settings, which may be out of date: name the other lanes", f.Name)
		}
		for _, w := range workloads {
			if f.LosesAll && !w.InBucket {
				return fmt.Errorf("the fault %s wipes every disk, and the workload %s needs more than the bucket restores "+
					"(records that were not uploaded are lost): give --workload recovery", f.Name, w.Name)
			}
		}
	}
	return errors.Join(checkReleasePairing(faults, workloads), checkClockPairing(faults, workloads))
}

// checkWorkloads refuses clients that cannot run on virtual time.
func (o options) checkWorkloads(workloads []workload.Workload) error {
	for _, w := range workloads {
		if o.simulate && w.OwnProcess {
			return fmt.Errorf("the workload %s needs real processes: leave it out, or --simulate", w.Name)
		}
	}
	return nil
}

// scheduleFlags returns the flags that decide what a run does.
func (o options) scheduleFlags() []string {
	flags := []string{
		"--seed", fmt.Sprint(o.seed), "--duration", o.duration.String(),
		"--faults", o.faults, "--workload", o.workloads, "--store", o.store,
	}
	if o.secure {
		flags = append(flags, "--secure")
	}
	if o.simulate {
		flags = append(flags, "--simulate")
	}
	if o.steps != "" {
		flags = append(flags, "--steps", o.steps)
	}
	if o.expect != "" {
		flags = append(flags, "--expect", o.expect)
	}
	return flags
}

func (o options) command() string {
	if o.simulate {
		return "go run -tags synctests ./test/chaos " + strings.Join(o.scheduleFlags(), " ")
	}
	return "go run ./test/chaos " + strings.Join(o.scheduleFlags(), " ")
}

// child returns another run of this program, which is asked to stop when ctx ends.
func child(ctx context.Context, args ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.SysProcAttr = lab.DieWithParent()
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd, err
}

func rerunIsolated(ctx context.Context) error {
	cmd, err := child(ctx, os.Args[1:]...)
	if err := errors.Join(err, lab.IsolateMounts(cmd)); err != nil {
		return err
	}
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
	return cmd.Run()
}

// prepareDir makes the run's folder, and for real processes puts a tarn there that no later build can change.
func (o *options) prepareDir(ctx context.Context, faults []fault.Fault) (err error) {
	if o.dir == "" {
		o.dir, err = os.MkdirTemp(o.tempDir(), "tarn-chaos-")
	} else if entries, _ := os.ReadDir(o.dir); len(entries) > 0 {
		err = fmt.Errorf("%s is not empty", o.dir)
	} else {
		err = os.MkdirAll(o.dir, 0o755)
	}
	if err != nil {
		return err
	}
	if o.dir, err = filepath.Abs(o.dir); err != nil || o.simulate {
		return err
	}
	source := o.binary
	if o.binary = filepath.Join(o.dir, "tarn"); source == "" {
		return build(ctx, o.binary, hasLane(faults, fault.ClockLane))
	}
	program, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	return os.WriteFile(o.binary, program, 0o755)
}

func list() error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "FAULT\tLANE\t")
	for _, f := range fault.All() {
		if f.SmallDisks {
			f.Summary += " (needs root)"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", f.Name, f.Lane, f.Summary)
	}
	fmt.Fprintln(w, "\nWORKLOAD\t")
	for _, load := range workload.All() {
		fmt.Fprintf(w, "%s\t%s\n", load.Name, load.Summary)
	}
	return w.Flush()
}
