package groups

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestAGroupLivesItsWholeLifeAtEveryVersion(t *testing.T) {
	t.Parallel()
	c, template := rig.StartGroupBroker(t)
	for version := range int16(11) {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			g := rig.GroupConn{T: t, Conn: rig.Dial(t, c.Addr()), Version: version, TopicID: template.TopicID, Group: t.Name()}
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

			g.JoinAlone()
			rig.RequireCode(t, nil, g.Heartbeat(1))
			rig.RequireCode(t, kerr.IllegalGeneration, g.Heartbeat(2))
			rig.RequireCode(t, since(1, nil, kerr.UnknownMemberID), g.Commit(1, 0, -1), "version 0 cannot name a member")
			rig.RequireCode(t, kerr.UnknownTopicOrPartition, g.Commit(1, 2, -1))
			rig.RequireCode(t, kerr.GroupSubscribedToTopic, g.DeleteOffset())
			rig.RequireCode(t, kerr.NonEmptyGroup, g.DeleteGroup())

			described := g.Describe(t)
			require.Equal(t, []string{"Stable", "consumer", "range"}, []string{described.State, described.ProtocolType, described.Protocol})
			require.Equal(t, []kmsg.DescribeGroupsResponseGroupMember{{
				MemberID: g.Member, ClientID: "e2e", ClientHost: "/127.0.0.1",
				ProtocolMetadata: g.JoinRequest().Protocols[0].Metadata, MemberAssignment: []byte("everything"),
			}}, described.Members)
			require.Equal(t, []string{g.Group}, g.List("stable"))
			if version >= 4 {
				require.Empty(t, g.List("Empty"))
			}

			rig.RequireCode(t, nil, g.Leave())
			rig.RequireCode(t, kerr.UnknownMemberID, g.Leave())
			rig.RequireCode(t, nil, g.Commit(-1, 0, -1))
			g.RequireOffsets(t, []string{stored, "1 -1 -1 "}, 0, 1)
			if version >= 2 {
				g.RequireOffsets(t, []string{stored})
			}
			rig.RequireCode(t, nil, g.DeleteOffset())
			g.RequireOffsets(t, []string{"0 -1 -1 "}, 0)

			rig.RequireCode(t, nil, g.DeleteGroup())
			rig.RequireCode(t, kerr.GroupIDNotFound, g.DeleteGroup())
			rig.RequireCode(t, kerr.GroupIDNotFound, g.DeleteOffset())
			require.Equal(t, "Dead", g.Describe(t).State)
			rig.RequireCode(t, since(6, kerr.GroupIDNotFound, nil), g.Describe(t).ErrorCode)
			if version >= 1 {
				rig.RequireCode(t, since(9, kerr.GroupIDNotFound, kerr.IllegalGeneration), g.Commit(1, 0, -1))
			}
		})
	}
}

func TestOffsetsOfAnUnknownTopicIDAreRefused(t *testing.T) {
	t.Parallel()
	_, g := rig.StartGroupBroker(t)
	g.TopicID = [16]byte{1}
	rig.RequireCode(t, kerr.UnknownTopicID, g.Commit(-1, 0, -1))
	_, err := g.Fetch(t, 0)
	require.ErrorIs(t, err, kerr.UnknownTopicID)
	require.Empty(t, g.List())
}

func TestABrokerThatDoesNotCoordinateAGroupSaysSoAtEveryVersion(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	g := rig.GroupConn{T: t, Conn: rig.Dial(t, c.Addr()), TopicID: rig.CreateTopic(t, c, rig.Classic, "orders", 1), Group: "g"}
	for g.Version = range 11 {
		rig.RequireCode(t, kerr.NotCoordinator, rig.Ask[*kmsg.JoinGroupResponse](t, g.Conn, g.JoinRequest()).ErrorCode)
		rig.RequireCode(t, kerr.NotCoordinator, g.Heartbeat(1))
		rig.RequireCode(t, kerr.NotCoordinator, g.Commit(-1, 0, -1))
		rig.RequireCode(t, kerr.NotCoordinator, g.Describe(t).ErrorCode)
		rig.RequireCode(t, kerr.NotCoordinator, g.DeleteGroup())
		_, err := g.Fetch(t, 0)
		require.ErrorIs(t, err, kerr.NotCoordinator)
	}
}

