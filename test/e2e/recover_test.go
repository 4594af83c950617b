package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cmd/tarn/node"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/test/tarntest"
)

// fewOffsetPartitions spares each test 50 logs.
var fewOffsetPartitions = tarntest.Set("offsets.topic.num.partitions", "2")

// runRecover runs `tarn recover` on a node's settings. An error holds what it printed as its cause.
func runRecover(t *testing.T, c *tarntest.Cluster, id int, args ...string) (string, error) {
	for key, value := range c.Settings(id) {
		args = append(args, "--set", key+"="+value)
	}
	return runCommand(t, append([]string{"recover"}, args...)...)
}

func runCommand(t *testing.T, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), tarnBinary(t), args...)
	cmd.Stderr, cmd.Env = &stderr, []string{}
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(output), err
}

func mustRecover(t *testing.T, c *tarntest.Cluster, id int, args ...string) (report node.Recovered) {
	t.Helper()
	output, err := runRecover(t, c, id, append(args, "--json")...)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(output), &report))
	return report
}

func confirmRecovery(t *testing.T, c *tarntest.Cluster, id int) {
	t.Helper()
	output, err := runCommand(t, "recover", "--confirm", "--bootstrap-server", c.BrokerAddr(id))
	require.NoError(t, err)
	require.Contains(t, output, "Confirmed")
}

func loseNodes(c *tarntest.Cluster, ids ...int) {
	for _, id := range ids {
		c.Stop(id)
		c.Wipe(id)
	}
}

func clusterIDOf(t *testing.T, c *tarntest.Cluster) string {
	described, err := admin(t, c).BrokerMetadata(patient(t))
	require.NoError(t, err)
	return described.Cluster
}

// awaitCopy waits until the bucket's copy has all that was written. It follows from the WAL being
// empty, as an object is deleted only once the copy no longer points to it.
func awaitCopy(t *testing.T, c *tarntest.Cluster) { awaitEmptyWAL(t, c) }

func awaitVoters(t *testing.T, c *tarntest.Cluster, id, count int) {
	t.Helper()
	eventually(t, func(collect *assert.CollectT) {
		output, err := runCommand(t, "status", "--json", "--bootstrap-server", c.BrokerAddr(id))
		require.NoError(collect, err)
		var status struct{ Quorum struct{ Voters []any } }
		require.NoError(collect, json.Unmarshal([]byte(output), &status))
		require.Len(collect, status.Quorum.Voters, count)
	})
}

func requireLog(t *testing.T, c *tarntest.Cluster, topic string, start int64, values ...string) []*kgo.Record {
	t.Helper()
	records := consumeRecords(t, c, topic, len(values))
	require.Equal(t, values, valuesOf(records))
	for i, record := range records {
		require.Equal(t, start+int64(i), record.Offset)
	}
	return records
}

// gapEnd is where a partition goes on after its first recovery.
const gapEnd = 1_000_000_000_000

