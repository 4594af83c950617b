package failures

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// requireRestartKeepsLog has broker 2 miss a write to the topic t, which broker 1 leads, and return.
func requireRestartKeepsLog(t *testing.T, c *tarntest.Cluster) {
	t.Helper()
	c.Stop(2)
	rig.WriteKeyed(t, rig.Dial(t, c.BrokerAddr(1)), "missed=1")
	c.Restart(2)
	rig.AwaitState(t, c, 1, "t", 1, 1, 2)
	require.NotContains(t, c.Log(2), "may have removed tombstones")
}

func TestAQuietReplicaOfATopicThatWasNeverCleanedKeepsItsLog(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1))
	rig.CreateOn(t, c, "t", []int32{1, 2}, forgetful...)
	rig.WriteKeyed(t, rig.Dial(t, c.BrokerAddr(1)), "a=1", "b=1")
	requireRestartKeepsLog(t, c)
}

func TestAReplicaKeepsItsLogAfterAnUncleanElectionHasReusedOffsets(t *testing.T) {
	t.Parallel()
	c := rig.StartCleaning(t, tarntest.Brokers(2), tarntest.Controllers(1))
	rig.CreateOn(t, c, "t", []int32{1, 2}, forgetful...)
	rig.WriteKeyed(t, rig.Dial(t, c.BrokerAddr(1)), "a=1", "b=1", "a", "b=2")
	rig.AwaitKeyed(t, c, 1, "3:b=2") // The tombstone has gone, so both are known to have copied it.
	c.Stop(2)
	c.Stop(1)
	removeReplica(t, c, 1, "t-0")
	c.Restart(1)
	rig.Eventually(t, func(ct *assert.CollectT) {
		request := &kmsg.ElectLeadersRequest{Version: 2, ElectionType: int8(kadm.ElectLiveReplica), TimeoutMillis: 30_000}
		rig.Ask[*kmsg.ElectLeadersResponse](ct, rig.Dial(t, c.BrokerAddr(1)), request)
		require.EqualValues(ct, 1, rig.PartitionAt(ct, c, 1, "t").Leader)
	})
	c.Restart(2)
	rig.AwaitState(t, c, 1, "t", 1, 1, 2)
	rig.WriteKeyed(t, rig.Dial(t, c.BrokerAddr(1)), "x=1")
	requireRestartKeepsLog(t, c)
}
