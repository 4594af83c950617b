package failures

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestWhenANodeThatLeadsNothingFailsClientsSeeNoError(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.Processes(t)
		rig.CreateTopic(t, c, m, "t", 1, "min.insync.replicas=2")
		leader := int(rig.PartitionAt(t, c, 1, "t").Leader)
		rig.PartitionAt(t, c, leader, "t")
		conn := rig.Dial(t, c.BrokerAddr(leader))
		for i := range int64(40) {
			if i == 20 {
				c.Kill(rig.Others(leader)[0])
			}
			produced := rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, fmt.Sprint(i)))
			rig.RequireCode(t, nil, produced.ErrorCode)
			require.Equal(t, []string{fmt.Sprint(i)}, rig.DecodeValues(t, rig.FetchFrom(t, conn, "t", i).RecordBatches))
		}
	})
}

func TestWhenALeaderFailsNothingIsLostDuplicatedOrReordered(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.Processes(t)
		rig.CreateTopic(t, c, m, "t", 6, "min.insync.replicas=2")
		traffic := rig.StartTraffic(t, c, "t", 6)
		for _, victim := range []func() int{
			func() int { return rig.QuorumLeader(t, c, 1) },
			func() int { return int(rig.PartitionAt(t, c, 1, "t").Leader) },
		} {
			id := victim()
			c.Kill(id)
			traffic.AwaitProgress()
			c.Wipe(id)
			c.Restart(id)
			awaitFullISRs(t, c, id)
		}
		traffic.Finish()
		if m == rig.Classic {
			rig.AwaitIdenticalReplicas(t, c, "t", 1, 2, 3)
		}
	})
}

func awaitFullISRs(t *testing.T, c *tarntest.Cluster, asked int) {
	t.Helper()
	conn := rig.Dial(t, c.BrokerAddr(asked))
	rig.Eventually(t, func(t *assert.CollectT) {
		for _, p := range rig.DescribeTopic(t, conn, "t").Partitions {
			require.ElementsMatch(t, p.Replicas, p.ISR)
		}
	})
}

func TestWhenALeaderGoesSilentAnotherTakesOver(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.Processes(t)
		rig.CreateTopic(t, c, m, "t", 6, "min.insync.replicas=2")
		traffic, silent := rig.StartTraffic(t, c, "t", 6), rig.QuorumLeader(t, c, 1)
		c.Pause(silent)
		traffic.AwaitProgress()
		c.Resume(silent)
		rig.Eventually(t, func(t *assert.CollectT) {
			require.EqualValues(t, 3, rig.Metric(t, c, rig.Others(silent)[0], "tarn_live_brokers"))
		})
		awaitFullISRs(t, c, rig.Others(silent)[0])
		traffic.Finish()
	})
}

func TestARollingRestartUnderLoadFailsNoSend(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.Processes(t)
		rig.CreateTopic(t, c, m, "t", 6, "min.insync.replicas=2")
		traffic := rig.StartTraffic(t, c, "t", 6)
		for id := 1; id <= 3; id++ {
			c.Restart(id)
			awaitFullISRs(t, c, id)
			traffic.AwaitProgress()
		}
		traffic.Finish()
	})
}

// strand leaves topic "t" with broker 2 alive but behind, and broker 1, which has the record
// "late" too, dead.
func strand(t *testing.T, configs ...string) *tarntest.Cluster {
	t.Parallel()
	c := rig.Processes(t, tarntest.Controllers(1))
	rig.CreateOn(t, c, "t", []int32{1, 2}, configs...)
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "early"))
	c.Kill(2)
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "late"))
	c.Kill(1)
	rig.AwaitState(t, c, 3, "t", -1)
	c.Restart(2)
	return c
}

