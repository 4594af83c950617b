package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const (
	uploadingTail  metric = "Produce latency at 2,000 records/s over one upload interval, 99th percentile (ms)"
	tieredSlowdown metric = "The tiered topic's ÷ the classic one's"
	uploadedCPU    metric = "Broker CPU to produce and upload, beside Kafka without tiering (s/GiB)"

	// uploadInterval is the default of tarn.compaction.interval.ms.
	uploadInterval = 10 * time.Second
	// offsetsPoll is long, so that asking adds little to the CPU time that is being measured.
	offsetsPoll = 250 * time.Millisecond
)

var tieredRows = []row{
	{"tiered-latency", classicWithStore, uploadingTail},
	{"tiered-latency", tiered, uploadingTail},
	{"tiered-latency", tiered, tieredSlowdown},
	{"tiered-cpu", tiered, uploadedCPU},
}

// measureTieredLatency gives each kind of topic a broker of its own, so that no upload slows the classic one.
func (b *bench) measureTieredLatency(ctx context.Context) error {
	if !b.wants(tiered, tieredSlowdown) {
		return nil
	}
	subjects := []subject{classicWithStore, tiered}
	for range b.rounds {
		tailMs := map[subject]float64{}
		for _, s := range subjects {
			err := b.withCluster(ctx, s, 1, func(c *cluster) error {
				measured, err := step{run: b.measureOneInterval}.runOn(ctx, c, "timed", b.sizeMiB)
				b.recordAll(s, measured)
				tailMs[s] = measured[uploadingTail]
				return err
			})
			if err != nil {
				return err
			}
		}
		b.record(tiered, tieredSlowdown, tailMs[tiered]/tailMs[classicWithStore])
		slices.Reverse(subjects)
	}
	return nil
}

// measureOneInterval sends for two intervals and times the second, which so has an upload of a whole interval's records.
func (b *bench) measureOneInterval(ctx context.Context, c *cluster, topic string, _ int) (figures, error) {
	perInterval := int(b.scaled(uploadInterval) / steadyInterval)
	waitsMs, err := c.produceSteadily(ctx, topic, 2*perInterval)
	if err != nil {
		return nil, err
	}
	return figures{uploadingTail: quantile(waitsMs[perInterval:], 0.99)}, nil
}

func measureUploaded(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	spent, err := c.cost(func() error {
		if err := c.produceBulk(ctx, topic, sizeMiB*recordsPerMiB); err != nil || c.subject == kafka {
			return err
		}
		return c.awaitUploaded(ctx, topic)
	})
	return figures{uploadedCPU: spent.perGiB(sizeMiB)}, err
}

// awaitUploaded returns once the bucket has all of a tiered topic.
func (c *cluster) awaitUploaded(ctx context.Context, topic string) error {
	return c.awaitAtEnd(ctx, topic, c.admin.ListLatestRemoteOffsets, 1)
}

// awaitOffloaded returns once the leaders' disks have nothing of a tiered topic.
func (c *cluster) awaitOffloaded(ctx context.Context, topic string) error {
	return c.awaitAtEnd(ctx, topic, c.admin.ListLocalLogStartOffsets, 0)
}

// awaitAtEnd returns once the listed offset of each partition is within a distance of the partition's end.
func (c *cluster) awaitAtEnd(ctx context.Context, topic string, list func(context.Context, ...string) (kadm.ListedOffsets, error), distance int64) error {
	ends, err := c.admin.ListEndOffsets(ctx, topic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	return await(ctx, func(ctx context.Context) error {
		time.Sleep(offsetsPoll)
		listed, err := list(ctx, topic)
		if err := errors.Join(err, listed.Error()); err != nil {
			return err
		}
		for partition, end := range ends[topic] {
			if at := listed[topic][partition].Offset; at+distance < end.Offset {
				return fmt.Errorf("%s-%d is at offset %d of %d", topic, partition, at, end.Offset)
			}
		}
		return nil
	})
}
