package groups

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestConsumersThatNeverReadAreShedOnceAnotherNeedsTheirMemory(t *testing.T) {
	t.Parallel()
	const batches, stalled = 20, 2
	c := tarntest.Start(t, rig.NoCompaction, tarntest.Set(rig.FlushInterval, "1"), tarntest.Set("tarn.fetch.memory.bytes", "41000000"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	conn, records := rig.Dial(t, c.Addr()), rig.BatchOf(t, nil, strings.Repeat("v", 1_000_000))
	for range batches {
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, "t", records).ErrorCode)
	}
	request := rig.FetchRequest("t", 0)
	request.Topics[0].Partitions[0].PartitionMaxBytes = 50 << 20
	for range stalled {
		reader := rig.Dial(t, c.Addr())
		require.NoError(t, reader.Send(request))
		require.NoError(t, binary.Read(reader, binary.BigEndian, new(int32)), "the reply has begun")
	}

	rig.Eventually(t, func(t *assert.CollectT) {
		got := rig.Ask[*kmsg.FetchResponse](t, conn, request).Topics[0].Partitions[0]
		require.Equal(t, batches*len(records), len(got.RecordBatches))
	})
	require.Positive(t, rig.Metric(t, c, 1, `tarn_connections_shed_total{reason="unread_replies"}`))
}
