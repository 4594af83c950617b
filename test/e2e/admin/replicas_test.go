package admin

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// backlogBatches of 512 KiB are more than a throttle lets through in its first step.
const backlogBatches = 12

func writeBacklog(t *testing.T, c *tarntest.Cluster, id int, topic string) {
	for i := range backlogBatches {
		rig.RequireCode(t, nil, rig.WriteAt(t, c, id, topic, -1, fmt.Sprint(i, strings.Repeat("x", 512<<10))))
	}
}

func requireBacklog(t *testing.T, c *tarntest.Cluster, topic string) {
	for i, value := range rig.ValuesOf(rig.ConsumeRecords(t, c, topic, backlogBatches)) {
		require.True(t, value == fmt.Sprint(i, strings.Repeat("x", 512<<10)), "record %d differs", i)
	}
}

// reassignments lists those under way, each as "topic replicas adding removing".
func reassignments(t require.TestingT, conn *wire.Conn, topics ...kmsg.ListPartitionReassignmentsRequestTopic) (lines []string) {
	for _, topic := range rig.Ask[*kmsg.ListPartitionReassignmentsResponse](t, conn, &kmsg.ListPartitionReassignmentsRequest{Topics: topics}).Topics {
		for _, p := range topic.Partitions {
			lines = append(lines, fmt.Sprint(topic.Topic, " ", p.Replicas, p.AddingReplicas, p.RemovingReplicas))
		}
	}
	return lines
}

// storedCopies lists where a broker keeps partition 0 of a topic.
func storedCopies(t require.TestingT, conn *wire.Conn, topic string) (copies []string) {
	request := &kmsg.DescribeLogDirsRequest{Version: 5, Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: topic, Partitions: []int32{0}}}}
	for _, dir := range rig.Ask[*kmsg.DescribeLogDirsResponse](t, conn, request).Dirs {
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
	rig.CreateOn(t, c, "t", []int32{1, 2})
	rig.CreateOn(t, c, "balanced", []int32{3})
	conn, load := rig.Dial(t, c.BrokerAddr(3)), rig.StartTraffic(t, c, "t", 1)
	order := []int32{1, 2}
	adminVersions(t, conn, kmsg.ElectLeaders, 2, func(version int16) {
		order = []int32{order[1], order[0]}
		rig.AdminDo(t, conn, rig.AdminReassign("t", order))
		rig.AwaitState(t, c, 3, "t", order[1], 1, 2)
		request := withVersion(version, rig.AdminElect("t", 0))
		if version == 2 {
			request.Topics = nil // All, and those that need no election go unmentioned.
		}
		rig.AdminDo(t, conn, request)
		require.Equal(t, order[0], rig.PartitionAt(t, c, 3, "t").Leader)
		load.AwaitProgress()
	})
	c.Stop(int(order[0]))
	rig.RequireCode(t, kerr.PreferredLeaderNotAvailable, rig.AdminCode(t, rig.Dial(t, c.BrokerAddr(3)), rig.AdminElect("t", 0)))
	load.Finish()
}

func TestAnOperatorSeesTheEligibleReplicasAndCanElectAnother(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3), tarntest.Controllers(1))
	rig.CreateOn(t, c, "t", []int32{1, 2})
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "kept"))
	c.Stop(2)
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "t", -1, "given up"))
	c.Stop(1)

	conn, unclean := rig.Dial(t, c.BrokerAddr(3)), rig.AdminElect("t", 0)
	p := rig.Ask[*kmsg.DescribeTopicPartitionsResponse](t, conn, rig.AdminPage(1, nil, "t")).Topics[0].Partitions[0]
	require.Equal(t, "-1 [] [1] [] [1 2]", fmt.Sprint(p.LeaderID, p.ISR, p.EligibleLeaderReplicas, p.LastKnownELR, p.OfflineReplicas))
	unclean.ElectionType = 1
	rig.RequireCode(t, kerr.EligibleLeadersNotAvailable, rig.AdminCode(t, conn, unclean))
	c.Restart(2)
	rig.AdminDo(t, conn, unclean)
	rig.AwaitState(t, c, 2, "t", 2, 2)
	rig.AwaitValues(t, c, 2, "t", "kept")
	rig.RequireCode(t, kerr.ElectionNotNeeded, rig.AdminCode(t, conn, unclean))
}

