package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	sparseAck       metric = "Acknowledgement of writes 300 ms apart, median, beyond the PUT (ms)"
	loadedAck       metric = "Acknowledgement at 10 MiB/s, 99th percentile, beyond the interval and the PUT (ms)"
	idempotentAck   metric = "The same for an idempotent producer, which has five requests in flight (ms)"
	elsewhere       metric = "From acknowledgement to a consumer on another broker, 99th percentile, beyond the GET (ms)"
	elsewhereMedian metric = "The same, median (ms)"
	getJitter       metric = "Those GETs' own 99th percentile, beyond their median (ms)"
	tailingGets     metric = "GETs of one WAL object by one broker with four consumers, at most"
	untunedRate     metric = "One Java producer with default settings (MiB/s)"
	untunedShare    metric = "That ÷ one of its requests in each flush interval"
	putsPerGiB      metric = "PUTs per GiB with full flushes, compaction included"
	idleRequests    metric = "Requests to the store in an idle minute"

	flushInterval = 250 * time.Millisecond
	// quietAfter is long enough for the last pass and the copy of the raft state.
	quietAfter  = 25 * time.Second
	deleteDelay = time.Minute
)

var slowStoreRows = []row{
	{"acks", slowStore, sparseAck},
	{"acks", slowStore, loadedAck},
	{"acks", slowStore, idempotentAck},
	{"acks", slowStore, elsewhere},
	{"acks", slowStore, elsewhereMedian},
	{"acks", slowStore, getJitter},
	{"acks", slowStore, tailingGets},
	{"acks", slowStore, untunedRate},
	{"acks", slowStore, untunedShare},
	{"puts", slowStore, putsPerGiB},
	{"puts", slowStore, idleRequests},
}

func (b *bench) measureSlowStore(ctx context.Context) error {
	for i := 0; i < b.rounds && b.wants(slowStore, sparseAck); i++ {
		err := b.withCluster(ctx, slowStore, 3, func(c *cluster) error {
			for _, st := range []step{
				{name: "sparse", run: measureSparse}, {name: "loaded", run: measureLoaded},
				{name: "idempotent", run: measureIdempotent}, {name: "untuned", run: measureUntuned},
			} {
				measured, err := st.runOn(ctx, c, st.name, b.sizeMiB)
				if err != nil {
					return err
				}
				b.recordAll(slowStore, measured)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !b.wants(slowStore, putsPerGiB) {
		return nil
	}
	return b.withCluster(ctx, slowStore, 1, func(c *cluster) error {
		measured, err := step{run: countRequests}.runOn(ctx, c, "counted", 4*b.sizeMiB)
		b.recordAll(slowStore, measured)
		return err
	})
}

func measureSparse(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	trips, err := c.send(ctx, stream{topic: topic, records: max(sizeMiB/32, 5), perSecond: 1 / 0.3, producer: "zone_id=z1"})
	if err != nil {
		return nil, err
	}
	return figures{sparseAck: median(trips.ms(trip.untilAcknowledged)) - median(walTimesMs(c.nodes[0].front.take(), http.MethodPut))}, nil
}

func (t trip) untilAcknowledged() time.Duration { return t.acknowledged - t.due }

// loadedStream goes in through the first broker, and out through the second.
func loadedStream(topic string, sizeMiB, consumers int) stream {
	return stream{
		topic: topic, records: max(sizeMiB/5, 20) * recordsPerMiB, perSecond: 10 * recordsPerMiB,
		producer: "zone_id=z1", consumers: slices.Repeat([]string{"zone_id=z2"}, consumers),
	}
}

func (c *cluster) ackBeyondFlush(sent trips) float64 {
	putMs := median(walTimesMs(c.nodes[0].front.take(), http.MethodPut))
	return quantile(sent.ms(trip.untilAcknowledged), 0.99) - flushInterval.Seconds()*1000 - putMs
}

// measureLoaded has a producer that never waits to send, so the delay is all the broker's.
func measureLoaded(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	s := loadedStream(topic, sizeMiB, 1)
	s.options = []kgo.Opt{kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(500)}
	sent, err := c.send(ctx, s)
	if err != nil {
		return nil, err
	}
	getsMs := walTimesMs(c.nodes[1].front.take(), http.MethodGet)
	if len(getsMs) == 0 {
		return nil, errors.New("the second broker read nothing from the store")
	}
	seenMs, getMs := sent.ms(func(t trip) time.Duration { return t.seen - t.acknowledged }), median(getsMs)
	return figures{
		loadedAck: c.ackBeyondFlush(sent),
		elsewhere: quantile(seenMs, 0.99) - getMs, elsewhereMedian: median(seenMs) - getMs, getJitter: quantile(getsMs, 0.99) - getMs,
	}, nil
}

func measureIdempotent(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	sent, err := c.send(ctx, loadedStream(topic, sizeMiB, 4))
	if err != nil {
		return nil, err
	}
	gets, most := map[string]float64{}, 0.0
	for _, r := range c.nodes[1].front.take() {
		if r.isWAL(http.MethodGet) {
			gets[r.path]++
			most = max(most, gets[r.path])
		}
	}
	return figures{idempotentAck: c.ackBeyondFlush(sent), tailingGets: most}, nil
}

// measureUntuned sets nothing but the producer's zone, which gives it one broker to talk to.
func measureUntuned(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	const requestsMetric = `tarn_request_seconds_count{request="Produce"}`
	records, broker := max(sizeMiB/16, 4)*recordsPerMiB, c.nodes[0]
	config := filepath.Join(c.dir, "producer.properties") // On the command line, a value cannot hold "=".
	if err := os.WriteFile(config, []byte("client.id=zone_id=z1"), 0o600); err != nil {
		return nil, err
	}
	before, beforeErr := broker.metric(requestsMetric)
	perSecond, err := c.producerPerf(ctx, topic, records, "--command-config", config)
	after, afterErr := broker.metric(requestsMetric)
	perRequest := float64(records) / (after - before)
	return figures{untunedRate: perSecond / recordsPerMiB, untunedShare: perSecond * flushInterval.Seconds() / perRequest}, errors.Join(err, beforeErr, afterErr)
}

func countRequests(ctx context.Context, c *cluster, topic string, sizeMiB int) (figures, error) {
	front := c.nodes[0].front
	front.take()
	if err := c.produceBulk(ctx, topic, sizeMiB*recordsPerMiB); err != nil {
		return nil, err
	}
	if err := errors.Join(c.awaitCompaction(ctx), sleep(ctx, deleteDelay+quietAfter)); err != nil {
		return nil, err
	}
	puts := slices.DeleteFunc(front.take(), func(r storeRequest) bool { return r.method != http.MethodPut })
	err := sleep(ctx, time.Minute)
	return figures{putsPerGiB: float64(len(puts)) * 1024 / float64(sizeMiB), idleRequests: float64(len(front.take()))}, err
}
