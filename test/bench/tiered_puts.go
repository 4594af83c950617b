package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	loadedPuts    metric = "PUTs per GiB at full load"
	loadedUploads metric = "Of those, uploads"
	quietPuts     metric = "PUTs per broker and interval, with 1,000 quiet partitions"
	quietUploads  metric = "Of those PUTs, uploads"
	idlePuts      metric = "PUTs in 16 idle intervals"

	quietPartitions = 1000
	// shortInterval replaces the default where PUTs are counted by the interval, so that a run can cover many.
	shortInterval = 2 * time.Second
	// mergeCycle is the intervals from one merge of small row groups to the next.
	mergeCycle = 16
	// settlingIntervals are enough for the last upload, the deletion of merged objects and the copy of the raft state.
	settlingIntervals = 5
)

var tieredPutRows = []row{
	{"tiered-puts", tiered, loadedPuts},
	{"tiered-puts", tiered, loadedUploads},
	{"tiered-puts", tiered, quietPuts},
	{"tiered-puts", tiered, quietUploads},
	{"tiered-puts", tiered, idlePuts},
}

func (b *bench) measureTieredPuts(ctx context.Context) error {
	if !b.wants(tiered, loadedPuts) {
		return nil
	}
	err := b.withCluster(ctx, tiered, 1, func(c *cluster) error {
		measured, err := step{run: countLoadedPuts}.runOn(ctx, c, "loaded", 4*b.sizeMiB)
		b.recordAll(tiered, measured)
		return err
	})
	if err != nil {
		return err
	}
	return b.withCluster(ctx, tiered, 3, func(c *cluster) error { return b.countQuietPuts(ctx, c) },
		fmt.Sprint("tarn.compaction.interval.ms=", shortInterval.Milliseconds()),
		fmt.Sprint("tarn.object.delete.delay.ms=", shortInterval.Milliseconds()))
}

// puts is how many PUTs the store has seen, and how many objects the brokers say that they have uploaded.
type puts struct{ all, uploads float64 }

// countPuts returns the PUTs that ended while work ran.
func (c *cluster) countPuts(work func() error) (counted puts, err error) {
	const uploadsMetric = "tarn_uploads_total"
	before, err := c.metric(uploadsMetric)
	if err != nil {
		return puts{}, err
	}
	for _, n := range c.nodes {
		n.front.take()
	}
	if err := work(); err != nil {
		return puts{}, err
	}
	for _, n := range c.nodes {
		for _, r := range n.front.take() {
			if r.method == http.MethodPut {
				counted.all++
			}
		}
	}
	after, err := c.metric(uploadsMetric)
	counted.uploads = after - before
	return counted, err
}

func countLoadedPuts(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	counted, err := c.countPuts(func() error {
		if err := c.produceBulk(ctx, topic, sizeMiB*recordsPerMiB); err != nil {
			return err
		}
		if err := c.awaitUploaded(ctx, topic); err != nil {
			return err
		}
		return sleep(ctx, uploadInterval+time.Second) // For the copy of the raft state that has the last upload.
	})
	if err != nil {
		return nil, err
	}
	gib := float64(sizeMiB) / 1024
	return figures{loadedPuts: counted.all / gib, loadedUploads: counted.uploads / gib}, nil
}

// countQuietPuts gives every partition a record in each interval, and then leaves the cluster idle.
func (b *bench) countQuietPuts(ctx context.Context, c *cluster) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	partitions, intervals := min(quietPartitions, b.sizeMiB), max(mergeCycle*b.sizeMiB/defaultSizeMiB, 2)
	if _, err := c.createTopic(ctx, "quiet", int32(partitions)); err != nil {
		return err
	}
	client, err := c.client(kgo.DefaultProduceTopic("quiet"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	// Uploads keep to the wall clock. Each turn ends shortly before the next ones begin, so none is counted in part.
	trickle := func(turns int) error {
		for range turns {
			records := make([]*kgo.Record, partitions)
			for p := range records {
				records[p] = &kgo.Record{Partition: int32(p), Value: randomBytes(recordBytes)}
			}
			end := time.Now().Add(shortInterval / 2).Truncate(shortInterval).Add(shortInterval * 3 / 4)
			if err := errors.Join(client.ProduceSync(ctx, records...).FirstErr(), sleep(ctx, time.Until(end))); err != nil {
				return err
			}
		}
		return nil
	}
	if err := trickle(2); err != nil {
		return err
	}
	began := time.Now()
	quiet, err := c.countPuts(func() error { return trickle(intervals) })
	if err != nil {
		return err
	}
	brokerIntervals := float64(len(c.nodes)) * float64(time.Since(began).Round(shortInterval)/shortInterval)
	b.record(tiered, quietPuts, quiet.all/brokerIntervals)
	b.record(tiered, quietUploads, quiet.uploads/brokerIntervals)

	if err := sleep(ctx, settlingIntervals*shortInterval); err != nil {
		return err
	}
	idle, err := c.countPuts(func() error { return sleep(ctx, time.Duration(intervals)*shortInterval) })
	if err == nil {
		b.record(tiered, idlePuts, idle.all)
	}
	return err
}
