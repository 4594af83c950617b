package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strconv"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	toDisklessPause metric = "Longest wait of a write while a topic of 5 GiB becomes diskless (s)"
	toClassicPause  metric = "The same while it becomes classic again (s)"
	failedSends     metric = "Sends that failed in those two changes"

	switchedTopic = "switched"
	// afterSwitch is how long writes go on after the brokers have finished, since a client learns of a change by writing.
	afterSwitch = 3 * time.Second
)

var switchRows = []row{
	{"switch", classicWithStore, toDisklessPause},
	{"switch", classicWithStore, toClassicPause},
	{"switch", classicWithStore, failedSends},
}

// measureSwitch changes the mode of a topic that has nothing in the bucket yet, and changes it back.
func (b *bench) measureSwitch(ctx context.Context) error {
	if !b.wants(classicWithStore, failedSends) {
		return nil
	}
	return b.withCluster(ctx, classicWithStore, 3, func(c *cluster) error {
		measured, err := step{run: switchBothWays}.runOn(ctx, c, switchedTopic, 5*b.sizeMiB)
		b.recordAll(classicWithStore, measured)
		return err
	})
}

func switchBothWays(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	if err := c.produceBulk(ctx, topic, sizeMiB*recordsPerMiB); err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(c.nodes[0].address)) // Not c.client, which changes some defaults.
	if err != nil {
		return nil, err
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr(); err != nil { // It connects.
		return nil, err
	}

	there, err := sendDuring(ctx, client, func() error { return c.changeMode(ctx, topic, true) })
	if err != nil {
		return nil, err
	}
	back, err := sendDuring(ctx, client, func() error { return c.changeMode(ctx, topic, false) })
	if err != nil {
		return nil, err
	}
	measured := figures{
		toDisklessPause: there.longest.Seconds(), toClassicPause: back.longest.Seconds(), failedSends: float64(there.failed + back.failed),
	}
	if measured[failedSends] > 0 { // A send that has failed may be in the topic or not.
		return measured, nil
	}
	return measured, c.checkRecordCount(ctx, topic, sizeMiB*recordsPerMiB+1+there.acknowledged+back.acknowledged)
}

// sends is how a producer has fared.
type sends struct {
	acknowledged, failed int
	longest              time.Duration
}

// sendDuring sends a record every few milliseconds while work runs. Their keys spread them over all partitions.
func sendDuring(ctx context.Context, client *kgo.Client, work func() error) (sends, error) {
	var mu sync.Mutex
	var outcome sends
	worked, value, ticks := make(chan error, 1), randomBytes(recordBytes), time.Tick(probeInterval)
	go func() { worked <- work() }()
	for n := 0; ; n++ {
		select {
		case err := <-worked:
			err = errors.Join(err, client.Flush(ctx))
			mu.Lock()
			defer mu.Unlock()
			return outcome, err
		case <-ticks:
		}
		sent := time.Now()
		client.Produce(ctx, &kgo.Record{Topic: switchedTopic, Key: fmt.Append(nil, n), Value: value}, func(_ *kgo.Record, err error) {
			mu.Lock()
			defer mu.Unlock()
			outcome.longest = max(outcome.longest, time.Since(sent))
			if err != nil {
				log.Printf("a send failed: %v", err)
				outcome.failed++
			} else {
				outcome.acknowledged++
			}
		})
	}
}

// changeMode returns a while after every partition has taken the mode.
func (c *cluster) changeMode(ctx context.Context, topic string, toDiskless bool) error {
	began, replicas := time.Now(), len(c.nodes)
	if toDiskless {
		replicas = 1 // The broker that the client is to use.
	}
	if err := c.setConfig(ctx, topic, "ursa.storage.enable", strconv.FormatBool(toDiskless)); err != nil {
		return err
	}
	err := await(ctx, func(ctx context.Context) error {
		time.Sleep(offsetsPoll)
		topics, err := c.admin.ListTopics(ctx, topic)
		changing, metricErr := c.metric("tarn_changing_partitions")
		if err := errors.Join(err, topics.Error(), metricErr); err != nil {
			return err
		}
		if changing > 0 || topics[topic].Partitions.NumReplicas() != replicas {
			return fmt.Errorf("%s has not changed its mode", topic)
		}
		return nil
	})
	if err != nil {
		return err
	}
	log.Printf("ursa.storage.enable=%t took %.1f s", toDiskless, time.Since(began).Seconds())
	return sleep(ctx, afterSwitch)
}

// checkRecordCount fails unless a topic's end offsets add up to the records that were acknowledged.
func (c *cluster) checkRecordCount(ctx context.Context, topic string, acknowledged int) error {
	ends, err := c.admin.ListEndOffsets(ctx, topic)
	if err := errors.Join(err, ends.Error()); err != nil {
		return err
	}
	stored := 0
	ends.Each(func(end kadm.ListedOffset) { stored += int(end.Offset) })
	if stored != acknowledged {
		return fmt.Errorf("the topic has %d records, but %d were acknowledged", stored, acknowledged)
	}
	return nil
}