// requireOffsets reads a topic from its start, and finds these values in the order of their offsets.
func requireOffsets(t *testing.T, c *tarntest.Cluster, topic string, want map[int64]string) []*kgo.Record {
	t.Helper()
	records, got := consumeRecords(t, c, topic, len(want)), map[int64]string{}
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
			c := briskly(t, tarntest.Brokers(len(ids)), fewOffsetPartitions, tarntest.Set("controlled.shutdown.enable", "false"))
			createTopic(t, c, diskless, "orders", 1)
			createTopic(t, c, classic, "classic", 1)
			producer := client(t, c)
			produceValues(t, producer, "classic", "lost")
			produceValues(t, producer, "orders", "trimmed", "a")
			awaitEmptyWAL(t, c)
			require.EqualValues(t, 1, trim(t, dial(t, c.BrokerAddr(1)), "orders", 1).LowWatermark)
			member := newGroupMember(t, c)
			require.Equal(t, []string{"a"}, member.read(t, 1))
			require.NoError(t, member.CommitUncommittedOffsets(patient(t)))
			member.Close()
			awaitCopiedOffsets(t, c)
			produceValues(t, producer, "orders", "b", "c")
			producer.Close()
			awaitCopy(t, c)
			clusterID, last := clusterIDOf(t, c), ids[len(ids)-1]
			loseNodes(c, ids...)

			text, err := runRecover(t, c, last, "--dry-run")
			require.NoError(t, err)
			require.Contains(t, text, "orders: end offsets [4]")
			require.Contains(t, text, "from the last copy of their offsets")
			require.NoDirExists(t, c.DataDir(last))
			report := mustRecover(t, c, last)
			require.Empty(t, report.Bucket.Missing)
			require.Empty(t, report.Bucket.NewerWAL)
			_, err = runRecover(t, c, last)
			require.ErrorContains(t, err, "--force")

			c.Restart(ids...)
			require.Equal(t, clusterID, clusterIDOf(t, c))
			produceValues(t, client(t, c), "orders", "d")
			records := requireOffsets(t, c, "orders", map[int64]string{1: "a", 2: "b", 3: "c", gapEnd: "d"})
			require.Greater(t, records[3].ProducerID, records[0].ProducerID+1<<30)
			produceValues(t, client(t, c), "classic", "new")
			require.Greater(t, requireLog(t, c, "classic", 0, "new")[0].LeaderEpoch, int32(1<<19))
			member = newGroupMember(t, c, kgo.ConsumeResetOffset(kgo.NewOffset().AtEnd()))
			require.Equal(t, []string{"b", "c", "d"}, member.read(t, 3))
			require.NoError(t, member.CommitUncommittedOffsets(patient(t)))
			member.Close()

			awaitVoters(t, c, 1, len(ids))
			confirmRecovery(t, c, 1)
			c.Restart(last) // The others carry the quorum meanwhile.
			awaitCopy(t, c)

			loseNodes(c, ids...)
			findVotersByAddress(c, ids)
			require.Greater(t, mustRecover(t, c, 1).NextIndex, report.NextIndex+1<<39)
			c.Restart(ids...)
			produceValues(t, client(t, c), "orders", "e")
			requireOffsets(t, c, "orders", map[int64]string{1: "a", 2: "b", 3: "c", gapEnd: "d", 2 * gapEnd: "e"})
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
	c := tarntest.Start(t, tarntest.Brokers(4), noCompaction, tarntest.Set("controlled.shutdown.enable", "false"),
		tarntest.Set("metadata.log.max.record.bytes.between.snapshots", "2000"))
	createTopic(t, c, diskless, "t", 1)
	createOn(t, c, "classic", []int32{1, 2, 3})
	createOn(t, c, "observed", []int32{4})
	for _, topic := range []string{"classic", "observed", "t"} {
		produceValues(t, client(t, c), topic, "a", "b")
	}
	produceValues(t, client(t, c), "t", "last")
	awaitValues(t, c, 2, "t", "a", "b", "last")
	_, err := runRecover(t, c, 2, "--from-disk")
	require.ErrorContains(t, err, "in use")
	loseNodes(c, 1, 3)
	c.Stop(2)
	c.Stop(4)

	report := mustRecover(t, c, 2, "--from-disk")
	require.DirExists(t, report.FormerDir)
	c.Restart(1, 2, 4) // Broker 4 still has its old log, and broker 3 is gone for good.
	// No later object tells of the last commit. Its offset is certain only if the voter's snapshot has it.
	lastOffset := int64(2)
	if len(report.Bucket.NewerWAL) > 0 {
		lastOffset = gapEnd
	}
	requireOffsets(t, c, "t", map[int64]string{0: "a", 1: "b", lastOffset: "last"})
	awaitValues(t, c, 4, "observed", "a", "b")
	awaitVoters(t, c, 2, 2)
	require.EqualValues(t, -1, partitionAt(t, c, 2, "classic").Leader, "broker 3 may have the longest log")

	confirmRecovery(t, c, 2)
	awaitState(t, c, 2, "classic", 2, 1, 2)
	awaitValues(t, c, 2, "classic", "a", "b")
	c.Restart(3)
	awaitVoters(t, c, 2, 3)
	awaitIdenticalReplicas(t, c, "classic", 1, 2, 3)
}

