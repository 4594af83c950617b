package main

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	loadPartitions = 16
	// settleTime passes between a start and the reading of idle memory.
	settleTime = 2 * time.Second
	// loadTimeout ends a load that is stuck.
	loadTimeout = 10 * time.Minute
)

// A step puts one load on a cluster. It runs twice: to warm the brokers up, with its figures
// thrown away, and then for the record.
type step struct {
	name        string
	nodes       int
	metrics     []metric
	fillsMemory bool // Whether the load takes about its size in page cache.
	run         func(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error)
}

type figures map[metric]float64

func (b *bench) steps() []step {
	return []step{
		{name: "bulk", nodes: 1, run: measureBulk, fillsMemory: true, metrics: []metric{produceCPU, produceRate, fetchCPU, fetchRate, loadedMemory}},
		{name: "window", nodes: 1, run: measureSmallWindow, fillsMemory: true, metrics: []metric{smallWindowRate}},
		{name: "tail", nodes: 1, run: measureTail, metrics: []metric{tailCPU}},
		{name: "lz4", nodes: 1, run: measureCompressed(lz4CPU, kgo.Lz4Compression()), fillsMemory: true, metrics: []metric{lz4CPU}},
		{name: "zstd", nodes: 1, run: measureCompressed(zstdCPU, kgo.ZstdCompression()), fillsMemory: true, metrics: []metric{zstdCPU}},
		{name: "queue", nodes: 1, run: measureQueue, fillsMemory: true, metrics: []metric{shareCPU}},
		{name: "request", nodes: 1, run: measureRequests, metrics: []metric{requestCPU}},
		{name: "latency", nodes: 1, run: measureLatency, metrics: []metric{latencyMedian, latencyTail}},
		{name: "tools", nodes: 1, run: measureWithTools, fillsMemory: true, metrics: []metric{toolProduceCPU, toolFetchCPU, toolRequestCPU}},
		{name: "uploaded", nodes: 1, run: measureUploaded, fillsMemory: true, metrics: []metric{uploadedCPU}},
		{name: "replicated", nodes: 3, run: measureReplicated, fillsMemory: true, metrics: []metric{replicatedCPU, replicatedRate}},
		{name: "end-to-end", nodes: 3, run: b.measureEndToEnd, fillsMemory: true, metrics: []metric{endToEndMedian, endToEndTail}},
		{name: "tools", nodes: 3, run: measureReplicatedWithTools, fillsMemory: true, metrics: []metric{toolReplicatedCPU}},
	}
}

// measureSteps runs the subjects in turn, each in new processes, and reverses the order in every
// round. Kafka goes first, as its throughput sets the rate of a later step.
func (b *bench) measureSteps(ctx context.Context) error {
	for _, nodes := range []int{1, 3} {
		subjects := []subject{kafka, classic, diskless, tiered}
		for range b.rounds {
			for _, s := range subjects {
				wanted := slices.DeleteFunc(b.steps(), func(st step) bool { return st.nodes != nodes || !b.wants(s, st.metrics...) })
				if len(wanted) == 0 && (nodes > 1 || !b.wants(s, startTime, idleMemory)) {
					continue
				}
				if err := b.withCluster(ctx, s, nodes, func(c *cluster) error { return b.runSteps(ctx, c, wanted) }); err != nil {
					return err
				}
			}
			slices.Reverse(subjects)
		}
	}
	return nil
}

func (b *bench) runSteps(ctx context.Context, c *cluster, wanted []step) error {
	if len(c.nodes) == 1 && b.wants(c.subject, startTime, idleMemory) {
		time.Sleep(settleTime)
		idle, err := c.usage()
		if err != nil {
			return err
		}
		b.record(c.subject, startTime, c.startTook.Seconds())
		b.record(c.subject, idleMemory, idle.residentMiB)
	}
	warmUpMiB := max(b.sizeMiB/4, 1) // Tarn has only pools and a cache to fill.
	if c.subject == kafka {
		warmUpMiB = (1 + len(c.nodes)) * b.sizeMiB // Several JVMs take turns to compile.
	}
	for _, st := range wanted {
		if _, err := st.runOn(ctx, c, st.name+"-warm-up", warmUpMiB); err != nil {
			return err
		}
		syscall.Sync() // Or the kernel would write out earlier loads during this one.
		if st.fillsMemory {
			if err := touchMemory(c.dir, 2*b.sizeMiB); err != nil {
				return err
			}
		}
		measured, err := st.runOn(ctx, c, st.name, b.sizeMiB)
		if err != nil {
			return err
		}
		for _, m := range st.metrics {
			b.record(c.subject, m, measured[m])
		}
	}
	return nil
}

