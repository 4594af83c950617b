package failures

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func clusterIDOf(t *testing.T, c *tarntest.Cluster) string {
	described, err := rig.Admin(t, c).BrokerMetadata(rig.Patient(t))
	require.NoError(t, err)
	return described.Cluster
}

func awaitVoters(t *testing.T, c *tarntest.Cluster, id, count int) {
	t.Helper()
	rig.Eventually(t, func(collect *assert.CollectT) {
		output, err := rig.RunCommand(t, "status", "--json", "--bootstrap-server", c.BrokerAddr(id))
		require.NoError(collect, err)
		var status struct{ Quorum struct{ Voters []any } }
		require.NoError(collect, json.Unmarshal([]byte(output), &status))
		require.Len(collect, status.Quorum.Voters, count)
	})
}

// requireOffsets reads a topic from its start, and finds these values in the order of their offsets.
func requireOffsets(t *testing.T, c *tarntest.Cluster, topic string, want map[int64]string) []*kgo.Record {
	t.Helper()
	records, got := rig.ConsumeRecords(t, c, topic, len(want)), map[int64]string{}
	for _, record := range records {
		got[record.Offset] = string(record.Value)
	}
	require.Equal(t, want, got)
	return records
}

func TestAClusterThatLostEveryDiskIsRecoveredFromTheBucket(t *testing.T) {
	t.Parallel()
	for _, ids := range [][]int{{1}, {1, 2, 3}} {
		t.Run(fmt.Sprint(len(ids), " nodes"), func(t *testing.T) {
			c := rig.Briskly(t, tarntest.Brokers(len(ids)), rig.FewOffsetPartitions, tarntest.Set("controlled.shutdown.enable", "false"))
			rig.CreateTopic(t, c, rig.Diskless, "orders", 1)
			rig.CreateTopic(t, c, rig.Classic, "classic", 1)
			producer := rig.Client(t, c)
			rig.ProduceValues(t, producer, "classic", "lost")
			rig.ProduceValues(t, producer, "orders", "trimmed", "a")
			rig.AwaitEmptyWAL(t, c)
			require.EqualValues(t, 1, rig.Trim(t, rig.Dial(t, c.BrokerAddr(1)), "orders", 1).LowWatermark)
			member := rig.NewGroupMember(t, c)
			require.Equal(t, []string{"a"}, member.Read(t, 1))
			require.NoError(t, member.CommitUncommittedOffsets(rig.Patient(t)))
			member.Close()
			rig.AwaitUploads(t, c, ids...)
			rig.ProduceValues(t, producer, "orders", "b", "c")
			producer.Close()
			rig.AwaitCopy(t, c)
			clusterID, last := clusterIDOf(t, c), ids[len(ids)-1]
			rig.LoseNodes(c, ids...)

			text, err := rig.RunRecover(t, c, last, "--dry-run")
			require.NoError(t, err)
			require.Contains(t, text, "orders: end offsets [4]")
			require.Contains(t, text, "from the offsets that had been uploaded")
			require.NoDirExists(t, c.DataDir(last))
			report := rig.MustRecover(t, c, last)
			require.Empty(t, report.Bucket.Missing)
			require.Empty(t, report.Bucket.NewerWAL)
			_, err = rig.RunRecover(t, c, last)
			require.ErrorContains(t, err, "--force")

			c.Restart(ids...)
			require.Equal(t, clusterID, clusterIDOf(t, c))
			rig.ProduceValues(t, rig.Client(t, c), "orders", "d")
			records := requireOffsets(t, c, "orders", map[int64]string{1: "a", 2: "b", 3: "c", rig.GapEnd: "d"})
			require.Greater(t, records[3].ProducerID, records[0].ProducerID+1<<30)
			rig.ProduceValues(t, rig.Client(t, c), "classic", "new")
			require.Greater(t, rig.RequireLog(t, c, "classic", 0, "new")[0].LeaderEpoch, int32(1<<19))
			member = rig.NewGroupMember(t, c, kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
			require.Equal(t, []string{"b", "c", "d"}, member.Read(t, 3))
			require.NoError(t, member.CommitUncommittedOffsets(rig.Patient(t)))
			member.Close()

			awaitVoters(t, c, 1, len(ids))
			rig.ConfirmRecovery(t, c, 1)
			c.Restart(last) // The others carry the quorum meanwhile.
			rig.AwaitCopy(t, c)

			rig.LoseNodes(c, ids...)
			findVotersByAddress(c, ids)
			require.Greater(t, rig.MustRecover(t, c, 1).NextIndex, report.NextIndex+1<<39)
			c.Restart(ids...)
			rig.ProduceValues(t, rig.Client(t, c), "orders", "e")
			requireOffsets(t, c, "orders", map[int64]string{1: "a", 2: "b", 3: "c", rig.GapEnd: "d", 2 * rig.GapEnd: "e"})
			awaitVoters(t, c, 1, len(ids))
		})
	}
}

// findVotersByAddress changes the nodes to the other way of naming the controllers.
func findVotersByAddress(c *tarntest.Cluster, ids []int) {
	var addresses []string
	for _, id := range ids {
		addresses = append(addresses, c.ControllerAddr(id))
	}
	for _, id := range ids {
		c.Set(id, "controller.quorum.voters", "")
		c.Set(id, "controller.quorum.bootstrap.servers", strings.Join(addresses, ","))
	}
}

func TestOneSurvivingVoterRecoversAllThatItsLogHolds(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(4), rig.NoCompaction, tarntest.Set("controlled.shutdown.enable", "false"),
		tarntest.Set("metadata.log.max.record.bytes.between.snapshots", "2000"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.CreateOn(t, c, "classic", []int32{1, 2, 3})
	rig.CreateOn(t, c, "observed", []int32{4})
	for _, topic := range []string{"classic", "observed", "t"} {
		rig.ProduceValues(t, rig.Client(t, c), topic, "a", "b")
	}
	rig.ProduceValues(t, rig.Client(t, c), "t", "last")
	rig.AwaitValues(t, c, 2, "t", "a", "b", "last")
	_, err := rig.RunRecover(t, c, 2, "--from-disk")
	require.ErrorContains(t, err, "in use")
	rig.LoseNodes(c, 1, 3)
	c.Stop(2)
	c.Stop(4)

	report := rig.MustRecover(t, c, 2, "--from-disk")
	require.DirExists(t, report.FormerDir)
	c.Restart(1, 2, 4) // Broker 4 still has its old log, and broker 3 is gone for good.
	// No later object tells of the last commit. Its offset is certain only if the voter's snapshot has it.
	lastOffset := int64(2)
	if len(report.Bucket.NewerWAL) > 0 {
		lastOffset = rig.GapEnd
	}
	requireOffsets(t, c, "t", map[int64]string{0: "a", 1: "b", lastOffset: "last"})
	rig.AwaitValues(t, c, 4, "observed", "a", "b")
	awaitVoters(t, c, 2, 2)
	require.EqualValues(t, -1, rig.PartitionAt(t, c, 2, "classic").Leader, "broker 3 may have the longest log")

	rig.ConfirmRecovery(t, c, 2)
	rig.AwaitState(t, c, 2, "classic", 2, 1, 2)
	rig.AwaitValues(t, c, 2, "classic", "a", "b")
	c.Restart(3)
	awaitVoters(t, c, 2, 3)
	rig.AwaitIdenticalReplicas(t, c, "classic", 1, 2, 3)
}

func TestARecoveredClusterDeletesNothingUntilItIsConfirmed(t *testing.T) {
	c := rig.Briskly(t, tarntest.Set(rig.SweepInterval, "200"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.CreateTopic(t, c, rig.Classic, "old", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "copied")
	rig.AwaitCopy(t, c)
	c.Set(1, rig.CompactionInterval, "3153600000000")
	c.Restart(1)
	rig.CreateTopic(t, c, rig.Classic, "newer", 1)
	for _, topic := range []string{"t", "old", "newer"} {
		rig.ProduceValues(t, rig.Client(t, c), topic, "after the copy")
	}
	c.Stop(1)
	require.NoError(t, os.RemoveAll(filepath.Join(c.DataDir(1), "raft")))

	report := rig.MustRecover(t, c, 1)
	require.NotEmpty(t, report.Bucket.NewerWAL)
	require.Equal(t, "t", report.Bucket.NewerBatches[0].Topic)
	before := rig.FilesUnder(t, c.StoreDir(), "")
	c.Set(1, rig.CompactionInterval, "100")
	c.Restart(1)
	rig.RequireLog(t, c, "old", 0, "after the copy")
	rig.CreateTopic(t, c, rig.Classic, "newer", 1)
	for i := range 5 { // Each takes an interval, so the sweep and the delete delay come due.
		rig.ProduceValues(t, rig.Client(t, c), "t", fmt.Sprint(i))
		rig.Eventually(t, func(t *assert.CollectT) { require.Zero(t, rig.Metric(t, c, 1, "tarn_wal_backlog_batches")) })
	}
	require.Subset(t, rig.FilesUnder(t, c.StoreDir(), ""), before)
	require.Zero(t, rig.Metric(t, c, 1, "tarn_objects_deleted_total"))
	strays := filepath.Join(c.DataDir(1), "tarn-strays")
	require.Contains(t, string(rig.ReadFile(t, rig.FilesUnder(t, strays, ".log")[0])), "after the copy")
	require.EqualValues(t, 1, rig.Metric(t, c, 1, "tarn_recovery_held"))
	require.Contains(t, c.Log(1), "tarn recover --confirm")
	status, err := rig.RunCommand(t, "status", "--bootstrap-server", c.Addr())
	require.NoError(t, err)
	require.Contains(t, status, "NOT CONFIRMED")

	rig.ConfirmRecovery(t, c, 1)
	rig.AwaitEmptyWAL(t, c)
	require.DirExists(t, strays, "it holds the only copy of those records")
	require.Zero(t, rig.Metric(t, c, 1, "tarn_recovery_held"))
	require.Equal(t, []string{"copied", "after the copy", "0", "1", "2", "3", "4"}, rig.ValuesOf(rig.ConsumeRecords(t, c, "t", 7)))
}

func TestABrokerThatRunsThroughARecoveryStopsAndKeepsItsReplicas(t *testing.T) {
	c := rig.Briskly(t, tarntest.Controllers(1), tarntest.Binary(rig.TarnBinary(t)))
	c.Stop(1)
	lastWords := launchDoomed(t, c, 1)
	awaitReady(t, c, 1)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.CreateTopic(t, c, rig.Classic, "classic", 1)
	rig.ProduceValues(t, rig.Client(t, c), "classic", "v")
	rig.ProduceValues(t, rig.Client(t, c), "t", "v")
	rig.AwaitCopy(t, c)
	c.Kill(2)
	c.Wipe(2)
	_, err := rig.RunRecover(t, c, 2)
	require.ErrorContains(t, err, "broker 1 seems to be running")
	rig.MustRecover(t, c, 2, "--force")
	c.Restart(2)
	require.Contains(t, lastWords(), "recovered while this node was running")
	c.Restart(1)
	rig.RequireLog(t, c, "classic", 0, "v")
	rig.RequireLog(t, c, "t", 0, "v")
}

func TestRecoveryReportsDamageAndRefusesAnUnknownVersion(t *testing.T) {
	c := rig.Briskly(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	for len(rig.FilesUnder(t, c.StoreDir(), ".snapshot")) < 2 {
		rig.ProduceValues(t, rig.Client(t, c), "t", "v")
		rig.AwaitCopy(t, c)
	}
	rig.LoseNodes(c, 1)
	snapshots := rig.FilesUnder(t, c.StoreDir(), ".snapshot")
	newest := snapshots[len(snapshots)-1]
	whole := rig.ReadFile(t, newest)

	newer := slices.Concat(whole[:7], []byte{9}, whole[8:])
	newer[len(newer)-1] ^= 1 // With this build's checksum, it would be a version that has been damaged.
	require.NoError(t, os.WriteFile(newest, newer, 0o600))
	_, err := rig.RunRecover(t, c, 1)
	require.ErrorContains(t, err, filepath.Base(newest)+" has the unknown format version 9")
	require.NoDirExists(t, c.DataDir(1))

	require.NoError(t, os.WriteFile(newest, whole[:len(whole)-1], 0o600))
	report := rig.MustRecover(t, c, 1, "--dry-run")
	require.Len(t, report.Damage, 1)
	require.Contains(t, report.Damage[0], filepath.Base(newest))

	require.NoError(t, os.WriteFile(newest, whole, 0o600))
	compacted := rig.ObjectsIn(t, c, "compacted")[0]
	require.NoError(t, os.Remove(compacted))
	text, err := rig.RunRecover(t, c, 1, "--dry-run")
	require.NoError(t, err)
	require.Regexp(t, `t-0, offsets 0 to \d+: .*`+filepath.Base(compacted), text)
}

func TestAnObjectIsDeletedOnlyOnceTheCopyNoLongerPointsToIt(t *testing.T) {
	var copies *faulty.Store
	c := rig.Briskly(t, tarntest.WrapStore(func(inner object.Store) object.Store {
		copies = faulty.Wrap(inner)
		return object.Split(func(key string) bool { return strings.Contains(key, "/state/") }, copies, inner)
	}))
	copies.Fail(faulty.Put)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "v")
	rig.Eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(1), "deleting objects is failing") })
	require.Len(t, rig.ObjectsIn(t, c, "wal"), 1)
	require.Positive(t, rig.Metric(t, c, 1, "tarn_state_copy_age_seconds"))
	copies.Heal()
	rig.AwaitEmptyWAL(t, c)
}

func TestTwoClustersOnOnePrefixLoseNothing(t *testing.T) {
	sweeping := tarntest.Set(rig.SweepInterval, "200")
	first := rig.Briskly(t, sweeping)
	rig.CreateTopic(t, first, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, first), "t", "start")
	second := tarntest.Start(t, sweeping, tarntest.Set(rig.CompactionInterval, "100"), tarntest.Set(rig.DeleteDelay, "200"),
		tarntest.Set("ursa.storage.path", first.StoreDir()), tarntest.Set("tarn.store.shared", "true"))
	ids := []string{clusterIDOf(t, first), clusterIDOf(t, second)}
	rig.CreateTopic(t, second, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, second), "t", "start")

	clusters, want := []*tarntest.Cluster{first, second}, [][]string{{"start"}, {"start"}}
	for round := range 3 {
		for i, c := range clusters {
			want[i] = append(want[i], fmt.Sprint(i, round))
			rig.ProduceValues(t, rig.Client(t, c), "t", want[i][round+1])
			orphan := filepath.Join(first.StoreDir(), ids[i], "wal", "00000000000000000000-0000000001-00000000000000000001")
			require.NoError(t, os.WriteFile(orphan, nil, 0o600)) // Its going shows that a sweep has run.
		}
		rig.AwaitCopy(t, first)
	}
	rig.LoseNodes(first, 1)
	_, err := rig.RunRecover(t, first, 1)
	require.ErrorContains(t, err, ids[0])
	require.ErrorContains(t, err, ids[1])
	_, err = rig.RunRecover(t, second, 1, "--force", "--cluster-id", ids[0])
	require.ErrorContains(t, err, "in use")
	rig.MustRecover(t, first, 1, "--cluster-id", ids[0])
	first.Restart(1)
	for i, c := range clusters {
		rig.RequireLog(t, c, "t", 0, want[i]...)
	}
}

