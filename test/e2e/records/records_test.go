package records

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestRecordsComeBackUnchangedWithEveryCodecAndAfterARestart(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1)
		var sent []*kgo.Record
		for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
			records := []*kgo.Record{
				{Topic: "t", Key: nil, Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "null"}, {Key: "empty", Value: []byte{}}}},
				{Topic: "t", Key: []byte{}, Value: nil, Timestamp: time.UnixMilli(1_700_000_000_000)},
				{Topic: "t", Key: []byte("k"), Value: bytes.Repeat([]byte("tarn "), 50_000)},
			}
			require.NoError(t, rig.Client(t, c, kgo.ProducerBatchCompression(codec)).ProduceSync(rig.Patient(t), records...).FirstErr())
			sent = append(sent, records...)
		}
		for range 2 {
			for i, got := range rig.ConsumeRecords(t, c, "t", len(sent)) {
				require.EqualValues(t, i, got.Offset)
				require.Equal(t, []any{sent[i].Key, sent[i].Value, sent[i].Timestamp.UnixMilli()}, []any{got.Key, got.Value, got.Timestamp.UnixMilli()})
				require.ElementsMatch(t, sent[i].Headers, got.Headers)
			}
			c.Restart(1)
		}
	})
}

func TestATopicsCompressionIsAppliedToWhatItStores(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		conn := rig.Dial(t, c.Addr())
		for name, codec := range map[string]batch.Codec{
			"uncompressed": batch.None, "gzip": batch.Gzip, "snappy": batch.Snappy, "lz4": batch.LZ4, "zstd": batch.Zstd, "producer": batch.LZ4,
		} {
			rig.CreateTopic(t, c, m, name, 1, "compression.type="+name)
			value := string(bytes.Repeat([]byte("a"), 1000))
			rig.ProduceValues(t, rig.Client(t, c, kgo.ProducerBatchCompression(kgo.Lz4Compression())), name, value)
			require.Equal(t, codec, batch.Batch(rig.FetchFrom(t, conn, name, 0).RecordBatches).Codec(), name)
			require.Equal(t, []string{value}, rig.ValuesOf(rig.ConsumeRecords(t, c, name, 1)))
		}
	})
}

func TestLogAppendTimeReplacesTheProducersTimestamps(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1, "message.timestamp.type=LogAppendTime")
		old, err := batch.Build([]batch.Record{{Timestamp: 5, Value: []byte("a")}}, batch.Options{})
		require.NoError(t, err)
		before := time.Now().UnixMilli()
		produced := rig.ProduceBatch(t, rig.Dial(t, c.Addr()), "t", old)
		require.GreaterOrEqual(t, produced.LogAppendTime, before)
		require.Equal(t, produced.LogAppendTime, rig.ConsumeRecords(t, c, "t", 1)[0].Timestamp.UnixMilli())
	})
}

func TestThreeBrokersServeEveryPartition(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, tarntest.Brokers(3))
		rig.CreateTopic(t, c, m, "t", 6)
		var records []*kgo.Record
		for i := range 600 {
			records = append(records, &kgo.Record{Topic: "t", Partition: int32(i % 6), Value: fmt.Append(nil, i)})
		}
		require.NoError(t, rig.Client(t, c).ProduceSync(rig.Patient(t), records...).FirstErr())
		for _, got := range rig.ConsumeRecords(t, c, "t", len(records)) {
			require.Equal(t, fmt.Sprint(got.Offset*6+int64(got.Partition)), string(got.Value))
		}
	})
}
