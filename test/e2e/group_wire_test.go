package e2e

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// groupConn speaks for one member of one group, which reads the topic "orders". It sends each
// request at its version or, if the request has no such version, at the newest.
type groupConn struct {
	t       *testing.T
	conn    *wire.Conn
	version int16
	topicID [16]byte
	group   string
	member  string
}

func startGroupBroker(t *testing.T, options ...tarntest.Option) (*tarntest.Cluster, groupConn) {
	c := tarntest.Start(t, append(options, tarntest.Set("offsets.topic.num.partitions", "1"))...)
	g := groupConn{t: t, version: 10, topicID: createTopic(t, c, classic, "orders", 2), group: "g"}
	g.connect(c)
	return c, g
}

func (g *groupConn) connect(c *tarntest.Cluster) {
	groupOffsets(g.t, admin(g.t, c), g.group) // Waits for the coordinator.
	g.conn = dial(g.t, c.Addr())
}

func (g *groupConn) joinRequest() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Version: min(g.version, 9), Group: g.group, MemberID: g.member, SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000,
		ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{
			{Name: "range", Metadata: (&kmsg.ConsumerMemberMetadata{Topics: []string{"orders"}}).AppendTo(nil)},
		},
	}
}

// joinAlone forms generation 1 of a new group.
func (g *groupConn) joinAlone() {
	joined := ask[*kmsg.JoinGroupResponse](g.t, g.conn, g.joinRequest())
	if g.member = joined.MemberID; g.version >= 4 {
		requireCode(g.t, kerr.MemberIDRequired, joined.ErrorCode)
		joined = ask[*kmsg.JoinGroupResponse](g.t, g.conn, g.joinRequest())
	}
	requireCode(g.t, nil, joined.ErrorCode)
	require.Equal(g.t, []any{int32(1), "range", g.member}, []any{joined.Generation, *joined.Protocol, joined.LeaderID})
	require.Equal(g.t, []kmsg.JoinGroupResponseMember{{MemberID: g.member, ProtocolMetadata: g.joinRequest().Protocols[0].Metadata}}, joined.Members)

	synced := ask[*kmsg.SyncGroupResponse](g.t, g.conn, &kmsg.SyncGroupRequest{
		Version: min(g.version, 5), Group: g.group, MemberID: g.member, Generation: 1, ProtocolType: new("consumer"), Protocol: new("range"),
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: g.member, MemberAssignment: []byte("everything")}},
	})
	requireCode(g.t, nil, synced.ErrorCode)
	require.Equal(g.t, "everything", string(synced.MemberAssignment))
}

func (g *groupConn) heartbeat(generation int32) int16 {
	return ask[*kmsg.HeartbeatResponse](g.t, g.conn,
		&kmsg.HeartbeatRequest{Version: min(g.version, 4), Group: g.group, MemberID: g.member, Generation: generation}).ErrorCode
}

func (g *groupConn) leave() int16 {
	left := ask[*kmsg.LeaveGroupResponse](g.t, g.conn, &kmsg.LeaveGroupRequest{
		Version: min(g.version, 5), Group: g.group, MemberID: g.member, Members: []kmsg.LeaveGroupRequestMember{{MemberID: g.member}},
	})
	if g.version < 3 {
		return left.ErrorCode
	}
	requireCode(g.t, nil, left.ErrorCode)
	return left.Members[0].ErrorCode
}

func (g *groupConn) commit(generation, partition int32, retentionMs int64) int16 {
	return ask[*kmsg.OffsetCommitResponse](g.t, g.conn, &kmsg.OffsetCommitRequest{
		Version: g.version, Group: g.group, MemberID: g.member, Generation: generation, RetentionTimeMillis: retentionMs,
		Topics: []kmsg.OffsetCommitRequestTopic{{Topic: "orders", TopicID: g.topicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{
			{Partition: partition, Offset: 42, LeaderEpoch: 3, Metadata: new("note")},
		}}},
	}).Topics[0].Partitions[0].ErrorCode
}

// fetch returns the given partitions, or all that have offsets, each as "partition offset epoch metadata".
func (g *groupConn) fetch(t require.TestingT, partitions ...int32) (lines []string, err error) {
	request := &kmsg.OffsetFetchRequest{Version: g.version, Group: g.group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.group, MemberEpoch: -1}}}
	if partitions != nil {
		request.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: "orders", Partitions: partitions}}
		request.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: "orders", TopicID: g.topicID, Partitions: partitions}}
	}
	response := ask[*kmsg.OffsetFetchResponse](t, g.conn, request)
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
			require.True(t, topic.Topic == "orders" || topic.TopicID == g.topicID)
			for _, p := range topic.Partitions {
				add(kmsg.OffsetFetchResponseTopicPartition(p))
			}
		}
	}
	return lines, err
}

