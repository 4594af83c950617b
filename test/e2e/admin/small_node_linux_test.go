package admin

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func peakMemory(t *testing.T, c *tarntest.Cluster, id int) uint64 {
	process, err := procfs.NewProc(c.PID(id))
	require.NoError(t, err)
	status, err := process.NewStatus()
	require.NoError(t, err)
	t.Logf("peak resident memory: %d MiB", status.VmHWM>>20)
	return status.VmHWM
}

// franz-go packs a batch for every partition into one request, up to Kafka's limit of 100 MiB.
func TestASmallNodeTakesTheLargestRequestsOfAStockClient(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		for _, memory := range []uint64{512 << 20, 256 << 20} {
			t.Run(fmt.Sprint(memory>>20, " MiB"), func(t *testing.T) { sendLargestRequests(t, m, memory) })
		}
	})
}

func sendLargestRequests(t *testing.T, m rig.Mode, memory uint64) {
	const partitions, count = 100, 12_000
	c := tarntest.Start(t, tarntest.Binary(rig.TarnBinary(t)), rig.NoCompaction, tarntest.Set("tarn.memory.bytes", fmt.Sprint(memory)))
	rig.CreateTopic(t, c, m, "t", partitions+1)
	producer := rig.Client(t, c, kgo.ManualFlushing(), kgo.MaxBufferedRecords(count))
	random, ctx := rand.NewChaCha8([32]byte{}), rig.Patient(t)
	// Once it knows the topic, the client has all the records ready for its next request.
	producer.Produce(ctx, &kgo.Record{Topic: "t", Partition: partitions}, nil)
	require.NoError(t, producer.Flush(ctx))
	outcomes := make(chan error, count)
	for i := range count {
		record := &kgo.Record{Topic: "t", Partition: int32(i % partitions), Value: make([]byte, 8<<10)}
		_, _ = random.Read(record.Value)
		producer.Produce(ctx, record, func(_ *kgo.Record, err error) { outcomes <- err })
	}
	require.NoError(t, producer.Flush(ctx))
	for range count {
		require.NoError(t, <-outcomes)
	}
	ends, err := rig.Admin(t, c).ListEndOffsets(ctx, "t")
	require.NoError(t, err)
	for index := range int32(partitions) {
		require.EqualValues(t, count/partitions, ends["t"][index].Offset)
	}
	require.NotContains(t, c.Log(1), "closing a connection")
	require.Less(t, peakMemory(t, c, 1), memory)
}
