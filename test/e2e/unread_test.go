package e2e

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/tarntest"
)

func TestConsumersThatNeverReadAreShedOnceAnotherNeedsTheirMemory(t *testing.T) {
	t.Parallel()
	const batches, stalled = 20, 2
	c := tarntest.Start(t, noCompaction, tarntest.Set(flushInterval, "1"), tarntest.Set("tarn.fetch.memory.bytes", "41000000"))
	createTopic(t, c, diskless, "t", 1)
	conn, records := dial(t, c.Addr()), batchOf(t, nil, strings.Repeat("v", 1_000_000))
	for range batches {
		requireCode(t, nil, produceBatch(t, conn, "t", records).ErrorCode)
	}
	request := fetchRequest("t", 0)
	request.Topics[0].Partitions[0].PartitionMaxBytes = 50 << 20
	for range stalled {
		reader := dial(t, c.Addr())
		require.NoError(t, reader.Send(request))
		require.NoError(t, binary.Read(reader, binary.BigEndian, new(int32)), "the reply has begun")
	}

	eventually(t, func(t *assert.CollectT) {
		got := ask[*kmsg.FetchResponse](t, conn, request).Topics[0].Partitions[0]
		require.Equal(t, batches*len(records), len(got.RecordBatches))
	})
	require.Positive(t, metric(t, c, 1, `tarn_connections_shed_total{reason="unread_replies"}`))
}