func TestReassignmentUnderLoadLosesNoRecordAtEveryVersion(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	rig.CreateOn(t, c, "t", []int32{1})
	conn, load := rig.Dial(t, c.BrokerAddr(2)), rig.StartTraffic(t, c, "t", 1)
	fixedCount := rig.AdminReassign("t", []int32{1, 2})
	fixedCount.AllowReplicationFactorChange = false
	rig.RequireCode(t, kerr.InvalidReplicationFactor, rig.AdminCode(t, conn, fixedCount))

	adminVersions(t, conn, kmsg.AlterPartitionAssignments, 1, func(version int16) {
		for _, target := range [][]int32{{2, 3}, {1}, {3}, {1}} {
			rig.AdminDo(t, conn, withVersion(version, rig.AdminReassign("t", target)))
			rig.AwaitState(t, c, 2, "t", target[0], target...)
			require.Equal(t, target, rig.PartitionAt(t, c, 2, "t").Replicas)
			load.AwaitProgress()
		}
	})
	load.Finish()
	rig.Eventually(t, func(t *assert.CollectT) { require.NoDirExists(t, filepath.Join(c.DataDir(3), "t-0")) })
}

func TestAThrottledReassignmentCanBeCancelledOrLetGo(t *testing.T) {
	for _, side := range []string{"leader", "follower"} {
		t.Run(side, func(t *testing.T) {
			t.Parallel()
			rate := side + ".replication.throttled.rate"
			c := tarntest.Start(t, tarntest.Brokers(3))
			rig.CreateOn(t, c, "big", []int32{1, 2}, side+".replication.throttled.replicas=*")
			rig.CreateOn(t, c, "t", []int32{1, 2}, side+".replication.throttled.replicas=*")
			rig.CreateOn(t, c, "free", []int32{1, 2})
			writeBacklog(t, c, 1, "big")
			writeBacklog(t, c, 1, "free")
			conn, load := rig.Dial(t, c.BrokerAddr(3)), rig.StartTraffic(t, c, "t", 1)
			for id := range 3 {
				rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, fmt.Sprint(id+1), rate+"=1000"))
			}

			// An unthrottled move of the same size, begun later, finishes; in-sync replicas are not held back.
			rig.AdminDo(t, conn, rig.AdminReassign("big", []int32{3, 2}))
			rig.AdminDo(t, conn, rig.AdminReassign("free", []int32{3, 2}))
			rig.AwaitState(t, c, 3, "free", 3, 3, 2)
			load.AwaitProgress()
			require.Equal(t, []string{"big [3 2 1] [3] [1]"}, reassignments(t, conn))
			require.Empty(t, reassignments(t, conn, kmsg.ListPartitionReassignmentsRequestTopic{Topic: "t", Partitions: []int32{0}}))

			rig.AdminDo(t, conn, rig.AdminReassign("big", nil))
			require.Empty(t, reassignments(t, conn))
			require.Equal(t, []int32{1, 2}, rig.PartitionAt(t, c, 3, "big").Replicas)
			rig.Eventually(t, func(t *assert.CollectT) { require.NoDirExists(t, filepath.Join(c.DataDir(3), "big-0")) })

			rig.AdminDo(t, conn, rig.AdminReassign("big", []int32{3, 2}))
			rig.AdminDo(t, conn, rig.AdminReassign("t", []int32{3, 2}))
			for id := range 3 {
				rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, fmt.Sprint(id+1), rate))
			}
			rig.AwaitState(t, c, 3, "big", 3, 3, 2)
			rig.AwaitState(t, c, 3, "t", 3, 3, 2)
			requireBacklog(t, c, "big")
			load.Finish()
		})
	}
}

