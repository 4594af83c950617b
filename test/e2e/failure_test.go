package e2e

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

	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestWhenANodeThatLeadsNothingFailsClientsSeeNoError(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := processes(t)
		createTopic(t, c, m, "t", 1, "min.insync.replicas=2")
		leader := int(partitionAt(t, c, 1, "t").Leader)
		partitionAt(t, c, leader, "t")
		conn := dial(t, c.BrokerAddr(leader))
		for i := range int64(40) {
			if i == 20 {
				c.Kill(others(leader)[0])
			}
			produced := produceBatch(t, conn, "t", batchOf(t, nil, fmt.Sprint(i)))
			requireCode(t, nil, produced.ErrorCode)
			require.Equal(t, []string{fmt.Sprint(i)}, decodeValues(t, fetchFrom(t, conn, "t", i).RecordBatches))
		}
	})
}

func TestWhenALeaderFailsNothingIsLostDuplicatedOrReordered(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := processes(t)
		createTopic(t, c, m, "t", 6, "min.insync.replicas=2")
		traffic := startTraffic(t, c, "t", 6)
		for _, victim := range []func() int{
			func() int { return quorumLeader(t, c, 1) },
			func() int { return int(partitionAt(t, c, 1, "t").Leader) },
		} {
			id := victim()
			c.Kill(id)
			traffic.awaitProgress()
			c.Wipe(id)
			c.Restart(id)
			awaitFullISRs(t, c, id)
		}
		traffic.finish()
		if m == classic {
			awaitIdenticalReplicas(t, c, "t", 1, 2, 3)
		}
	})
}

func awaitFullISRs(t *testing.T, c *tarntest.Cluster, asked int) {
	t.Helper()
	conn := dial(t, c.BrokerAddr(asked))
	eventually(t, func(t *assert.CollectT) {
		for _, p := range describeTopic(t, conn, "t").Partitions {
			require.ElementsMatch(t, p.Replicas, p.ISR)
		}
	})
}

func TestWhenALeaderGoesSilentAnotherTakesOver(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := processes(t)
		createTopic(t, c, m, "t", 6, "min.insync.replicas=2")
		traffic, silent := startTraffic(t, c, "t", 6), quorumLeader(t, c, 1)
		c.Pause(silent)
		traffic.awaitProgress()
		c.Resume(silent)
		eventually(t, func(t *assert.CollectT) {
			require.EqualValues(t, 3, metric(t, c, others(silent)[0], "tarn_live_brokers"))
		})
		awaitFullISRs(t, c, others(silent)[0])
		traffic.finish()
	})
}

func TestARollingRestartUnderLoadFailsNoSend(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := processes(t)
		createTopic(t, c, m, "t", 6, "min.insync.replicas=2")
		traffic := startTraffic(t, c, "t", 6)
		for id := 1; id <= 3; id++ {
			c.Restart(id)
			awaitFullISRs(t, c, id)
			traffic.awaitProgress()
		}
		traffic.finish()
	})
}

// strand leaves topic "t" with broker 2 alive but behind, and broker 1, which has the record
// "late" too, dead.
func strand(t *testing.T, configs ...string) *tarntest.Cluster {
	t.Parallel()
	c := processes(t, tarntest.Controllers(1))
	createOn(t, c, "t", []int32{1, 2}, configs...)
	requireCode(t, nil, writeAt(t, c, 1, "t", -1, "early"))
	c.Kill(2)
	requireCode(t, nil, writeAt(t, c, 1, "t", -1, "late"))
	c.Kill(1)
	awaitState(t, c, 3, "t", -1)
	c.Restart(2)
	return c
}

func TestWithNoInSyncReplicaAliveAPartitionWaitsForOne(t *testing.T) {
	c := strand(t)
	createOn(t, c, "other", []int32{2, 3})
	requireCode(t, nil, writeAt(t, c, 2, "other", -1, "other partitions carry on"))
	requireCode(t, kerr.LeaderNotAvailable, partitionAt(t, c, 2, "t").ErrorCode)
	requireCode(t, kerr.NotLeaderForPartition, writeAt(t, c, 2, "t", -1, "refused"))
	requireCode(t, kerr.NotLeaderForPartition, fetchFrom(t, dial(t, c.BrokerAddr(2)), "t", 0).ErrorCode)

	c.Restart(1)
	awaitState(t, c, 3, "t", 1, 1, 2)
	awaitValues(t, c, 1, "t", "early", "late")
}

func TestAnUncleanElectionIsLoggedAndCountedAndTheOldLeaderTruncates(t *testing.T) {
	c := strand(t, "unclean.leader.election.enable=true")
	awaitState(t, c, 2, "t", 2, 2)
	requireCode(t, nil, writeAt(t, c, 2, "t", -1, "after"))
	require.EqualValues(t, 1, metric(t, c, 2, "tarn_unclean_leader_elections_total"))
	require.Contains(t, c.Log(4), "unclean leader election")

	c.Restart(1)
	awaitState(t, c, 2, "t", 2, 1, 2)
	awaitIdenticalReplicas(t, c, "t", 1, 2)
	awaitValues(t, c, 1, "t", "early", "after")
}

