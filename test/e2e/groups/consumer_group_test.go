package groups

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func startForConsumers(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	return tarntest.Start(t, append(options,
		tarntest.Set("group.consumer.min.heartbeat.interval.ms", "50"), tarntest.Set("group.consumer.heartbeat.interval.ms", "50"),
		tarntest.Set("group.consumer.assignment.interval.ms", "0"), tarntest.Set("group.initial.rebalance.delay.ms", "0"),
		tarntest.Set("offsets.topic.num.partitions", "1"))...)
}

func awaitGroup(t *testing.T, adm *kadm.Client, kind, state string) {
	t.Helper()
	rig.Eventually(t, func(c *assert.CollectT) {
		listed, err := adm.ListGroupsByType(rig.Patient(t), []string{kind}, state)
		require.NoError(c, err)
		require.Equal(c, []string{"g"}, listed.Groups())
	})
}

func TestALiveGroupMovesToTheConsumerProtocolAndBack(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := startForConsumers(t)
		rig.CreateTopic(t, c, m, "orders", 4)
		adm, old := rig.Admin(t, c), rig.NewGroupMember(t, c)
		rig.ProduceValues(t, old.Client, "orders", "a")
		require.Equal(t, []string{"a"}, old.Read(t, 1))
		require.NoError(t, old.CommitUncommittedOffsets(rig.Patient(t)))

		modern := rig.NewGroupMember(t, c, kgo.ServerSideBalancer())
		awaitEvenShares(t, old, modern)
		awaitGroup(t, adm, "consumer", "Stable")
		_, givenUp := old.Partitions()
		require.Equal(t, 2, givenUp, "the classic member kept the rest")

		old.Close()
		awaitEvenShares(t, modern)
		rig.ProduceValues(t, modern.Client, "orders", "b")
		require.Equal(t, []string{"b"}, modern.Read(t, 1))
		require.NoError(t, modern.CommitUncommittedOffsets(rig.Patient(t)))

		old = rig.NewGroupMember(t, c, kgo.Balancers(kgo.RangeBalancer()))
		awaitEvenShares(t, old, modern)
		modern.Close()
		awaitEvenShares(t, old)
		awaitGroup(t, adm, "classic", "Stable")
		rig.ProduceValues(t, old.Client, "orders", "c")
		require.Equal(t, []string{"c"}, old.Read(t, 1))
	})
}

func TestAConsumerGroupOutlivesItsCoordinator(t *testing.T) {
	t.Parallel()
	c := startForConsumers(t, tarntest.Brokers(3))
	rig.CreateTopic(t, c, rig.Classic, "orders", 2)
	// franz-go's heartbeats go on dialling a dead coordinator until a Metadata reply leaves that broker out.
	options := []kgo.Opt{kgo.ServerSideBalancer(), kgo.MetadataMaxAge(200 * time.Millisecond)}
	adm, a, b := rig.Admin(t, c), rig.NewGroupMember(t, c, options...), rig.NewGroupMember(t, c, options...)
	awaitGroup(t, adm, "consumer", "Stable")
	_, err := adm.UpdatePartitions(rig.Patient(t), 4, "orders")
	require.NoError(t, err)
	awaitEvenShares(t, a, b)
	describe := func() (g kadm.DescribedConsumerGroup) {
		rig.Eventually(t, func(attempt *assert.CollectT) {
			adm = rig.Admin(t, c) // An old one would go on dialling the coordinator that it knew.
			described, err := adm.DescribeConsumerGroups(rig.Patient(t), "g")
			require.NoError(attempt, err)
			g = described["g"]
			require.Equal(attempt, "Stable", g.State)
		})
		return g
	}
	before := describe()
	c.Stop(int(before.Coordinator.NodeID))
	after := describe()
	require.Equal(t, before.Epoch, after.Epoch)
	require.Equal(t, before.Members, after.Members)

	b.Close()
	awaitEvenShares(t, a)
	a.Close()
	awaitGroup(t, adm, "consumer", "Empty")
	_, err = adm.DeleteGroup(rig.Patient(t), "g")
	require.NoError(t, err)
}

