package rig

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// GroupConn speaks for one member of one group, which reads the topic "orders". It sends each
// request at its version or, if the request has no such version, at the newest.
type GroupConn struct {
	T       *testing.T
	Conn    *wire.Conn
	Version int16
	TopicID [16]byte
	Group   string
	Member  string
}

func StartGroupBroker(t *testing.T, options ...tarntest.Option) (*tarntest.Cluster, GroupConn) {
	c := tarntest.Start(t, append(options, tarntest.Set("offsets.topic.num.partitions", "1"))...)
	g := GroupConn{T: t, Version: 10, TopicID: CreateTopic(t, c, Classic, "orders", 2), Group: "g"}
	g.Connect(c)
	return c, g
}

func (g *GroupConn) Connect(c *tarntest.Cluster) {
	GroupOffsets(g.T, Admin(g.T, c), g.Group) // Waits for the coordinator.
	g.Conn = Dial(g.T, c.Addr())
}

func (g *GroupConn) JoinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: min(g.Version, 9), Group: g.Group, MemberID: g.Member, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{
			{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}).AppendTo(nil)},
		},
	}
}

// JoinAlone forms generation 1 of a new group.
func (g *GroupConn) JoinAlone() {
	joined := Ask[*kmsg.JoinGroupResponse](g.T, g.Conn, g.JoinRequest())
	g.Member = joined.MemberID
	if g.Version >= 4 {
		RequireCode(g.T, kerr.MemberIDRequired, joined.ErrorCode)
		joined = Ask[*kmsg.JoinGroupResponse](g.T, g.Conn, g.JoinRequest())
	}
	RequireCode(g.T, nil, joined.ErrorCode)
	require.Equal(g.T, []any{int32(1), "range", g.Member}, []any{joined.Generation, *joined.Protocol, joined.LeaderID})
	require.Equal(g.T, []kmsg.JoinGroupResponseMember{{MemberID: g.Member, ProtocolMetadata: g.JoinRequest().Protocols[0].Metadata}}, joined.Members)

	synced := Ask[*kmsg.SyncGroupResponse](g.T, g.Conn, &kmsg.SyncGroupRequest{
		Version: min(g.Version, 5), Group: g.Group, MemberID: g.Member, Generation: 1, ProtocolType: new("consumer"), Protocol: new("range"),
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: g.Member, MemberAssignment: []byte("everything")}},
	})
	RequireCode(g.T, nil, synced.ErrorCode)
	require.Equal(g.T, "everything", string(synced.MemberAssignment))
}

func (g *GroupConn) Heartbeat(generation int32) int16 {
	return Ask[*kmsg.HeartbeatResponse](g.T, g.Conn,
		&kmsg.HeartbeatRequest{Version: min(g.Version, 4), Group: g.Group, MemberID: g.Member, Generation: generation}).ErrorCode
}

func (g *GroupConn) Leave() int16 {
	left := Ask[*kmsg.LeaveGroupResponse](g.T, g.Conn, &kmsg.LeaveGroupRequest{
		Version: min(g.Version, 5), Group: g.Group, MemberID: g.Member, Members: []kmsg.LeaveGroupRequestMember{{MemberID: g.Member}},
	})
	if g.Version < 3 {
		return left.ErrorCode
	}
	RequireCode(g.T, nil, left.ErrorCode)
	return left.Members[0].ErrorCode
}

func (g *GroupConn) Commit(generation, partition int32, retentionMs int64) int16 {
	return Ask[*kmsg.OffsetCommitResponse](g.T, g.Conn, &kmsg.OffsetCommitRequest{
		Version: g.Version, Group: g.Group, MemberID: g.Member, Generation: generation, RetentionTimeMillis: retentionMs,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "orders", TopicID: g.TopicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
			{Partition: partition, Offset: 42, LeaderEpoch: 3, Metadata: new("note")},
		}}},
	}).Topics[0].Partitions[0].ErrorCode
}

// Fetch returns the given partitions, or all that have offsets, each as "partition offset epoch metadata".
func (g *GroupConn) Fetch(t require.TestingT, partitions ...int32) (lines []string, err error) {
	request := &kmsg.OffsetFetchRequest{Version: g.Version, Group: g.Group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.Group, MemberEpoch: -1}}}
	if partitions != nil {
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: "orders", Partitions: partitions}}
		request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: "orders", TopicID: g.TopicID, Partitions: partitions}}
	}
	response := Ask[*kmsg.OffsetFetchResponse](t, g.Conn, request)
	add := func(p kmsg.OffsetFetchResponseTopicPartition) {
		lines, err = append(lines, fmt.Sprintf("%d %d %d %s", p.Partition, p.Offset, p.LeaderEpoch, *p.Metadata)), errors.Join(err, kerr.ErrorForCode(p.ErrorCode))
	}
	err = kerr.ErrorForCode(response.ErrorCode)
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			add(p)
		}
	}
	for _, group := range response.Groups {
		err = kerr.ErrorForCode(group.ErrorCode)
		for _, topic := range group.Topics {
			require.True(t, topic.Topic == "orders" || topic.TopicID == g.TopicID)
			for _, p := range topic.Partitions {
				add(kmsg.OffsetFetchResponseTopicPartition(p))
			}
		}
	}
	return lines, err
}

func (g *GroupConn) RequireOffsets(t require.TestingT, want []string, partitions ...int32) {
	lines, err := g.Fetch(t, partitions...)
	require.NoError(t, err)
	require.Equal(t, want, lines)
}

func (g *GroupConn) Describe(t require.TestingT) kmsg.DescribeGroupsResponseGroup {
	return Ask[*kmsg.DescribeGroupsResponse](t, g.Conn, &kmsg.DescribeGroupsRequest{Version: min(g.Version, 6), Groups: []string{g.Group}}).Groups[0]
}

func (g *GroupConn) List(states ...string) (names []string) {
	listed := Ask[*kmsg.ListGroupsResponse](g.T, g.Conn, &kmsg.ListGroupsRequest{Version: min(g.Version, 5), StatesFilter: states})
	RequireCode(g.T, nil, listed.ErrorCode)
	for _, group := range listed.Groups {
		names = append(names, group.Group)
	}
	return names
}

func (g *GroupConn) DeleteOffset() int16 {
	deleted := Ask[*kmsg.OffsetDeleteResponse](g.T, g.Conn, &kmsg.OffsetDeleteRequest{
		Group: g.Group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "orders", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}}},
	})
	if deleted.ErrorCode != 0 {
		return deleted.ErrorCode
	}
	return deleted.Topics[0].Partitions[0].ErrorCode
}

func (g *GroupConn) DeleteGroup() int16 {
	return Ask[*kmsg.DeleteGroupsResponse](g.T, g.Conn, &kmsg.DeleteGroupsRequest{Version: min(g.Version, 2), Groups: []string{g.Group}}).Groups[0].ErrorCode
}
