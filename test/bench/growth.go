package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/wire"
)

const (
	idleCPU metric = "A node's CPU when idle, three nodes and 10,000 partitions (% of a core)"

	// growthBatch is the records in a request.
	growthBatch = 128
	idleWindow  = 20 * time.Second
)

// A dimension is something that a node is given ten times more of.
type dimension struct {
	group, name string
	cpu, memory metric
	restart     metric // Empty if a restart sheds it.
	// grow brings a new node to a scale of 1 or 10, and returns the load to measure there.
	grow func(ctx context.Context, c *cluster, scale, sizeMiB int) (load func() error, err error)
}

func newDimension(group, name string, restarts bool, grow func(context.Context, *cluster, int, int) (func() error, error)) dimension {
	d := dimension{group: group, name: name, grow: grow, cpu: metric(name + ": CPU per GiB produced"), memory: metric(name + ": peak memory")}
	if restarts {
		d.restart = metric(name + ": from `kill -9` to serving")
	}
	return d
}

var dimensions = []dimension{
	newDimension("partitions", "10,000 partitions ÷ 1,000", true, growPartitions),
	newDimension("connections", "1,000 connections ÷ 100", false, growConnections),
	newDimension("stored", "10 GiB stored ÷ 1", true, growData),
}

func growthRows() (rows []row) {
	for _, s := range []subject{classic, diskless} {
		for _, d := range dimensions {
			rows = append(rows, row{d.group, s, d.cpu}, row{d.group, s, d.memory})
			if d.restart != "" {
				rows = append(rows, row{d.group, s, d.restart})
			}
		}
		rows = append(rows, row{"idle", s, idleCPU})
	}
	return rows
}

func (b *bench) measureGrowth(ctx context.Context) error {
	for _, s := range []subject{classic, diskless} {
		for _, d := range dimensions {
			for round := 0; round < b.rounds && b.wants(s, d.cpu); round++ {
				at := map[int]figures{}
				for _, scale := range [][]int{{1, 10}, {10, 1}}[round%2] {
					err := b.withCluster(ctx, s, 1, func(c *cluster) (err error) {
						at[scale], err = d.measure(ctx, c, scale, b.sizeMiB)
						return err
					})
					if err != nil {
						return fmt.Errorf("%s: %w", d.name, err)
					}
				}
				for m := range at[1] {
					log.Printf("%s: %s: from %s to %s", s, m, figure(at[1][m]), figure(at[10][m]))
					b.record(s, m, at[10][m]/at[1][m])
				}
			}
		}
		if b.wants(s, idleCPU) {
			if err := b.withCluster(ctx, s, 3, func(c *cluster) error { return b.measureIdle(ctx, c) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d dimension) measure(ctx context.Context, c *cluster, scale, sizeMiB int) (figures, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	load, err := d.grow(ctx, c, scale, sizeMiB)
	if err == nil {
		err = c.awaitCompaction(ctx)
	}
	if syscall.Sync(); err == nil {
		err = touchMemory(c.dir, 2*sizeMiB)
	}
	if err != nil {
		return nil, err
	}
	spent, err := c.cost(func() error { return errors.Join(load(), c.awaitCompaction(ctx)) })
	measured := figures{d.cpu: spent.perGiB(sizeMiB), d.memory: spent.peakMiB}
	if err != nil || d.restart == "" {
		return measured, err
	}
	c.nodes[0].kill()
	began := time.Now()
	if err := errors.Join(c.nodes[0].start(), c.awaitServing(ctx)); err != nil {
		return nil, err
	}
	_, err = c.awaitInSync(ctx, "grown")
	measured[d.restart] = time.Since(began).Seconds()
	return measured, err
}

// growPartitions writes to every partition first. The load then goes round them, in batches and
// requests of the same size at either scale.
func growPartitions(ctx context.Context, c *cluster, scale, sizeMiB int) (func() error, error) {
	if err := c.createWritten(ctx, 1000*scale); err != nil {
		return nil, err
	}
	return func() error { return c.produceInTurn(ctx, 100, 1000*scale, sizeMiB) }, nil
}

func growConnections(ctx context.Context, c *cluster, scale, sizeMiB int) (func() error, error) {
	return func() error { return c.produceInTurn(ctx, 100*scale, loadPartitions, sizeMiB) }, c.createWritten(ctx, loadPartitions)
}

func growData(ctx context.Context, c *cluster, scale, sizeMiB int) (func() error, error) {
	err := c.createWritten(ctx, loadPartitions)
	if err == nil {
		err = c.produceBulk(ctx, "grown", (scale-1)*sizeMiB*recordsPerMiB)
	}
	return func() error { return c.produceBulk(ctx, "grown", sizeMiB*recordsPerMiB) }, err
}

// createWritten makes the topic "grown", with a record in each partition.
func (c *cluster) createWritten(ctx context.Context, partitions int) error {
	if _, err := c.createTopic(ctx, "grown", int32(partitions)); err != nil {
		return err
	}
	client, err := c.client(kgo.DefaultProduceTopic("grown"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	records := make([]*kgo.Record, partitions)
	for i := range records {
		records[i] = &kgo.Record{Partition: int32(i)}
	}
	return client.ProduceSync(ctx, records...).FirstErr()
}

// produceInTurn has each client send one batch at a time, each to the next partition. They write
// requests themselves, since a producer's own work grows with its topic's partitions.
func (c *cluster) produceInTurn(ctx context.Context, clients, partitions, sizeMiB int) error {
	records, err := batch.Build(slices.Repeat([]batch.Record{{Value: randomBytes(recordBytes), Timestamp: time.Now().UnixMilli()}}, growthBatch), batch.Options{})
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for first := range clients {
		group.Go(func() error {
			conn, err := wire.Dial(c.nodes[0].address, "grower")
			if err != nil {
				return err
			}
			defer conn.Close()
			for i := first; i < sizeMiB*recordsPerMiB/growthBatch && err == nil; i += clients {
				err = errors.Join(produceOn(conn, int32(i%partitions), records), ctx.Err())
			}
			return err
		})
	}
	return group.Wait()
}

func produceOn(conn *wire.Conn, partition int32, records batch.Batch) error {
	reply, err := conn.Do(&kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: "grown", Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}},
	}}})
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(reply.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
}

// awaitCheckpoints waits for the fsync that each classic log gets a minute after it was written to.
func (c *cluster) awaitCheckpoints(ctx context.Context) error {
	if c.subject != classic {
		return nil
	}
	err := sleep(ctx, time.Minute-quietAfter)
	for before, syncs := -1.0, 0.0; err == nil && syncs != before; {
		before, syncs, err = syncs, 0, sleep(ctx, 5*time.Second)
		for _, n := range c.nodes {
			count, metricErr := n.metric("tarn_log_sync_seconds_count")
			syncs, err = syncs+count, errors.Join(err, metricErr)
		}
	}
	return err
}

func (b *bench) measureIdle(ctx context.Context, c *cluster) error {
	if err := errors.Join(c.createWritten(ctx, 10_000), c.awaitCompaction(ctx), sleep(ctx, quietAfter), c.awaitCheckpoints(ctx)); err != nil {
		return err
	}
	for range b.rounds {
		spent, err := c.cost(func() error { return sleep(ctx, idleWindow) })
		if err != nil {
			return err
		}
		b.record(c.subject, idleCPU, 100*spent.cpuSeconds/spent.wallSeconds/float64(len(c.nodes)))
	}
	return nil
}
