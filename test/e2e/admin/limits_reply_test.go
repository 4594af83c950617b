package admin

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestNamingAThingOftenDoesNotMultiplyItsDescription(t *testing.T) {
	t.Parallel()
	_, g := rig.StartGroupBroker(t)
	g.JoinAlone()
	rig.RequireCode(t, nil, g.Commit(1, 0, -1))
	for _, requestFor := range []func(times int) kmsg.Request{
		func(n int) kmsg.Request { return &kmsg.DescribeGroupsRequest{Groups: often(n, "g")} },
		func(n int) kmsg.Request { return &kmsg.ConsumerGroupDescribeRequest{Groups: often(n, "g")} },
		func(n int) kmsg.Request { return &kmsg.StreamsGroupDescribeRequest{Groups: often(n, "g")} },
		func(n int) kmsg.Request { return &kmsg.DescribeTransactionsRequest{TransactionalIDs: often(n, "x")} },
		func(n int) kmsg.Request {
			return &kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: "orders", Partitions: often[int32](n, 0)}}}
		},
		func(n int) kmsg.Request {
			return &kmsg.OffsetFetchRequest{Version: 5, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "orders", Partitions: often[int32](n, 0)}}}
		},
		func(n int) kmsg.Request {
			return &kmsg.OffsetFetchRequest{Version: 8, Groups: often(n, kmsg.OffsetFetchRequestGroup{Group: "g"})}
		},
		func(n int) kmsg.Request {
			return &kmsg.DescribeConfigsRequest{Resources: often(n, kmsg.DescribeConfigsRequestResource{
				ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders", ConfigNames: []string{"retention.ms"},
			})}
		},
		func(n int) kmsg.Request {
			return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
				{Topic: metadata.QuorumTopic, Partitions: often(n, kmsg.DescribeQuorumRequestTopicPartition{})},
			}}
		},
	} {
		size := func(times int) int { return len(rig.Ask[kmsg.Response](t, g.Conn, requestFor(times)).AppendTo(nil)) }
		assert.Equal(t, size(1), size(1000), kmsg.NameForKey(requestFor(1).Key()))
	}

	// Mentions that ask for different things are all answered.
	offsets := &kmsg.OffsetFetchRequest{Version: 8}
	configs := &kmsg.DescribeConfigsRequest{}
	for i, key := range []string{"retention.ms", "segment.ms"} {
		offsets.Groups = append(offsets.Groups, kmsg.OffsetFetchRequestGroup{
			Group: "g", Topics: []kmsg.OffsetFetchRequestGroupTopic{{Topic: "orders", Partitions: []int32{int32(i)}}},
		})
		configs.Resources = append(configs.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders", ConfigNames: []string{key},
		})
	}
	topics := rig.Ask[*kmsg.OffsetFetchResponse](t, g.Conn, offsets).Groups[0].Topics
	require.Equal(t, []int64{42, -1}, []int64{topics[0].Partitions[0].Offset, topics[1].Partitions[0].Offset})
	require.Len(t, rig.Ask[*kmsg.DescribeConfigsResponse](t, g.Conn, configs).Resources[0].Configs, 2)
}

func often[T any](times int, item T) []T { return slices.Repeat([]T{item}, times) }

func TestAReplyNamesOnlySoManyRefusedRecords(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1, "cleanup.policy=compact")
	request := rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, often(100, "keyless")...))
	request.Topics[0].Partitions = often(50, request.Topics[0].Partitions[0])
	answers := rig.Ask[*kmsg.ProduceResponse](t, rig.Dial(t, c.Addr()), request).Topics[0].Partitions
	require.Len(t, answers[0].ErrorRecords, 100)
	require.Len(t, answers[49].ErrorRecords, 1)
	rig.RequireCode(t, kerr.InvalidRecord, answers[49].ErrorCode)
}

func TestAPatternThatWouldTakeMuchMemoryIsRefused(t *testing.T) {
	t.Parallel()
	_, g := rig.StartGroupBroker(t)
	pattern := strings.Repeat("a{1000}", 100)
	rig.RequireCode(t, kerr.InvalidRegularExpression,
		rig.Ask[*kmsg.ListTransactionsResponse](t, g.Conn, &kmsg.ListTransactionsRequest{Version: 2, TransactionalIDPattern: &pattern}).ErrorCode)
	rig.RequireCode(t, kerr.InvalidRegularExpression, rig.Ask[*kmsg.ConsumerGroupHeartbeatResponse](t, g.Conn, &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: "m", RebalanceTimeoutMillis: 10_000, SubscribedTopicRegex: &pattern, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}).ErrorCode)
}

func TestAGroupRebalancesThoughItsJoinsTogetherExceedTheBudget(t *testing.T) {
	t.Parallel()
	c, first := rig.StartGroupBroker(t, tarntest.Set("tarn.queued.other.request.bytes", "100000"))
	first.Version = 3
	first.JoinAlone()
	large := func(g *rig.GroupConn) *kmsg.JoinGroupRequest {
		request := g.JoinRequest()
		request.Protocols[0].Metadata = make([]byte, 80_000)
		return request
	}
	second := first
	second.Conn, second.Member = rig.Dial(t, c.Addr()), ""
	require.NoError(t, second.Conn.Send(large(&second)))
	rig.Eventually(t, func(t *assert.CollectT) { require.Len(t, first.Describe(t).Members, 2) })
	require.Len(t, rig.Ask[*kmsg.JoinGroupResponse](t, first.Conn, large(&first)).Members, 2)
	rig.RequireCode(t, nil, rig.Reply[*kmsg.JoinGroupResponse](t, second.Conn, large(&second)).ErrorCode)
}
