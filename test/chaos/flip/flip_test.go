package flip

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/tarnlog/tarn/storage/batch"
)

const segmentFile, raftFile = "t-0/00000000000000000000.log", "raft/raft.db"

func write(t *testing.T, dir, name string, content []byte) {
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, content, 0o644))
}

func read(t *testing.T, dir, name string) []byte {
	content, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return content
}

// editRaftLog changes the buckets of a raft log in one transaction.
func editRaftLog(t *testing.T, dir string, edit func(logs, conf *bbolt.Bucket) error) {
	db, err := bbolt.Open(filepath.Join(dir, raftFile), 0o644, &bbolt.Options{NoSync: true})
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, db.Update(func(tx *bbolt.Tx) error {
		logs, _ := tx.CreateBucketIfNotExists([]byte("logs"))
		conf, _ := tx.CreateBucketIfNotExists([]byte("conf"))
		return edit(logs, conf)
	}))
}

// nodeDir has a file of every kind.
func nodeDir(t *testing.T) string {
	dir := t.TempDir()
	for _, name := range []string{
		"t-0/0.index", "t-0/0.timeindex", "t-0/0.txnindex", "t-0/0.producers", "t-0/0.cleaned", "t-0/0.swap",
		"t-0/tarn.state", "t-0/partition.metadata", "tarn.replicas", "tarn.clean", "tarn.identity", "meta.properties",
		"raft/snapshots/1-2-3/state.bin", "raft/snapshots/1-2-3/meta.json", "raft/snapshots/1-2-3/meta.seal",
	} {
		write(t, dir, name, []byte("some content"))
	}
	var segment []byte
	for offset := range batch.Offset(3) {
		b, err := batch.Build([]batch.Record{{Value: []byte{byte(offset)}}}, batch.Options{})
		require.NoError(t, err)
		b.Rebase(offset, 0)
		segment = append(segment, b...)
	}
	write(t, dir, segmentFile, segment)
	editRaftLog(t, dir, func(logs, conf *bbolt.Bucket) error {
		entry := slices.Concat([]byte("\xa4Data"), bytes.Repeat([]byte("x"), 500), []byte("\xa5Index"))
		for index := range uint64(40) { // Enough for a branch.
			require.NoError(t, logs.Put(binary.BigEndian.AppendUint64(nil, index), entry))
		}
		return conf.Put([]byte("CurrentTerm"), []byte("sealed"))
	})
	return dir
}

func flipOne(t *testing.T, name, dir string, seed uint64) *Flaw {
	kind := Kinds()[slices.IndexFunc(Kinds(), func(k Kind) bool { return k.Name == name })]
	flaw, err := kind.Flip(rand.New(rand.NewPCG(seed, 0)), []string{dir}, func(string) bool { return false })
	require.NoError(t, err)
	require.NotNil(t, flaw, name)
	return flaw
}

func TestEachKindOfDamageIsSeenUntilItIsUndone(t *testing.T) {
	dir := nodeDir(t)
	for _, kind := range Kinds() {
		for seed := range uint64(10) {
			flaw := flipOne(t, kind.Name, dir, seed)
			require.ErrorContains(t, flaw.Gone([]string{dir}, nil), "has the damage", flaw)
			content := read(t, dir, flaw.File)
			content[flaw.spot.at] ^= flaw.spot.mask
			write(t, dir, flaw.File, content)
			require.NoError(t, flaw.Gone([]string{dir}, nil))
		}
	}
}

func TestADamagedBatchIsFollowedToOtherSegmentsAndNodes(t *testing.T) {
	own, other := nodeDir(t), t.TempDir()
	flaw := flipOne(t, "leader-epoch", own, 1)
	write(t, other, "t-0/00000000000000000007.log", read(t, own, segmentFile))
	require.NoError(t, os.Remove(filepath.Join(own, segmentFile)))
	require.NoError(t, flaw.Gone([]string{own}, nil))
	require.ErrorContains(t, flaw.Gone([]string{own}, []string{other}), "has the damage")
}

func TestADamagedRaftValueIsFollowedToItsNewPageAndNotToAFreeOne(t *testing.T) {
	dir := nodeDir(t)
	flaw := flipOne(t, "raft-value", dir, 1)
	editRaftLog(t, dir, func(_, conf *bbolt.Bucket) error { return conf.Put([]byte("Another"), []byte("key")) })
	require.ErrorContains(t, flaw.Gone([]string{dir}, nil), "has the damage")

	editRaftLog(t, dir, func(_, conf *bbolt.Bucket) error { return conf.Put([]byte("CurrentTerm"), []byte("sound")) })
	require.True(t, bytes.Contains(read(t, dir, raftFile), flaw.damaged))
	require.NoError(t, flaw.Gone([]string{dir}, nil))
}