func (g *groupConn) requireOffsets(t require.TestingT, want []string, partitions ...int32) {
	lines, err := g.fetch(t, partitions...)
	require.NoError(t, err)
	require.Equal(t, want, lines)
}

func (g *groupConn) describe(t require.TestingT) kmsg.DescribeGroupsResponseGroup {
	return ask[*kmsg.DescribeGroupsResponse](t, g.conn, &kmsg.DescribeGroupsRequest{Version: min(g.version, 6), Groups: []string{g.group}}).Groups[0]
}

func (g *groupConn) list(states ...string) (names []string) {
	listed := ask[*kmsg.ListGroupsResponse](g.t, g.conn, &kmsg.ListGroupsRequest{Version: min(g.version, 5), StatesFilter: states})
	requireCode(g.t, nil, listed.ErrorCode)
	for _, group := range listed.Groups {
		names = append(names, group.Group)
	}
	return names
}

func (g *groupConn) deleteOffset() int16 {
	deleted := ask[*kmsg.OffsetDeleteResponse](g.t, g.conn, &kmsg.OffsetDeleteRequest{
		Group: g.group, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "orders", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}}},
	})
	if deleted.ErrorCode != 0 {
		return deleted.ErrorCode
	}
	return deleted.Topics[0].Partitions[0].ErrorCode
}

func (g *groupConn) deleteGroup() int16 {
	return ask[*kmsg.DeleteGroupsResponse](g.t, g.conn, &kmsg.DeleteGroupsRequest{Version: min(g.version, 2), Groups: []string{g.group}}).Groups[0].ErrorCode
}

func TestAGroupLivesItsWholeLifeAtEveryVersion(t *testing.T) {
	t.Parallel()
	c, template := startGroupBroker(t)
	for version := range int16(11) {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			g := groupConn{t: t, conn: dial(t, c.Addr()), version: version, topicID: template.topicID, group: t.Name()}
			since := func(first int16, then, before *kerr.Error) *kerr.Error {
				if version >= first {
					return then
				}
				return before
			}
			stored := "0 42 -1 note"
			if version >= 6 {
				stored = "0 42 3 note"
			}

			g.joinAlone()
			requireCode(t, nil, g.heartbeat(1))
			requireCode(t, kerr.IllegalGeneration, g.heartbeat(2))
			requireCode(t, since(1, nil, kerr.UnknownMemberID), g.commit(1, 0, -1), "version 0 cannot name a member")
			requireCode(t, kerr.UnknownTopicOrPartition, g.commit(1, 2, -1))
			requireCode(t, kerr.GroupSubscribedToTopic, g.deleteOffset())
			requireCode(t, kerr.NonEmptyGroup, g.deleteGroup())

			described := g.describe(t)
			require.Equal(t, []string{"Stable", "consumer", "range"}, []string{described.State, described.ProtocolType, described.Protocol})
			require.Equal(t, []kmsg.DescribeGroupsResponseGroupMember{{
				MemberID: g.member, ClientID: "e2e", ClientHost: "/127.0.0.1",
				ProtocolMetadata: g.joinRequest().Protocols[0].Metadata, MemberAssignment: []byte("everything"),
			}}, described.Members)
			require.Equal(t, []string{g.group}, g.list("stable"))
			if version >= 4 {
				require.Empty(t, g.list("Empty"))
			}

			requireCode(t, nil, g.leave())
			requireCode(t, kerr.UnknownMemberID, g.leave())
			requireCode(t, nil, g.commit(-1, 0, -1))
			g.requireOffsets(t, []string{stored, "1 -1 -1 "}, 0, 1)
			if version >= 2 {
				g.requireOffsets(t, []string{stored})
			}
			requireCode(t, nil, g.deleteOffset())
			g.requireOffsets(t, []string{"0 -1 -1 "}, 0)

			requireCode(t, nil, g.deleteGroup())
			requireCode(t, kerr.GroupIDNotFound, g.deleteGroup())
			requireCode(t, kerr.GroupIDNotFound, g.deleteOffset())
			require.Equal(t, "Dead", g.describe(t).State)
			requireCode(t, since(6, kerr.GroupIDNotFound, nil), g.describe(t).ErrorCode)
			if version >= 1 {
				requireCode(t, since(9, kerr.GroupIDNotFound, kerr.IllegalGeneration), g.commit(1, 0, -1))
			}
		})
	}
}

