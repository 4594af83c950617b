package admin

import (
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestConnectionsBeyondALimitAreClosedUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set("max.connections.per.ip", "2"))
	served := func() (*wire.Conn, bool) {
		conn := rig.Dial(t, c.Addr())
		_, err := conn.Do(kmsg.NewPtrApiVersionsRequest())
		return conn, err == nil
	}
	first, _ := served()
	requireRoomFor := func(more int) (last *wire.Conn) {
		t.Helper()
		for range more {
			rig.Eventually(t, func(t *assert.CollectT) {
				var ok bool
				last, ok = served()
				require.True(t, ok)
			})
		}
		_, err := rig.Dial(t, c.Addr()).Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
		return last
	}
	set := func(key, value string) {
		rig.AdminDo(t, first, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: &value}},
		}}})
	}
	requireRoomFor(1).Close()
	requireRoomFor(1)
	set("max.connections.per.ip.overrides", "127.0.0.1:4")
	requireRoomFor(2)
	set("max.connections", "5")
	set("max.connections.per.ip.overrides", "127.0.0.1:100")
	requireRoomFor(1)
	require.Positive(t, rig.Metric(t, c, 1, `tarn_connections_shed_total{reason="max_connections"}`))
	require.Contains(t, c.Log(1), "max.connections.per.ip")
}

func TestPartitionsGroupsAndTransactionalIDsStopAtTheirLimits(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set("tarn.max.partitions", "4"),
		tarntest.Set("offsets.topic.num.partitions", "1"), tarntest.Set("tarn.coordinator.max.groups", "2"),
		tarntest.Set("transaction.state.log.num.partitions", "1"), tarntest.Set("tarn.coordinator.max.transactional.ids", "2"))
	cl, ctx := rig.Client(t, c), rig.Patient(t)
	adm := kadm.NewClient(cl)
	rig.CreateTopic(t, c, rig.Classic, "a", 2)
	rig.CreateTopic(t, c, rig.Diskless, "b", 2)
	created, err := adm.CreateTopic(ctx, 1, 1, nil, "c")
	require.ErrorIs(t, err, kerr.PolicyViolation)
	require.Contains(t, created.ErrMessage, "tarn.max.partitions")
	grown, err := adm.CreatePartitions(ctx, 1, "a")
	require.NoError(t, err)
	require.ErrorIs(t, grown.Error(), kerr.PolicyViolation)

	var offsets kadm.Offsets
	offsets.AddOffset("a", 0, 0, -1)
	for _, id := range []string{"one", "two", "three", "one"} {
		var want error
		if id == "three" {
			want = kerr.PolicyViolation
		}
		require.ErrorIs(t, adm.CommitAllOffsets(ctx, id, offsets), want, id)
		begun, err := (&kmsg.InitProducerIDRequest{TransactionalID: &id, TransactionTimeoutMillis: 1000, ProducerID: -1, ProducerEpoch: -1}).RequestWith(ctx, cl)
		require.NoError(t, err)
		require.ErrorIs(t, kerr.ErrorForCode(begun.ErrorCode), want, id)
	}
	conn := rig.Dial(t, c.Addr())
	rig.RequireCode(t, kerr.PolicyViolation, rig.Ask[*kmsg.JoinGroupResponse](t, conn, &kmsg.JoinGroupRequest{
		Group: "three", SessionTimeoutMillis: 10_000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}},
	}).ErrorCode)
	rig.RequireCode(t, kerr.PolicyViolation, rig.Ask[*kmsg.ConsumerGroupHeartbeatResponse](t, conn, &kmsg.ConsumerGroupHeartbeatRequest{
		Group: "three", RebalanceTimeoutMillis: 10_000, SubscribedTopicNames: []string{"a"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}).ErrorCode)
	_, err = adm.DeleteGroup(ctx, "two")
	require.NoError(t, err)
	require.NoError(t, adm.CommitAllOffsets(ctx, "three", offsets))
}