func TestWithNoInSyncReplicaAliveAPartitionWaitsForOne(t *testing.T) {
	c := strand(t)
	rig.CreateOn(t, c, "other", []int32{2, 3})
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 2, "other", -1, "other partitions carry on"))
	rig.RequireCode(t, kerr.LeaderNotAvailable, rig.PartitionAt(t, c, 2, "t").ErrorCode)
	rig.RequireCode(t, kerr.NotLeaderForPartition, rig.WriteAt(t, c, 2, "t", -1, "refused"))
	rig.RequireCode(t, kerr.NotLeaderForPartition, rig.FetchFrom(t, rig.Dial(t, c.BrokerAddr(2)), "t", 0).ErrorCode)

	c.Restart(1)
	rig.AwaitState(t, c, 3, "t", 1, 1, 2)
	rig.AwaitValues(t, c, 1, "t", "early", "late")
}

func TestAnUncleanElectionIsLoggedAndCountedAndTheOldLeaderTruncates(t *testing.T) {
	c := strand(t, "unclean.leader.election.enable=true")
	rig.AwaitState(t, c, 2, "t", 2, 2)
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 2, "t", -1, "after"))
	require.EqualValues(t, 1, rig.Metric(t, c, 2, "tarn_unclean_leader_elections_total"))
	require.Contains(t, c.Log(4), "unclean leader election")

	c.Restart(1)
	rig.AwaitState(t, c, 2, "t", 2, 1, 2)
	rig.AwaitIdenticalReplicas(t, c, "t", 1, 2)
	rig.AwaitValues(t, c, 1, "t", "early", "after")
}

func TestAWipedReplicaIsNeverElected(t *testing.T) {
	c := strand(t)
	c.Wipe(1)
	for range 2 { // Nor does the empty log that it makes count at its next start.
		c.Restart(1)
		require.EqualValues(t, -1, rig.PartitionAt(t, c, 1, "t").Leader)
	}
}

func TestAfterAllReplicasCrashTheLongestLogLeads(t *testing.T) {
	t.Parallel()
	for spared := 1; spared <= 3; spared++ {
		t.Run(fmt.Sprint("only broker ", spared, " keeps its tail"), func(t *testing.T) {
			t.Parallel()
			c := rig.Processes(t)
			rig.CreateOn(t, c, "t", []int32{1, 2, 3})
			rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "acknowledged"))
			c.Kill(1, 2, 3)
			for _, id := range rig.Others(spared) {
				require.NoError(t, os.Truncate(rig.FirstSegment(c, id, "t"), 0))
			}
			c.Restart(rig.Others(spared)...)
			rig.AwaitState(t, c, rig.Others(spared)[0], "t", -1)
			c.Restart(spared)
			rig.AwaitState(t, c, spared, "t", int32(spared), 1, 2, 3)
			rig.AwaitValues(t, c, spared, "t", "acknowledged")
			rig.AwaitIdenticalReplicas(t, c, "t", 1, 2, 3)
		})
	}
}

func TestBelowMinISRNothingIsCommittedAndDroppedReplicasStayEligible(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t, tarntest.Controllers(1))
	rig.CreateOn(t, c, "t", []int32{1, 2}, "min.insync.replicas=2")
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "committed"))
	c.Stop(2)
	rig.AwaitState(t, c, 1, "t", 1, 1)
	rig.RequireCode(t, kerr.NotEnoughReplicas, rig.WriteAt(t, c, 1, "t", -1, "refused"))
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", 1, "only on the leader"))
	require.EqualValues(t, 1, rig.Locate(t, rig.Dial(t, c.BrokerAddr(1)), "t", -1).Offset)

	c.Kill(1)
	c.Restart(2)
	rig.AwaitState(t, c, 2, "t", 2, 2)
	c.Restart(1)
	rig.AwaitState(t, c, 2, "t", 2, 1, 2)
	rig.AwaitIdenticalReplicas(t, c, "t", 1, 2)
	rig.AwaitValues(t, c, 2, "t", "committed")
}

