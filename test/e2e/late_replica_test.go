package e2e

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

	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

var forgetful = []string{"cleanup.policy=compact", "delete.retention.ms=1"}

// awaitTombstonesDue returns once a broker has twice had time to remove a tombstone, going by those of
// another topic.
func awaitTombstonesDue(t *testing.T, c *tarntest.Cluster, id int) {
	t.Helper()
	name := fmt.Sprint("canary", time.Now().UnixNano())
	createOn(t, c, name, []int32{int32(id)}, forgetful...)
	conn := dial(t, c.BrokerAddr(id))
	for round := range 2 {
		requireCode(t, nil, produceBatch(t, conn, name, keyedBatch(t, nil, time.Now(), "gone", "last=1")).ErrorCode)
		eventually(t, func(t *assert.CollectT) {
			require.Equal(t, []string{fmt.Sprintf("%d:last=1", 2*round+1)}, keyedRecords(t, conn, name))
		})
	}
}

func TestADeletedKeyStaysDeletedWhenAReplicaReturnsLateAndLeads(t *testing.T) {
	t.Parallel()
	c := startCleaning(t, tarntest.Brokers(3), tarntest.Controllers(1))
	createOn(t, c, "t", []int32{1, 2, 3}, forgetful...)
	writeKeyed(t, dial(t, c.BrokerAddr(1)), "early", "a=1", "b=1")
	awaitKeyed(t, c, 1, "1:a=1", "2:b=1")
	c.Stop(3)
	writeKeyed(t, dial(t, c.BrokerAddr(1)), "a", "b=2")
	awaitTombstonesDue(t, c, 1)
	awaitTombstonesDue(t, c, 2)

	// The follower has cleaned on its own, and now leads.
	c.Restart(1)
	awaitState(t, c, 2, "t", 2, 1, 2)
	awaitTombstonesDue(t, c, 2)
	awaitKeyed(t, c, 2, "3:a", "4:b=2")

	c.Restart(3)
	awaitState(t, c, 2, "t", 2, 1, 2, 3)
	awaitKeyed(t, c, 2, "4:b=2")
	c.Stop(1)
	c.Stop(2)
	eventually(t, func(t *assert.CollectT) {
		got := on(t, c, 3, func(conn *wire.Conn) []string { return keyedRecords(t, conn, "t") })
		values := slices.DeleteFunc(got, func(line string) bool { return !strings.Contains(line, "=") })
		require.Equal(t, []string{"4:b=2"}, values, "its own tombstones may still wait for the others")
	})
	require.NotContains(t, c.Log(3), "starting over")
}

func TestAReplicaThatReturnsLateMissesNoMarker(t *testing.T) {
	t.Parallel()
	c := startCleaning(t, transactional(tarntest.Brokers(3), tarntest.Controllers(1))...)
	createOn(t, c, "t", []int32{1, 2, 3}, forgetful...)
	producer := transactor(t, c, newerFlow, "x")
	begin(t, producer, []string{"t"}, "a=aborted")
	c.Stop(3)
	require.NoError(t, producer.EndTransaction(patient(t), kgo.TryAbort))
	conn := dial(t, c.BrokerAddr(1))
	awaitStable(t, conn, "t", 2, 2)
	writeKeyed(t, conn, "b=1")
	awaitTombstonesDue(t, c, 1)

	c.Restart(3)
	awaitState(t, c, 1, "t", 1, 1, 2, 3)
	awaitKeyed(t, c, 1, "2:b=1")
	c.Stop(2)
	c.Stop(1)
	eventually(t, func(t *assert.CollectT) {
		stable := on(t, c, 3, func(conn *wire.Conn) int64 { return fetchCommitted(t, conn, "t", 3).LastStableOffset })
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
			c := startCleaning(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.Set("tarn.format.max", format))
			createOn(t, c, "t", []int32{1, 2}, forgetful...)
			reassign := func(replicas ...int32) {
				var request kadm.AlterPartitionAssignmentsReq
				request.Assign("t", 0, replicas)
				answers, err := admin(t, c).AlterPartitionAssignments(patient(t), request)
				require.NoError(t, err)
				require.NoError(t, answers.Error())
				awaitState(t, c, 1, "t", 1, replicas...)
			}
			conn := dial(t, c.BrokerAddr(1))
			writeKeyed(t, conn, "a=1", "b=1")
			c.Stop(2)
			folder, oldFiles := filepath.Dir(firstSegment(c, 2, "t")), t.TempDir()
			require.NoError(t, os.CopyFS(oldFiles, os.DirFS(folder)))
			c.Restart(2)

			reassign(1)
			writeKeyed(t, conn, "a", "b=2")
			awaitKeyed(t, c, 1, "3:b=2")
			reassign(1, 2)
			c.Stop(2)
			awaitState(t, c, 1, "t", 1, 1)
			writeKeyed(t, conn, "c=1")
			require.NoError(t, os.RemoveAll(folder))
			require.NoError(t, os.CopyFS(folder, os.DirFS(oldFiles)))

			c.Restart(2)
			awaitState(t, c, 1, "t", 1, 1, 2)
			c.Stop(1)
			awaitKeyed(t, c, 2, "3:b=2", "4:c=1")
		})
	}
}
