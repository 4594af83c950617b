package groups

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func promptStreams() []tarntest.Option {
	return []tarntest.Option{
		tarntest.Set("group.streams.initial.rebalance.delay.ms", "0"), tarntest.Set("group.streams.assignment.interval.ms", "0"),
		tarntest.Set("offsets.topic.num.partitions", "1"),
	}
}

// joinStreams joins the group "g" with a topology that reads "t", and keeps its state in "store".
func joinStreams(t *testing.T, conn *wire.Conn, cleanupPolicy string) (joined *kmsg.StreamsGroupHeartbeatResponse) {
	none := []kmsg.TaskIDs{}
	request := &kmsg.StreamsGroupHeartbeatRequest{
		Group: "g", MemberID: "m", RebalanceTimeoutMillis: 60_000, ActiveTasks: none, StandbyTasks: none, WarmupTasks: none,
		Topology: &kmsg.StreamsGroupHeartbeatRequestTopology{Subtopologies: []kmsg.StreamsGroupHeartbeatRequestTopologySubtopology{{
			SubtopologyID: "0", SourceTopics: []string{"t"},
			StateChangelogTopics: []kmsg.TopicInfo{{Topic: "store", Configs: []kmsg.TopicInfoConfig{{Key: "cleanup.policy", Value: cleanupPolicy}}}},
		}}},
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		rig.Ask[*kmsg.FindCoordinatorResponse](t, conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
		joined = rig.Ask[*kmsg.StreamsGroupHeartbeatResponse](t, conn, request)
		rig.RequireCode(t, nil, joined.ErrorCode)
	})
	return joined
}

func beatStreams(t require.TestingT, conn *wire.Conn, epoch int32) *kmsg.StreamsGroupHeartbeatResponse {
	request := &kmsg.StreamsGroupHeartbeatRequest{Group: "g", MemberID: "m", MemberEpoch: epoch, RebalanceTimeoutMillis: -1}
	reply := rig.Ask[*kmsg.StreamsGroupHeartbeatResponse](t, conn, request)
	rig.RequireCode(t, nil, reply.ErrorCode)
	return reply
}

func TestAStreamsGroupGetsItsTopicsAndTasksAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, promptStreams()...)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "a", "b", "c")
	conn := rig.Dial(t, c.Addr())

	// The member hears why a topic cannot be created. Its topology can change only with a new group.
	require.Regexp(t, "store could not be created: .*cleanup.policy", joinStreams(t, conn, "never").Status[0].StatusDetail)
	beatStreams(t, conn, -1)
	rig.AdminDo(t, conn, &kmsg.DeleteGroupsRequest{Groups: []string{"g"}})

	joined := joinStreams(t, conn, "compact")
	require.Empty(t, joined.ActiveTasks)
	ready := beatStreams(t, conn, joined.MemberEpoch)
	require.Empty(t, ready.Status)
	require.Equal(t, []kmsg.TaskIDs{{SubtopologyID: "0", Partitions: []int32{0}}}, ready.ActiveTasks)
	require.Contains(t, rig.AdminConfig(t, conn, kmsg.ConfigResourceTypeTopic, "store", "cleanup.policy"), "compact")

	for epoch, want := range map[int32]*kerr.Error{joined.MemberEpoch: kerr.StaleMemberEpoch, ready.MemberEpoch: nil} {
		committed := rig.Ask[*kmsg.OffsetCommitResponse](t, conn, &kmsg.OffsetCommitRequest{
			Version: 9, Group: "g", MemberID: "m", Generation: epoch,
			Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "t", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}}},
		})
		rig.RequireCode(t, want, committed.Topics[0].Partitions[0].ErrorCode)
	}

	c.Stop(1)
	c.Restart(1)
	conn = rig.Dial(t, c.Addr())
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Equal(t, ready.MemberEpoch, beatStreams(t, conn, ready.MemberEpoch).MemberEpoch)
	})
	awaitGroup(t, rig.Admin(t, c), "streams", "Stable")
	described := rig.Ask[*kmsg.StreamsGroupDescribeResponse](t, conn, &kmsg.StreamsGroupDescribeRequest{Groups: []string{"g"}}).Groups[0]
	require.Equal(t, ready.ActiveTasks, described.Members[0].Assignment.ActiveTasks)
	require.EqualValues(t, 2, rig.MeasureLag(t, c, "g").Lag)
	rig.Eventually(t, func(t *assert.CollectT) {
		_, groups := rig.HTTPGet(t, c.URL(1)+"/api/v1/groups")
		require.Contains(t, groups, `"g"`)
	})
}

func TestInternalTopicsAreCreatedOnlyForAMemberThatMayCreateThem(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.ACLOptions(promptStreams()...)...)
	root, alice := rig.ACLConn(t, c, "root"), rig.ACLConn(t, c, "alice")
	rig.AdminDo(t, root, rig.ACLCreateTopic(rig.Classic, "t"))
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Group("g"), acl.Read))
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("t"), acl.Read))
	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("store"), acl.Describe))
	joined := joinStreams(t, alice, "compact")
	require.Contains(t, joined.Status[0].StatusDetail, "User:alice may not create store")
	require.NotEmpty(t, beatStreams(t, alice, joined.MemberEpoch).Status)

	rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic("store"), acl.Create))
	beatStreams(t, alice, joined.MemberEpoch)
	require.NotEmpty(t, beatStreams(t, alice, joined.MemberEpoch).ActiveTasks)

	rig.AdminDo(t, root, rig.ACLGrant("bob", acl.Group("g"), acl.Describe))
	described := rig.Ask[*kmsg.StreamsGroupDescribeResponse](t, rig.ACLConn(t, c, "bob"), &kmsg.StreamsGroupDescribeRequest{Groups: []string{"g"}})
	rig.RequireCode(t, kerr.TopicAuthorizationFailed, described.Groups[0].ErrorCode)
	require.Nil(t, described.Groups[0].Topology)
}

func TestInternalTopicsWaitForAMemberThatIsOverItsMutationQuota(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, promptStreams()...)
	conn := rig.Dial(t, c.Addr())
	rig.AdminDo(t, conn, &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "client-id"}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "controller_mutation_rate", Value: 0.01}},
	}}})
	create := rig.AdminCreate("t", 2, 1)
	create.Version = 7
	rig.AdminDo(t, conn, create)
	require.Contains(t, joinStreams(t, conn, "compact").Status[0].StatusDetail, "over its controller_mutation_rate")
	rig.RequireCode(t, kerr.UnknownTopicOrPartition, rig.DescribeTopic(t, conn, "store").ErrorCode)
}

func TestTheStreamsProtocolWaitsForEveryNodeToKnowIt(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set("tarn.format.max", "1"))
	refused := rig.Ask[*kmsg.StreamsGroupHeartbeatResponse](t, rig.Dial(t, c.Addr()),
		&kmsg.StreamsGroupHeartbeatRequest{Group: "g", MemberID: "m", MemberEpoch: 1})
	rig.RequireCode(t, kerr.UnsupportedVersion, refused.ErrorCode)
	require.Contains(t, *refused.ErrorMessage, "needs format 2")
}
