package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// backlogBatches of 512 KiB are more than a throttle lets through in its first step.
const backlogBatches = 12

func writeBacklog(t *testing.T, c *tarntest.Cluster, id int, topic string) {
	for i := range backlogBatches {
		requireCode(t, nil, writeAt(t, c, id, topic, -1, fmt.Sprint(i, strings.Repeat("x", 512<<10))))
	}
}

func requireBacklog(t *testing.T, c *tarntest.Cluster, topic string) {
	for i, value := range valuesOf(consumeRecords(t, c, topic, backlogBatches)) {
		require.True(t, value == fmt.Sprint(i, strings.Repeat("x", 512<<10)), "record %d differs", i)
	}
}

// reassignments lists those under way, each as "topic replicas adding removing".
func reassignments(t require.TestingT, conn *wire.Conn, topics ...kmsg.ListPartitionReassignmentsRequestTopic) (lines []string) {
	for _, topic := range ask[*kmsg.ListPartitionReassignmentsResponse](t, conn, &kmsg.ListPartitionReassignmentsRequest{Topics: topics}).Topics {
		for _, p := range topic.Partitions {
			lines = append(lines, fmt.Sprint(topic.Topic, " ", p.Replicas, p.AddingReplicas, p.RemovingReplicas))
		}
	}
	return lines
}

// storedCopies lists where a broker keeps partition 0 of a topic.
func storedCopies(t require.TestingT, conn *wire.Conn, topic string) (copies []string) {
	request := &kmsg.DescribeLogDirsRequest{Version: 5, Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
	for _, dir := range ask[*kmsg.DescribeLogDirsResponse](t, conn, request).Dirs {
		for _, stored := range dir.Topics {
			if stored.Partitions[0].IsFuture {
				dir.Dir += " (future)"
			}
			copies = append(copies, dir.Dir)
		}
	}
	return copies
}

func TestAPreferredElectionRestoresLeadersAtEveryVersion(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	createOn(t, c, "t", []int32{1, 2})
	createOn(t, c, "balanced", []int32{3})
	conn, load := dial(t, c.BrokerAddr(3)), startTraffic(t, c, "t", 1)
	order := []int32{1, 2}
	adminVersions(t, conn, kmsg.ElectLeaders, 2, func(version int16) {
		order = []int32{order[1], order[0]}
		adminDo(t, conn, adminReassign("t", order))
		awaitState(t, c, 3, "t", order[1], 1, 2)
		request := withVersion(version, adminElect("t", 0))
		if version == 2 {
			request.Topics = nil // All, and those that need no election go unmentioned.
		}
		adminDo(t, conn, request)
		require.Equal(t, order[0], partitionAt(t, c, 3, "t").Leader)
		load.awaitProgress()
	})
	c.Stop(int(order[0]))
	requireCode(t, kerr.PreferredLeaderNotAvailable, adminCode(t, dial(t, c.BrokerAddr(3)), adminElect("t", 0)))
	load.finish()
}

func TestAnOperatorSeesTheEligibleReplicasAndCanElectAnother(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), tarntest.Controllers(1))
	createOn(t, c, "t", []int32{1, 2})
	requireCode(t, nil, writeAt(t, c, 1, "t", -1, "kept"))
	c.Stop(2)
	requireCode(t, nil, writeAt(t, c, 1, "t", -1, "given up"))
	c.Stop(1)

	conn, unclean := dial(t, c.BrokerAddr(3)), adminElect("t", 0)
	p := ask[*kmsg.DescribeTopicPartitionsResponse](t, conn, adminPage(1, nil, "t")).Topics[0].Partitions[0]
	require.Equal(t, "-1 [] [1] [] [1 2]", fmt.Sprint(p.LeaderID, p.ISR, p.EligibleLeaderReplicas, p.LastKnownELR, p.OfflineReplicas))
	unclean.ElectionType = 1
	requireCode(t, kerr.EligibleLeadersNotAvailable, adminCode(t, conn, unclean))
	c.Restart(2)
	adminDo(t, conn, unclean)
	awaitState(t, c, 2, "t", 2, 2)
	awaitValues(t, c, 2, "t", "kept")
	requireCode(t, kerr.ElectionNotNeeded, adminCode(t, conn, unclean))
}