func TestARecoveredClusterDeletesNothingUntilItIsConfirmed(t *testing.T) {
	c := briskly(t, tarntest.Set(sweepInterval, "200"))
	createTopic(t, c, diskless, "t", 1)
	createTopic(t, c, classic, "old", 1)
	produceValues(t, client(t, c), "t", "copied")
	awaitCopy(t, c)
	c.Set(1, compactionInterval, "3153600000000")
	c.Restart(1)
	createTopic(t, c, classic, "newer", 1)
	for _, topic := range []string{"t", "old", "newer"} {
		produceValues(t, client(t, c), topic, "after the copy")
	}
	c.Stop(1)
	require.NoError(t, os.RemoveAll(filepath.Join(c.DataDir(1), "raft")))

	report := mustRecover(t, c, 1)
	require.NotEmpty(t, report.Bucket.NewerWAL)
	require.Equal(t, "t", report.Bucket.NewerBatches[0].Topic)
	before := filesUnder(t, c.StoreDir(), "")
	c.Set(1, compactionInterval, "100")
	c.Restart(1)
	requireLog(t, c, "old", 0, "after the copy")
	createTopic(t, c, classic, "newer", 1)
	for i := range 5 { // Each takes an interval, so the sweep and the delete delay come due.
		produceValues(t, client(t, c), "t", fmt.Sprint(i))
		eventually(t, func(t *assert.CollectT) { require.Zero(t, metric(t, c, 1, "tarn_wal_backlog_batches")) })
	}
	require.Subset(t, filesUnder(t, c.StoreDir(), ""), before)
	require.Zero(t, metric(t, c, 1, "tarn_objects_deleted_total"))
	strays := filepath.Join(c.DataDir(1), "tarn-strays")
	require.Contains(t, string(readFile(t, filesUnder(t, strays, ".log")[0])), "after the copy")
	require.EqualValues(t, 1, metric(t, c, 1, "tarn_recovery_held"))
	require.Contains(t, c.Log(1), "tarn recover --confirm")
	status, err := runCommand(t, "status", "--bootstrap-server", c.Addr())
	require.NoError(t, err)
	require.Contains(t, status, "NOT CONFIRMED")

	confirmRecovery(t, c, 1)
	awaitEmptyWAL(t, c)
	require.DirExists(t, strays, "it holds the only copy of those records")
	require.Zero(t, metric(t, c, 1, "tarn_recovery_held"))
	require.Equal(t, []string{"copied", "after the copy", "0", "1", "2", "3", "4"}, valuesOf(consumeRecords(t, c, "t", 7)))
}

func TestABrokerThatRunsThroughARecoveryStopsAndKeepsItsReplicas(t *testing.T) {
	c := briskly(t, tarntest.Controllers(1), tarntest.Binary(tarnBinary(t)))
	c.Stop(1)
	lastWords := launchDoomed(t, c, 1)
	awaitReady(t, c, 1)
	createTopic(t, c, diskless, "t", 1)
	createTopic(t, c, classic, "classic", 1)
	produceValues(t, client(t, c), "classic", "v")
	produceValues(t, client(t, c), "t", "v")
	awaitCopy(t, c)
	c.Kill(2)
	c.Wipe(2)
	_, err := runRecover(t, c, 2)
	require.ErrorContains(t, err, "broker 1 seems to be running")
	mustRecover(t, c, 2, "--force")
	c.Restart(2)
	require.Contains(t, lastWords(), "recovered while this node was running")
	c.Restart(1)
	requireLog(t, c, "classic", 0, "v")
	requireLog(t, c, "t", 0, "v")
}

func TestRecoveryReportsDamageAndRefusesAnUnknownVersion(t *testing.T) {
	c := briskly(t)
	createTopic(t, c, diskless, "t", 1)
	for len(filesUnder(t, c.StoreDir(), ".snapshot")) < 2 {
		produceValues(t, client(t, c), "t", "v")
		awaitCopy(t, c)
	}
	loseNodes(c, 1)
	snapshots := filesUnder(t, c.StoreDir(), ".snapshot")
	newest := snapshots[len(snapshots)-1]
	whole := readFile(t, newest)

	newer := slices.Concat(whole[:7], []byte{9}, whole[8:])
	newer[len(newer)-1] ^= 1 // With this build's checksum, it would be a version that has been damaged.
	require.NoError(t, os.WriteFile(newest, newer, 0o600))
	_, err := runRecover(t, c, 1)
	require.ErrorContains(t, err, filepath.Base(newest)+" has the unknown format version 9")
	require.NoDirExists(t, c.DataDir(1))

	require.NoError(t, os.WriteFile(newest, whole[:len(whole)-1], 0o600))
	report := mustRecover(t, c, 1, "--dry-run")
	require.Len(t, report.Damage, 1)
	require.Contains(t, report.Damage[0], filepath.Base(newest))

	require.NoError(t, os.WriteFile(newest, whole, 0o600))
	compacted := objectsIn(t, c, "compacted")[0]
	require.NoError(t, os.Remove(compacted))
	text, err := runRecover(t, c, 1, "--dry-run")
	require.NoError(t, err)
	require.Regexp(t, `t-0, offsets 0 to \d+: .*`+filepath.Base(compacted), text)
}

