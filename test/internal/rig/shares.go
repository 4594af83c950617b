package rig

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/tarntest"
)

// Sharing returns options for a cluster whose share groups are quick to start, and may have locks of a second.
func Sharing(more ...tarntest.Option) []tarntest.Option {
	return append([]tarntest.Option{
		tarntest.Set("offsets.topic.num.partitions", "1"), tarntest.Set("share.coordinator.state.topic.num.partitions", "1"),
		tarntest.Set("group.share.assignment.interval.ms", "0"), tarntest.Set("group.share.min.record.lock.duration.ms", "1000"),
		tarntest.Set("group.share.min.heartbeat.interval.ms", "200"), tarntest.Set("group.share.heartbeat.interval.ms", "200"),
		tarntest.Set("ursa.storage.write.buffer.flush.interval.ms", "1"),
	}, more...)
}

// FromEarliest has the share group g begin at the start of each partition, and sets more of its configs.
func FromEarliest(t *testing.T, c *tarntest.Cluster, configs ...string) {
	AdminDo(t, Dial(t, c.BrokerAddr(1)), AdminEdit(kmsg.ConfigResourceTypeGroupConfig, "g", append(configs, "share.auto.offset.reset=earliest")...))
}

// Sharer returns a member of the share group g that reads the topic t.
func Sharer(t *testing.T, c *tarntest.Cluster, options ...kgo.Opt) *kgo.Client {
	return Client(t, c, append(options, kgo.ShareGroup("g"), kgo.ConsumeTopics("t"), kgo.FetchMaxWait(50*time.Millisecond))...)
}

// AcceptRecords polls until a share consumer has had count records, and accepts each.
func AcceptRecords(t *testing.T, cl *kgo.Client, count int) (records []*kgo.Record) {
	t.Helper()
	ctx := Patient(t)
	for len(records) < count {
		fetches := cl.PollFetches(ctx)
		require.NoError(t, ctx.Err(), "after %d of %d records", len(records), count)
		records = append(records, fetches.Records()...)
		cl.MarkAcks(kgo.AckAccept)
	}
	require.NoError(t, cl.FlushAcks(ctx))
	return records
}

// AwaitShareStart waits for the start offset and the lag of the share group g in partition 0 of the topic t.
func AwaitShareStart(t *testing.T, c *tarntest.Cluster, start, lag int64) {
	t.Helper()
	adm, ctx := Admin(t, c), Patient(t)
	Eventually(t, func(t *assert.CollectT) {
		described, err := adm.DescribeShareGroupOffsets(ctx, "g")
		require.NoError(t, err)
		at := described["g"].Offsets["t"][0]
		require.Equal(t, []int64{start, lag}, []int64{at.StartOffset, at.Lag})
	})
}

// AlterShareStart moves the share group g in partition 0 of the topic t.
func AlterShareStart(t *testing.T, c *tarntest.Cluster, start int64) error {
	var offsets kadm.Offsets
	offsets.AddOffset("t", 0, start, -1)
	altered, err := Admin(t, c).AlterShareGroupOffsets(Patient(t), "g", offsets)
	if err != nil {
		return err
	}
	return altered["t"][0]
}
