package backup_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
)

const clusterID = "AAAAAAAAAAAAAAAAAAAAAA"

// rig is a raft log, and a bucket that its nodes copy to.
type rig struct {
	*testing.T
	dir   string
	store *faulty.Store
	log   [][]byte
}

type replica struct {
	*backup.Copier
	applied int
}

func newRig(t *testing.T) *rig {
	dir := t.TempDir()
	return &rig{T: t, dir: dir, store: faulty.Wrap(object.NewDir(dir))}
}

func (r *rig) replica() *replica {
	return &replica{Copier: &backup.Copier{State: state.New(), Reader: &bucket.Reader{Store: r.store, ClusterID: clusterID, Timeout: time.Minute}}}
}

func (r *rig) append(record state.Record) { r.log = append(r.log, state.Encode(record)) }

func (r *rig) createTopic() {
	r.append(&metadata.CreateTopic{ID: metadata.NewTopicID(), Name: fmt.Sprint("t", len(r.log)), Diskless: true, Replicas: make([]metadata.NodeSet, 1)})
}

func (r *rig) advance(node *replica, to int) *replica {
	for ; node.applied < to; node.applied++ {
		node.State.Apply(uint64(node.applied+1), r.log[node.applied])
	}
	return node
}

func (r *rig) copyAll(node *replica) {
	require.NoError(r, r.advance(node, len(r.log)).Copy(r.Context()))
}

func (r *rig) load() *backup.Copy {
	loaded, err := backup.Load(r.Context(), r.store, clusterID)
	require.NoError(r, err)
	return loaded
}

func (r *rig) requireFaithful(loaded *backup.Copy) {
	var want, got bytes.Buffer
	require.NoError(r, r.advance(r.replica(), int(loaded.Index)).State.Snapshot()(&want))
	require.NoError(r, loaded.State.Snapshot()(&got))
	require.Equal(r, want.Bytes(), got.Bytes())
}

func (r *rig) files(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(r.dir, backup.Prefix(clusterID), pattern))
	require.NoError(r, err)
	return paths
}

func TestOnlyChangesAreCopiedAndOldPiecesArePruned(t *testing.T) {
	r := newRig(t)
	node := r.replica()
	r.createTopic()
	for i := range 60 {
		r.append(&metadata.ReserveProducerIDs{Count: 1})
		r.copyAll(node)
		r.copyAll(node)
		require.Equal(t, i+1, r.store.Calls(faulty.Put))
	}
	require.Len(t, r.files("*.snapshot"), 2)
	require.Less(t, len(r.files("*.tail")), 45)
	require.EqualValues(t, len(r.log), r.load().Index)
	r.requireFaithful(r.load())
}

func TestRivalCopiersThatLagAndLoseRepliesNeverSetTheCopyBack(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	r, random := newRig(t), rand.New(rand.NewPCG(seed, 0))
	nodes, promised := []*replica{r.replica(), r.replica()}, 0
	for range 150 {
		r.append(&metadata.ReserveProducerIDs{Count: random.Uint32()})
		node := nodes[random.IntN(len(nodes))]
		r.advance(node, node.applied+1+random.IntN(len(r.log)-node.applied))
		switch random.IntN(8) {
		case 0:
			node.Resign()
		case 1:
			r.store.LoseNextReply(faulty.Put)
		}
		if node.Copy(t.Context()) == nil {
			promised = max(promised, node.applied)
		}
		loaded := r.load()
		require.GreaterOrEqual(t, loaded.Index, uint64(promised))
		r.requireFaithful(loaded)
	}
}

func TestADamagedTailEndsTheCopyBeforeIt(t *testing.T) {
	r := newRig(t)
	node := r.replica()
	r.createTopic()
	for range 4 {
		r.append(&metadata.ReserveProducerIDs{Count: 1})
		r.copyAll(node)
	}
	tails := r.files("*.tail")
	require.NoError(t, os.Rename(tails[2], tails[1])) // Whole bytes under the wrong key.
	loaded := r.load()
	require.EqualValues(t, 3, loaded.Index)
	require.Len(t, loaded.Damage, 1)
	r.requireFaithful(loaded)

	require.NoError(t, os.Truncate(r.files("*.snapshot")[0], 3))
	_, err := backup.Load(t.Context(), r.store, clusterID)
	require.ErrorContains(t, err, "no whole copy")
}

func TestAFlippedVersionIsDamageAndNotANewerRelease(t *testing.T) {
	r := newRig(t)
	node := r.replica()
	r.createTopic()
	for range 2 {
		r.append(&metadata.ReserveProducerIDs{Count: 1})
		r.copyAll(node)
	}
	tail := r.files("*.tail")[0]
	data, err := os.ReadFile(tail)
	require.NoError(t, err)
	data[6] ^= 2
	require.NoError(t, os.WriteFile(tail, data, 0o600))
	require.Len(t, r.load().Damage, 1)

	data[len(data)-1] ^= 1 // Another release would have another checksum too.
	require.NoError(t, os.WriteFile(tail, data, 0o600))
	_, err = backup.Load(t.Context(), r.store, clusterID)
	require.ErrorIs(t, err, backup.ErrUnknownVersion)
}

func TestConfigsThatMayBeSecretsStayOutOfTheBucket(t *testing.T) {
	r := newRig(t)
	node := r.replica()
	r.createTopic()
	r.createTopic()
	r.copyAll(node)
	r.append(&metadata.SetBrokerConfigs{Broker: metadata.ClusterWide, To: map[string]string{"log.retention.ms": "1", "plugin.key": "hunter2"}})
	r.copyAll(node)
	require.Equal(t, map[string]string{"log.retention.ms": "1"}, r.load().State.Image().Configs[metadata.ClusterWide])
	for _, path := range r.files("*") {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NotContains(t, string(data), "hunter2")
	}
	require.Len(t, node.State.Image().Configs[metadata.ClusterWide], 2)
}
