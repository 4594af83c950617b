package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
)

const (
	probeInterval = 5 * time.Millisecond
	quietProbe    = 5 * time.Second
)

// measureCompaction lets a compactor with one core consolidate a backlog, and reads the result.
func (b *bench) measureCompaction(ctx context.Context) error {
	if !b.wants(diskless, compactorRate) {
		return nil
	}
	for range b.rounds {
		err := b.withCluster(ctx, diskless, 1, func(c *cluster) error {
			ctx, cancel := context.WithTimeout(ctx, loadTimeout)
			defer cancel()
			_, err := c.createTopic(ctx, "bulk", loadPartitions)
			if err == nil {
				err = c.produceBulk(ctx, "bulk", b.sizeMiB*recordsPerMiB)
			}
			if err == nil {
				err = b.measureCompactor(ctx, c)
			}
			if err == nil {
				err = b.measureCatchingUp(ctx, c)
			}
			return err
		}, noCompaction)
		if err != nil {
			return err
		}
	}
	return nil
}

// oneCoreCompactor prepares a compactor for the cluster, which is yet to be started.
func (b *bench) oneCoreCompactor(ctx context.Context, c *cluster, flags ...string) (*node, error) {
	broker, compactor := c.nodes[0], &node{dir: filepath.Join(c.dir, "compactor")}
	compactor.command = func() *exec.Cmd {
		cmd := peers.Command(ctx, b.tarn, "compactor", "--config", filepath.Join(broker.dir, "server.properties"), "--set=node.id=101",
			"--set=log.dirs="+filepath.Join(compactor.dir, "data"), "--set=tarn.http.listen=", "--set=tarn.compaction.interval.ms=100")
		cmd.Args = append(cmd.Args, flags...)
		cmd.Env = append(os.Environ(), "GOMAXPROCS=1")
		return cmd
	}
	return compactor, errors.Join(os.Mkdir(compactor.dir, 0o755), touchMemory(c.dir, 2*b.sizeMiB))
}

func (b *bench) measureCompactor(ctx context.Context, c *cluster) error {
	compactor, err := b.oneCoreCompactor(ctx, c)
	if err != nil {
		return err
	}
	began := time.Now()
	if err := compactor.start(); err != nil {
		return err
	}
	defer compactor.kill()
	if err := c.awaitCompaction(ctx); err != nil {
		return err
	}
	took := time.Since(began)
	used, err := compactor.usage()
	b.record(diskless, compactorRate, float64(b.sizeMiB)/used.cpuSeconds)
	b.record(diskless, compactorWallRate, float64(b.sizeMiB)/took.Seconds())
	b.record(diskless, compactorMemory, used.peakMiB)
	return err
}

// measureCatchingUp reads compacted records through a cold cache, beside a producer.
func (b *bench) measureCatchingUp(ctx context.Context, c *cluster) error {
	broker := c.nodes[0]
	broker.kill()
	if err := errors.Join(broker.start(), c.awaitServing(ctx)); err != nil {
		return err
	}
	if _, err := c.createTopic(ctx, "probe", 1); err != nil {
		return err
	}
	quiet, err := c.probe(ctx, func() error { time.Sleep(quietProbe); return nil })
	if err != nil {
		return err
	}
	busy, err := c.probe(ctx, func() error { return c.fetchBulk(ctx, "bulk", b.sizeMiB*recordsPerMiB) })
	if err != nil {
		return err
	}
	gets, err := broker.metric(`tarn_object_requests_total{operation="get"`)
	b.record(diskless, compactedGets, gets*1024/float64(b.sizeMiB))
	b.record(diskless, readerSlowdown, quantile(busy, 0.99)/quantile(quiet, 0.99))
	return err
}

// probe sends a record every few milliseconds while work runs, and returns how long each took.
func (c *cluster) probe(ctx context.Context, work func() error) (waitsMs []float64, err error) {
	client, err := c.client(kgo.DefaultProduceTopic("probe"), kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, kgo.StringRecord("connects")).FirstErr(); err != nil {
		return nil, err
	}
	worked, outcome := make(chan error), kgo.AbortingFirstErrPromise(client)
	go func() { worked <- work() }()
	for ticks := time.Tick(probeInterval); ; {
		select {
		case err := <-worked:
			err = errors.Join(err, outcome.Err()) // It waits for the answers.
			return waitsMs, err
		case sent := <-ticks:
			done := outcome.Promise()
			client.Produce(ctx, kgo.SliceRecord(make([]byte, recordBytes)), func(r *kgo.Record, err error) {
				waitsMs = append(waitsMs, time.Since(sent).Seconds()*1000) // Promises run one at a time.
				done(r, err)
			})
		}
	}
}

// awaitCompaction returns once the WAL has no batch left.
func (c *cluster) awaitCompaction(ctx context.Context) error {
	return await(ctx, func(context.Context) error {
		time.Sleep(50 * time.Millisecond)
		backlog, err := c.nodes[0].metric("tarn_wal_backlog_batches")
		if err == nil && backlog > 0 {
			err = fmt.Errorf("%v batches await compaction", backlog)
		}
		return err
	})
}
