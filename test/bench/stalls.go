package main

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	stalledAck      metric = "1% of PUTs and GETs take 3 s: 99th percentile of acknowledgement ÷ that with no fault"
	stalledEndToEnd metric = "The same, end to end"
	stalledWorst    metric = "The slowest record end to end ÷ the slowest with no fault"
	stalledRequests metric = "Requests for WAL objects ÷ the objects written and read"

	stallsRun       = 75 * time.Second
	stallsPerSecond = 1000
)

var stallRows = []row{
	{"stalls", slowStore, stalledAck},
	{"stalls", slowStore, stalledEndToEnd},
	{"stalls", slowStore, stalledWorst},
	{"stalls", slowStore, stalledRequests},
}

// measureStalls sends the same stream twice, in through one broker and out through another.
func (b *bench) measureStalls(ctx context.Context) error {
	if !b.wants(slowStore, stalledAck) {
		return nil
	}
	return b.withCluster(ctx, slowStore, 3, func(c *cluster) error {
		calm, err := b.sendSteadily(ctx, c, "calm")
		if err != nil {
			return err
		}
		for _, n := range c.nodes {
			n.front.take()
			n.front.stalling.Store(true)
		}
		stalled, err := b.sendSteadily(ctx, c, "stalled")
		if err = errors.Join(err, sleep(ctx, stallTime)); err != nil {
			return err
		}
		ratio := func(of func(trip) time.Duration, q float64) float64 {
			return quantile(stalled.ms(of), q) / quantile(calm.ms(of), q)
		}
		requests := slices.Concat(walPaths(c.nodes[0].front.take(), http.MethodPut), walPaths(c.nodes[1].front.take(), http.MethodGet))
		objects := len(slices.Compact(slices.Sorted(slices.Values(requests))))
		b.recordAll(slowStore, figures{
			stalledAck: ratio(trip.untilAcknowledged, 0.99), stalledEndToEnd: ratio(trip.untilSeen, 0.99),
			stalledWorst: ratio(trip.untilSeen, 1), stalledRequests: float64(len(requests)) / float64(2*objects),
		})
		return nil
	}, noCompaction)
}

func (t trip) untilSeen() time.Duration { return t.seen - t.due }

func (b *bench) sendSteadily(ctx context.Context, c *cluster, topic string) (trips, error) {
	if _, err := c.createTopic(ctx, topic, loadPartitions); err != nil {
		return nil, err
	}
	return c.send(ctx, stream{
		topic: topic, records: int(b.scaled(stallsRun).Seconds()*stallsPerSecond) + 1, perSecond: stallsPerSecond,
		producer: "zone_id=z1", consumers: []string{"zone_id=z2"},
		options: []kgo.Opt{kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(500)},
	})
}

// walPaths names the WAL object of each request with a method.
func walPaths(requests []storeRequest, method string) (paths []string) {
	for _, r := range requests {
		if r.isWAL(method) {
			paths = append(paths, r.path)
		}
	}
	return paths
}
