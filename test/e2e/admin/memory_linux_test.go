package admin

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// The broker is told of its memory as a container's limit would tell it, and given no other setting.
func TestABrokerKeepsWithin512MiBAndServesWhileAThousandClientsMisbehave(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Binary(rig.TarnBinary(t)), tarntest.Set("tarn.memory.bytes", "536870912"))
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	rig.CreateTopic(t, c, rig.Diskless, "diskless", 1)
	rig.CreateTopic(t, c, rig.Classic, "inflating", 1)

	zeros := make([]byte, 120<<20)
	claim := func(key kmsg.Key, claimed, sent int) []byte {
		return append(binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, uint32(claimed)), uint16(key)), zeros[:sent]...)
	}
	frameOf := rig.Dial(t, c.Addr()).Frame
	wide := rig.ProduceRequest("classic", 0, nil)
	wide.Topics[0].Partitions = make([]kmsg.ProduceRequestTopicPartition, 50_000)
	var clients sync.WaitGroup
	t.Cleanup(clients.Wait) // After their connections have been closed.
	for _, kind := range []struct {
		count int
		sent  []byte
	}{
		{150, nil},
		{150, claim(kmsg.Produce, 2<<30-1, 0)},
		{150, claim(kmsg.Produce, 30<<20, 0)},
		{150, claim(kmsg.Produce, 30<<20, 40_000)},
		{150, claim(kmsg.Produce, 30<<20, 3<<20)},
		{150, claim(kmsg.JoinGroup, 15<<20, 3<<20)},
		{80, claim(kmsg.Produce, 1<<20, 1<<20-100)},
		{16, frameOf(&kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, 1<<20)})},
		{4, slices.Repeat(frameOf(wide), 10)}, // These never read their replies.
	} {
		for range kind.count {
			conn := rig.Dial(t, c.Addr())
			clients.Go(func() { _, _ = conn.Write(kind.sent) }) // The broker may hang up.
		}
	}

	var inflaters sync.WaitGroup
	inflate := func(count int, codec batch.Codec, record batch.Record, want *kerr.Error) {
		record.Timestamp = time.Now().UnixMilli()
		b, err := batch.Build([]batch.Record{record}, batch.Options{Codec: codec})
		require.NoError(t, err)
		for range count {
			conn := rig.Dial(t, c.Addr())
			conn.Timeout = rig.Patience
			inflaters.Go(func() {
				response, err := conn.Do(rig.ProduceRequest("inflating", 0, b))
				if assert.NoError(t, err, codec) {
					assert.Equal(t, want, kerr.TypedErrorForCode(response.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode), codec)
					_, err = conn.Do(rig.ListOffsetsRequest("inflating", 0))
					assert.NoError(t, err)
				}
			})
		}
	}
	for _, codec := range []batch.Codec{batch.Gzip, batch.LZ4, batch.Zstd} {
		inflate(15, codec, batch.Record{Value: zeros}, kerr.MessageTooLarge)
	}
	inflate(15, batch.Zstd, batch.Record{Value: zeros[:30<<20]}, nil)
	inflate(15, batch.Zstd, batch.Record{Headers: slices.Repeat([]batch.Header{{Key: []byte{}}}, 1<<20)}, kerr.InvalidRecord)

	values := []string{"small", strings.Repeat("v", 900_000), "small again"}
	for _, topic := range []string{"classic", "diskless"} {
		conn := rig.Dial(t, c.Addr())
		conn.Timeout = rig.Patience
		for _, value := range values {
			rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, topic, rig.BatchOf(t, nil, value)).ErrorCode)
		}
		require.Equal(t, values, rig.ValuesOf(rig.ConsumeRecords(t, c, topic, len(values))))
	}
	inflaters.Wait()
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Positive(t, rig.Metric(t, c, 1, `tarn_connections_shed_total{reason="stalled_request"}`))
	})

	process, err := procfs.NewProc(c.PID(1))
	require.NoError(t, err)
	status, err := process.NewStatus()
	require.NoError(t, err)
	t.Logf("peak resident memory: %d MiB", status.VmHWM>>20)
	require.Less(t, status.VmHWM, uint64(512<<20))
}