func TestAnObjectIsDeletedOnlyOnceTheCopyNoLongerPointsToIt(t *testing.T) {
	var copies *faulty.Store
	c := briskly(t, tarntest.WrapStore(func(inner object.Store) object.Store {
		copies = faulty.Wrap(inner)
		return object.Split(func(key string) bool { return strings.Contains(key, "/state/") }, copies, inner)
	}))
	copies.Fail(faulty.Put)
	createTopic(t, c, diskless, "t", 1)
	produceValues(t, client(t, c), "t", "v")
	eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(1), "deleting objects is failing") })
	require.Len(t, objectsIn(t, c, "wal"), 1)
	require.Positive(t, metric(t, c, 1, "tarn_state_copy_age_seconds"))
	copies.Heal()
	awaitEmptyWAL(t, c)
}

func TestTwoClustersOnOnePrefixLoseNothing(t *testing.T) {
	sweeping := tarntest.Set(sweepInterval, "200")
	first := briskly(t, sweeping)
	createTopic(t, first, diskless, "t", 1)
	produceValues(t, client(t, first), "t", "start")
	second := tarntest.Start(t, sweeping, tarntest.Set(compactionInterval, "100"), tarntest.Set(deleteDelay, "200"),
		tarntest.Set("ursa.storage.path", first.StoreDir()), tarntest.Set("tarn.store.shared", "true"))
	ids := []string{clusterIDOf(t, first), clusterIDOf(t, second)}
	createTopic(t, second, diskless, "t", 1)
	produceValues(t, client(t, second), "t", "start")

	clusters, want := []*tarntest.Cluster{first, second}, [][]string{{"start"}, {"start"}}
	for round := range 3 {
		for i, c := range clusters {
			want[i] = append(want[i], fmt.Sprint(i, round))
			produceValues(t, client(t, c), "t", want[i][round+1])
			orphan := filepath.Join(first.StoreDir(), ids[i], "wal", "00000000000000000000-0000000001-00000000000000000001")
			require.NoError(t, os.WriteFile(orphan, nil, 0o600)) // Its going shows that a sweep has run.
		}
		awaitCopy(t, first)
	}
	loseNodes(first, 1)
	_, err := runRecover(t, first, 1)
	require.ErrorContains(t, err, ids[0])
	require.ErrorContains(t, err, ids[1])
	_, err = runRecover(t, second, 1, "--force", "--cluster-id", ids[0])
	require.ErrorContains(t, err, "in use")
	mustRecover(t, first, 1, "--cluster-id", ids[0])
	first.Restart(1)
	for i, c := range clusters {
		requireLog(t, c, "t", 0, want[i]...)
	}
}

func TestAnEmptyReplicaIsNotElectedUncleanlyBeforeARecoveryIsConfirmed(t *testing.T) {
	c := briskly(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.Set("unclean.leader.election.enable", "true"),
		tarntest.Set("controlled.shutdown.enable", "false"))
	createTopic(t, c, diskless, "t", 1)
	createOn(t, c, "classic", []int32{1, 2})
	produceValues(t, client(t, c), "classic", "survivor")
	produceValues(t, client(t, c), "t", "v")
	awaitCopy(t, c)
	loseNodes(c, 3, 1)
	c.Stop(2)
	mustRecover(t, c, 3)

	c.Restart(3, 1)
	produceValues(t, client(t, c), "t", "a flush gives the controller time to act")
	require.EqualValues(t, -1, partitionAt(t, c, 1, "classic").Leader)
	c.Restart(2)
	requireLog(t, c, "classic", 0, "survivor")
}

func TestTheCopyFromBeforeAMistakenRecoveryCanStillBeUsed(t *testing.T) {
	c := briskly(t)
	createTopic(t, c, diskless, "t", 1)
	produceValues(t, client(t, c), "t", "original")
	awaitCopy(t, c)
	loseNodes(c, 1)
	first := mustRecover(t, c, 1)
	copies := len(filesUnder(t, c.StoreDir(), ".snapshot"))
	c.Restart(1)
	produceValues(t, client(t, c), "t", "acknowledged since")
	eventually(t, func(collect *assert.CollectT) {
		require.Greater(collect, len(filesUnder(t, c.StoreDir(), ".snapshot")), copies)
	})
	c.Stop(1)

	second := mustRecover(t, c, 1, "--force", "--up-to-index", fmt.Sprint(first.Bucket.CopyIndex))
	require.Equal(t, first.Index, second.Index)
	require.Greater(t, second.NextIndex, first.NextIndex)
	c.Restart(1)
	produceValues(t, client(t, c), "t", "next")
	requireOffsets(t, c, "t", map[int64]string{0: "original", 2 * gapEnd: "acknowledged since", 2*gapEnd + 1: "next"})
}
