package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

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
				createTopic(t, c, classic, topic, 1)
				produceValues(t, client(t, c), topic, "first")
			}
			c.Restart(1)
			require.NotContains(t, c.Log(1), "missing")
			c.Stop(1)
			removeReplica(t, c, 1, "gone-0")
			for range 2 { // By the second start, the broker has made an empty folder.
				c.Restart(1)
				require.EqualValues(t, -1, partitionAt(t, c, 1, "gone").Leader)
				awaitValues(t, c, 1, "kept", "first")
			}
			require.Regexp(t, `missing.*gone-0`, c.Log(1))

			_, err := admin(t, c).ElectLeaders(patient(t), kadm.ElectLiveReplica, kadm.TopicsSet{"gone": {0: {}}})
			require.NoError(t, err)
			produceValues(t, client(t, c), "gone", "second")
			awaitValues(t, c, 1, "gone", "second")
			require.EqualValues(t, 1, metric(t, c, 1, "tarn_unclean_leader_elections_total"))
		})
	}
}

func TestAReplicaThatVanishesAfterACrashDoesNotEmptyTheOthers(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.Binary(tarnBinary(t)))
	createOn(t, c, "t", []int32{1, 2})
	produceValues(t, client(t, c), "t", "on both")
	c.Stop(2)
	produceValues(t, client(t, c), "t", "on the leader alone")
	eventually(t, func(t *assert.CollectT) { require.FileExists(t, filepath.Join(c.DataDir(1), "tarn.replicas")) })
	c.Kill(1)
	removeReplica(t, c, 1, "t-0")
	c.Restart(1, 2)
	require.EqualValues(t, -1, partitionAt(t, c, 1, "t").Leader)
	require.Equal(t, []string{"on both"}, decodeValues(t, readFile(t, firstSegment(c, 2, "t"))))

	eventually(t, func(ct *assert.CollectT) {
		request := &kmsg.ElectLeadersRequest{Version: 2, ElectionType: int8(kadm.ElectLiveReplica), TimeoutMillis: 30_000}
		ask[*kmsg.ElectLeadersResponse](ct, dial(t, c.BrokerAddr(2)), request)
		require.EqualValues(ct, 2, partitionAt(ct, c, 2, "t").Leader)
	})
	awaitValues(t, c, 2, "t", "on both")
	awaitState(t, c, 2, "t", 2, 1, 2)
}

func TestABrokerThatCrashedBeforeItMadeAFolderStillLeads(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.Binary(tarnBinary(t)),
		tarntest.Set("broker.session.timeout.ms", "60000"))
	createOn(t, c, "older", []int32{2})
	c.Restart(2)
	c.Pause(2)
	request := adminCreate("t", -1, -1)
	request.Topics[0].ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{2}}}
	requireCode(t, nil, ask[*kmsg.CreateTopicsResponse](t, dial(t, c.BrokerAddr(1)), request).Topics[0].ErrorCode)
	awaitState(t, c, 1, "t", 2, 2)
	c.Kill(2)
	require.NoDirExists(t, filepath.Join(c.DataDir(2), "t-0"))
	c.Restart(2)
	awaitState(t, c, 2, "t", 2, 2)
	produceValues(t, client(t, c), "t", "first")
}
