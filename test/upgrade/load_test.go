//go:build upgrade

package upgrade

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

// pace is the pause between a workload's writes.
const pace = 20 * time.Millisecond

// workload is clients that keep one promise under watch.
type workload interface {
	// write runs until stopping ends, and returns once each of its writes has an outcome.
	write(stopping context.Context)
	// progress returns counts by name, each of which grows while the cluster works.
	progress() map[string]int64
	// verify compares what the cluster holds with what was acknowledged.
	verify()
}

// load runs all the workloads.
type load struct {
	*cluster
	workloads []workload
	stop      func()
}

func startLoad(c *cluster) *load {
	l := &load{cluster: c, workloads: []workload{
		newNumbers(c, classicNumbers), newNumbers(c, disklessNumbers, "iceberg.enable=true", "iceberg.value.format=json"),
		newKeys(c, "classic_keys"), newKeys(c, "diskless_keys"),
		newTransactions(c), &table{cluster: c},
	}}
	stopping, stop := context.WithCancel(c.t.Context())
	var writers sync.WaitGroup
	for _, w := range l.workloads {
		writers.Go(func() { w.write(stopping) })
	}
	l.stop = func() {
		stop()
		writers.Wait()
	}
	c.t.Cleanup(l.stop)
	return l
}

// awaitProgress waits until every count of every workload has grown.
func (l *load) awaitProgress() {
	var before []map[string]int64
	for _, w := range l.workloads {
		before = append(before, w.progress())
	}
	for i, w := range l.workloads {
		l.eventually(func(t *assert.CollectT) {
			for name, count := range w.progress() {
				require.Greater(t, count, before[i][name], name)
			}
		})
	}
	require.False(l.t, l.t.Failed(), "a client has found a fault")
}

func (l *load) finish() {
	l.stop()
	for _, w := range l.workloads {
		w.verify()
		l.t.Log(w.progress())
	}
}

// createTopic makes a topic of the mode that its name begins with. Configs are given as key=value.
func (c *cluster) createTopic(name string, partitions int32, configs ...string) {
	factor, set := int16(len(nodes)), map[string]*string{"min.insync.replicas": new("2")}
	if strings.HasPrefix(name, "diskless") {
		factor, set = 1, map[string]*string{"ursa.storage.enable": new("true")}
	}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		set[key] = &value
	}
	_, err := c.admin.CreateTopic(c.patient(), partitions, factor, set, name)
	require.NoError(c.t, err)
}

// ends returns the offset after the last of each partition.
func (c *cluster) ends(t require.TestingT, topic string) map[int32]int64 {
	listed, err := c.admin.ListEndOffsets(c.patient(), topic)
	require.NoError(t, err)
	require.NoError(t, listed.Error())
	ends := map[int32]int64{}
	for partition, end := range listed[topic] {
		ends[partition] = end.Offset
	}
	return ends
}

// readAll returns the committed records of a topic that nobody writes to, by partition.
func (c *cluster) readAll(topic string) map[int32][]*kgo.Record {
	consumer := c.client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer consumer.Close()
	records := map[int32][]*kgo.Record{}
	for ctx, ends := c.patient(), c.ends(c.t, topic); len(ends) > 0; {
		fetches := consumer.PollFetches(ctx)
		require.NoError(c.t, fetches.Err(), "%s, reading up to %v", topic, ends)
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				records[record.Partition] = append(records[record.Partition], record)
			}
			if record.Offset+1 >= ends[record.Partition] {
				delete(ends, record.Partition)
			}
		}
	}
	return records
}

// atPace yields 0, 1, 2 and so on, until a context ends.
func atPace(stopping context.Context) func(yield func(int64) bool) {
	return func(yield func(int64) bool) {
		for n := int64(0); stopping.Err() == nil && yield(n); n++ {
			time.Sleep(pace)
		}
	}
}