func TestAnEmptyReplicaIsNotElectedUncleanlyBeforeARecoveryIsConfirmed(t *testing.T) {
	c := rig.Briskly(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.Set("unclean.leader.election.enable", "true"),
		tarntest.Set("controlled.shutdown.enable", "false"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.CreateOn(t, c, "classic", []int32{1, 2})
	rig.ProduceValues(t, rig.Client(t, c), "classic", "survivor")
	rig.ProduceValues(t, rig.Client(t, c), "t", "v")
	rig.AwaitCopy(t, c)
	rig.LoseNodes(c, 3, 1)
	c.Stop(2)
	rig.MustRecover(t, c, 3)

	c.Restart(3, 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "a flush gives the controller time to act")
	require.EqualValues(t, -1, rig.PartitionAt(t, c, 1, "classic").Leader)
	c.Restart(2)
	rig.RequireLog(t, c, "classic", 0, "survivor")
}

func TestTheCopyFromBeforeAMistakenRecoveryCanStillBeUsed(t *testing.T) {
	c := rig.Briskly(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "original")
	rig.AwaitCopy(t, c)
	rig.LoseNodes(c, 1)
	first := rig.MustRecover(t, c, 1)
	copies := len(rig.FilesUnder(t, c.StoreDir(), ".snapshot"))
	c.Restart(1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "acknowledged since")
	rig.Eventually(t, func(collect *assert.CollectT) {
		require.Greater(collect, len(rig.FilesUnder(t, c.StoreDir(), ".snapshot")), copies)
	})
	c.Stop(1)

	second := rig.MustRecover(t, c, 1, "--force", "--up-to-index", fmt.Sprint(first.Bucket.CopyIndex))
	require.Equal(t, first.Index, second.Index)
	require.Greater(t, second.NextIndex, first.NextIndex)
	c.Restart(1)
	rig.ProduceValues(t, rig.Client(t, c), "t", "next")
	requireOffsets(t, c, "t", map[int64]string{0: "original", 2 * rig.GapEnd: "acknowledged since", 2*rig.GapEnd + 1: "next"})
}
