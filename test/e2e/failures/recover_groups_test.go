package failures

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func commitWithNote(t *testing.T, c *tarntest.Cluster, topic string, offset int64, epoch int32, note string) {
	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: topic, At: offset, LeaderEpoch: epoch, Metadata: note})
	require.NoError(t, rig.Admin(t, c).CommitAllOffsets(rig.Patient(t), "g", offsets))
}

// fetchAsConsumer asks for the group's offsets in the first partition of some topics.
func fetchAsConsumer(t *testing.T, c *tarntest.Cluster, topics ...string) (map[string]int64, error) {
	request := kmsg.NewPtrOffsetFetchRequest()
	request.Group = "g"
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: []int32{0}})
	}
	response, err := request.RequestWith(rig.Patient(t), rig.Client(t, c, kgo.RequestRetries(0)))
	if err != nil {
		return nil, err
	}
	offsets := map[string]int64{}
	for _, topic := range response.Topics {
		offsets[topic.Topic] = topic.Partitions[0].Offset
	}
	return offsets, kerr.ErrorForCode(response.ErrorCode)
}

func offsetsOfGroup(t *testing.T, c *tarntest.Cluster, topics ...string) (offsets map[string]int64) {
	rig.Eventually(t, func(collect *assert.CollectT) {
		var err error
		offsets, err = fetchAsConsumer(t, c, topics...)
		require.NoError(collect, err)
	})
	return offsets
}

func recoverAlone(t *testing.T, c *tarntest.Cluster) {
	rig.LoseNodes(c, 1)
	rig.MustRecover(t, c, 1)
	c.Restart(1)
}

func TestGroupsGoOnFromTheCopyOfTheirOffsetsAfterEveryDiskIsLost(t *testing.T) {
	c := rig.Briskly(t, rig.FewOffsetPartitions)
	rig.CreateTopic(t, c, rig.Diskless, "orders", 1)
	rig.CreateTopic(t, c, rig.Classic, "with-epoch", 1)
	rig.CreateTopic(t, c, rig.Classic, "without-epoch", 1)
	commitWithNote(t, c, "orders", 1, -1, "first")
	commitWithNote(t, c, "with-epoch", 7, 0, "")
	commitWithNote(t, c, "without-epoch", 7, -1, "")
	commitWithNote(t, c, "orders", 2, -1, "second")
	rig.ProduceValues(t, rig.Client(t, c), "orders", "a", "b", "c")
	rig.AwaitUploads(t, c, 1)
	rig.AwaitCopy(t, c)

	recoverAlone(t, c)
	require.Equal(t, map[string]int64{"orders": 2, "with-epoch": 0, "without-epoch": 0},
		offsetsOfGroup(t, c, "orders", "with-epoch", "without-epoch"))

	heartbeat := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	heartbeat.Version, heartbeat.Group, heartbeat.MemberID, heartbeat.MemberEpoch = 1, "g", "member", 3
	response, err := heartbeat.RequestWith(rig.Patient(t), rig.Client(t, c))
	require.NoError(t, err)
	rig.RequireCode(t, kerr.UnknownMemberID, response.ErrorCode)

	c.Set(1, rig.CompactionInterval, "3600000")
	c.Restart(1)
	commitWithNote(t, c, "orders", 3, -1, "")
	c.Restart(1)
	require.EqualValues(t, 3, offsetsOfGroup(t, c, "orders")["orders"], "the copy is restored only once")
}

func TestARestoredOffsetGoesBackOnlyToTheEndOfWhatSurvivedOfAClassicTopic(t *testing.T) {
	c := rig.Briskly(t, rig.FewOffsetPartitions, tarntest.Set("offsets.topic.replication.factor", "1"))
	rig.CreateTopic(t, c, rig.Classic, "wiped", 1)
	commitWithNote(t, c, "wiped", 2, -1, "")
	survivor := c.AddBroker()
	for topic, offset := range map[string]int64{"behind": 1, "ahead": 7} {
		rig.CreateOn(t, c, topic, []int32{int32(survivor)})
		rig.ProduceValues(t, rig.Client(t, c), topic, "a", "b", "c")
		commitWithNote(t, c, topic, offset, -1, "")
	}
	rig.AwaitUploads(t, c, 1)
	rig.AwaitCopy(t, c)

	c.Stop(survivor)
	recoverAlone(t, c)
	require.Equal(t, map[string]int64{"wiped": 0}, offsetsOfGroup(t, c, "wiped"))
	rig.Eventually(t, func(collect *assert.CollectT) { // The client may first try the broker that is down.
		_, err := fetchAsConsumer(t, c, "ahead")
		require.ErrorIs(collect, err, kerr.CoordinatorLoadInProgress, "nobody knows yet how much of it has survived")
	})
	c.Restart(survivor)
	require.Equal(t, map[string]int64{"behind": 1, "ahead": 3}, offsetsOfGroup(t, c, "behind", "ahead"))
}

func TestAnOffsetThatSurvivesARecoverySkipsNoNewRecordOfATopicThatDidNot(t *testing.T) {
	c := rig.Briskly(t, rig.FewOffsetPartitions, tarntest.Set("offsets.topic.replication.factor", "1"))
	rig.CreateTopic(t, c, rig.Diskless, "orders", 1)
	commitWithNote(t, c, "orders", 0, -1, "")
	wiped := c.AddBroker()
	rig.CreateOn(t, c, "wiped", []int32{int32(wiped)})
	rig.ProduceValues(t, rig.Client(t, c), "wiped", "lost", "lost")
	commitWithNote(t, c, "wiped", 2, -1, "")
	rig.AwaitUploads(t, c, 1)
	rig.AwaitCopy(t, c)

	rig.LoseNodes(c, wiped)
	c.Stop(1)
	rig.MustRecover(t, c, 1, "--force")
	c.Restart(1)
	c.Restart(wiped)
	rig.ProduceValues(t, rig.Client(t, c), "wiped", "a", "b", "c")
	require.Equal(t, map[string]int64{"wiped": 0}, offsetsOfGroup(t, c, "wiped"))

	commitWithNote(t, c, "wiped", 2, -1, "")
	require.Equal(t, map[string]int64{"wiped": 2}, offsetsOfGroup(t, c, "wiped"))
}

func TestADamagedCopyOfOffsetsIsNamedAndItsGroupsStillWork(t *testing.T) {
	c := rig.Briskly(t, rig.FewOffsetPartitions)
	rig.CreateTopic(t, c, rig.Diskless, "orders", 1)
	commitWithNote(t, c, "orders", 1, -1, "")
	rig.AwaitUploads(t, c, 1)
	c.Stop(1)
	for _, path := range rig.ObjectsIn(t, c, "compacted") {
		require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(rig.ReadFile(t, path), []byte("orders"), []byte("ORDERS")), 0o600))
	}

	recoverAlone(t, c)
	commitWithNote(t, c, "orders", 0, -1, "")
	require.Contains(t, c.Log(1), "some of an internal topic's records are lost")
}