func TestADeposedLeaderThatWakesAcknowledgesNothingThatIsLost(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.Processes(t)
		deposed := rig.QuorumLeader(t, c, 1)
		if rest := rig.Others(deposed); m == rig.Classic {
			rig.CreateOn(t, c, "t", []int32{int32(deposed), int32(rest[0]), int32(rest[1])})
		} else {
			rig.CreateTopic(t, c, m, "t", 1)
			rig.PartitionAt(t, c, deposed, "t")
		}
		rig.RequireCode(t, nil, rig.WriteAt(t, c, deposed, "t", -1, "before"))
		conn := rig.Dial(t, c.BrokerAddr(deposed))
		c.Pause(deposed)
		var successor int
		rig.Eventually(t, func(t *assert.CollectT) {
			require.EqualValues(t, 2, rig.Metric(t, c, rig.Others(deposed)[0], "tarn_live_brokers"))
			successor = int(rig.PartitionAt(t, c, rig.Others(deposed)[0], "t").Leader)
			require.EqualValues(t, successor, rig.PartitionAt(t, c, successor, "t").Leader)
		})
		rig.RequireCode(t, nil, rig.WriteAt(t, c, successor, "t", -1, "meanwhile"))

		acknowledged := []string{"before", "meanwhile"}
		requests := []kmsg.Request{rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "acks=1")), rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "acks=-1"))}
		requests[0].(*kmsg.ProduceRequest).Acks = 1
		require.NoError(t, conn.Send(requests...))
		c.Resume(deposed)
		for _, request := range requests {
			if rig.Reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode == 0 {
				acknowledged = append(acknowledged, fmt.Sprint("acks=", request.(*kmsg.ProduceRequest).Acks))
			}
		}
		awaitFullISRs(t, c, successor)
		rig.Eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 3, rig.Metric(t, c, successor, "tarn_live_brokers")) })
		rig.RequireCode(t, nil, rig.WriteAt(t, c, successor, "t", -1, "last"))
		require.Subset(t, rig.DecodeValues(t, rig.FetchFrom(t, rig.Dial(t, c.BrokerAddr(successor)), "t", 0).RecordBatches), acknowledged)
		if m == rig.Classic {
			rig.AwaitIdenticalReplicas(t, c, "t", 1, 2, 3)
		}
	})
}

func TestAVoterWipedWhileAnotherIsCutOffLosesNoMetadata(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t)
	leader := rig.QuorumLeader(t, c, 1)
	wiped, stale := rig.Others(leader)[0], rig.Others(leader)[1]
	c.Kill(stale)
	rig.CreateOn(t, c, "known-to-two", []int32{int32(leader)})

	// The only whole copy falls silent. The two others would make a majority that lacks the topic.
	c.Pause(leader)
	c.Kill(wiped)
	c.Wipe(wiped)
	c.Launch(wiped, stale)
	require.Never(t, func() bool {
		return slices.ContainsFunc([]int{wiped, stale}, func(id int) bool { return isReady(c, id) })
	}, 4*electionTimeout, electionTimeout/10)

	c.Resume(leader)
	c.AwaitReady(wiped, stale)
	for id := 1; id <= 3; id++ {
		rig.PartitionAt(t, c, id, "known-to-two")
	}
}

func TestWithoutAQuorumHealthyClassicPartitionsKeepServing(t *testing.T) {
	t.Parallel()
	// A compaction's proposal from the outage could time out just after it, and fail the write behind it.
	c := rig.Processes(t, tarntest.Controllers(1), rig.NoCompaction)
	rig.CreateOn(t, c, "t", []int32{1, 2, 3})
	rig.CreateTopic(t, c, rig.Diskless, "diskless", 1)
	for id := 1; id <= 3; id++ {
		rig.PartitionAt(t, c, id, "diskless")
	}
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "diskless", -1, "stored"))
	tailing, parked := rig.Dial(t, c.BrokerAddr(1)), rig.FetchRequest("diskless", 1)
	parked.MaxWaitMillis = 600_000
	require.NoError(t, tailing.Send(parked))
	c.Kill(4)
	rig.RequireCode(t, kerr.KafkaStorageError, rig.Reply[*kmsg.FetchResponse](t, tailing, parked).Topics[0].Partitions[0].ErrorCode)
	require.False(t, isReady(c, 1))
	rig.AwaitValues(t, c, 1, "diskless", "stored")

	listed := rig.Ask[*kmsg.ListOffsetsResponse](t, rig.Dial(t, c.BrokerAddr(1)), rig.ListOffsetsRequest("diskless", -1))
	rig.RequireCode(t, kerr.KafkaStorageError, listed.Topics[0].Partitions[0].ErrorCode)
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "all"))
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", 1, "one"))
	rig.AwaitValues(t, c, 1, "t", "all", "one")
	// An idempotent producer that starts now needs an id.
	rig.ProduceValues(t, rig.Client(t, c), "t", "idempotent")

	c.Restart(4)
	rig.Eventually(t, func(t *assert.CollectT) { require.True(t, isReady(c, 2)) })
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 2, "diskless", -1, "again"))
	rig.AwaitState(t, c, 1, "t", 1, 1, 2, 3)
}