func TestAWipedReplicaIsNeverElected(t *testing.T) {
	c := strand(t)
	c.Wipe(1)
	for range 2 { // Nor does the empty log that it makes count at its next start.
		c.Restart(1)
		require.EqualValues(t, -1, partitionAt(t, c, 1, "t").Leader)
	}
}

func TestAfterAllReplicasCrashTheLongestLogLeads(t *testing.T) {
	t.Parallel()
	for spared := 1; spared <= 3; spared++ {
		t.Run(fmt.Sprint("only broker ", spared, " keeps its tail"), func(t *testing.T) {
			t.Parallel()
			c := processes(t)
			createOn(t, c, "t", []int32{1, 2, 3})
			requireCode(t, nil, writeAt(t, c, 1, "t", -1, "acknowledged"))
			c.Kill(1, 2, 3)
			for _, id := range others(spared) {
				require.NoError(t, os.Truncate(firstSegment(c, id, "t"), 0))
			}
			c.Restart(others(spared)...)
			awaitState(t, c, others(spared)[0], "t", -1)
			c.Restart(spared)
			awaitState(t, c, spared, "t", int32(spared), 1, 2, 3)
			awaitValues(t, c, spared, "t", "acknowledged")
			awaitIdenticalReplicas(t, c, "t", 1, 2, 3)
		})
	}
}

func TestBelowMinISRNothingIsCommittedAndDroppedReplicasStayEligible(t *testing.T) {
	t.Parallel()
	c := processes(t, tarntest.Controllers(1))
	createOn(t, c, "t", []int32{1, 2}, "min.insync.replicas=2")
	requireCode(t, nil, writeAt(t, c, 1, "t", -1, "committed"))
	c.Stop(2)
	awaitState(t, c, 1, "t", 1, 1)
	requireCode(t, kerr.NotEnoughReplicas, writeAt(t, c, 1, "t", -1, "refused"))
	requireCode(t, nil, writeAt(t, c, 1, "t", 1, "only on the leader"))
	require.EqualValues(t, 1, locate(t, dial(t, c.BrokerAddr(1)), "t", -1).Offset)

	c.Kill(1)
	c.Restart(2)
	awaitState(t, c, 2, "t", 2, 2)
	c.Restart(1)
	awaitState(t, c, 2, "t", 2, 1, 2)
	awaitIdenticalReplicas(t, c, "t", 1, 2)
	awaitValues(t, c, 2, "t", "committed")
}

func TestADeposedLeaderThatWakesAcknowledgesNothingThatIsLost(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := processes(t)
		deposed := quorumLeader(t, c, 1)
		if rest := others(deposed); m == classic {
			createOn(t, c, "t", []int32{int32(deposed), int32(rest[0]), int32(rest[1])})
		} else {
			createTopic(t, c, m, "t", 1)
			partitionAt(t, c, deposed, "t")
		}
		requireCode(t, nil, writeAt(t, c, deposed, "t", -1, "before"))
		conn := dial(t, c.BrokerAddr(deposed))
		c.Pause(deposed)
		var successor int
		eventually(t, func(t *assert.CollectT) {
			require.EqualValues(t, 2, metric(t, c, others(deposed)[0], "tarn_live_brokers"))
			successor = int(partitionAt(t, c, others(deposed)[0], "t").Leader)
			require.EqualValues(t, successor, partitionAt(t, c, successor, "t").Leader)
		})
		requireCode(t, nil, writeAt(t, c, successor, "t", -1, "meanwhile"))

		acknowledged := []string{"before", "meanwhile"}
		requests := []kmsg.Request{produceRequest("t", 0, batchOf(t, nil, "acks=1")), produceRequest("t", 0, batchOf(t, nil, "acks=-1"))}
		requests[0].(*kmsg.ProduceRequest).Acks = 1
		require.NoError(t, conn.Send(requests...))
		c.Resume(deposed)
		for _, request := range requests {
			if reply[*kmsg.ProduceResponse](t, conn, request).Topics[0].Partitions[0].ErrorCode == 0 {
				acknowledged = append(acknowledged, fmt.Sprint("acks=", request.(*kmsg.ProduceRequest).Acks))
			}
		}
		awaitFullISRs(t, c, successor)
		eventually(t, func(t *assert.CollectT) { require.EqualValues(t, 3, metric(t, c, successor, "tarn_live_brokers")) })
		requireCode(t, nil, writeAt(t, c, successor, "t", -1, "last"))
		require.Subset(t, decodeValues(t, fetchFrom(t, dial(t, c.BrokerAddr(successor)), "t", 0).RecordBatches), acknowledged)
		if m == classic {
			awaitIdenticalReplicas(t, c, "t", 1, 2, 3)
		}
	})
}

