package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"
)

const (
	quietTailBytes metric = "Six brokers, tailing a quiet topic beside busy ones: bytes downloaded ÷ delivered"
	quietTailGets  metric = "GETs of one WAL object by one of them, at most"
	sixTailBytes   metric = "Six brokers in three zones, each zone tailing everything: bytes downloaded ÷ delivered"
	sixTailGets    metric = "Their GETs for each WAL object"
	dozenTailBytes metric = "The same on twelve brokers: bytes downloaded ÷ delivered"
	dozenTailGets  metric = "Those twelve's GETs for each WAL object"
	oneOfManyBytes metric = "Reading one partition of 1,000 from the WAL: bytes downloaded ÷ delivered"
	smallGroupGets metric = "GETs to read 1,000 small partitions from five compacted objects"

	noCompaction   = "tarn.compaction.on.brokers=false"
	tailingRun     = 10 * time.Second
	manyPartitions = 1000
	// tailedTopics is how many a zone writes to. With several, a WAL object is wanted by more of another zone's brokers.
	tailedTopics = 8
	// compactedRounds is how many objects the small partitions are spread over.
	compactedRounds = 5
)

var downloadRows = []row{
	{"downloads", slowStore, quietTailBytes},
	{"downloads", slowStore, quietTailGets},
	{"downloads", slowStore, sixTailBytes},
	{"downloads", slowStore, sixTailGets},
	{"downloads", slowStore, dozenTailBytes},
	{"downloads", slowStore, dozenTailGets},
	{"downloads", slowStore, oneOfManyBytes},
	{"downloads", slowStore, smallGroupGets},
}

func (b *bench) measureDownloads(ctx context.Context) error {
	if !b.wants(slowStore, quietTailBytes) {
		return nil
	}
	for _, run := range []struct {
		nodes   int
		setting string
		measure func(context.Context, *cluster) (figures, error)
	}{
		{6, noCompaction, measureQuietTail},
		{6, noCompaction, measureFullTail(sixTailBytes, sixTailGets)},
		{12, noCompaction, measureFullTail(dozenTailBytes, dozenTailGets)},
		{1, noCompaction, measureOneOfMany},
		{1, "tarn.compaction.interval.ms=3000", measureSmallGroups},
	} {
		err := b.withCluster(ctx, slowStore, run.nodes, func(c *cluster) error {
			ctx, cancel := context.WithTimeout(ctx, loadTimeout)
			defer cancel()
			measured, err := run.measure(ctx, c)
			b.recordAll(slowStore, measured)
			return err
		}, run.setting, "min.insync.replicas=1")
		if err != nil {
			return err
		}
	}
	return nil
}

// downloads sums up the requests for objects that hold records.
type downloads struct {
	bytes, gets, puts float64
	mostOfOne         float64 // GETs of one object by one node.
}

func (c *cluster) takeDownloads() (d downloads) {
	for _, n := range c.nodes {
		byObject := map[string]float64{}
		for _, r := range n.front.take() {
			if r.isWAL(http.MethodPut) {
				d.puts++
			}
			if r.isWAL(http.MethodGet) || r.isCompacted(http.MethodGet) {
				byObject[r.path]++
				d.bytes += float64(r.askedBytes)
				d.gets++
				d.mostOfOne = max(d.mostOfOne, byObject[r.path])
			}
		}
	}
	return d
}

// zoneStreams returns 2 MiB/s for each zone, in topics that only that zone writes to.
func zoneStreams(topics int, consumers []string) (streams []stream) {
	perSecond := 2 * recordsPerMiB / topics
	for i := range zones * topics {
		streams = append(streams, stream{
			topic: fmt.Sprint("busy-", i), producer: fmt.Sprint("zone_id=z", i%zones+1), consumers: consumers,
			perSecond: float64(perSecond), records: int(tailingRun.Seconds()) * perSecond,
		})
	}
	return streams
}