func TestAStableGroupOutlivesARestartOfItsBroker(t *testing.T) {
	t.Parallel()
	c, g := rig.StartGroupBroker(t)
	g.JoinAlone()
	before := g.Describe(t)
	c.Restart(1)
	g.Connect(c)
	require.Equal(t, before, g.Describe(t))
	rig.RequireCode(t, nil, g.Commit(1, 0, -1))
}

func TestAGroupCarriesOnWhenItsCoordinatorMoves(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), tarntest.Set("offsets.topic.num.partitions", "1"))
	g := rig.GroupConn{T: t, Version: 10, TopicID: rig.CreateTopic(t, c, rig.Classic, "orders", 1), Group: "g"}
	findCoordinator := func(brokers ...int) (found int) {
		var conns []*wire.Conn
		for _, id := range brokers {
			conns = append(conns, rig.Dial(t, c.BrokerAddr(id)))
		}
		rig.Eventually(t, func(t *assert.CollectT) {
			rig.Ask[*kmsg.FindCoordinatorResponse](t, conns[0], &kmsg.FindCoordinatorRequest{CoordinatorKey: g.Group})
			for i := range conns {
				g.Conn, found = conns[i], brokers[i]
				if _, err := g.Fetch(t, 0); err == nil {
					return
				}
			}
			t.Errorf("none of the brokers %v coordinates the group", brokers)
		})
		return found
	}
	first := findCoordinator(1, 2, 3)
	g.JoinAlone()
	rig.RequireCode(t, nil, g.Commit(1, 0, -1))
	before := g.Describe(t)

	c.Stop(first)
	findCoordinator(first%3+1, (first+1)%3+1)
	require.Equal(t, before, g.Describe(t))
	g.RequireOffsets(t, []string{"0 42 3 note"})
	rig.RequireCode(t, nil, g.Commit(1, 0, -1))
}

func TestAJoinThatWaitsThroughAShutdownIsToldToLookElsewhere(t *testing.T) {
	t.Parallel()
	c, g := rig.StartGroupBroker(t)
	g.JoinAlone()
	second := rig.GroupConn{Conn: rig.Dial(t, c.Addr()), Version: 3, Group: g.Group}
	require.NoError(t, second.Conn.Send(second.JoinRequest()))
	rig.Eventually(t, func(t *assert.CollectT) { require.Equal(t, "PreparingRebalance", g.Describe(t).State) })
	c.Stop(1)
	rig.RequireCode(t, kerr.NotCoordinator, rig.Reply[*kmsg.JoinGroupResponse](t, second.Conn, second.JoinRequest()).ErrorCode)
}

func TestExpiredOffsetsGoAndTakeTheirGroupWithThem(t *testing.T) {
	t.Parallel()
	c, g := rig.StartGroupBroker(t, tarntest.Set("offsets.retention.check.interval.ms", "20"))
	g.Version = 4 // The last that can ask for a retention, and so for one shorter than a minute.
	brief := g
	brief.Group = "brief"
	rig.RequireCode(t, nil, g.Commit(-1, 0, 1))
	rig.RequireCode(t, nil, brief.Commit(-1, 0, 1))
	rig.Eventually(t, func(t *assert.CollectT) {
		require.Empty(t, rig.Ask[*kmsg.ListGroupsResponse](t, g.Conn, &kmsg.ListGroupsRequest{}).Groups)
	})
	rig.RequireCode(t, nil, g.Commit(-1, 1, -1))

	c.Set(1, "offsets.retention.check.interval.ms", "600000")
	c.Restart(1)
	g.Connect(c)
	g.RequireOffsets(t, []string{"1 42 -1 note"})
	require.Equal(t, []string{"g"}, g.List())
}
