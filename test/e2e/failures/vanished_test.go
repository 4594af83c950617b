package failures

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func removeReplica(t *testing.T, c *tarntest.Cluster, id int, folder string) {
	require.DirExists(t, filepath.Join(c.DataDir(id), folder))
	require.NoError(t, os.RemoveAll(filepath.Join(c.DataDir(id), folder)))
}

func TestAVanishedReplicaLeadsOnlyAfterAnUncleanElection(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"1", "2"} {
		t.Run("format "+format, func(t *testing.T) {
			t.Parallel()
			c := tarntest.Start(t, tarntest.Set("tarn.format.max", format))
			for _, topic := range []string{"gone", "kept"} {
				rig.CreateTopic(t, c, rig.Classic, topic, 1)
				rig.ProduceValues(t, rig.Client(t, c), topic, "first")
			}
			c.Restart(1)
			require.NotContains(t, c.Log(1), "missing")
			c.Stop(1)
			removeReplica(t, c, 1, "gone-0")
			for range 2 { // By the second start, the broker has made an empty folder.
				c.Restart(1)
				require.EqualValues(t, -1, rig.PartitionAt(t, c, 1, "gone").Leader)
				rig.AwaitValues(t, c, 1, "kept", "first")
			}
			require.Regexp(t, `missing.*gone-0`, c.Log(1))

			_, err := rig.Admin(t, c).ElectLeaders(rig.Patient(t), kadm.ElectLiveReplica, kadm.TopicsSet{"gone": {0: {}}})
			require.NoError(t, err)
			rig.ProduceValues(t, rig.Client(t, c), "gone", "second")
			rig.AwaitValues(t, c, 1, "gone", "second")
			require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_unclean_leader_elections_total"))
		})
	}
}

func TestAReplicaThatVanishesAfterACrashDoesNotEmptyTheOthers(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.Binary(rig.TarnBinary(t)))
	rig.CreateOn(t, c, "t", []int32{1, 2})
	rig.ProduceValues(t, rig.Client(t, c), "t", "on both")
	c.Stop(2)
	rig.ProduceValues(t, rig.Client(t, c), "t", "on the leader alone")
	rig.Eventually(t, func(t *assert.CollectT) { require.FileExists(t, filepath.Join(c.DataDir(1), "tarn.replicas")) })
	c.Kill(1)
	removeReplica(t, c, 1, "t-0")
	c.Restart(1, 2)
	require.EqualValues(t, -1, rig.PartitionAt(t, c, 1, "t").Leader)
	require.Equal(t, []string{"on both"}, rig.DecodeValues(t, rig.ReadFile(t, rig.FirstSegment(c, 2, "t"))))

	rig.Eventually(t, func(ct *assert.CollectT) {
		request := &kmsg.ElectLeadersRequest{Version: 2, ElectionType: int8(kadm.ElectLiveReplica), TimeoutMillis: 30_000}
		rig.Ask[*kmsg.ElectLeadersResponse](ct, rig.Dial(t, c.BrokerAddr(2)), request)
		require.EqualValues(ct, 2, rig.PartitionAt(ct, c, 2, "t").Leader)
	})
	rig.AwaitValues(t, c, 2, "t", "on both")
	rig.AwaitState(t, c, 2, "t", 2, 1, 2)
}

func TestABrokerThatCrashedBeforeItMadeAFolderStillLeads(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.Binary(rig.TarnBinary(t)),
		tarntest.Set("broker.session.timeout.ms", "60000"))
	rig.CreateOn(t, c, "older", []int32{2})
	c.Restart(2)
	c.Pause(2)
	request := rig.AdminCreate("t", -1, -1)
	request.Topics[0].ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{2}}}
	rig.RequireCode(t, nil, rig.Ask[*kmsg.CreateTopicsResponse](t, rig.Dial(t, c.BrokerAddr(1)), request).Topics[0].ErrorCode)
	rig.AwaitState(t, c, 1, "t", 2, 2)
	c.Kill(2)
	require.NoDirExists(t, filepath.Join(c.DataDir(2), "t-0"))
	c.Restart(2)
	rig.AwaitState(t, c, 2, "t", 2, 2)
	rig.ProduceValues(t, rig.Client(t, c), "t", "first")
}