// sendTogether runs streams side by side, and returns the bytes of the values that their consumers got.
func (c *cluster) sendTogether(ctx context.Context, streams []stream) (delivered float64, err error) {
	for _, s := range streams {
		if _, err := c.createTopic(ctx, s.topic, loadPartitions); err != nil {
			return 0, err
		}
		delivered += float64(len(s.consumers) * s.records * recordBytes)
	}
	sending, ctx := errgroup.WithContext(ctx)
	for _, s := range streams {
		sending.Go(func() error {
			_, err := c.send(ctx, s)
			return err
		})
	}
	return delivered, sending.Wait()
}

func measureQuietTail(ctx context.Context, c *cluster) (figures, error) {
	quiet := stream{
		topic: "quiet", producer: "zone_id=z1", consumers: []string{"zone_id=z2", "zone_id=z3"},
		perSecond: 10, records: int(tailingRun.Seconds()) * 10,
	}
	delivered, err := c.sendTogether(ctx, append(zoneStreams(1, nil), quiet))
	if err != nil {
		return nil, err
	}
	d := c.takeDownloads()
	return figures{quietTailBytes: d.bytes / delivered, quietTailGets: d.mostOfOne}, nil
}

func measureFullTail(bytes, gets metric) func(context.Context, *cluster) (figures, error) {
	return func(ctx context.Context, c *cluster) (figures, error) {
		delivered, err := c.sendTogether(ctx, zoneStreams(tailedTopics, []string{"zone_id=z1", "zone_id=z2", "zone_id=z3"}))
		if err != nil {
			return nil, err
		}
		d := c.takeDownloads()
		return figures{bytes: d.bytes / delivered, gets: d.gets / d.puts}, nil
	}
}

// produceToEach writes some records to each of the partitions of the topic "many", in turn.
func (c *cluster) produceToEach(ctx context.Context, each int) error {
	client, err := c.client(kgo.DefaultProduceTopic("many"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		return err
	}
	defer client.Close()
	value, outcome := randomBytes(recordBytes), kgo.AbortingFirstErrPromise(client)
	for i := range each * manyPartitions {
		client.Produce(ctx, &kgo.Record{Partition: int32(i % manyPartitions), Value: value}, outcome.Promise())
	}
	return errors.Join(client.Flush(ctx), outcome.Err())
}

// emptyCache restarts a cluster's only node, and forgets its requests so far.
func (c *cluster) emptyCache(ctx context.Context, settings ...string) error {
	n := c.nodes[0]
	n.kill()
	command := n.command
	n.command = func() *exec.Cmd {
		cmd := command()
		for _, setting := range settings {
			cmd.Args = append(cmd.Args, "--set", setting)
		}
		return cmd
	}
	err := errors.Join(n.start(), c.awaitServing(ctx))
	if n.front != nil {
		n.front.take()
	}
	return err
}

func measureOneOfMany(ctx context.Context, c *cluster) (figures, error) {
	const each = 100
	if _, err := c.createTopic(ctx, "many", manyPartitions); err != nil {
		return nil, err
	}
	if err := errors.Join(c.produceToEach(ctx, each), c.emptyCache(ctx)); err != nil {
		return nil, err
	}
	one := kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"many": {manyPartitions / 2: kgo.NewOffset().AtStart()}})
	if err := c.fetchAll(ctx, one, each); err != nil {
		return nil, err
	}
	return figures{oneOfManyBytes: c.takeDownloads().bytes / (each * recordBytes)}, nil
}

func measureSmallGroups(ctx context.Context, c *cluster) (figures, error) {
	const each = 4
	if _, err := c.createTopic(ctx, "many", manyPartitions); err != nil {
		return nil, err
	}
	for range compactedRounds {
		if err := errors.Join(c.produceToEach(ctx, each), c.awaitCompaction(ctx)); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(c.emptyCache(ctx, noCompaction), c.fetchBulk(ctx, "many", compactedRounds*each*manyPartitions)); err != nil {
		return nil, err
	}
	return figures{smallGroupGets: c.takeDownloads().gets}, nil
}
