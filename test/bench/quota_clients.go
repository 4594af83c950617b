package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/test/internal/peers"
)

const (
	quotaTopic  = "quota"
	quotaWarmUp = 4 * time.Second
)

// contender is one client id. It counts the records that it gets through, until ctx ends.
type contender func(ctx context.Context, c *cluster, records *atomic.Int64) error

func javaClient(action string) contender {
	return driver("QuotaLoad.java", func(ctx context.Context, source, address string) *exec.Cmd {
		return peers.Java(ctx, source, action, address, quotaTopic)
	})
}

func librdkafkaClient(action string) contender {
	return driver("quota_load.py", func(ctx context.Context, source, address string) *exec.Cmd {
		return peers.Python(ctx, source, action, address, quotaTopic)
	})
}

func driver(file string, command func(ctx context.Context, source, address string) *exec.Cmd) contender {
	return func(ctx context.Context, c *cluster, records *atomic.Int64) error {
		root, err := peers.Root()
		if err != nil {
			return err
		}
		cmd := command(ctx, filepath.Join(root, "test", "bench", "drivers", file), c.nodes[0].address)
		cmd.Stderr = os.Stderr
		output, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return err
		}
		for lines := bufio.NewScanner(output); lines.Scan(); {
			if count, err := strconv.ParseInt(lines.Text(), 10, 64); err == nil {
				records.Store(count)
			}
		}
		return fmt.Errorf("%s ended: %w", file, cmd.Wait())
	}
}

// franzProducer produces through so many connections, each at a rate, or with 0 as fast as it may.
func franzProducer(id string, connections int, bytesPerSecond float64) contender {
	return func(ctx context.Context, c *cluster, records *atomic.Int64) error {
		group, ctx := errgroup.WithContext(ctx)
		for range connections {
			group.Go(func() error {
				client, err := c.client(kgo.ClientID(id), kgo.DefaultProduceTopic(quotaTopic), kgo.MaxBufferedRecords(4*recordsPerMiB))
				if err != nil {
					return err
				}
				defer client.Close()
				ctx, fail := context.WithCancelCause(ctx)
				defer fail(nil)
				value, began := randomBytes(recordBytes), time.Now()
				for sent := 0.0; ctx.Err() == nil; sent += recordBytes {
					if bytesPerSecond > 0 && sent > bytesPerSecond*time.Since(began).Seconds() {
						time.Sleep(5 * time.Millisecond)
					}
					client.Produce(ctx, &kgo.Record{Value: value}, func(_ *kgo.Record, err error) {
						if records.Add(1); err != nil {
							fail(err)
						}
					})
				}
				return context.Cause(ctx)
			})
		}
		return group.Wait()
	}
}

func franzConsumer(ctx context.Context, c *cluster, records *atomic.Int64) error {
	client, err := c.client(kgo.ClientID("franz-go"), kgo.ConsumeTopics(quotaTopic))
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		records.Add(int64(fetches.NumRecords()))
	}
}

// contend returns each client's bytes of values a second, over a time in which all were at work.
// A client starts once those before it have got going, so put the slow starters first.
func (c *cluster) contend(ctx context.Context, window time.Duration, contenders ...contender) ([]float64, error) {
	errFinished := errors.New("finished")
	group, ctx := errgroup.WithContext(ctx)
	counts, rates := make([]atomic.Int64, len(contenders)), make([]float64, len(contenders))
	group.Go(func() error {
		for i, run := range contenders {
			group.Go(func() error { return run(ctx, c, &counts[i]) })
			err := await(ctx, func(context.Context) error {
				if counts[i].Load() == 0 {
					return fmt.Errorf("client %d has got nothing through", i)
				}
				return nil
			})
			if err != nil {
				return err
			}
		}
		time.Sleep(quotaWarmUp)
		began := time.Now()
		for i := range counts {
			rates[i] = float64(counts[i].Load())
		}
		time.Sleep(window)
		for i := range counts {
			rates[i] = (float64(counts[i].Load()) - rates[i]) * recordBytes / time.Since(began).Seconds()
		}
		return errFinished
	})
	if err := group.Wait(); !errors.Is(err, errFinished) {
		return nil, err
	}
	return rates, nil
}
