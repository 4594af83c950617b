package failures

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

var forgetful = []string{"cleanup.policy=compact", "delete.retention.ms=1"}

// awaitTombstonesDue returns once a broker has twice had time to remove a tombstone, going by those of
// another topic.
func awaitTombstonesDue(t *testing.T, c *tarntest.Cluster, id int) {
	t.Helper()
	name := fmt.Sprint("canary", time.Now().UnixNano())
	rig.CreateOn(t, c, name, []int32{int32(id)}, forgetful...)
	conn := rig.Dial(t, c.BrokerAddr(id))
	for round := range 2 {
		rig.RequireCode(t, nil, rig.ProduceBatch(t, conn, name, rig.KeyedBatch(t, nil, time.Now(), "gone", "last=1")).ErrorCode)
		rig.Eventually(t, func(t *assert.CollectT) {
			require.Equal(t, []string{fmt.Sprintf("%d:last=1", 2*round+1)}, rig.KeyedRecords(t, conn, name))
		})
	}
}

func TestADeletedKeyStaysDeletedWhenAReplicaReturnsLateAndLeads(t *testing.T) {
	t.Parallel()
	c := rig.StartCleaning(t, tarntest.Brokers(3), tarntest.Controllers(1))
	rig.CreateOn(t, c, "t", []int32{1, 2, 3}, forgetful...)
	rig.WriteKeyed(t, rig.Dial(t, c.BrokerAddr(1)), "early", "a=1", "b=1")
	rig.AwaitKeyed(t, c, 1, "1:a=1", "2:b=1")
	c.Stop(3)
	rig.WriteKeyed(t, rig.Dial(t, c.BrokerAddr(1)), "a", "b=2")
	awaitTombstonesDue(t, c, 1)
	awaitTombstonesDue(t, c, 2)

	// The follower has cleaned on its own, and now leads.
	c.Restart(1)
	rig.AwaitState(t, c, 2, "t", 2, 1, 2)
	awaitTombstonesDue(t, c, 2)
	rig.AwaitKeyed(t, c, 2, "3:a", "4:b=2")

	c.Restart(3)
	rig.AwaitState(t, c, 2, "t", 2, 1, 2, 3)
	rig.AwaitKeyed(t, c, 2, "4:b=2")
	c.Stop(1)
	c.Stop(2)
	rig.Eventually(t, func(t *assert.CollectT) {
		got := rig.On(t, c, 3, func(conn *wire.Conn) []string { return rig.KeyedRecords(t, conn, "t") })
		values := slices.DeleteFunc(got, func(line string) bool { return !strings.Contains(line, "=") })
		require.Equal(t, []string{"4:b=2"}, values, "its own tombstones may still wait for the others")
	})
	require.NotContains(t, c.Log(3), "starting over")
}

func TestAReplicaThatReturnsLateMissesNoMarker(t *testing.T) {
	t.Parallel()
	c := rig.StartCleaning(t, rig.Transactional(tarntest.Brokers(3), tarntest.Controllers(1))...)
	rig.CreateOn(t, c, "t", []int32{1, 2, 3}, forgetful...)
	producer := rig.Transactor(t, c, rig.NewerFlow, "x")
	rig.Begin(t, producer, []string{"t"}, "a=aborted")
	c.Stop(3)
	require.NoError(t, producer.EndTransaction(rig.Patient(t), kgo.TryAbort))
	conn := rig.Dial(t, c.BrokerAddr(1))
	rig.AwaitStable(t, conn, "t", 2, 2)
	rig.WriteKeyed(t, conn, "b=1")
	awaitTombstonesDue(t, c, 1)

	c.Restart(3)
	rig.AwaitState(t, c, 1, "t", 1, 1, 2, 3)
	rig.AwaitKeyed(t, c, 1, "2:b=1")
	c.Stop(2)
	c.Stop(1)
	rig.Eventually(t, func(t *assert.CollectT) {
		stable := rig.On(t, c, 3, func(conn *wire.Conn) int64 { return rig.FetchCommitted(t, conn, "t", 3).LastStableOffset })
		require.EqualValues(t, 3, stable)
	})
}

// Nobody waits for a broker that is no replica, or that once had the tombstone. Its files may still
// come back: from a disk that was not cleared, or that lost its last writes.
func TestAReplicaWithFilesFromBeforeARemovedTombstoneStartsOver(t *testing.T) {
	t.Parallel()
	for _, format := range []string{"1", "2"} {
		t.Run("format "+format, func(t *testing.T) {
			t.Parallel()
			c := rig.StartCleaning(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.Set("tarn.format.max", format))
			rig.CreateOn(t, c, "t", []int32{1, 2}, forgetful...)
			reassign := func(replicas ...int32) {
				var request kadm.AlterPartitionAssignmentsReq
				request.Assign("t", 0, replicas)
				answers, err := rig.Admin(t, c).AlterPartitionAssignments(rig.Patient(t), request)
				require.NoError(t, err)
				require.NoError(t, answers.Error())
				rig.AwaitState(t, c, 1, "t", 1, replicas...)
			}
			conn := rig.Dial(t, c.BrokerAddr(1))
			rig.WriteKeyed(t, conn, "a=1", "b=1")
			c.Stop(2)
			folder, oldFiles := filepath.Dir(rig.FirstSegment(c, 2, "t")), t.TempDir()
			require.NoError(t, os.CopyFS(oldFiles, os.DirFS(folder)))
			c.Restart(2)

			reassign(1)
			rig.WriteKeyed(t, conn, "a", "b=2")
			rig.AwaitKeyed(t, c, 1, "3:b=2")
			reassign(1, 2)
			c.Stop(2)
			rig.AwaitState(t, c, 1, "t", 1, 1)
			rig.WriteKeyed(t, conn, "c=1")
			require.NoError(t, os.RemoveAll(folder))
			require.NoError(t, os.CopyFS(folder, os.DirFS(oldFiles)))

			c.Restart(2)
			rig.AwaitState(t, c, 1, "t", 1, 1, 2)
			c.Stop(1)
			rig.AwaitKeyed(t, c, 2, "3:b=2", "4:c=1")
		})
	}
}
