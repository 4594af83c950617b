package admin

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// awaitQuorumMembers waits until the voters and observers are as in "[1 2] [3]".
func awaitQuorumMembers(t *testing.T, conn *wire.Conn, want string) {
	t.Helper()
	ids := func(states []kmsg.DescribeQuorumResponseTopicPartitionReplicaState) (ids []int32) {
		for _, state := range states {
			ids = append(ids, state.ReplicaID)
		}
		return ids
	}
	rig.Eventually(t, func(t *assert.CollectT) {
		response := rig.Ask[*kmsg.DescribeQuorumResponse](t, conn, rig.AdminQuorum("__cluster_metadata"))
		rig.RequireCode(t, nil, response.ErrorCode)
		log := response.Topics[0].Partitions[0]
		require.Equal(t, want, fmt.Sprint(ids(log.CurrentVoters), ids(log.Observers)))
	})
}

func TestAnyBrokerDescribesTheQuorumAtEveryVersion(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(4))
	conn := rig.Dial(t, c.BrokerAddr(4))
	awaitQuorumMembers(t, conn, "[1 2 3] [4]")
	adminVersions(t, conn, kmsg.DescribeQuorum, 2, func(version int16) {
		rig.Eventually(t, func(t *assert.CollectT) {
			response := rig.Ask[*kmsg.DescribeQuorumResponse](t, conn, withVersion(version, rig.AdminQuorum("__cluster_metadata")))
			rig.RequireCode(t, nil, response.ErrorCode)
			log := response.Topics[0].Partitions[0]
			require.EqualValues(t, rig.Metric(t, c, 4, "tarn_raft_leader "), log.LeaderID)
			require.Positive(t, log.HighWatermark)
			for _, member := range append(log.CurrentVoters, log.Observers...) {
				require.Equal(t, log.HighWatermark, member.LogEndOffset)
				require.Equal(t, version >= 1, member.LastFetchTimestamp > 0 && member.LastCaughtUpTimestamp > 0)
			}
			require.Equal(t, version >= 2, len(response.Nodes) == 3)
			for _, node := range response.Nodes {
				require.Equal(t, c.ControllerAddr(int(node.NodeID)), fmt.Sprint(node.Listeners[0].Host, ":", node.Listeners[0].Port))
			}
		})
	})
}

func TestVotersAreRemovedAndAddedAtEveryVersion(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(4))
	conn := rig.Dial(t, c.BrokerAddr(4))
	port := func(id int) uint16 { return netip.MustParseAddrPort(c.ControllerAddr(id)).Port() }
	rig.RequireCode(t, kerr.InvalidRequest, rig.AdminCode(t, conn, adminAddVoter(4, port(1))), "a broker alone cannot vote")

	adminVersions(t, conn, kmsg.AddRaftVoter, 1, func(version int16) {
		leader := rig.QuorumLeader(t, c, 4)
		rig.AdminDo(t, conn, &kmsg.RemoveRaftVoterRequest{VoterID: int32(leader)})
		awaitQuorumMembers(t, conn, fmt.Sprint(rig.Others(leader), []int{leader, 4}))
		rig.AdminDo(t, conn, rig.AdminCreate(fmt.Sprint("t", version), 1, 1))
		rig.AdminDo(t, conn, withVersion(version, adminAddVoter(int32(leader), port(leader))))
		awaitQuorumMembers(t, conn, "[1 2 3] [4]")
	})
	c.Stop(rig.QuorumLeader(t, c, 4)) // The majority that is left includes a voter that was added.
	rig.AdminDo(t, conn, rig.AdminCreate("after", 1, 1))
}

func TestTheOnlyVoterCannotBeRemoved(t *testing.T) {
	t.Parallel()
	conn := rig.Dial(t, tarntest.Start(t).Addr())
	rig.RequireCode(t, kerr.InvalidRequest, rig.AdminCode(t, conn, &kmsg.RemoveRaftVoterRequest{VoterID: 1}))
	awaitQuorumMembers(t, conn, "[1] []")
}

func TestAnUnregisteredBrokerIsForgottenUntilItStartsAgain(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(4))
	rig.CreateOn(t, c, "t", []int32{1, 4})
	conn := rig.Dial(t, c.BrokerAddr(1))
	registered := func() (ids []int32) {
		request := &kmsg.DescribeClusterRequest{Version: 2, EndpointType: 1, IncludeFencedBrokers: true}
		for _, broker := range rig.Ask[*kmsg.DescribeClusterResponse](t, conn, request).Brokers {
			ids = append(ids, broker.NodeID)
		}
		return ids
	}
	c.Stop(4)
	require.Equal(t, []int32{1, 2, 3, 4}, registered())
	rig.AdminDo(t, conn, &kmsg.UnregisterBrokerRequest{BrokerID: 4})
	require.Equal(t, []int32{1, 2, 3}, registered())
	awaitQuorumMembers(t, conn, "[1 2 3] []")
	rig.RequireCode(t, kerr.BrokerIDNotRegistered, rig.AdminCode(t, conn, &kmsg.UnregisterBrokerRequest{BrokerID: 4}))
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "while it is away"))

	c.Restart(4)
	awaitQuorumMembers(t, conn, "[1 2 3] [4]")
	rig.AwaitState(t, c, 1, "t", 1, 1, 4)

	c.Stop(3)
	rig.AdminDo(t, conn, &kmsg.UnregisterBrokerRequest{BrokerID: 3})
	require.Equal(t, []int32{1, 2, 4}, registered())
	awaitQuorumMembers(t, conn, "[1 2 3] [4]") // Its vote is a separate matter.
}