func TestLogDirsShowClassicReplicasOnlyAtEveryVersion(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t)
	conn, records := rig.Dial(t, c.Addr()), rig.BatchOf(t, nil, "x")
	for _, m := range []rig.Mode{rig.Classic, rig.Diskless} {
		rig.CreateTopic(t, c, m, string(m), 1)
		rig.AdminDo(t, conn, rig.ProduceRequest(string(m), 0, records))
	}
	adminVersions(t, conn, kmsg.DescribeLogDirs, 5, func(version int16) {
		dirs := rig.Ask[*kmsg.DescribeLogDirsResponse](t, conn, &kmsg.DescribeLogDirsRequest{Version: version}).Dirs
		require.Len(t, dirs, 1)
		require.Equal(t, c.DataDir(1), dirs[0].Dir)
		require.Equal(t, version >= 4, dirs[0].TotalBytes > 0 && dirs[0].UsableBytes > 0)
		require.Equal(t, []kmsg.DescribeLogDirsResponseDirTopic{
			{Topic: "classic", Partitions: []kmsg.DescribeLogDirsResponseDirTopicPartition{{Size: int64(len(records))}}},
		}, dirs[0].Topics)
	})
	rig.RequireCode(t, kerr.ReplicaNotAvailable, rig.AdminCode(t, conn, rig.AdminMove("diskless", c.DataDir(1))))
	rig.RequireCode(t, kerr.InvalidReplicaAssignment, rig.AdminCode(t, conn, rig.AdminReassign("diskless", []int32{1})))
}

func TestLeadersAndFollowersMoveBetweenLogDirsUnderLoad(t *testing.T) {
	t.Parallel()
	dirs, options := map[int][]string{}, []tarntest.Option{tarntest.Brokers(3)}
	for id := 1; id <= 2; id++ {
		dirs[id] = []string{t.TempDir(), t.TempDir()}
		options = append(options, tarntest.SetFor(id, "log.dirs", strings.Join(dirs[id], ",")))
	}
	c := tarntest.Start(t, options...)
	rig.CreateOn(t, c, "t", []int32{1, 2})
	load := rig.StartTraffic(t, c, "t", 1)
	rig.RequireCode(t, kerr.ReplicaNotAvailable, rig.AdminCode(t, rig.Dial(t, c.BrokerAddr(3)), rig.AdminMove("t", c.DataDir(3))))
	for id, dirs := range dirs {
		conn := rig.Dial(t, c.BrokerAddr(id))
		adminVersions(t, conn, kmsg.AlterReplicaLogDirs, 2, func(version int16) {
			from, to := dirs[version%2], dirs[(version+1)%2]
			rig.AdminDo(t, conn, withVersion(version, rig.AdminMove("t", to)))
			rig.Eventually(t, func(t *assert.CollectT) {
				require.Equal(t, []string{to}, storedCopies(t, conn, "t"))
				require.NoDirExists(t, filepath.Join(from, "t-0"))
			})
			load.AwaitProgress()
		})
	}
	load.Finish()

	rig.AwaitState(t, c, 2, "t", 1, 1, 2)
	c.Restart(1, 2)
	count := int(load.Acknowledged[0].Load())
	for i, value := range rig.ValuesOf(rig.ConsumeRecords(t, c, "t", count)) {
		require.Equal(t, fmt.Sprint(i), value)
	}
	segment := func(id int) string { return filepath.Join(dirs[id][1], "t-0", "00000000000000000000.log") }
	require.Equal(t, rig.ReadFile(t, segment(1)), rig.ReadFile(t, segment(2)))
}

func TestAThrottledMoveBetweenLogDirsCanBeCalledOffOrLetGo(t *testing.T) {
	t.Parallel()
	const rate = "replica.alter.log.dirs.io.max.bytes.per.second"
	from, to := t.TempDir(), t.TempDir()
	c := tarntest.Start(t, tarntest.Set("log.dirs", from+","+to))
	rig.CreateOn(t, c, "big", []int32{1})
	writeBacklog(t, c, 1, "big")
	conn := rig.Dial(t, c.Addr())
	awaitCopies := func(want ...string) {
		rig.Eventually(t, func(t *assert.CollectT) { require.Equal(t, want, storedCopies(t, conn, "big")) })
	}
	rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, "1", rate+"=1000"))
	rig.AdminDo(t, conn, rig.AdminMove("big", to))
	requireBacklog(t, c, "big")
	awaitCopies(from, to+" (future)")

	rig.AdminDo(t, conn, rig.AdminMove("big", from))
	awaitCopies(from)
	require.Empty(t, rig.FilesUnder(t, to, ".log"))

	rig.AdminDo(t, conn, rig.AdminMove("big", to))
	rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, "1", rate))
	awaitCopies(to)
	requireBacklog(t, c, "big")
}
