package main

import (
	"context"
	"encoding/binary"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

// stream is records that go out at a fixed rate, however late the answers come, while consumers
// tail the topic.
type stream struct {
	topic     string
	records   int
	perSecond float64
	linger    time.Duration
	producer  string    // Its client id.
	options   []kgo.Opt // The producer's.
	consumers []string  // Their client ids. The first is timed.
}

// trip is when a record was due to be sent, was acknowledged, and reached the first consumer.
type trip struct{ due, acknowledged, seen time.Duration }

type trips []trip

func (all trips) ms(of func(trip) time.Duration) []float64 {
	waitsMs := make([]float64, len(all))
	for i, t := range all {
		waitsMs[i] = of(t).Seconds() * 1000
	}
	return waitsMs
}

// send runs a stream on an empty topic. Its clock starts once a record in each partition, which is
// not timed, has reached every consumer.
func (c *cluster) send(ctx context.Context, s stream) (trips, error) {
	client, err := c.client(append(s.options, kgo.ClientID(s.producer), kgo.DefaultProduceTopic(s.topic), kgo.ProducerLinger(s.linger),
		kgo.MaxBufferedRecords(64*recordsPerMiB), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for partition := range int32(loadPartitions) {
		client.Produce(ctx, &kgo.Record{Partition: partition}, nil)
	}
	if err := client.Flush(ctx); err != nil {
		return nil, err
	}

	all, epoch := make(trips, s.records), time.Now()
	group, ctx := errgroup.WithContext(ctx)
	var tailing sync.WaitGroup
	for i, id := range s.consumers {
		tailing.Add(1)
		group.Go(func() error {
			return c.tail(ctx, s, id, sync.OnceFunc(tailing.Done), func(record uint32) {
				if i == 0 {
					all[record].seen = time.Since(epoch)
				}
			})
		})
	}
	group.Go(func() error {
		tailing.Wait()
		value, outcome, began := randomBytes(recordBytes), kgo.AbortingFirstErrPromise(client), time.Since(epoch)
		for i := 0; i < s.records && ctx.Err() == nil; i++ {
			all[i].due = began + time.Duration(float64(i)/s.perSecond*float64(time.Second))
			time.Sleep(all[i].due - time.Since(epoch))
			// Like Kafka's clients, it stays on a partition for a while when records have no key.
			record := &kgo.Record{Partition: int32(i / 64 % loadPartitions), Key: binary.BigEndian.AppendUint32(nil, uint32(i)), Value: value}
			done := outcome.Promise()
			client.Produce(ctx, record, func(r *kgo.Record, err error) {
				all[i].acknowledged = time.Since(epoch)
				done(r, err)
			})
		}
		return errors.Join(outcome.Err(), ctx.Err())
	})
	return all, group.Wait()
}

func (c *cluster) tail(ctx context.Context, s stream, clientID string, ready func(), see func(record uint32)) error {
	defer ready()
	client, err := c.client(kgo.ClientID(clientID), kgo.ConsumeTopics(s.topic))
	if err != nil {
		return err
	}
	defer client.Close()
	for read := 0; read < loadPartitions+s.records; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		fetches.EachRecord(func(r *kgo.Record) {
			if read++; r.Key != nil {
				see(binary.BigEndian.Uint32(r.Key))
			} else if read == loadPartitions {
				ready()
			}
		})
	}
	return nil
}
