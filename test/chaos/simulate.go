package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tarnlog/tarn/test/chaos/fault"
)

const (
	// simulatingVariable marks the process that simulates one seed. Each seed has its own, so that a
	// node's panic ends only that seed, and nothing passes from one bubble to the next in a library's pool.
	simulatingVariable = "TARN_CHAOS_SIMULATING"
	simulatedDuration  = 10 * time.Minute
	// spell is the longest that faults go on before a night passes.
	spell = 5 * time.Minute
	// So many virtual seconds may take so many real ones: with no goroutine ready to run, or at all.
	clockStep, longestWait, longestSpin = 15, 10, 120
	// deepStacks is somewhat more than the goroutines of a simulated cluster.
	deepStacks = 2500
	// heapBytes is about what a simulated cluster's heap grows to.
	heapBytes = 400 << 20
	// memoryDir is a file system in memory on Linux, where the nodes' fsyncs cost nothing.
	memoryDir = "/dev/shm"
)

// checkSimulable refuses what a simulation cannot do.
func (o options) checkSimulable(faults []fault.Fault) error {
	info, _ := debug.ReadBuildInfo()
	tagged := func(s debug.BuildSetting) bool { return s.Key == "-tags" && strings.Contains(s.Value, "synctests") }
	if info == nil || !slices.ContainsFunc(info.Settings, tagged) {
		return errors.New("--simulate needs a build with -tags synctests, or franz-go's mutexes stop virtual time")
	}
	if o.secure || o.binary != "" {
		return errors.New("--secure and --binary need real processes: leave them out, or --simulate")
	}
	if hasLane(faults, fault.ClockLane) || hasLane(faults, fault.UpgradeLane) {
		return errors.New("clock jumps and upgrades need real processes: leave them out, or --simulate")
	}
	for _, f := range faults {
		if f.SmallDisks || f.LosesAll || f.Floods {
			return fmt.Errorf("the fault %s needs real processes: leave it out, or --simulate", f.Name)
		}
	}
	return nil
}

// tempDir returns where a run's folder is made, or "" for the usual place.
func (o options) tempDir() string {
	if info, err := os.Stat(memoryDir); o.simulate && err == nil && info.IsDir() && os.Getenv("TMPDIR") == "" {
		return memoryDir
	}
	return ""
}

// performSimulated performs the run on virtual time, and ends the process.
func (r *run) performSimulated() {
	signal.Reset() // A context from outside the bubble cannot end the run, so let a signal end the process.
	// One thread hands work from goroutine to goroutine without system calls, and leaves less to chance.
	runtime.GOMAXPROCS(1)
	debug.SetGCPercent(400)
	useHugePages(heapBytes)
	for range deepStacks {
		go holdDeepStack(nil)
	}
	if r.profile {
		file, err := os.Create(filepath.Join(r.dir, "cpu.pprof"))
		if err != nil {
			exit(err)
		}
		if err := pprof.StartCPUProfile(file); err != nil {
			exit(err)
		}
	}
	var seconds atomic.Int64
	go watchClock(&seconds)

	// A bubble needs a *testing.T, and only package testing can make one.
	outcome, exited := make(chan error), make(chan struct{})
	bubble := testing.InternalTest{Name: "Simulation", F: func(t *testing.T) {
		synctest.Test(t, func(*testing.T) {
			go func() {
				for range time.Tick(clockStep * time.Second) {
					seconds.Add(clockStep)
				}
			}()
			outcome <- r.perform(context.Background())
			<-exited // The bubble must not end, as it would wait for every goroutine of every library.
		})
	}}
	go testing.Main(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{bubble}, nil, nil)
	err := <-outcome
	pprof.StopCPUProfile()
	exit(err)
}

// holdDeepStack waits for ever, on a stack of 6 KiB. Go starts a goroutine with a stack of the average depth.
// Thousands of idle ones keep that so low that each actor's message would begin by growing a stack.
//
//go:noinline
func holdDeepStack(never <-chan int) byte {
	var frame [6400]byte
	frame[<-never] = 1
	return frame[<-never]
}

// watchClock ends a simulation whose time stands still. It runs outside the bubble.
func watchClock(seconds *atomic.Int64) {
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for waited, spun := 0, 0; waited < longestWait && spun < longestSpin; {
		before := seconds.Load()
		time.Sleep(time.Second)
		metrics.Read(runnable)
		switch {
		case seconds.Load() != before:
			waited, spun = 0, 0
		case runnable[0].Value.Uint64() == 0:
			waited++
		default:
			spun++
		}
	}
	_ = pprof.Lookup("goroutine").WriteTo(os.Stderr, 2)
	exit(fmt.Errorf("virtual time stands still at %d s: a goroutine spins, or waits for a mutex whose holder "+
		"waits for the clock; output.txt has them all", seconds.Load()))
}
