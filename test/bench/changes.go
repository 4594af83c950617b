package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	topicChange   metric = "100,000 partitions ÷ 1,000: CPU to create and delete a topic"
	isrChange     metric = "100,000 partitions ÷ 1,000: CPU to grow and shrink an ISR"
	tableChange   metric = "100,000 partitions ÷ 1,000: CPU to commit a table"
	crowdedIdling metric = "A node's CPU when idle, with 100,000 partitions in 20,000 topics (% of a core)"

	fewTopics, manyTopics = 200, 20_000
	partitionsPerTopic    = 5
	// topicsPerRequest stays under the broker's limit on the partitions that one request creates.
	topicsPerRequest = 1000
	changeWindow     = 5 * time.Second
	// fewestChanges keeps a round that was held up from resting on a handful.
	fewestChanges = 10
	// forcedCollection is how often Go collects garbage in an idle process. With a large heap that is much of
	// the cost of idling, which the median of shorter rounds would hide.
	forcedCollection = 2 * time.Minute
)

var changeRows = []row{
	{"changes", diskless, topicChange},
	{"changes", diskless, isrChange},
	{"changes", diskless, tableChange},
	{"crowded", diskless, crowdedIdling},
}

// measureChanges checks that a change to the metadata costs no more in a large cluster than in a small one,
// and that the large one costs next to nothing while it is idle.
func (b *bench) measureChanges(ctx context.Context) error {
	if b.wants(diskless, topicChange) {
		few, err := b.priceChanges(ctx, fewTopics)
		if err != nil {
			return err
		}
		many, err := b.priceChanges(ctx, manyTopics)
		if err != nil {
			return err
		}
		for m, prices := range many {
			log.Printf("%s: from %s ms to %s ms", m, figure(1000*median(few[m])), figure(1000*median(prices)))
			for round, price := range prices {
				b.record(diskless, m, price/few[m][round])
			}
		}
	}
	if !b.wants(diskless, crowdedIdling) {
		return nil
	}
	return b.withCluster(ctx, diskless, 1, func(c *cluster) error { return b.measureCrowdedIdling(ctx, c) })
}

// priceChanges returns, for each round, the CPU-seconds that two nodes spend on one change of each kind.
func (b *bench) priceChanges(ctx context.Context, topics int) (map[metric][]float64, error) {
	prices := map[metric][]float64{}
	err := b.withCluster(ctx, diskless, 2, func(c *cluster) error {
		if _, err := c.createCrowd(ctx, topics); err != nil {
			return err
		}
		for m, prepare := range map[metric]func(context.Context) (func() error, error){
			topicChange: c.topicChanger, isrChange: c.isrChanger, tableChange: c.tableChanger,
		} {
			change, err := prepare(ctx)
			if err != nil {
				return err
			}
			for range b.rounds {
				price, err := c.priceOf(change)
				if err != nil {
					return fmt.Errorf("%s: %w", m, err)
				}
				prices[m] = append(prices[m], price)
			}
		}
		return nil
	})
	return prices, err
}

func (c *cluster) priceOf(change func() error) (cpuSeconds float64, err error) {
	count := 0
	spent, err := c.cost(func() error {
		for began := time.Now(); time.Since(began) < changeWindow || count < fewestChanges; count++ {
			if err := change(); err != nil {
				return err
			}
		}
		return nil
	})
	return spent.cpuSeconds / float64(count), err
}

// createCrowd makes so many diskless topics, and returns their names.
func (c *cluster) createCrowd(ctx context.Context, topics int) (names []string, err error) {
	for i := range topics {
		names = append(names, fmt.Sprint("crowd.", i))
	}
	for some := range slices.Chunk(names, topicsPerRequest) {
		created, err := c.admin.CreateTopics(ctx, partitionsPerTopic, -1, nil, some...)
		if err := errors.Join(err, created.Error()); err != nil {
			return nil, err
		}
	}
	return names, nil
}

func (c *cluster) topicChanger(ctx context.Context) (func() error, error) {
	return func() error {
		if _, err := c.admin.CreateTopic(ctx, partitionsPerTopic, -1, nil, "passing.by"); err != nil {
			return err
		}
		_, err := c.admin.DeleteTopic(ctx, "passing.by")
		return err
	}, nil
}

// isrChanger gives a classic partition a second replica, and takes it away once it is in sync.
func (c *cluster) isrChanger(ctx context.Context) (func() error, error) {
	const topic = "moving"
	configs := map[string]*string{"ursa.storage.enable": new("false")}
	if _, err := c.admin.CreateTopic(ctx, 1, 1, configs, topic); err != nil {
		return nil, err
	}
	assign := func(replicas ...int32) error {
		var request kadm.AlterPartitionAssignmentsReq
		request.Assign(topic, 0, replicas)
		answers, err := c.admin.AlterPartitionAssignments(ctx, request)
		if err := errors.Join(err, answers.Error()); err != nil {
			return err
		}
		return await(ctx, func(ctx context.Context) error {
			described, err := c.admin.ListTopics(ctx, topic)
			if isr := described[topic].Partitions[0].ISR; err == nil && len(isr) != len(replicas) {
				return fmt.Errorf("the ISR is %v, and the replicas are to be %v", isr, replicas)
			}
			return err
		})
	}
	return func() error { return errors.Join(assign(1, 2), assign(1)) }, nil
}

// tableChanger produces a record, and waits until it is a row.
func (c *cluster) tableChanger(ctx context.Context) (func() error, error) {
	topic := &quietTopic{name: "committing"}
	configs := map[string]*string{
		"iceberg.enable": new("true"), "iceberg.value.format": new("json"), "iceberg.commit.interval.ms": new("1000"),
	}
	if _, err := c.admin.CreateTopic(ctx, 1, -1, configs, topic.name); err != nil {
		return nil, err
	}
	rows := 0
	commit := func() error {
		producer, err := c.client(kgo.DefaultProduceTopic(topic.name))
		if err != nil {
			return err
		}
		defer producer.Close()
		rows++
		if err := producer.ProduceSync(ctx, order(rows)).FirstErr(); err != nil {
			return err
		}
		return c.watchRows(ctx, topic, rows)
	}
	return commit, commit() // The first makes the table too.
}

// measureCrowdedIdling writes a record to each partition first, so that each has an index.
func (b *bench) measureCrowdedIdling(ctx context.Context, c *cluster) error {
	names, err := c.createCrowd(ctx, manyTopics)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(names, topicsPerRequest) {
		if err := c.writeToEachPartition(ctx, some); err != nil {
			return err
		}
	}
	if err := errors.Join(c.awaitCompaction(ctx), sleep(ctx, quietAfter)); err != nil {
		return err
	}
	for range b.rounds {
		spent, err := c.cost(func() error { return sleep(ctx, forcedCollection) })
		if err != nil {
			return err
		}
		b.record(diskless, crowdedIdling, 100*spent.cpuSeconds/spent.wallSeconds)
	}
	return nil
}

func (c *cluster) writeToEachPartition(ctx context.Context, topics []string) error {
	producer, err := c.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer producer.Close()
	var records []*kgo.Record
	for _, topic := range topics {
		for partition := range int32(partitionsPerTopic) {
			records = append(records, &kgo.Record{Topic: topic, Partition: partition})
		}
	}
	return producer.ProduceSync(ctx, records...).FirstErr()
}
