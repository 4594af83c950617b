package logdirs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/logdirs"
)

// broker is a broker's two log directories, across restarts.
type broker struct {
	t *testing.T
	*logdirs.Set
	paths   []string
	claimed []*datadir.Dir
}

func newBroker(t *testing.T) *broker {
	root := t.TempDir()
	b := &broker{t: t, paths: []string{filepath.Join(root, "a"), filepath.Join(root, "b")}}
	t.Cleanup(b.release)
	b.restart()
	return b
}

func (b *broker) release() {
	for _, dir := range b.claimed {
		require.NoError(b.t, dir.Release())
	}
}

func (b *broker) restart() {
	b.release()
	claimed, failed, err := datadir.Claim(b.paths, 1)
	require.NoError(b.t, err)
	b.claimed = claimed
	b.Set, err = logdirs.Open(claimed, failed)
	require.NoError(b.t, err)
}

// create makes a replica, and returns its directory.
func (b *broker) create(partition int32) string {
	dir, err := b.Place(name(partition))
	require.NoError(b.t, err)
	log, err := locallog.Open(dir, name(partition), locallog.Config{SegmentBytes: 1 << 20, IndexMaxBytes: 1 << 10}, zerolog.Nop())
	require.NoError(b.t, err)
	require.NoError(b.t, log.BeginSync().Run())
	require.NoError(b.t, log.Close())
	return dir
}

func name(partition int32) locallog.Name {
	return locallog.Name{Topic: "t", TopicID: [16]byte{1}, Partition: partition}
}

func TestReplicasGoWhereThereAreFewestAndAreFoundThereAgain(t *testing.T) {
	b := newBroker(t)
	for partition := range int32(4) {
		assert.Equal(t, b.paths[partition%2], b.create(partition))
	}
	require.NoError(t, b.Remove(name(1)))
	assert.Equal(t, b.paths[1], b.create(4))

	b.restart()
	assert.ElementsMatch(t, []locallog.Name{name(0), name(2), name(3), name(4)}, b.Replicas())
	assert.Equal(t, b.paths[1], b.create(3))
	assert.False(t, b.Holds(locallog.Name{Topic: "t", TopicID: [16]byte{2}}), "a topic of the same name is another")
}

func TestAReplacedDirectoryFailsForGoodAndTakesOnlyItsOwnReplicas(t *testing.T) {
	b := newBroker(t)
	b.create(0)
	b.create(1)
	require.Empty(t, b.Check())
	require.NoError(t, os.Rename(b.paths[0], b.paths[0]+".old"))
	require.NoError(t, os.Mkdir(b.paths[0], 0o755))

	failed := b.Check()
	require.Len(t, failed, 1)
	assert.Equal(t, b.paths[0], failed[0].Path)
	assert.Empty(t, b.Check(), "a failure is reported once")
	_, err := b.Place(name(0))
	assert.ErrorContains(t, err, "replaced or unmounted", "and never made afresh elsewhere")
	for partition := int32(1); partition < 4; partition++ {
		assert.Equal(t, b.paths[1], b.create(partition))
	}
	ids, all := b.IDs()
	assert.Equal(t, [][16]byte{b.claimed[1].ID}, ids)
	assert.False(t, all)
}

func TestWithoutAWorkingDirectoryOpeningFailsWithTheCauses(t *testing.T) {
	_, err := logdirs.Open(nil, map[string]error{"gone": os.ErrPermission})
	assert.ErrorIs(t, err, os.ErrPermission)
}

func TestAShutdownIsCleanOnlyIfEveryDirectorySaysSo(t *testing.T) {
	for situation, test := range map[string]struct {
		before, after func(*broker) error
		want          int64
	}{
		"all is well":            {want: 7},
		"a log was not synced":   {want: -1, before: func(b *broker) error { b.MarkUnclean(); return nil }},
		"the broker ran again":   {want: -1, after: func(b *broker) error { return b.MarkRunning() }},
		"a directory was wiped":  {want: -1, after: func(b *broker) error { return os.RemoveAll(b.paths[1]) }},
		"a directory had failed": {want: -1, before: func(b *broker) error { defer b.Check(); return os.RemoveAll(b.paths[1]) }},
	} {
		b := newBroker(t)
		if test.before != nil {
			require.NoError(t, test.before(b))
		}
		require.NoError(t, b.MarkClean(7))
		if test.after != nil {
			require.NoError(t, test.after(b))
		}
		b.restart()
		assert.Equal(t, test.want, b.CleanEpoch(), situation)
	}
}

func TestADirectoryThatComesBackWithAReplicaMadeAnewElsewhereKeepsNoBrokerDown(t *testing.T) {
	b := newBroker(t)
	folder := filepath.Join(b.create(0), "t-0")
	for range 2 { // The second stray must not collide with the first.
		require.NoError(t, os.CopyFS(filepath.Join(b.paths[1], "t-0"), os.DirFS(folder)))
		b.restart()
		assert.Equal(t, []locallog.Name{name(0)}, b.Replicas())
		require.Len(t, b.SecondCopies, 1)
		assert.FileExists(t, filepath.Join(b.SecondCopies[0], "tarn.state"))
	}
	b.restart()
	assert.Empty(t, b.SecondCopies)
}
