//go:build disk

package disk

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	tieredVolumeMiB = 96
	// tieredBytesPerSecond would use up a fifth of the volume in a few seconds. That is the notice which a
	// volume gives before its writes are held back.
	tieredBytesPerSecond = 6 * mebibyte
)

// withTieredTopic starts a cluster whose last broker has a small volume, with a hard limit at two thirds of it.
// Every broker has a replica of the topic "tiered", which has no limits of its own. Broker 1 leads it.
func withTieredTopic(t *testing.T, brokers int, options ...tarntest.Option) (*tarntest.Cluster, volume) {
	small := mount(t, tieredVolumeMiB)
	c, cl := start(t, append(options, tarntest.Brokers(brokers), tarntest.SetFor(brokers, "log.dirs", small.dir()),
		tarntest.SetFor(brokers, static+"storage.hard", fmt.Sprint(tieredVolumeMiB*mebibyte*2/3)),
		tarntest.Set("tarn.tiered.topic.default.enable", "true"), tarntest.Set("log.retention.ms", "-1"))...)
	createTopic(t, cl, "tiered", []int32{1, 2}[:brokers]...)
	return c, small
}

// scribe writes large records to the topic "tiered", each of which begins with the number of those stored before it.
type scribe struct {
	conn   *wire.Conn
	stored int
}

func newScribe(t *testing.T, c *tarntest.Cluster) *scribe {
	return &scribe{conn: rig.Dial(t, c.BrokerAddr(1))}
}

// write makes one try, and returns the pause that the broker asks for and its refusal.
func (s *scribe) write(t *testing.T) (pauseMs int32, refusal error) {
	value := make([]byte, floodBytes)
	binary.BigEndian.PutUint64(value, uint64(s.stored))
	records, err := batch.Build([]batch.Record{{Timestamp: time.Now().UnixMilli(), Value: value}}, batch.Options{})
	require.NoError(t, err)
	request := produceRequest(t, "tiered", -1, 0)
	request.Topics[0].Partitions[0].Records = records
	response := rig.Ask[*kmsg.ProduceResponse](t, s.conn, request)
	refusal = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	if refusal == nil {
		s.stored++
	}
	return response.ThrottleMillis, refusal
}

// writeUnhindered requires so many bytes to be taken at a steady pace, with no refusal and no pause.
func (s *scribe) writeUnhindered(t *testing.T, bytes int) {
	pace := time.NewTicker(time.Second * floodBytes / tieredBytesPerSecond)
	defer pace.Stop()
	for range bytes / floodBytes {
		<-pace.C
		pauseMs, refusal := s.write(t)
		require.NoError(t, refusal, "after %d MiB", s.stored*floodBytes/mebibyte)
		require.Zero(t, pauseMs, "after %d MiB", s.stored*floodBytes/mebibyte)
	}
}

func (s *scribe) verify(t *testing.T, c *tarntest.Cluster) {
	values := readAll(t, c.Addrs(), "tiered")[1:] // After the record that createTopic wrote.
	require.Equal(t, s.stored, len(values))
	for i, value := range values {
		require.Equal(t, floodBytes, len(value))
		require.EqualValues(t, i, binary.BigEndian.Uint64(value))
	}
}

func TestATieredTopicTakesSeveralTimesItsDiskWithoutAPause(t *testing.T) {
	t.Parallel()
	for brokers, name := range map[int]string{1: "on the leader", 2: "on a follower"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, _ := withTieredTopic(t, brokers)
			s := newScribe(t, c)
			s.writeUnhindered(t, 3*tieredVolumeMiB*mebibyte)
			require.Zero(t, rig.Metric(t, c, 1, "tarn_quota_held_seconds_total"))
			require.Zero(t, rig.Metric(t, c, 1, "tarn_isr_shrinks_total"))
			s.verify(t, c)
		})
	}
}

func TestWhileTheBucketIsDownTheQuotaAppliesAndNothingUnsentIsLost(t *testing.T) {
	t.Parallel()
	var store *faulty.Store
	c, small := withTieredTopic(t, 1, tarntest.WrapStore(func(inner object.Store) object.Store {
		store = faulty.Wrap(inner)
		return store
	}))
	s := newScribe(t, c)
	store.Fail()
	var refusal error
	for refusal == nil {
		_, refusal = s.write(t)
	}
	require.ErrorIs(t, refusal, kerr.NotEnoughReplicas)
	require.InDelta(t, tieredVolumeMiB*mebibyte*2/3, small.used(), mebibyte)

	// Uploads go on failing, and the crowded disk gives nothing up meanwhile.
	const failedUploads = `tarn_uploads_total{result="error"}`
	before := rig.Metric(t, c, 1, failedUploads)
	eventually(t, func(t *assert.CollectT) { require.GreaterOrEqual(t, rig.Metric(t, c, 1, failedUploads), before+2) })
	_, refusal = s.write(t)
	require.ErrorIs(t, refusal, kerr.NotEnoughReplicas)
	require.Zero(t, rig.Locate(t, s.conn, "tiered", rig.EarliestLocal).Offset)
	s.verify(t, c)

	store.Heal()
	for deadline := time.Now().Add(patience); refusal != nil; time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "writes are still refused: %v", refusal)
		_, refusal = s.write(t)
	}
	require.Positive(t, rig.Locate(t, s.conn, "tiered", rig.EarliestLocal).Offset)
	s.verify(t, c)
}