func TestARegularExpressionFollowsTopics(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := startForConsumers(t)
		rig.CreateTopic(t, c, m, "ordinals", 1) // franz-go joins only once something matches.
		member := rig.NewGroupMember(t, c, kgo.ServerSideBalancer(), kgo.ConsumeRegex(), kgo.ConsumeTopics("ord.*"))
		awaitGroup(t, rig.Admin(t, c), "consumer", "Stable")
		rig.CreateTopic(t, c, m, "orders", 4)
		awaitEvenShares(t, member)
		rig.ProduceValues(t, rig.Client(t, c), "orders", "a")
		require.Equal(t, []string{"a"}, member.Read(t, 1))
		_, err := rig.Admin(t, c).DeleteTopic(rig.Patient(t), "orders")
		require.NoError(t, err)
		rig.Eventually(t, func(t *assert.CollectT) {
			held, _ := member.Partitions()
			require.Empty(t, held)
		})
	})
}

func TestAGroupsOwnConfigsApplyAndSurviveARestart(t *testing.T) {
	t.Parallel()
	const groups = kmsg.ConfigResourceTypeGroupConfig
	c := startForConsumers(t)
	conn := rig.Dial(t, c.Addr())
	for config, want := range map[string]*kerr.Error{
		"consumer.heartbeat.interval.ms=70": nil, "consumer.heartbeat.interval.ms=1": kerr.InvalidConfig,
		"consumer.session.timeout.ms=soon": kerr.InvalidConfig, "share.session.timeout.ms=45000": nil,
	} {
		rig.RequireCode(t, want, rig.Ask[*kmsg.IncrementalAlterConfigsResponse](t, conn, rig.AdminEdit(groups, "g", config)).Resources[0].ErrorCode, config)
	}
	c.Stop(1)
	c.Restart(1)
	conn = rig.Dial(t, c.Addr())
	listed := rig.Ask[*kmsg.ListConfigResourcesResponse](t, conn, &kmsg.ListConfigResourcesRequest{Version: 1, ResourceTypes: []int8{int8(groups)}})
	require.Equal(t, []kmsg.ListConfigResourcesResponseConfigResource{{Name: "g", Type: int8(groups)}}, listed.ConfigResources)

	for version := range int16(2) {
		for group, interval := range map[string]int32{"g": 70, "other": 50} {
			join := &kmsg.ConsumerGroupHeartbeatRequest{
				Version: version, Group: group, MemberID: []string{"", "mine"}[version],
				SubscribedTopicNames: []string{}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
			}
			var joined *kmsg.ConsumerGroupHeartbeatResponse
			rig.Eventually(t, func(t *assert.CollectT) {
				rig.Ask[*kmsg.FindCoordinatorResponse](t, conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: group})
				joined = rig.Ask[*kmsg.ConsumerGroupHeartbeatResponse](t, conn, join)
				rig.RequireCode(t, nil, joined.ErrorCode)
			})
			require.Equal(t, interval, joined.HeartbeatIntervalMillis)
			fetch := &kmsg.OffsetFetchRequest{Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{
				{Group: group, MemberID: joined.MemberID, MemberEpoch: joined.MemberEpoch + 1},
			}}
			rig.RequireCode(t, kerr.StaleMemberEpoch, rig.Ask[*kmsg.OffsetFetchResponse](t, conn, fetch).Groups[0].ErrorCode)
			described := rig.Ask[*kmsg.ConsumerGroupDescribeResponse](t, conn, &kmsg.ConsumerGroupDescribeRequest{Version: version, Groups: []string{group, "none"}})
			require.Len(t, described.Groups[0].Members, int(version)+1)
			rig.RequireCode(t, kerr.GroupIDNotFound, described.Groups[1].ErrorCode)
		}
	}
}
