package main

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/s3"
)

const (
	steadyMiBPerSecond = 10
	// Each figure is the mean over the steadyWindow that ends at steadyFirst, or at ten times that.
	// The sizes rise and fall with the merges, every 16 passes, so the window holds exactly two.
	steadyFirst  = 48 * time.Second
	steadyWindow = 32 * time.Second
)

// measureSteadyState checks that nothing grows under steady load with short retention.
func (b *bench) measureSteadyState(ctx context.Context) error {
	if !b.wants(diskless, bucketGrowth) {
		return nil
	}
	return b.withCluster(ctx, diskless, 1, func(c *cluster) error {
		if _, err := c.createTopic(ctx, "steady", loadPartitions); err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		began, produced := time.Now(), make(chan error, 1)
		go func() { produced <- c.produceAtRate(ctx, "steady") }()
		first, err := c.meanSizes(ctx, began.Add(steadyFirst))
		if err != nil {
			return err
		}
		last, err := c.meanSizes(ctx, began.Add(10*steadyFirst))
		cancel()
		if err := errors.Join(err, <-produced); err != nil {
			return err
		}
		for m := range first {
			log.Printf("%s: from %.0f to %.0f bytes", m, first[m], last[m])
			b.record(diskless, m, last[m]/first[m])
		}
		return nil
	}, "log.retention.ms=10000", "log.retention.check.interval.ms=1000", "tarn.compaction.interval.ms=1000",
		"tarn.object.delete.delay.ms=2000", "metadata.log.max.record.bytes.between.snapshots=16384")
}

// produceAtRate spreads records over all partitions until ctx ends.
func (c *cluster) produceAtRate(ctx context.Context, topic string) error {
	client, err := c.client(kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.RoundRobinPartitioner()), kgo.ProducerLinger(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	value, outcome, began := randomBytes(recordBytes), kgo.AbortingFirstErrPromise(client), time.Now()
	for sent := 0; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		for ; float64(sent) < time.Since(began).Seconds()*steadyMiBPerSecond*recordsPerMiB; sent++ {
			client.Produce(context.WithoutCancel(ctx), &kgo.Record{Value: value}, outcome.Promise())
		}
	}
	return outcome.Err()
}

func (c *cluster) meanSizes(ctx context.Context, until time.Time) (figures, error) {
	select {
	case <-time.After(time.Until(until.Add(-steadyWindow))):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	store, err := s3.New(c.store.Config)
	if err != nil {
		return nil, err
	}
	sums, count := figures{}, 0.0
	for ; time.Now().Before(until); time.Sleep(330 * time.Millisecond) { // Out of step with the passes.
		used, err := c.nodes[0].usage()
		err = errors.Join(err, store.List(ctx, "", func(o object.Info) error { sums[bucketGrowth] += float64(o.Size); return nil }))
		if err != nil {
			return nil, err
		}
		sums[memoryGrowth] += used.residentMiB * mebibyte
		sums[snapshotGrowth] += newestSnapshotBytes(c.nodes[0].dir)
		count++
	}
	for m := range sums {
		sums[m] /= count
	}
	return sums, nil
}

func newestSnapshotBytes(dir string) (bytes float64) {
	var newest time.Time
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != "state.bin" || strings.Contains(path, ".tmp") {
			return nil // Old snapshots vanish during the walk.
		}
		if info, err := entry.Info(); err == nil && info.ModTime().After(newest) {
			newest, bytes = info.ModTime(), float64(info.Size())
		}
		return nil
	})
	return bytes
}
