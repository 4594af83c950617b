// Bench measures Tarn beside Apache Kafka and makes a Markdown table and a plot.
// docs/reference/benchmarks.md gives the method. It needs Linux, for /proc.
//
// To add a row, record a new metric in a step (steps.go) or a scenario (failover.go), and list it
// in rows (table.go).
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tarnlog/tarn/test/internal/peers"
)

const defaultSizeMiB = 1024

// bench is one run: what was asked for, and what has been measured so far.
type bench struct {
	groups  []string
	rounds  int
	sizeMiB int
	dir     string
	plot    string
	keep    string
	cgroup  string
	tarn    string // The binary.

	manyTablesRun time.Duration

	samples map[series][]float64
	kept    kept
}

func main() {
	if store := os.Getenv(bareVariable); store != "" {
		log.Fatal(serveBare(store))
	}
	b := &bench{samples: map[series][]float64{}}
	groups := flag.String("rows", strings.Join(allGroups(), ","), "the groups of rows to measure")
	flag.IntVar(&b.rounds, "rounds", 3, "the runs of which each figure is the median")
	flag.IntVar(&b.sizeMiB, "size", defaultSizeMiB, "the MiB produced and fetched in a round; the other loads scale with it")
	flag.StringVar(&b.dir, "dir", os.TempDir(), "the folder under which the brokers keep their data")
	flag.StringVar(&b.plot, "plot", "bin/bench.svg", "where the plot goes")
	flag.StringVar(&b.keep, "keep", "", "a file that keeps the rows from run to run, so that the table and the plot have them all")
	flag.StringVar(&b.cgroup, "cgroup", "", "the folder of a cgroup with a memory limit of 512 MiB, for the rows that have that limit")
	flag.DurationVar(&b.manyTablesRun, "many-tables-for", defaultManyTablesRun, "how long the row many-tables runs")
	flag.Parse()
	b.groups = strings.Split(*groups, ",")

	log.SetFlags(log.Ltime)
	if err := b.run(); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run() (err error) {
	for _, group := range b.groups {
		if !slices.Contains(allGroups(), group) {
			return fmt.Errorf("-rows: %q is not one of %v", group, allGroups())
		}
	}
	if b.rounds < 1 || b.sizeMiB < 1 {
		return errors.New("-rounds and -size must be at least 1")
	}
	if b.manyTablesRun < time.Minute {
		return errors.New("-many-tables-for must be at least 1m")
	}
	if err := b.loadKept(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if b.tarn, err = peers.Tarn(ctx); err != nil {
		return err
	}

	defer func() { // After a failure too: what was measured is still true.
		b.printTable(os.Stdout)
		err = errors.Join(err, writePlot(b.plot, b.results()))
	}()
	for _, measure := range []func(context.Context) error{
		b.measureSteps, b.measureAgainstBare, b.measureSlowStore, b.measureGrowth, b.measureChanges, b.measureSequencer,
		b.measureCompaction, b.measureTables, b.measureFailover, b.measureQuotas, b.measureLag, b.measureSteadyState,
		b.measureMemory, b.measureStalls, b.measureDownloads,
		b.measureManyTables, b.measureTieredLatency, b.measureTieredPuts, b.measureSwitch, b.measureMove, b.measureClassicTable,
		b.measureUpserts, b.measureProducers, b.measureMirror,
	} {
		if err := measure(ctx); err != nil {
			return err
		}
	}
	return b.saveKept() // Not after a failure, when a row may lack rounds or Kafka's side.
}

// wants says whether any row that was asked for shows one of the subject's metrics.
func (b *bench) wants(s subject, metrics ...metric) bool {
	return slices.ContainsFunc(rows, func(r row) bool {
		return slices.Contains(b.groups, r.group) && slices.Contains(metrics, r.metric) && (s == r.subject || s == kafka)
	})
}

// scaled returns how long a load lasts that takes the given time at the default size.
func (b *bench) scaled(d time.Duration) time.Duration {
	return d * time.Duration(b.sizeMiB) / defaultSizeMiB
}

func (b *bench) recordAll(s subject, measured figures) {
	for m, value := range measured {
		b.record(s, m, value)
	}
}

func (b *bench) record(s subject, m metric, value float64) {
	log.Printf("%s: %s: %s", s, m, figure(value))
	b.samples[series{s, m}] = append(b.samples[series{s, m}], value)
}