func TestWithoutAQuorumNoChangeIsJudgedByWhatABrokerRemembers(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t, tarntest.Brokers(1), tarntest.Controllers(1))
	rig.CreateTopic(t, c, rig.Classic, "known", 1)
	c.Kill(2)
	rig.Eventually(t, func(t *assert.CollectT) { require.False(t, isReady(c, 1)) })

	// For all that the broker can tell, "known" has been deleted and "news" created.
	deletion := &kmsg.DeleteTopicsRequest{Version: 6, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: [16]byte{1}}}}
	creation := &kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: "known", NumPartitions: 1, ReplicationFactor: 1}}}
	growth := &kmsg.CreatePartitionsRequest{Version: 3, Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "news", Count: 2}}}
	election := &kmsg.ElectLeadersRequest{Version: 2, Topics: []kmsg.ElectLeadersRequestTopic{{Topic: "news", Partitions: []int32{0}}}}
	move := &kmsg.AlterPartitionAssignmentsRequest{Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: "news", Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{}}},
	}}
	conns := map[kmsg.Request]*wire.Conn{}
	for _, request := range []kmsg.Request{deletion, creation, growth, election, move} {
		conns[request] = rig.Dial(t, c.BrokerAddr(1))
		require.NoError(t, conns[request].Send(request))
	}
	rig.RequireCode(t, kerr.RequestTimedOut, rig.Reply[*kmsg.DeleteTopicsResponse](t, conns[deletion], deletion).Topics[0].ErrorCode)
	rig.RequireCode(t, kerr.RequestTimedOut, rig.Reply[*kmsg.CreateTopicsResponse](t, conns[creation], creation).Topics[0].ErrorCode)
	rig.RequireCode(t, kerr.RequestTimedOut, rig.Reply[*kmsg.CreatePartitionsResponse](t, conns[growth], growth).Topics[0].ErrorCode)
	rig.RequireCode(t, kerr.RequestTimedOut, rig.Reply[*kmsg.ElectLeadersResponse](t, conns[election], election).Topics[0].Partitions[0].ErrorCode)
	rig.RequireCode(t, kerr.RequestTimedOut, rig.Reply[*kmsg.AlterPartitionAssignmentsResponse](t, conns[move], move).Topics[0].Partitions[0].ErrorCode)
}

func TestAGroupKeepsItsOffsetsWhenItsCoordinatorFails(t *testing.T) {
	t.Parallel()
	c := rig.Processes(t)
	rig.CreateTopic(t, c, rig.Classic, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "read", "unread")
	member := rig.Client(t, c, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit())
	require.NoError(t, member.CommitRecords(rig.Patient(t), member.PollRecords(rig.Patient(t), 1).Records()...))
	member.Close()

	coordinator := int(rig.Admin(t, c).FindGroupCoordinators(rig.Patient(t), "g")["g"].NodeID)
	c.Kill(coordinator)
	// Until a broker has heard of the failure it names the dead one, and franz-go reports that it cannot connect.
	for _, id := range rig.Others(coordinator) {
		conn, request := rig.Dial(t, c.BrokerAddr(id)), &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "g"}
		rig.Eventually(t, func(t *assert.CollectT) {
			found := rig.Ask[*kmsg.FindCoordinatorResponse](t, conn, request)
			rig.RequireCode(t, nil, found.ErrorCode)
			require.NotEqualValues(t, coordinator, found.NodeID)
		})
	}
	require.Equal(t, []string{"unread"}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 1, kgo.ConsumerGroup("g"))))
}