func (st step) runOn(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	if _, err := c.createTopic(ctx, topic, loadPartitions); err != nil {
		return nil, err
	}
	measured, err := st.run(ctx, c, topic, sizeMiB)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", topic, err)
	}
	return measured, nil
}

func measureBulk(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	produce, err := c.cost(func() error { return c.produceBulk(ctx, topic, sizeMiB*recordsPerMiB) })
	if err != nil {
		return nil, err
	}
	fetch, err := c.cost(func() error { return c.fetchBulk(ctx, topic, sizeMiB*recordsPerMiB) })
	return figures{
		produceCPU: produce.perGiB(sizeMiB), produceRate: produce.rate(sizeMiB),
		fetchCPU: fetch.perGiB(sizeMiB), fetchRate: fetch.rate(sizeMiB),
		loadedMemory: fetch.peakMiB,
	}, err
}

func measureSmallWindow(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	spent, err := c.cost(func() error {
		return c.produceValues(ctx, topic, sizeMiB*recordsPerMiB, [][]byte{randomBytes(recordBytes)},
			kgo.ProducerLinger(5*time.Millisecond), kgo.MaxBufferedRecords(20_000))
	})
	return figures{smallWindowRate: spent.rate(sizeMiB)}, err
}

// measureTail sends one stream with no consumer and one with several. The difference is what they cost.
func measureTail(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	const consumers = 8
	sizeMiB = max(sizeMiB/4, 1)
	alone := topic + "-alone"
	if _, err := c.createTopic(ctx, alone, loadPartitions); err != nil {
		return nil, err
	}
	var cpu [2]float64
	for i, name := range []string{alone, topic} {
		spent, err := c.cost(func() error {
			_, err := c.send(ctx, stream{
				topic: name, records: sizeMiB * recordsPerMiB, perSecond: 32 * recordsPerMiB,
				consumers: slices.Repeat([]string{"tail"}, i*consumers), linger: 10 * time.Millisecond,
			})
			return err
		})
		if err != nil {
			return nil, err
		}
		cpu[i] = spent.perGiB(sizeMiB)
	}
	return figures{tailCPU: (cpu[1] - cpu[0]) / consumers}, nil
}

func measureCompressed(m metric, codec kgo.CompressionCodec) func(context.Context, *cluster, string, int) (figures, error) {
	return func(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
		values, sizeMiB := textValues(), half(sizeMiB)
		spent, err := c.cost(func() error {
			return c.produceValues(ctx, topic, sizeMiB*recordsPerMiB, values, kgo.ProducerBatchCompression(codec))
		})
		return figures{m: spent.perGiB(sizeMiB)}, err
	}
}

func measureRequests(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	requests := 20 * sizeMiB
	spent, err := c.cost(func() error { return c.produceOneByOne(ctx, topic, requests) })
	return figures{requestCPU: spent.cpuSeconds * 1e6 / float64(requests)}, err
}

func measureLatency(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	waitsMs, err := c.produceSteadily(ctx, topic, 5*sizeMiB)
	if err != nil {
		return nil, err
	}
	return figures{latencyMedian: median(waitsMs), latencyTail: quantile(waitsMs, 0.99)}, nil
}

func measureReplicated(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	sizeMiB = half(sizeMiB)
	spent, err := c.cost(func() error { return c.produceBulk(ctx, topic, sizeMiB*recordsPerMiB) })
	return figures{replicatedCPU: spent.perGiB(sizeMiB), replicatedRate: spent.rate(sizeMiB)}, err
}

// measureEndToEnd gives every round the same rate: half of what Kafka reached in the first.
func (b *bench) measureEndToEnd(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	perSecond := b.samples[series{kafka, replicatedRate}][0] / 2 * recordsPerMiB
	trips, err := c.send(ctx, stream{topic: topic, records: half(sizeMiB) * recordsPerMiB, perSecond: perSecond, consumers: []string{"tail"}})
	if err != nil {
		return nil, err
	}
	waitsMs := trips.ms(trip.untilSeen)
	return figures{endToEndMedian: median(waitsMs), endToEndTail: quantile(waitsMs, 0.99)}, nil
}

func half(sizeMiB int) int { return max(sizeMiB/2, 1) }
