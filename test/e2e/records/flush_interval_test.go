package records

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// anHour is an interval that no test outlasts, so a write that is answered has been given a shorter one.
const anHour = "3600000"

func writeTwice(t *testing.T, conn *wire.Conn, topic string) {
	for range 2 { // A broker's first flush waits for no interval.
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, topic, rig.BatchOf(t, nil, "v")).ErrorCode)
	}
}

// requireWaitsForAnother shows that a write to "t" starts no flush, and leaves with a write to a topic that does.
func requireWaitsForAnother(t *testing.T, c *tarntest.Cluster, hurried string) {
	waiting, request := rig.Dial(t, c.Addr()), rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "waits"))
	rig.Eventually(t, func(t *assert.CollectT) { require.Zero(t, rig.Metric(t, c, 1, "tarn_wal_pending_batches")) })
	objects := len(rig.ObjectsIn(t, c, "wal"))
	require.NoError(t, waiting.Send(request))
	rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_wal_pending_batches")) })
	rig.RequireCode(t, nil, rig.ProduceBatch(t, rig.Dial(t, c.Addr()), hurried, rig.BatchOf(t, nil, "v")).ErrorCode)
	rig.RequireCode(t, nil, rig.Reply[*kmsg.ProduceResponse](t, waiting, request).Topics[0].Partitions[0].ErrorCode)
	require.Len(t, rig.ObjectsIn(t, c, "wal"), objects+1)
}

func TestTheFlushIntervalChangesWhileTheBrokerRuns(t *testing.T) {
	c, _ := rig.StartWithFaultyStore(t, 1, tarntest.Set(rig.FlushInterval, anHour))
	rig.CreateTopic(t, c, rig.Diskless, "hurried", 1, rig.FlushInterval+"=1")
	conn := rig.Dial(t, c.Addr())
	for _, broker := range []string{"", "1"} {
		rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, broker, rig.FlushInterval+"=1"))
		writeTwice(t, conn, "t")
		rig.AdminDo(t, conn, rig.AdminReplace(rig.BrokerResource, broker))
		requireWaitsForAnother(t, c, "hurried")
	}
}

func TestATopicMayShortenTheFlushIntervalButNotLengthenIt(t *testing.T) {
	c, _ := rig.StartWithFaultyStore(t, 1, tarntest.Set(rig.FlushInterval, anHour))
	rig.CreateTopic(t, c, rig.Diskless, "hurried", 1)
	rig.SetTopicConfig(t, c, "hurried", rig.FlushInterval, "1")
	conn := rig.Dial(t, c.Addr())
	writeTwice(t, conn, "hurried")
	requireWaitsForAnother(t, c, "hurried")

	rig.SetTopicConfig(t, c, "t", rig.FlushInterval, anHour)
	rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, "", rig.FlushInterval+"=1"))
	writeTwice(t, conn, "t")

	for _, bad := range []string{"0", "-1", "soon"} {
		edit := rig.AdminEdit(kmsg.ConfigResourceTypeTopic, "t", rig.FlushInterval+"="+bad)
		rig.RequireCode(t, kerr.InvalidConfig, rig.AdminCode(t, conn, edit), bad)
	}
}

func TestInFormat1OnlyTheBrokersFileSetsTheFlushInterval(t *testing.T) {
	c, _ := rig.StartWithFaultyStore(t, 1, tarntest.Set("tarn.format.max", "1"))
	conn := rig.Dial(t, c.Addr())
	rig.RequireCode(t, kerr.UnsupportedVersion, rig.AdminCode(t, conn, rig.AdminCreate("new", 1, 1, rig.FlushInterval+"=5")))
	for name, kind := range map[string]kmsg.ConfigResourceType{"t": kmsg.ConfigResourceTypeTopic, "": rig.BrokerResource, "1": rig.BrokerResource} {
		refused := rig.Ask[*kmsg.IncrementalAlterConfigsResponse](t, conn, rig.AdminEdit(kind, name, rig.FlushInterval+"=5")).Resources[0]
		rig.RequireCode(t, kerr.UnsupportedVersion, refused.ErrorCode)
		require.Regexp(t, `flush.interval.ms .* needs format 2.* nodes \[1\]`, *refused.ErrorMessage)

		for _, described := range rig.Ask[*kmsg.DescribeConfigsResponse](t, conn, rig.AdminDescribe(kind, name)).Resources[0].Configs {
			require.True(t, described.Name != rig.FlushInterval || described.ReadOnly, "a tool would send it back")
		}
	}
}