func TestReassignmentUnderLoadLosesNoRecordAtEveryVersion(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	createOn(t, c, "t", []int32{1})
	conn, load := dial(t, c.BrokerAddr(2)), startTraffic(t, c, "t", 1)
	fixedCount := adminReassign("t", []int32{1, 2})
	fixedCount.AllowReplicationFactorChange = false
	requireCode(t, kerr.InvalidReplicationFactor, adminCode(t, conn, fixedCount))

	adminVersions(t, conn, kmsg.AlterPartitionAssignments, 1, func(version int16) {
		for _, target := range [][]int32{{2, 3}, {1}, {3}, {1}} {
			adminDo(t, conn, withVersion(version, adminReassign("t", target)))
			awaitState(t, c, 2, "t", target[0], target...)
			require.Equal(t, target, partitionAt(t, c, 2, "t").Replicas)
			load.awaitProgress()
		}
	})
	load.finish()
	eventually(t, func(t *assert.CollectT) { require.NoDirExists(t, filepath.Join(c.DataDir(3), "t-0")) })
}

func TestAThrottledReassignmentCanBeCancelledOrLetGo(t *testing.T) {
	for _, side := range []string{"leader", "follower"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			rate := side + ".replication.throttled.rate"
			c := tarntest.Start(t, tarntest.Brokers(3))
			createOn(t, c, "big", []int32{1, 2}, side+".replication.throttled.replicas=*")
			createOn(t, c, "t", []int32{1, 2}, side+".replication.throttled.replicas=*")
			createOn(t, c, "free", []int32{1, 2})
			writeBacklog(t, c, 1, "big")
			writeBacklog(t, c, 1, "free")
			conn, load := dial(t, c.BrokerAddr(3)), startTraffic(t, c, "t", 1)
			for id := range 3 {
				adminDo(t, conn, adminEdit(brokerResource, fmt.Sprint(id+1), rate+"=1000"))
			}

			// An unthrottled move of the same size, begun later, finishes; in-sync replicas are not held back.
			adminDo(t, conn, adminReassign("big", []int32{3, 2}))
			adminDo(t, conn, adminReassign("free", []int32{3, 2}))
			awaitState(t, c, 3, "free", 3, 3, 2)
			load.awaitProgress()
			require.Equal(t, []string{"big [3 2 1] [3] [1]"}, reassignments(t, conn))
			require.Empty(t, reassignments(t, conn, kmsg.ListPartitionReassignmentsRequestTopic{Topic: "t", Partitions: []int32{0}}))

			adminDo(t, conn, adminReassign("big", nil))
			require.Empty(t, reassignments(t, conn))
			require.Equal(t, []int32{1, 2}, partitionAt(t, c, 3, "big").Replicas)
			eventually(t, func(t *assert.CollectT) { require.NoDirExists(t, filepath.Join(c.DataDir(3), "big-0")) })

			adminDo(t, conn, adminReassign("big", []int32{3, 2}))
			adminDo(t, conn, adminReassign("t", []int32{3, 2}))
			for id := range 3 {
				adminDo(t, conn, adminEdit(brokerResource, fmt.Sprint(id+1), rate))
			}
			awaitState(t, c, 3, "big", 3, 3, 2)
			awaitState(t, c, 3, "t", 3, 3, 2)
			requireBacklog(t, c, "big")
			load.finish()
		})
	}
}

