package groups

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// startWithOwnController starts broker 1, which takes transactions, and controller 2.
func startWithOwnController(t *testing.T, more ...tarntest.Option) *tarntest.Cluster {
	return tarntest.Start(t, append(rig.Transactional(tarntest.Brokers(1), tarntest.Controllers(1),
		tarntest.Set("transaction.state.log.replication.factor", "1"),
		tarntest.Set("transaction.state.log.min.isr", "1")), more...)...)
}

// endInAMarker creates a topic whose deletion wants a note.
func endInAMarker(t *testing.T, c *tarntest.Cluster, topic string, configs ...string) {
	rig.CreateOn(t, c, topic, []int32{1}, configs...)
	rig.Transact(t, rig.Transactor(t, c, rig.NewerFlow, topic), kgo.TryCommit, []string{topic}, "a")
	rig.AwaitStable(t, rig.Dial(t, c.BrokerAddr(1)), topic, 2, 2)
}

func TestDeleteRecordsIsAnsweredThoughItsTopicGoesMeanwhile(t *testing.T) {
	t.Parallel()
	c := startWithOwnController(t)
	deleter, trimmer := rig.Dial(t, c.BrokerAddr(1)), rig.Dial(t, c.BrokerAddr(1))
	for round := range 20 {
		topic := fmt.Sprint("t", round)
		endInAMarker(t, c, topic)
		deletion := rig.AdminDelete(rig.TopicNamed(topic))
		require.NoError(t, deleter.Send(deletion))
		time.Sleep(time.Duration(round) * 150 * time.Microsecond) // Each round meets the deletion at another step.
		rig.Ask[*kmsg.DeleteRecordsResponse](t, trimmer, &kmsg.DeleteRecordsRequest{
			Version: 1, TimeoutMillis: 5000, Topics: []kmsg.DeleteRecordsRequestTopic{
				{Topic: topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: -1}}},
			},
		})
		_, err := deleter.Receive(deletion)
		require.NoError(t, err)
	}
}

func TestWithoutAQuorumRetentionDoesNotWaitForItsNextCheck(t *testing.T) {
	t.Parallel()
	// The first check comes 30 s after the log is opened, and the second long after the test has given up.
	c := startWithOwnController(t, tarntest.Binary(rig.TarnBinary(t)),
		tarntest.Set("log.retention.check.interval.ms", fmt.Sprint(time.Hour.Milliseconds())))
	endInAMarker(t, c, "t", "retention.ms=1")
	c.Kill(2)
	defer c.Kill(1)
	deleted := func() bool { return strings.Contains(c.Log(1), "deleted old segments") }
	require.Eventually(t, deleted, 2*time.Minute, 100*time.Millisecond)
}

// archivingStore refuses to read the first Parquet object, once archived is set.
type archivingStore struct {
	object.Store
	first    *atomic.Pointer[string]
	archived *atomic.Bool
}

func (s archivingStore) Put(ctx context.Context, key string, data []byte, sums ...object.CRC32C) error {
	if strings.HasSuffix(key, "parquet") {
		s.first.CompareAndSwap(nil, &key)
	}
	return s.Store.Put(ctx, key, data, sums...)
}

func (s archivingStore) Get(ctx context.Context, key string, offset int64, into []byte) error {
	if !s.archived.Load() {
		return s.Store.Get(ctx, key, offset, into)
	}
	if key == *s.first.Load() {
		return errors.New("403 InvalidObjectState")
	}
	select { // A refusal comes sooner than data does.
	case <-time.After(30 * time.Millisecond):
		return s.Store.Get(ctx, key, offset, into)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestAnObjectThatCannotBeReadStopsNobodysRetention(t *testing.T) {
	t.Parallel()
	var first atomic.Pointer[string]
	var archived atomic.Bool
	c := tarntest.Start(t, rig.Transactional(tarntest.Set(rig.CompactionInterval, "100"), tarntest.Set("tarn.cache.bytes", "1"),
		tarntest.Set("log.retention.check.interval.ms", "200"),
		tarntest.WrapStore(func(s object.Store) object.Store { return archivingStore{s, &first, &archived} }))...)
	endInAMarker(t, c, "c") // Where there are no transactions, retention reads nothing.
	topics := []string{"t", "u"}
	for _, topic := range topics {
		rig.CreateTopic(t, c, rig.Diskless, topic, 1)
		rig.ProduceValues(t, rig.Client(t, c), topic, "v", "w")
		rig.Eventually(t, func(t *assert.CollectT) {
			require.NotNil(t, first.Load())
			require.Zero(t, rig.Metric(t, c, 1, "tarn_wal_backlog_batches"))
		})
	}
	archived.Store(true)
	for _, topic := range topics {
		rig.SetTopicConfig(t, c, topic, "retention.ms", "1")
	}
	for _, topic := range topics {
		rig.Eventually(t, func(ct *assert.CollectT) { require.EqualValues(ct, 2, rig.StartOf(t, c, topic)) })
	}
}
