// Package workload has the clients of a chaos run. They record all that they ask and are told, and
// judge none of it.
//
// To add a workload, write it in a file of its own and list it in All.
package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// Workload is some topics and the clients that use them.
type Workload struct {
	Name, Summary string
	// Timers are settings that shorten the nodes' timers. A simulation keeps the defaults.
	Timers map[string]string
	// InBucket says that the bucket alone restores all that the workload relies on.
	InBucket bool
	// OwnProcess says that its clients run in another process, which a simulation cannot have.
	OwnProcess bool
	// Start creates topics on the healthy cluster, and starts clients with Env.Write and Env.Read.
	Start func(*Env) error
}

// All returns every workload.
func All() []Workload {
	return slices.Concat(logWorkloads(), libraryWorkloads(), []Workload{
		offsetsWorkload(), topicsWorkload(), keysWorkload(), transactionsWorkload(), tablesWorkload(), neighbourWorkload(),
		upsertsWorkload(), recoveryWorkload(), idleWorkload(), queueWorkload(), mirrorWorkload(),
	})
}

// Defaults returns the names of the workloads that a run has unless it is told otherwise.
func Defaults() []string {
	return []string{"mixed", "offsets", "topics", "keys", "transactions", "tables", "upserts", "queue", "neighbour"}
}

// Select returns the workloads with the given names.
func Select(names []string) (chosen []Workload, err error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		i := slices.IndexFunc(All(), func(w Workload) bool { return w.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("there is no workload %q; see --list", name)
		}
		chosen = append(chosen, All()[i])
	}
	return chosen, nil
}

// Env is what workloads run in. It ends them in three steps: StopWriters, Audit and Close.
type Env struct {
	*lab.Lab
	// Faulting is how long faults are injected, not counting the nights.
	Faulting time.Duration

	seeds    *rand.Rand
	audits   []func(context.Context)
	mornings []func(ctx context.Context, last bool)

	// running ends at Close, and writing at StopWriters.
	running, writing   context.Context
	stop, stopWriting  context.CancelFunc
	readers, producers sync.WaitGroup
}

// NewEnv returns an environment that must be closed.
func NewEnv(ctx context.Context, l *lab.Lab, seed uint64) *Env {
	e := &Env{Lab: l, seeds: rand.New(rand.NewPCG(seed, 0))}
	e.running, e.stop = context.WithCancel(ctx)
	e.writing, e.stopWriting = context.WithCancel(e.running)
	return e
}

// Write starts a client that changes something. When ctx ends it should finish what it has begun.
func (e *Env) Write(client func(ctx context.Context, random *rand.Rand)) {
	random := e.fork()
	e.producers.Go(func() { client(e.writing, random) })
}

// Read starts a client that goes on until it has had time to read the last write.
func (e *Env) Read(client func(ctx context.Context, random *rand.Rand)) {
	random := e.fork()
	e.readers.Go(func() { client(e.running, random) })
}

// AtEnd adds to what Audit does: record the state of the healed cluster, once all writes have ended.
func (e *Env) AtEnd(audit func(context.Context)) { e.audits = append(e.audits, audit) }

// EachMorning adds to what Wake does.
func (e *Env) EachMorning(wake func(ctx context.Context, last bool)) {
	e.mornings = append(e.mornings, wake)
}

// Wake runs what was given to EachMorning. A simulation calls it after each of the long nights that follow
// Close, once the nodes have had time to see what has expired.
func (e *Env) Wake(ctx context.Context, last bool) {
	for _, wake := range e.mornings {
		wake(ctx, last)
	}
}

func (e *Env) fork() *rand.Rand { return rand.New(rand.NewPCG(e.seeds.Uint64(), 0)) }

// expect records that a client or a group must make progress on some partitions after the healing.
func (e *Env) expect(of history.Kind, client, group string, partitions []history.Partition) {
	for _, p := range partitions {
		e.History.Add(history.Op{Kind: history.Expect, Of: of, Client: client, Group: group, Partition: p})
	}
}

// StopWriters returns once every write has an outcome.
func (e *Env) StopWriters() {
	e.stopWriting()
	e.producers.Wait()
}

// Audit runs what was given to AtEnd.
func (e *Env) Audit() {
	ctx, cancel := context.WithTimeout(e.running, e.UpkeepPatience())
	defer cancel()
	var auditing sync.WaitGroup
	for _, audit := range e.audits {
		auditing.Go(func() { audit(ctx) })
	}
	auditing.Wait()
}

// Close stops every client.
func (e *Env) Close() {
	e.stop()
	e.producers.Wait()
	e.readers.Wait()
}
