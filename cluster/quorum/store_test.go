package quorum

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func snapshotOften(config *Config) { config.SnapshotBytes = 4 << 10 }

// outgrow commits through a node until its log no longer holds anything that it holds now.
func (c *cluster) outgrow(id NodeID) {
	n := c.nodes[id]
	end := n.store.end().Index
	eventually(c.t, "the log to be trimmed", func() bool {
		c.commit(id, numbered("filler", 20)...)
		first, err := n.store.FirstIndex()
		return err == nil && first > end+1
	})
}

func TestARestartResumesFromTheSnapshot(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.adjust = snapshotOften
	c.start(1)
	c.outgrow(1)
	records := c.agreed()
	c.kill(1)
	c.start(1)
	assert.True(t, c.nodes[1].restored())
	c.commit(1, "after")
	assert.Equal(t, append(records, "after"), c.agreed())
}

func TestLateAndEmptyNodesAreSentASnapshot(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.adjust = snapshotOften
	c.start(1, 2, 3)
	c.cut(3)
	c.outgrow(1)
	c.outgrow(2)
	waiting := c.nodes[3].propose("waiting", patience)
	c.heal(3)
	c.start(broker)
	require.NoError(t, <-waiting)
	assert.Contains(t, c.agreed(), "waiting")
	assert.True(t, c.nodes[3].restored())
	assert.True(t, c.nodes[broker].restored())
}

func TestADeposedLeaderWithALongTailTakesASnapshotAndLosesNoProposal(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, 2, 3)
	c.adjust = snapshotOften
	c.start(1, 2, 3)
	c.agreed()
	old := c.leader()
	c.mute(old)
	var outcomes []<-chan error
	doomed := numbered("doomed", 400)
	for _, record := range doomed {
		outcomes = append(outcomes, c.nodes[old].propose(record, patience))
	}
	for _, id := range c.others(old) {
		c.outgrow(id)
	}
	c.heal(old)
	require.NoError(t, c.nodes[old].Barrier(within(t, patience)))
	var acknowledged []string
	for i, outcome := range outcomes {
		if err := <-outcome; err == nil {
			acknowledged = append(acknowledged, doomed[i])
		} else {
			require.ErrorIs(t, err, ErrUnknown) // A second snapshot may overtake some.
		}
	}
	records := c.agreed()
	assert.True(t, c.nodes[old].restored())
	assert.Equal(t, doomed, records[len(records)-len(doomed):])
	assert.Subset(t, records, acknowledged)
}

func TestTheLogFileStopsGrowing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	c.adjust = func(config *Config) { config.SnapshotBytes = 128 << 10 }
	c.start(1)
	n := c.nodes[1]
	for range 128 { // 4 MiB in all
		c.commit(1, strings.Repeat("x", 32<<10))
		n.mu.Lock()
		n.records = nil
		n.mu.Unlock()
		eventually(t, "the snapshot", func() bool { return n.fsm.freshBytes.Load() < n.config.SnapshotBytes })
	}
	file, err := os.Stat(n.store.path)
	require.NoError(t, err)
	assert.LessOrEqual(t, file.Size(), int64(2<<20))
}

func TestDamageIsReportedByFile(t *testing.T) {
	t.Parallel()
	for pattern, cause := range map[string]string{
		"raft.db":               `raft\.db: entry \d+: the checksum does not match`,
		"snapshots/*/state.bin": `snapshots/.*CRC mismatch`,
	} {
		c := newCluster(t, 1)
		if pattern != "raft.db" {
			c.adjust = snapshotOften
		}
		c.start(1)
		c.commit(1, "precious")
		if pattern != "raft.db" {
			c.outgrow(1)
		}
		c.stop(1)
		paths, err := filepath.Glob(filepath.Join(c.nodeDir(1), pattern))
		require.NoError(t, err)
		require.Len(t, paths, 1)
		content, err := os.ReadFile(paths[0])
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(paths[0], bytes.ReplaceAll(content, []byte("precious"), []byte("prXcious")), 0o600))

		_, err = Open(c.config(1), new(journal))
		require.Error(t, err)
		assert.Regexp(t, cause, err.Error())
	}
}