func TestAVoterWipedWhileAnotherIsCutOffLosesNoMetadata(t *testing.T) {
	t.Parallel()
	c := processes(t)
	leader := quorumLeader(t, c, 1)
	wiped, stale := others(leader)[0], others(leader)[1]
	c.Kill(stale)
	createOn(t, c, "known-to-two", []int32{int32(leader)})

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
		partitionAt(t, c, id, "known-to-two")
	}
}

func TestWithoutAQuorumHealthyClassicPartitionsKeepServing(t *testing.T) {
	t.Parallel()
	// A compaction's proposal from the outage could time out just after it, and fail the write behind it.
	c := processes(t, tarntest.Controllers(1), noCompaction)
	createOn(t, c, "t", []int32{1, 2, 3})
	createTopic(t, c, diskless, "diskless", 1)
	for id := 1; id <= 3; id++ {
		partitionAt(t, c, id, "diskless")
	}
	requireCode(t, nil, writeAt(t, c, 1, "diskless", -1, "stored"))
	tailing, parked := dial(t, c.BrokerAddr(1)), fetchRequest("diskless", 1)
	parked.MaxWaitMillis = 600_000
	require.NoError(t, tailing.Send(parked))
	c.Kill(4)
	requireCode(t, kerr.KafkaStorageError, reply[*kmsg.FetchResponse](t, tailing, parked).Topics[0].Partitions[0].ErrorCode)
	require.False(t, isReady(c, 1))
	awaitValues(t, c, 1, "diskless", "stored")

	listed := ask[*kmsg.ListOffsetsResponse](t, dial(t, c.BrokerAddr(1)), listOffsetsRequest("diskless", -1))
	requireCode(t, kerr.KafkaStorageError, listed.Topics[0].Partitions[0].ErrorCode)
	requireCode(t, nil, writeAt(t, c, 1, "t", -1, "all"))
	requireCode(t, nil, writeAt(t, c, 1, "t", 1, "one"))
	awaitValues(t, c, 1, "t", "all", "one")
	// An idempotent producer that starts now needs an id.
	produceValues(t, client(t, c), "t", "idempotent")

	c.Restart(4)
	eventually(t, func(t *assert.CollectT) { require.True(t, isReady(c, 2)) })
	requireCode(t, nil, writeAt(t, c, 2, "diskless", -1, "again"))
	awaitState(t, c, 1, "t", 1, 1, 2, 3)
}

func TestWithoutAQuorumNoChangeIsJudgedByWhatABrokerRemembers(t *testing.T) {
	t.Parallel()
	c := processes(t, tarntest.Brokers(1), tarntest.Controllers(1))
	createTopic(t, c, classic, "known", 1)
	c.Kill(2)
	eventually(t, func(t *assert.CollectT) { require.False(t, isReady(c, 1)) })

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
		conns[request] = dial(t, c.BrokerAddr(1))
		require.NoError(t, conns[request].Send(request))
	}
	requireCode(t, kerr.RequestTimedOut, reply[*kmsg.DeleteTopicsResponse](t, conns[deletion], deletion).Topics[0].ErrorCode)
	requireCode(t, kerr.RequestTimedOut, reply[*kmsg.CreateTopicsResponse](t, conns[creation], creation).Topics[0].ErrorCode)
	requireCode(t, kerr.RequestTimedOut, reply[*kmsg.CreatePartitionsResponse](t, conns[growth], growth).Topics[0].ErrorCode)
	requireCode(t, kerr.RequestTimedOut, reply[*kmsg.ElectLeadersResponse](t, conns[election], election).Topics[0].Partitions[0].ErrorCode)
	requireCode(t, kerr.RequestTimedOut, reply[*kmsg.AlterPartitionAssignmentsResponse](t, conns[move], move).Topics[0].Partitions[0].ErrorCode)
}

func TestAGroupKeepsItsOffsetsWhenItsCoordinatorFails(t *testing.T) {
	t.Parallel()
	c := processes(t)
	createTopic(t, c, classic, "t", 1)
	produceValues(t, client(t, c), "t", "read", "unread")
	member := client(t, c, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit())
	require.NoError(t, member.CommitRecords(patient(t), member.PollRecords(patient(t), 1).Records()...))
	member.Close()

	coordinator := int(admin(t, c).FindGroupCoordinators(patient(t), "g")["g"].NodeID)
	c.Kill(coordinator)
	// Until a broker has heard of the failure it names the dead one, and franz-go reports that it cannot connect.
	for _, id := range others(coordinator) {
		conn, request := dial(t, c.BrokerAddr(id)), &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: "g"}
		eventually(t, func(t *assert.CollectT) {
			found := ask[*kmsg.FindCoordinatorResponse](t, conn, request)
			requireCode(t, nil, found.ErrorCode)
			require.NotEqualValues(t, coordinator, found.NodeID)
		})
	}
	require.Equal(t, []string{"unread"}, valuesOf(consumeRecords(t, c, "t", 1, kgo.ConsumerGroup("g"))))
}
