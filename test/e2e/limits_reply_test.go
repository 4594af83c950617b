package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestNamingAThingOftenDoesNotMultiplyItsDescription(t *testing.T) {
	t.Parallel()
	_, g := startGroupBroker(t)
	g.joinAlone()
	requireCode(t, nil, g.commit(1, 0, -1))
	for _, requestFor := range []func(times int) kmsg.Request{
		func(n int) kmsg.Request { return &kmsg.DescribeGroupsRequest{Groups: often(n, "g")} },
		func(n int) kmsg.Request { return &kmsg.ConsumerGroupDescribeRequest{Groups: often(n, "g")} },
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
		size := func(times int) int { return len(ask[kmsg.Response](t, g.conn, requestFor(times)).AppendTo(nil)) }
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
	topics := ask[*kmsg.OffsetFetchResponse](t, g.conn, offsets).Groups[0].Topics
	require.Equal(t, []int64{42, -1}, []int64{topics[0].Partitions[0].Offset, topics[1].Partitions[0].Offset})
	require.Len(t, ask[*kmsg.DescribeConfigsResponse](t, g.conn, configs).Resources[0].Configs, 2)
}

func often[T any](times int, item T) []T { return slices.Repeat([]T{item}, times) }

func TestAReplyNamesOnlySoManyRefusedRecords(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	createTopic(t, c, classic, "t", 1, "cleanup.policy=compact")
	request := produceRequest("t", 0, batchOf(t, nil, often(100, "keyless")...))
	request.Topics[0].Partitions = often(50, request.Topics[0].Partitions[0])
	answers := ask[*kmsg.ProduceResponse](t, dial(t, c.Addr()), request).Topics[0].Partitions
	require.Len(t, answers[0].ErrorRecords, 100)
	require.Len(t, answers[49].ErrorRecords, 1)
	requireCode(t, kerr.InvalidRecord, answers[49].ErrorCode)
}

func TestAPatternThatWouldTakeMuchMemoryIsRefused(t *testing.T) {
	t.Parallel()
	_, g := startGroupBroker(t)
	pattern := strings.Repeat("a{1000}", 100)
	requireCode(t, kerr.InvalidRegularExpression,
		ask[*kmsg.ListTransactionsResponse](t, g.conn, &kmsg.ListTransactionsRequest{Version: 2, TransactionalIDPattern: &pattern}).ErrorCode)
	requireCode(t, kerr.InvalidRegularExpression, ask[*kmsg.ConsumerGroupHeartbeatResponse](t, g.conn, &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: "g", MemberID: "m", RebalanceTimeoutMillis: 10_000, SubscribedTopicRegex: &pattern, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}).ErrorCode)
}

func TestAGroupRebalancesThoughItsJoinsTogetherExceedTheBudget(t *testing.T) {
	t.Parallel()
	c, first := startGroupBroker(t, tarntest.Set("tarn.queued.other.request.bytes", "100000"))
	first.version = 3
	first.joinAlone()
	large := func(g *groupConn) *kmsg.JoinGroupRequest {
		request := g.joinRequest()
		request.Protocols[0].Metadata = make([]byte, 80_000)
		return request
	}
	second := first
	second.conn, second.member = dial(t, c.Addr()), ""
	require.NoError(t, second.conn.Send(large(&second)))
	eventually(t, func(t *assert.CollectT) { require.Len(t, first.describe(t).Members, 2) })
	require.Len(t, ask[*kmsg.JoinGroupResponse](t, first.conn, large(&first)).Members, 2)
	requireCode(t, nil, reply[*kmsg.JoinGroupResponse](t, second.conn, large(&second)).ErrorCode)
}
