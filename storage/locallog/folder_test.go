package locallog

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
)

func requireListed(t *testing.T, dir string, want ...Name) {
	t.Helper()
	names, err := List(dir)
	require.NoError(t, err)
	require.Equal(t, want, names)
}

func TestListShowsReplicasAndClearsLeftovers(t *testing.T) {
	dir := t.TempDir()
	longest := Name{Topic: strings.Repeat("a-", 124) + "1", TopicID: [16]byte{2}, Partition: 99999}
	for _, opener := range []func(string, Name, Config, zerolog.Logger) (*Log, error){Open, OpenFuture} {
		l, err := opener(dir, longest, keepAll, zerolog.Nop())
		require.NoError(t, err)
		require.NoError(t, l.Close())
	}
	for _, other := range []string{"raft", "backup-1", "X" + removedSuffix} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, other), 0o755))
	}
	requireListed(t, dir, longest)
	require.NoError(t, Remove(dir, longest))
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	require.Equal(t, []string{filepath.Join(dir, "backup-1"), filepath.Join(dir, "raft")}, left)
}

func TestATopicOfTheSameNameNeitherOpensNorRemovesAReplica(t *testing.T) {
	f, recreated := crashed(t), orders
	recreated.TopicID[0]++
	for range 2 { // The second time, only the checkpoint knows the topic.
		_, err := Open(f.parent(), recreated, keepAll, zerolog.Nop())
		require.ErrorContains(t, err, "holds topic id")
		require.NoError(t, Remove(f.parent(), recreated))
		requireListed(t, f.parent(), orders)
		rewrite(t, f.file(metadataFile), keepFirst(0))
	}
}

func TestAPromotedCopyReplacesTheLogEvenAfterACrash(t *testing.T) {
	from, to, crashImage := t.TempDir(), t.TempDir(), t.TempDir()
	current := fill(t, openLog(t, from, fiveBatches), 8)
	require.NoError(t, current.TrimTo(6))
	current.SetHighWatermark(7)
	future, err := OpenFuture(to, orders, fiveBatches, zerolog.Nop())
	require.NoError(t, err)
	require.NoError(t, future.ResetTo(6))
	require.ErrorContains(t, Promote(future, current), "not yet at 8")
	require.NoError(t, future.AppendReplicated(contents(t, read(t, current, 6, 999)), 0))
	require.NoError(t, os.CopyFS(crashImage, os.DirFS(from)))
	kept, stray, err := Resolve(orders, from, crashImage)
	require.NoError(t, err)
	require.Equal(t, []string{from, crashImage}, []string{kept, stray}, "copies that no move has made are both kept")

	require.NoError(t, Promote(future, current))
	requireListed(t, from)
	requireDuplicate(t, future, 3)
	require.NoError(t, fill(t, future, 5).Close())

	kept, stray, err = Resolve(orders, crashImage, to)
	require.NoError(t, err)
	require.Empty(t, stray)
	requireListed(t, crashImage)
	requireListed(t, kept, orders)
	l := openLog(t, kept, fiveBatches)
	require.Equal(t, []int{6, 7, 13}, []int{int(l.Start()), int(l.HighWatermark()), int(l.End())})
}

func TestAReplicaThatWasMadeAnewWinsOverItsOldCopyOnceItHasGotFurther(t *testing.T) {
	old, anew := t.TempDir(), t.TempDir()
	l := fill(t, openLog(t, old, fiveBatches), 8)
	l.moves = 1
	require.NoError(t, l.Close())
	l = fill(t, openLog(t, anew, fiveBatches), 3)
	l.BeginEpoch(1)
	fill(t, l, 1).abandon() // It has never been synced.

	for _, dirs := range [][2]string{{old, anew}, {anew, old}} {
		kept, stray, err := Resolve(orders, dirs[0], dirs[1])
		require.NoError(t, err)
		require.Equal(t, []string{anew, old}, []string{kept, stray})
		requireListed(t, old, orders)
	}
}
