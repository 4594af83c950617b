package failures

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestABrokerJoinsThroughBootstrapServersAndCatchesUpFromASnapshot(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(3), tarntest.Set("metadata.log.max.record.bytes.between.snapshots", "2048"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	cl := rig.Client(t, c)
	c.Stop(2)
	c.Wipe(2)
	var values []string
	for rig.Metric(t, c, rig.QuorumLeader(t, c, 1), "tarn_raft_snapshots_total") < 3 {
		values = append(values, fmt.Sprint(len(values)))
		rig.ProduceValues(t, cl, "t", values[len(values)-1])
	}

	c.Set(2, "controller.quorum.voters", "")
	c.Set(2, "controller.quorum.bootstrap.servers", strings.Join([]string{c.ControllerAddr(3), c.ControllerAddr(4), c.ControllerAddr(5)}, ","))
	c.Restart(2)
	require.Equal(t, values[len(values)-2:], rig.DecodeValues(t, rig.FetchFrom(t, rig.Dial(t, c.BrokerAddr(2)), "t", int64(len(values)-2)).RecordBatches))
}

func TestClientsAreToldTheAdvertisedAddressOfTheListenerTheyCameBy(t *testing.T) {
	t.Parallel()
	c, outside := tarntest.Start(t), tarntest.FreeAddr(t)
	c.Set(1, "listeners", fmt.Sprintf("PLAINTEXT://%s,OUTSIDE://%s,CONTROLLER://%s", c.Addr(), outside, c.ControllerAddr(1)))
	c.Set(1, "advertised.listeners", fmt.Sprintf("PLAINTEXT://%s,OUTSIDE://localhost:1234", c.Addr()))
	c.Set(1, "listener.security.protocol.map", "PLAINTEXT:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT")
	c.Restart(1)
	for address, want := range map[string]string{c.Addr(): c.Addr(), outside: "localhost:1234"} {
		broker := rig.Ask[*kmsg.MetadataResponse](t, rig.Dial(t, address), &kmsg.MetadataRequest{Version: 12}).Brokers[0]
		require.Equal(t, want, fmt.Sprintf("%s:%d", broker.Host, broker.Port))
	}
}

func TestInternalTopicsGainReplicasAsBrokersJoin(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set("offsets.topic.num.partitions", "4"))
	require.NoError(t, rig.Admin(t, c).FindGroupCoordinators(rig.Patient(t), "g").Error())
	conn := rig.Dial(t, c.Addr())
	for _, want := range []int{2, 3, 3} {
		c.AddBroker()
		rig.Eventually(t, func(t *assert.CollectT) {
			for _, p := range rig.DescribeTopic(t, conn, "__consumer_offsets").Partitions {
				require.Len(t, p.Replicas, want)
				require.Len(t, p.ISR, want)
			}
		})
	}
}

func TestLeadershipReturnsToThePreferredReplicaByItself(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), tarntest.Set("leader.imbalance.check.interval.seconds", "1"))
	rig.CreateOn(t, c, "t", []int32{2, 3, 1})
	c.Stop(2)
	rig.AwaitState(t, c, 1, "t", 3, 1, 3)
	c.Restart(2)
	rig.AwaitState(t, c, 1, "t", 2, 1, 2, 3)
}

func TestAConsumerReadsFromTheFollowerInItsRack(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), tarntest.Set("replica.selector.class", settings.RackAwareReplicaSelector),
		tarntest.Set("replica.fetch.wait.max.ms", "600000"), tarntest.Set("replica.lag.time.max.ms", "600000")) // So a follower learns of a commit only if it is told.
	rig.CreateOn(t, c, "t", []int32{1, 2, 3})
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "v"))
	require.Equal(t, []string{"v"}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 1, kgo.Rack("z3"))))
	require.Zero(t, rig.Metric(t, c, 1, "tarn_fetched_bytes_total"))
	require.Positive(t, rig.Metric(t, c, 3, "tarn_fetched_bytes_total"))
}

func TestOneConnectionCopiesAllPartitionsBetweenTwoBrokers(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Set("replica.fetch.wait.max.ms", "600000"), tarntest.Set("replica.lag.time.max.ms", "600000"))
	for i := range 20 { // Each must interrupt the fetch that is parked.
		rig.CreateOn(t, c, fmt.Sprint("t", i), []int32{1, 2})
		rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, fmt.Sprint("t", i), -1, "v"))
	}
	require.EqualValues(t, 2*20+1, rig.Metric(t, c, 1, "tarn_connections"), "the test's own, and the follower's")
}

func TestAFollowerThatFallsBehindTheLeadersStartBeginsAgainFromThere(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	rig.CreateOn(t, c, "t", []int32{1, 2, 3})
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "zero"))
	c.Stop(2)
	for _, value := range []string{"one", "two"} {
		rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, value))
	}
	require.EqualValues(t, 2, rig.Trim(t, rig.Dial(t, c.BrokerAddr(1)), "t", 2).LowWatermark)
	c.Restart(2)
	rig.AwaitState(t, c, 1, "t", 1, 1, 2, 3)
	c.Stop(1)
	rig.AwaitState(t, c, 2, "t", 2, 2, 3)
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 2, "t", -1, "three"))
	conn := rig.Dial(t, c.BrokerAddr(2))
	require.EqualValues(t, 2, rig.Locate(t, conn, "t", -2).Offset)
	require.Equal(t, []string{"two", "three"}, rig.DecodeValues(t, rig.FetchFrom(t, conn, "t", 2).RecordBatches))
}

func TestWithFlushMessagesEveryReplicaSyncsBeforeTheAnswer(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	rig.CreateOn(t, c, "t", []int32{1, 2, 3}, "flush.messages=1")
	for written := 1.0; written <= 5; written++ {
		rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "v"))
		for id := 1; id <= 3; id++ {
			require.GreaterOrEqual(t, rig.Metric(t, c, id, "tarn_log_sync_seconds_count"), written)
		}
	}
}