func TestAnUnknownFormatVersionIsRefusedByName(t *testing.T) {
	t.Parallel()
	sealed := envelope{kind: kindProposal, node: 7, incarnation: 8, sequence: 9, payload: []byte("p")}.encode()
	assert.Equal(t, []byte("\x02\x00\x00\x00\x07\x00\x00\x00\x00\x00\x00\x00\x08\x00\x00\x00\x00\x00\x00\x00\x09p"), sealed[sealBytes:])
	for cut := range sealed {
		_, err := decodeEnvelope(sealed[:cut])
		require.Error(t, err)
	}
	sealed[0] = 2
	_, err := decodeEnvelope(sealed)
	assert.True(t, isDamage(err), "the checksum is that of version 1")
	sealed[1]++
	_, err = decodeEnvelope(sealed)
	assert.ErrorContains(t, err, "unknown format version 2")
}

func TestALeadersSnapshotRemovesEntriesThatMayBeStale(t *testing.T) {
	t.Parallel()
	s, err := openStore(t.TempDir(), 1<<20, newRaftLogger(zerolog.Nop()), func(err error) { t.Error(err) })
	require.NoError(t, err)
	defer s.close()
	for index := range uint64(6) {
		require.NoError(t, s.StoreLog(&raft.Log{Index: index + 1, Term: 1}))
	}
	firstAfter := func(covers position) uint64 {
		sink, err := s.Create(raft.SnapshotVersionMax, covers.Index, covers.Term, raft.Configuration{}, 1, new(transport))
		require.NoError(t, err)
		require.NoError(t, sink.Close())
		first, err := s.FirstIndex()
		require.NoError(t, err)
		return first
	}
	assert.EqualValues(t, 1, firstAfter(position{Term: 1, Index: 2}), "the log leads up to it, and is within the allowance")
	assert.EqualValues(t, 5, firstAfter(position{Term: 2, Index: 4}), "the log has another entry at that index")
}

func TestAFounderThatStoppedBeforeItsFirstEntryCarriesOn(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1)
	s, err := openStore(c.nodeDir(1), 0, newRaftLogger(zerolog.Nop()), func(err error) { t.Error(err) })
	require.NoError(t, err)
	m, err := loadMembership(Config{Node: 1}, s)
	require.NoError(t, err)
	founded := &charter{Cluster: newClusterID(), Founders: map[NodeID]founder{1: {Disk: m.identity().Disk}}}
	require.NoError(t, m.update(func(own *identity) { own.Cluster, own.Charter, own.Complete = founded.Cluster, founded, true }))
	require.NoError(t, s.close())

	c.start(1)
	assert.Equal(t, founded.Cluster, c.nodes[1].ClusterID())
}

func TestEntriesThatWereCutOrReplacedAreNotServedFromMemory(t *testing.T) {
	t.Parallel()
	s, err := openOffline(t.TempDir())
	require.NoError(t, err)
	defer s.close()
	for index := range uint64(3) {
		require.NoError(t, s.StoreLog(&raft.Log{Index: index + 1, Term: 1, Data: []byte("old")}))
	}
	large := bytes.Repeat([]byte("x"), maxRecentBytes+1)
	require.NoError(t, s.StoreLog(&raft.Log{Index: 2, Term: 2, Data: large}))
	var entry raft.Log
	require.NoError(t, s.GetLog(2, &entry))
	assert.Equal(t, raft.Log{Index: 2, Term: 2, Data: large}, entry)

	require.NoError(t, s.DeleteRange(3, 3))
	assert.ErrorIs(t, s.GetLog(3, &entry), raft.ErrLogNotFound)
}
