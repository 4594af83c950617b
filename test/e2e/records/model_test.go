package records

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// model is what one partition should hold, beside the real one.
type model struct {
	*testing.T
	random   *rand.Rand
	cluster  *tarntest.Cluster
	conn     *wire.Conn
	diskless bool

	records  []batch.Record // By offset, trimmed ones included.
	start    int64
	sequence int32
	recent   []sentBatch // The producer's last five.
}

type sentBatch struct {
	bytes []byte
	base  int64
}

// This is the contract that every kind of topic keeps. Set TARN_SEED to repeat a run.
func TestRandomOperationsAndCrashesAgreeWithAModel(t *testing.T) {
	t.Parallel()
	for _, m := range []rig.Mode{rig.Classic, rig.Tiered, rig.Diskless} {
		t.Run(string(m), func(t *testing.T) { followModel(t, m, false) })
	}
	t.Run("changing", func(t *testing.T) { followModel(t, rig.Tiered, true) })
}

func followModel(t *testing.T, m rig.Mode, changing bool) {
	t.Parallel()
	seed, err := strconv.ParseUint(os.Getenv("TARN_SEED"), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	t.Logf("TARN_SEED=%d", seed)
	c := tarntest.Start(t, tarntest.Binary(rig.TarnBinary(t)), tarntest.Set(rig.FlushInterval, "1"),
		tarntest.Set(rig.CompactionInterval, "20"), tarntest.Set("tarn.object.delete.delay.ms", "500"), tarntest.Set("tarn.compaction.purge.deadline.ms", "1"),
		tarntest.Set("metadata.log.max.record.bytes.between.snapshots", "4096"), tarntest.Set("tarn.cache.bytes", "1000000"))
	rig.CreateTopic(t, c, m, "t", 1, "segment.bytes=1048576", "retention.ms=-1")
	s := &model{T: t, random: rand.New(rand.NewPCG(seed, 0)), cluster: c, diskless: m == rig.Diskless, conn: rig.Dial(t, c.Addr())}
	operations := []func(){s.produce, s.produce, s.produce, s.produce, s.resend, s.fetch, s.fetch, s.fetch, s.lookUp, s.lookUp}
	for range 500 {
		switch n := s.random.IntN(100); {
		case n < 3:
			s.crash()
		case n < 4:
			c.Restart(1)
			s.conn = rig.Dial(t, c.Addr())
		case n < 8:
			s.trim()
		case n < 12 && changing:
			s.changeMode()
		default:
			operations[s.random.IntN(len(operations))]()
		}
	}
	for offset := s.start; offset < s.end(); {
		offset = s.fetchAt(offset, 1<<20)
	}
}

// changeMode now and then kills the broker while it is at it.
func (s *model) changeMode() {
	s.diskless = !s.diskless
	rig.AdminDo(s.T, s.conn, rig.AdminEdit(rig.TopicResource, "t", fmt.Sprint("ursa.storage.enable=", s.diskless)))
	if s.random.IntN(4) == 0 {
		time.Sleep(time.Duration(s.random.IntN(10_000)) * time.Microsecond)
		s.cluster.Kill(1)
		s.cluster.Restart(1)
		s.conn = rig.Dial(s.T, s.cluster.Addr())
	}
	rig.AwaitModes(s.T, s.cluster, 1)
	rig.Eventually(s.T, func(t *assert.CollectT) { require.Equal(t, s.end(), rig.Locate(t, s.conn, "t", -1).Offset) })
}

func (s *model) end() int64 { return int64(len(s.records)) }

// next makes the producer's next batch and adds it to the model.
func (s *model) next() sentBatch {
	sent, records := sentBatch{base: s.end()}, make([]batch.Record, 1+s.random.IntN(5))
	for i := range records {
		value := fmt.Sprint(s.end(), strings.Repeat("v", s.random.IntN(1<<s.random.IntN(18))))
		records[i] = batch.Record{Offset: batch.Offset(s.end()), Timestamp: 10*s.end() + s.random.Int64N(200), Value: []byte(value)}
		s.records = append(s.records, records[i])
	}
	var err error
	sent.bytes, err = batch.Build(records, batch.Options{Codec: batch.Codec(max(0, s.random.IntN(10)-5)), Producer: &batch.Producer{ID: 7, BaseSequence: s.sequence}})
	require.NoError(s, err)
	s.sequence += int32(len(records))
	s.recent = append(s.recent[max(0, len(s.recent)-4):], sent)
	return sent
}

func (s *model) send(sent sentBatch) {
	got := rig.ProduceBatch(s, s.conn, "t", sent.bytes)
	rig.RequireCode(s, nil, got.ErrorCode)
	require.Equal(s, sent.base, got.BaseOffset)
}

func (s *model) produce() { s.send(s.next()) }

func (s *model) resend() {
	if len(s.recent) > 0 {
		s.send(s.recent[s.random.IntN(len(s.recent))])
	}
}

// crash kills the broker with batches in flight. Sent again, each must be there exactly once.
func (s *model) crash() {
	inFlight := make([]sentBatch, s.random.IntN(5))
	for i := range inFlight {
		inFlight[i] = s.next()
		require.NoError(s, s.conn.Send(rig.ProduceRequest("t", 0, inFlight[i].bytes)))
	}
	s.cluster.Kill(1)
	s.cluster.Restart(1)
	s.conn = rig.Dial(s.T, s.cluster.Addr())
	require.Equal(s, s.start, rig.Locate(s, s.conn, "t", -2).Offset)
	for _, sent := range inFlight {
		s.send(sent)
	}
	require.Equal(s, s.end(), rig.Locate(s, s.conn, "t", -1).Offset)
}

func (s *model) trim() {
	offset := s.start - 2 + s.random.Int64N((s.end()-s.start)/2+4)
	got := rig.Trim(s, s.conn, "t", offset)
	if offset == -1 {
		offset = s.end()
	}
	if offset < 0 || offset > s.end() {
		rig.RequireCode(s, kerr.OffsetOutOfRange, got.ErrorCode)
		return
	}
	s.start = max(s.start, offset)
	require.Equal(s, s.start, got.LowWatermark)
}

func (s *model) fetch() {
	s.fetchAt(s.start-2+s.random.Int64N(s.end()-s.start+5), 1<<s.random.IntN(21))
}

// fetchAt checks one fetch, and returns the offset after its records.
func (s *model) fetchAt(offset int64, maxBytes int32) int64 {
	request := rig.FetchRequest("t", offset)
	request.Topics[0].Partitions[0].PartitionMaxBytes = maxBytes
	got := rig.Ask[*kmsg.FetchResponse](s, s.conn, request).Topics[0].Partitions[0]
	if offset < s.start || offset > s.end() {
		rig.RequireCode(s, kerr.OffsetOutOfRange, got.ErrorCode)
		return offset
	}
	require.Equal(s, []int64{s.start, s.end()}, []int64{got.LogStartOffset, got.HighWatermark})
	records := rig.DecodeRecords(s, got.RecordBatches)
	if offset == s.end() {
		require.Empty(s, records)
		return offset
	}
	first, last := int64(records[0].Offset), int64(records[len(records)-1].Offset)
	require.True(s, first <= offset && offset <= last, "asked for %d, got %d to %d", offset, first, last)
	require.True(s, len(got.RecordBatches) <= max(int(maxBytes), batch.Batch(got.RecordBatches).Size()))
	require.Equal(s, s.records[first:last+1], records)
	return last + 1
}

func (s *model) lookUp() {
	timestamp, want, latest := s.random.Int64N(10*s.end()+300), int64(-1), int64(-1)
	for offset := s.end() - 1; offset >= s.start; offset-- {
		if s.records[offset].Timestamp >= timestamp {
			want = offset
		}
		if latest < 0 || s.records[offset].Timestamp >= s.records[latest].Timestamp {
			latest = offset
		}
	}
	require.Equal(s, want, rig.Locate(s, s.conn, "t", timestamp).Offset)
	require.Equal(s, latest, rig.Locate(s, s.conn, "t", -3).Offset)
}
