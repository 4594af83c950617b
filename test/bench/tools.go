package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"github.com/tarnlog/tarn/test/internal/peers"
)

const (
	toolProduceCPU    metric = "`kafka-producer-perf-test`: broker CPU (s/GiB)"
	toolReplicatedCPU metric = "The same with three replicas, all brokers' CPU (s/GiB)"
	toolFetchCPU      metric = "`kafka-consumer-perf-test`: broker CPU (s/GiB)"
	toolRequestCPU    metric = "`kafka-producer-perf-test`, one record a request: broker CPU (µs)"
)

var toolRows = []row{
	{"tools", classic, toolProduceCPU},
	{"tools", classic, toolReplicatedCPU},
	{"tools", classic, toolFetchCPU},
	{"tools", classic, toolRequestCPU},
}

// measureWithTools has Kafka's own perf tools, with their default settings, do the work.
func measureWithTools(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	requests, sizeMiB := 20*sizeMiB, half(sizeMiB)
	produce, err := c.cost(func() error { _, err := c.producerPerf(ctx, topic, sizeMiB*recordsPerMiB); return err })
	if err != nil {
		return nil, err
	}
	fetch, err := c.cost(func() error { return c.consumerPerf(ctx, topic, sizeMiB*recordsPerMiB) })
	if err != nil {
		return nil, err
	}
	single := topic + "-single" // A request holds a batch for each partition.
	if _, err := c.createTopic(ctx, single, 1); err != nil {
		return nil, err
	}
	oneByOne, err := c.cost(func() error {
		_, err := c.producerPerf(ctx, single, requests, "--command-property", "batch.size=0", "max.in.flight.requests.per.connection=1")
		return err
	})
	return figures{
		toolProduceCPU: produce.perGiB(sizeMiB), toolFetchCPU: fetch.perGiB(sizeMiB),
		toolRequestCPU: oneByOne.cpuSeconds * 1e6 / float64(requests),
	}, err
}

func measureReplicatedWithTools(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	sizeMiB = half(half(sizeMiB))
	spent, err := c.cost(func() error { _, err := c.producerPerf(ctx, topic, sizeMiB*recordsPerMiB); return err })
	return figures{toolReplicatedCPU: spent.perGiB(sizeMiB)}, err
}

// producerPerf returns the records a second that the tool reports.
func (c *cluster) producerPerf(ctx context.Context, topic string, records int, more ...string) (float64, error) {
	total := regexp.MustCompile(fmt.Sprintf(`(?m)^%d records sent, ([\d.]+) records/sec.* 99th`, records))
	return c.runTool(ctx, "ProducerPerformance", total, append([]string{
		"--topic", topic, "--num-records", strconv.Itoa(records), "--record-size", strconv.Itoa(recordBytes), "--throughput", "-1",
	}, more...))
}

func (c *cluster) consumerPerf(ctx context.Context, topic string, records int) error {
	total := regexp.MustCompile(fmt.Sprintf(`, %d, ([\d.]+), `, records))
	_, err := c.runTool(ctx, "ConsumerPerformance", total, []string{"--topic", topic, "--num-records", strconv.Itoa(records)})
	return err
}

// runTool returns the number that result captures. The tools end with status 0 even if records failed.
func (c *cluster) runTool(ctx context.Context, class string, result *regexp.Regexp, args []string) (float64, error) {
	output, err := peers.PerfTool(ctx, "org.apache.kafka.tools."+class, append([]string{"--bootstrap-server", c.nodes[0].address}, args...)...).CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("%s: %w\n%s", class, err, output)
	}
	found := result.FindSubmatch(output)
	if found == nil {
		return 0, fmt.Errorf("%s did not get every record through:\n%s", class, output)
	}
	return strconv.ParseFloat(string(found[1]), 64)
}
