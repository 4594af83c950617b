package rig

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/lag/probe"
	"github.com/tarnlog/tarn/test/tarntest"
)

func WithOneCoordinator(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	return tarntest.Start(t, append(options, tarntest.Set("log.retention.check.interval.ms", "100"), tarntest.Set("offsets.topic.num.partitions", "1"),
		tarntest.Set("ursa.storage.write.buffer.flush.interval.ms", "1"), tarntest.Set("group.initial.rebalance.delay.ms", "0"))...)
}

// WriteAged writes a batch for each age, in minutes. Moving timestamps and retention.ms stands in for waiting.
func WriteAged(t *testing.T, cl *kgo.Client, topic string, minutes ...int) {
	t.Helper()
	for _, age := range minutes {
		record := &kgo.Record{Topic: topic, Value: []byte("v"), Timestamp: time.Now().Add(-time.Duration(age) * time.Minute)}
		require.NoError(t, cl.ProduceSync(Patient(t), record).FirstErr())
	}
}

func MeasureLag(t *testing.T, c *tarntest.Cluster, group string) lag.Row {
	t.Helper()
	rows, err := probe.Measure(Patient(t), Client(t, c), probe.Filter{Group: group, Topic: "t"})
	require.NoError(t, err)
	require.Len(t, rows, 1)
	return rows[0]
}

// AwaitGauge waits for the brokers' figure for a group in the topic t.
func AwaitGauge(t *testing.T, c *tarntest.Cluster, name, group string, want, delta float64) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) {
		var sum float64
		for i := range c.Addrs() {
			sum += Metric(t, c, i+1, fmt.Sprintf(`%s{group=%q,topic="t"}`, name, group))
		}
		require.InDelta(t, want, sum, delta, name)
	})
}

func AwaitLogged(t *testing.T, c *tarntest.Cluster, id int, text string) {
	t.Helper()
	Eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(id), text) })
}

func StartOf(t *testing.T, c *tarntest.Cluster, topic string) int64 {
	starts, err := Admin(t, c).ListStartOffsets(Patient(t), topic)
	if err != nil || starts.Error() != nil {
		return -1
	}
	return starts[topic][0].Offset
}

func AwaitStart(t *testing.T, c *tarntest.Cluster, topic string, want int64) {
	t.Helper()
	adm, ctx := Admin(t, c), Patient(t)
	Eventually(t, func(t *assert.CollectT) {
		starts, err := adm.ListStartOffsets(ctx, topic)
		require.NoError(t, err)
		require.NoError(t, starts.Error())
		require.Equal(t, want, starts[topic][0].Offset)
	})
}

// AwaitRetention returns once retention has run twice, by the records of another topic that it deletes.
func AwaitRetention(t *testing.T, c *tarntest.Cluster, m Mode) {
	t.Helper()
	name := fmt.Sprint("canary", time.Now().UnixNano())
	_, err := Admin(t, c).CreateTopic(Patient(t), 1, 1, map[string]*string{"retention.ms": new("1"), "ursa.storage.enable": new(fmt.Sprint(m == Diskless))}, name)
	require.NoError(t, err)
	for i := range int64(2) {
		WriteAged(t, Client(t, c), name, 1)
		AwaitStart(t, c, name, i+1)
	}
}