func TestOffsetsOfAnUnknownTopicIDAreRefused(t *testing.T) {
	t.Parallel()
	_, g := startGroupBroker(t)
	g.topicID = [16]byte{1}
	requireCode(t, kerr.UnknownTopicID, g.commit(-1, 0, -1))
	_, err := g.fetch(t, 0)
	require.ErrorIs(t, err, kerr.UnknownTopicID)
	require.Empty(t, g.list())
}

func TestABrokerThatDoesNotCoordinateAGroupSaysSoAtEveryVersion(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	g := groupConn{t: t, conn: dial(t, c.Addr()), topicID: createTopic(t, c, classic, "orders", 1), group: "g"}
	for g.version = range 11 {
		requireCode(t, kerr.NotCoordinator, ask[*kmsg.JoinGroupResponse](t, g.conn, g.joinRequest()).ErrorCode)
		requireCode(t, kerr.NotCoordinator, g.heartbeat(1))
		requireCode(t, kerr.NotCoordinator, g.commit(-1, 0, -1))
		requireCode(t, kerr.NotCoordinator, g.describe(t).ErrorCode)
		requireCode(t, kerr.NotCoordinator, g.deleteGroup())
		_, err := g.fetch(t, 0)
		require.ErrorIs(t, err, kerr.NotCoordinator)
	}
}

func TestAStableGroupOutlivesARestartOfItsBroker(t *testing.T) {
	t.Parallel()
	c, g := startGroupBroker(t)
	g.joinAlone()
	before := g.describe(t)
	c.Restart(1)
	g.connect(c)
	require.Equal(t, before, g.describe(t))
	requireCode(t, nil, g.commit(1, 0, -1))
}

func TestAGroupCarriesOnWhenItsCoordinatorMoves(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), tarntest.Set("offsets.topic.num.partitions", "1"))
	g := groupConn{t: t, version: 10, topicID: createTopic(t, c, classic, "orders", 1), group: "g"}
	findCoordinator := func(brokers ...int) (found int) {
		var conns []*wire.Conn
		for _, id := range brokers {
			conns = append(conns, dial(t, c.BrokerAddr(id)))
		}
		eventually(t, func(t *assert.CollectT) {
			ask[*kmsg.FindCoordinatorResponse](t, conns[0], &kmsg.FindCoordinatorRequest{CoordinatorKey: g.group})
			for i := range conns {
				g.conn, found = conns[i], brokers[i]
				if _, err := g.fetch(t, 0); err == nil {
					return
				}
			}
			t.Errorf("none of the brokers %v coordinates the group", brokers)
		})
		return found
	}
	first := findCoordinator(1, 2, 3)
	g.joinAlone()
	requireCode(t, nil, g.commit(1, 0, -1))
	before := g.describe(t)

	c.Stop(first)
	findCoordinator(first%3+1, (first+1)%3+1)
	require.Equal(t, before, g.describe(t))
	g.requireOffsets(t, []string{"0 42 3 note"})
	requireCode(t, nil, g.commit(1, 0, -1))
}

func TestAJoinThatWaitsThroughAShutdownIsToldToLookElsewhere(t *testing.T) {
	t.Parallel()
	c, g := startGroupBroker(t)
	g.joinAlone()
	second := groupConn{conn: dial(t, c.Addr()), version: 3, group: g.group}
	require.NoError(t, second.conn.Send(second.joinRequest()))
	eventually(t, func(t *assert.CollectT) { require.Equal(t, "PreparingRebalance", g.describe(t).State) })
	c.Stop(1)
	requireCode(t, kerr.NotCoordinator, reply[*kmsg.JoinGroupResponse](t, second.conn, second.joinRequest()).ErrorCode)
}

func TestExpiredOffsetsGoAndTakeTheirGroupWithThem(t *testing.T) {
	t.Parallel()
	c, g := startGroupBroker(t, tarntest.Set("offsets.retention.check.interval.ms", "20"))
	g.version = 4 // The last that can ask for a retention, and so for one shorter than a minute.
	brief := g
	brief.group = "brief"
	requireCode(t, nil, g.commit(-1, 0, 1))
	requireCode(t, nil, brief.commit(-1, 0, 1))
	eventually(t, func(t *assert.CollectT) {
		require.Empty(t, ask[*kmsg.ListGroupsResponse](t, g.conn, &kmsg.ListGroupsRequest{}).Groups)
	})
	requireCode(t, nil, g.commit(-1, 1, -1))

	c.Set(1, "offsets.retention.check.interval.ms", "600000")
	c.Restart(1)
	g.connect(c)
	g.requireOffsets(t, []string{"1 42 -1 note"})
	require.Equal(t, []string{"g"}, g.list())
}