func TestLogDirsShowClassicReplicasOnlyAtEveryVersion(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	conn, records := dial(t, c.Addr()), batchOf(t, nil, "x")
	for _, m := range []mode{classic, diskless} {
		createTopic(t, c, m, string(m), 1)
		adminDo(t, conn, produceRequest(string(m), 0, records))
	}
	adminVersions(t, conn, kmsg.DescribeLogDirs, 5, func(version int16) {
		dirs := ask[*kmsg.DescribeLogDirsResponse](t, conn, &kmsg.DescribeLogDirsRequest{Version: version}).Dirs
		require.Len(t, dirs, 1)
		require.Equal(t, c.DataDir(1), dirs[0].Dir)
		require.Equal(t, version >= 4, dirs[0].TotalBytes > 0 && dirs[0].UsableBytes > 0)
		require.Equal(t, []kmsg.DescribeLogDirsResponseDirTopic{
			{Topic: "classic", Partitions: []kmsg.DescribeLogDirsResponseDirTopicPartition{{Size: int64(len(records))}}},
		}, dirs[0].Topics)
	})
	requireCode(t, kerr.ReplicaNotAvailable, adminCode(t, conn, adminMove("diskless", c.DataDir(1))))
	requireCode(t, kerr.InvalidReplicaAssignment, adminCode(t, conn, adminReassign("diskless", []int32{1})))
}

func TestLeadersAndFollowersMoveBetweenLogDirsUnderLoad(t *testing.T) {
	t.Parallel()
	dirs, options := map[int][]string{}, []tarntest.Option{tarntest.Brokers(3)}
	for id := 1; id <= 2; id++ {
		dirs[id] = []string{t.TempDir(), t.TempDir()}
		options = append(options, tarntest.SetFor(id, "log.dirs", strings.Join(dirs[id], ",")))
	}
	c := tarntest.Start(t, options...)
	createOn(t, c, "t", []int32{1, 2})
	load := startTraffic(t, c, "t", 1)
	requireCode(t, kerr.ReplicaNotAvailable, adminCode(t, dial(t, c.BrokerAddr(3)), adminMove("t", c.DataDir(3))))
	for id, dirs := range dirs {
		conn := dial(t, c.BrokerAddr(id))
		adminVersions(t, conn, kmsg.AlterReplicaLogDirs, 2, func(version int16) {
			from, to := dirs[version%2], dirs[(version+1)%2]
			adminDo(t, conn, withVersion(version, adminMove("t", to)))
			eventually(t, func(t *assert.CollectT) {
				require.Equal(t, []string{to}, storedCopies(t, conn, "t"))
				require.NoDirExists(t, filepath.Join(from, "t-0"))
			})
			load.awaitProgress()
		})
	}
	load.finish()

	awaitState(t, c, 2, "t", 1, 1, 2)
	c.Restart(1, 2)
	count := int(load.acknowledged[0].Load())
	for i, value := range valuesOf(consumeRecords(t, c, "t", count)) {
		require.Equal(t, fmt.Sprint(i), value)
	}
	segment := func(id int) string { return filepath.Join(dirs[id][1], "t-0", "00000000000000000000.log") }
	require.Equal(t, readFile(t, segment(1)), readFile(t, segment(2)))
}

func TestAThrottledMoveBetweenLogDirsCanBeCalledOffOrLetGo(t *testing.T) {
	t.Parallel()
	const rate = "replica.alter.log.dirs.io.max.bytes.per.second"
	from, to := t.TempDir(), t.TempDir()
	c := tarntest.Start(t, tarntest.Set("log.dirs", from+","+to))
	createOn(t, c, "big", []int32{1})
	writeBacklog(t, c, 1, "big")
	conn := dial(t, c.Addr())
	awaitCopies := func(want ...string) {
		eventually(t, func(t *assert.CollectT) { require.Equal(t, want, storedCopies(t, conn, "big")) })
	}
	adminDo(t, conn, adminEdit(brokerResource, "1", rate+"=1000"))
	adminDo(t, conn, adminMove("big", to))
	requireBacklog(t, c, "big")
	awaitCopies(from, to+" (future)")

	adminDo(t, conn, adminMove("big", from))
	awaitCopies(from)
	require.Empty(t, filesUnder(t, to, ".log"))

	adminDo(t, conn, adminMove("big", to))
	adminDo(t, conn, adminEdit(brokerResource, "1", rate))
	awaitCopies(to)
	requireBacklog(t, c, "big")
}
