package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	mebibyte      = 1 << 20
	recordBytes   = 1024
	recordsPerMiB = mebibyte / recordBytes
	// steadyInterval is 2,000 records a second.
	steadyInterval = 500 * time.Microsecond
)

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // It never fails.
	return b
}

// textValues are JSON orders, cut to size. They are more than a batch holds, so none repeats in one.
func textValues() [][]byte {
	var text []byte
	for id := 0; len(text) < 8*mebibyte; id++ {
		text = append(text, order(id).Value...)
	}
	return slices.Collect(slices.Chunk(text[:8*mebibyte], recordBytes))
}

// produceBulk sends records as fast as they are taken.
func (c *cluster) produceBulk(ctx context.Context, topic string, records int) error {
	return c.produceValues(ctx, topic, records, [][]byte{randomBytes(recordBytes)})
}

func (c *cluster) produceValues(ctx context.Context, topic string, records int, values [][]byte, options ...kgo.Opt) error {
	client, err := c.client(append([]kgo.Opt{
		kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(10 * time.Millisecond), kgo.MaxBufferedRecords(64 * recordsPerMiB),
	}, options...)...)
	if err != nil {
		return err
	}
	defer client.Close()

	outcome := kgo.AbortingFirstErrPromise(client)
	for i := 0; i < records && ctx.Err() == nil; i++ {
		client.Produce(ctx, &kgo.Record{Value: values[i%len(values)]}, outcome.Promise())
	}
	return errors.Join(client.Flush(ctx), outcome.Err())
}

// fetchBulk reads a topic from its start, and fails unless it holds exactly so many whole records.
func (c *cluster) fetchBulk(ctx context.Context, topic string, records int) error {
	return c.fetchAll(ctx, kgo.ConsumeTopics(topic), records)
}

// fetchAll is fetchBulk for whatever an option has a client consume.
func (c *cluster) fetchAll(ctx context.Context, what kgo.Opt, records int) error {
	client, err := c.client(what)
	if err != nil {
		return err
	}
	defer client.Close()

	read, bytes := 0, 0
	for read < records {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("after %d of %d records: %w", read, records, err)
		}
		fetches.EachRecord(func(r *kgo.Record) { read, bytes = read+1, bytes+len(r.Value) })
	}
	if read != records || bytes != records*recordBytes {
		return fmt.Errorf("read %d records of %d bytes in all, but wrote %d records", read, bytes, records)
	}
	return nil
}

// produceOneByOne waits for each record's answer before it sends the next.
func (c *cluster) produceOneByOne(ctx context.Context, topic string, records int) error {
	client, err := c.client(kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))
	if err != nil {
		return err
	}
	defer client.Close()

	value := randomBytes(recordBytes)
	for range records {
		if err := client.ProduceSync(ctx, &kgo.Record{Value: value}).FirstErr(); err != nil {
			return err
		}
	}
	return nil
}

// produceSteadily sends on a fixed schedule, however late the answers come, and returns the
// milliseconds that each record waited for its own.
func (c *cluster) produceSteadily(ctx context.Context, topic string, records int) ([]float64, error) {
	client, err := c.client(kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer client.Close()

	value := randomBytes(recordBytes)
	if err := client.ProduceSync(ctx, &kgo.Record{Value: value}).FirstErr(); err != nil { // It connects.
		return nil, err
	}
	waitsMs := make([]float64, records)
	outcome := kgo.AbortingFirstErrPromise(client)
	began := time.Now()
	for i := 0; i < records && ctx.Err() == nil; i++ {
		time.Sleep(time.Until(began.Add(time.Duration(i) * steadyInterval)))
		sent, done := time.Now(), outcome.Promise()
		client.Produce(ctx, &kgo.Record{Value: value}, func(r *kgo.Record, err error) {
			waitsMs[i] = time.Since(sent).Seconds() * 1000
			done(r, err)
		})
	}
	return waitsMs, outcome.Err()
}

// touchMemory writes and deletes a file. In a virtual machine the first use of a page of memory can
// cost more than a broker's own work, and this leaves pages free that have been used.
func touchMemory(dir string, mib int) error {
	file, err := os.CreateTemp(dir, "touch")
	if err != nil {
		return err
	}
	block := randomBytes(mebibyte)
	for i := 0; i < mib && err == nil; i++ {
		_, err = file.Write(block)
	}
	return errors.Join(err, file.Close(), os.Remove(file.Name()))
}
