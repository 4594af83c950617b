package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestMetricsCountErrorsAndReplicasThatLeaveTheISR(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	rig.CreateOn(t, c, "t", []int32{1, 2}, "max.message.bytes=200")
	producer := rig.Client(t, c, kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	rig.ProduceValues(t, producer, "t", "small")
	require.ErrorIs(t, producer.ProduceSync(rig.Patient(t), kgo.StringRecord(strings.Repeat("v", 300))).FirstErr(), kerr.MessageTooLarge)
	require.EqualValues(t, 1, rig.Metric(t, c, 1, `tarn_request_errors_total{error="MESSAGE_TOO_LARGE",request="Produce"}`))

	rig.Client(t, c, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"t": {0: kgo.NewOffset().At(99)}}))
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Positive(t, rig.Metric(t, c, 1, `tarn_request_errors_total{error="OFFSET_OUT_OF_RANGE",request="Fetch"}`))
	})

	require.Zero(t, rig.Metric(t, c, 1, "tarn_overtaken_fetches_total"), "that consumer is ahead of the log, and has lost nothing")

	before := rig.Metric(t, c, 1, "tarn_isr_shrinks_total")
	c.Stop(2)
	rig.Eventually(t, func(t *assert.CollectT) { require.Equal(t, before+1, rig.Metric(t, c, 1, "tarn_isr_shrinks_total")) })
}
