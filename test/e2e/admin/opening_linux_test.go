package admin

import (
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// holdRemoval makes the removal of a topic's log on one broker hang until release is called: it reads a
// file that has become a pipe.
func holdRemoval(t *testing.T, c *tarntest.Cluster, id int, topic string) (release func()) {
	path := filepath.Join(filepath.Dir(rig.FirstSegment(c, id, topic)), "partition.metadata")
	contents := rig.ReadFile(t, path)
	require.NoError(t, os.Remove(path))
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	release = sync.OnceFunc(func() {
		assert.NoError(t, os.WriteFile(path+".new", contents, 0o600))
		assert.NoError(t, os.Rename(path+".new", path))
		_, err := pipe.Write(contents)
		assert.NoError(t, err)
		assert.NoError(t, pipe.Close())
	})
	t.Cleanup(release)
	return release
}

func TestALogThatWaitsToOpenHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	for role, slow := range map[string]int{"on the leader": 1, "on the follower": 2} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			c := tarntest.Start(t, tarntest.Brokers(2))
			for _, topic := range []string{"recreated", "other"} {
				rig.CreateOn(t, c, topic, []int32{1, 2}, "min.insync.replicas=2")
				rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, topic, -1, "before"))
			}
			release := holdRemoval(t, c, slow, "recreated")
			_, err := rig.Admin(t, c).DeleteTopic(rig.Patient(t), "recreated")
			require.NoError(t, err)
			rig.CreateOn(t, c, "recreated", []int32{1, 2})

			for range 20 {
				rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "other", -1, "meanwhile"))
			}
			conn, both := rig.Dial(t, c.BrokerAddr(1)), rig.FetchRequest("recreated", 0)
			both.Topics = append(both.Topics, rig.FetchRequest("other", 0).Topics...)
			topics := rig.Ask[*kmsg.FetchResponse](t, conn, both).Topics
			require.Len(t, topics, 2)
			require.Len(t, rig.DecodeValues(t, topics[1].Partitions[0].RecordBatches), 21)
			if slow == 1 {
				rig.RequireCode(t, kerr.NotLeaderForPartition, topics[0].Partitions[0].ErrorCode)
				rig.RequireCode(t, kerr.NotLeaderForPartition, rig.WriteAt(t, c, 1, "recreated", -1, "too early"))
			}

			release()
			rig.ProduceValues(t, rig.Client(t, c), "recreated", "after")
			rig.AwaitValues(t, c, 1, "recreated", "after")
			rig.AwaitIdenticalReplicas(t, c, "recreated", 1, 2)
		})
	}
}
