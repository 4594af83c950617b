package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tarnlog/tarn/test/internal/tuning"
)

const (
	producerWarmUp = 2 * time.Second
	producerRun    = 10 * time.Second
)

func producerRate(client tuning.Client, settings string) metric {
	return metric(fmt.Sprintf("One partition, %s with %s settings (MiB/s)", client.Name, settings))
}

func producerRows() (rows []row) {
	for _, client := range tuning.Clients {
		rows = append(rows, row{"producers", slowStore, producerRate(client, "stock")}, row{"producers", slowStore, producerRate(client, "tuned")})
	}
	return rows
}

// measureProducers gives each load a new broker, so that none pays for compacting what the last one wrote.
func (b *bench) measureProducers(ctx context.Context) error {
	for i := 0; i < b.rounds && b.wants(slowStore, producerRate(tuning.Clients[0], "stock")); i++ {
		for _, client := range tuning.Clients {
			tuned, err := client.Tuned()
			if err != nil {
				return err
			}
			if err := b.measureProducer(ctx, client, producerRate(client, "stock"), tuning.Tuning{}); err != nil {
				return err
			}
			if err := b.measureProducer(ctx, client, producerRate(client, "tuned"), tuned); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) measureProducer(ctx context.Context, client tuning.Client, m metric, with tuning.Tuning) error {
	return b.withCluster(ctx, slowStore, 1, func(c *cluster) error {
		load := tuning.Load{Address: c.nodes[0].address, Topic: "flood", Settings: with.Settings}
		if _, err := c.createTopic(ctx, load.Topic, 1); err != nil {
			return err
		}
		for key, value := range with.TopicConfigs {
			if err := c.setConfig(ctx, load.Topic, key, value); err != nil {
				return err
			}
		}
		return client.During(ctx, load, func(ctx context.Context) error {
			if _, _, err := c.awaitCommit(ctx, load.Topic); err != nil {
				return err
			}
			if err := sleep(ctx, producerWarmUp); err != nil {
				return err
			}
			first, began, firstErr := c.awaitCommit(ctx, load.Topic)
			sleepErr := sleep(ctx, b.scaled(producerRun))
			last, ended, lastErr := c.awaitCommit(ctx, load.Topic)
			if err := errors.Join(firstErr, sleepErr, lastErr); err != nil {
				return err
			}
			b.record(slowStore, m, float64(last-first)*tuning.RecordBytes/(1<<20)/ended.Sub(began).Seconds())
			return nil
		})
	})
}

// awaitCommit returns the end of partition 0 as soon as it has moved, so that a rate covers whole flushes.
func (c *cluster) awaitCommit(ctx context.Context, topic string) (end int64, at time.Time, err error) {
	before := int64(-1)
	err = await(ctx, func(ctx context.Context) error {
		ends, err := c.admin.ListEndOffsets(ctx, topic)
		if err := errors.Join(err, ends.Error()); err != nil {
			return err
		}
		end = ends[topic][0].Offset
		if before < 0 {
			before = end
		}
		if end == before {
			return fmt.Errorf("%s still ends at %d", topic, end)
		}
		return nil
	})
	return end, time.Now(), err
}
