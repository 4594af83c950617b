package datadir

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func claimOne(t *testing.T, path string) *Dir {
	t.Helper()
	dirs, failed, err := Claim([]string{path}, 1)
	require.NoError(t, err)
	require.Empty(t, failed)
	t.Cleanup(func() { require.NoError(t, dirs[0].Release()) })
	return dirs[0]
}

// used returns a directory of node 1 that no one holds.
func used(t *testing.T, clusterID string) string {
	d := claimOne(t, t.TempDir())
	require.NoError(t, d.SetClusterID(clusterID))
	require.NoError(t, d.Release())
	return d.Path
}

func editIdentity(t *testing.T, dir, from, to string) {
	data, err := os.ReadFile(filepath.Join(dir, identityFile))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, identityFile), bytes.Replace(data, []byte(from), []byte(to), 1), 0o644))
}

// requireRefused also checks that a new directory, named first, is not created.
func requireRefused(t *testing.T, nodeID int32, message string, paths ...string) {
	t.Helper()
	fresh := filepath.Join(t.TempDir(), "fresh")
	_, _, err := Claim(append([]string{fresh}, paths...), nodeID)
	require.ErrorContains(t, err, message)
	require.NoDirExists(t, fresh)
}

func TestIdentityOutlivesTheProcess(t *testing.T) {
	first := claimOne(t, filepath.Join(t.TempDir(), "a", "b"))
	require.NotZero(t, first.ID)
	require.NoError(t, first.SetClusterID("one"))
	require.NoError(t, first.Release())

	second := claimOne(t, first.Path)
	require.Equal(t, first.ID, second.ID)
	require.Equal(t, "one", second.ClusterID())
	require.ErrorContains(t, second.SetClusterID("two"), "belongs to cluster one")
}

func TestOnlyACleanShutdownLeavesAnEpoch(t *testing.T) {
	d := claimOne(t, t.TempDir())
	require.EqualValues(t, -1, d.CleanEpoch())
	require.NoError(t, d.MarkClean(12))
	require.NoError(t, d.Release())

	d = claimOne(t, d.Path)
	require.EqualValues(t, 12, d.CleanEpoch())
	require.NoError(t, d.MarkRunning())
	require.NoError(t, d.Release())
	require.EqualValues(t, -1, claimOne(t, d.Path).CleanEpoch())
}

func TestKafkasDirectoryIsRefusedAndLeftUntouched(t *testing.T) {
	for _, name := range []string{
		"meta.properties", "__cluster_metadata-0/quorum-state", "recovery-point-offset-checkpoint", "t-0/00000000000000000000.log",
	} {
		dir := t.TempDir()
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644))
		requireRefused(t, 1, "written by Apache Kafka", dir)
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, entries, 1)
	}
}

func TestALabelIsNotMistakenForKafkasFile(t *testing.T) {
	d := claimOne(t, t.TempDir())
	require.NoError(t, errors.Join(d.Label(), d.Release()))
	path := filepath.Join(d.Path, "meta.properties")
	label, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Regexp(t, `\nversion=0\ndirectory.id=[\w-]{22}\n$`, string(label))
	require.NoError(t, claimOne(t, d.Path).Release())

	require.NoError(t, os.WriteFile(path, []byte("version=1\nnode.id=1\n"), 0o644))
	requireRefused(t, 1, "written by Apache Kafka", d.Path)
}

func TestConflictsStopTheNodeAndLeaveNothingClaimed(t *testing.T) {
	free := used(t, "one")
	requireRefused(t, 1, "in use by another process", free, claimOne(t, t.TempDir()).Path)
	requireRefused(t, 2, "belongs to node 1", free)
	requireRefused(t, 1, "different clusters", free, used(t, "two"))

	twin := t.TempDir()
	require.NoError(t, os.CopyFS(twin, os.DirFS(free)))
	requireRefused(t, 1, "a copy of the other", free, twin)
	editIdentity(t, twin, "version=1", "version=2")
	requireRefused(t, 1, "format version 2", twin)
	claimOne(t, free)
}

func TestAnUnusableDirectoryCostsOnlyItself(t *testing.T) {
	good, file, damaged := t.TempDir(), filepath.Join(t.TempDir(), "file"), used(t, "one")
	require.NoError(t, os.WriteFile(file, nil, 0o644))
	editIdentity(t, damaged, "one", "ono")

	dirs, failed, err := Claim([]string{file, good, damaged, good + "/."}, 1)
	require.NoError(t, err)
	require.Len(t, dirs, 1)
	require.Equal(t, good, dirs[0].Path)
	require.ErrorContains(t, failed[file], "not a directory")
	require.ErrorContains(t, failed[damaged], "checksum")
	require.NoError(t, dirs[0].Release())
}

func TestAFlippedBitInADirectorysOwnFilesKeepsNoNodeFromStarting(t *testing.T) {
	first := claimOne(t, used(t, "one"))
	require.NoError(t, errors.Join(first.Label(), first.MarkClean(12), first.Release()))
	for _, name := range []string{identityFile, cleanFile, labelFile} {
		path := filepath.Join(first.Path, name)
		original, err := os.ReadFile(path)
		require.NoError(t, err)
		for i := range original {
			damaged := bytes.Clone(original)
			damaged[i] ^= 1 << (i % 8)
			require.NoError(t, os.WriteFile(path, damaged, 0o644))
			d := claimOne(t, first.Path)
			require.Equal(t, []any{first.ID, "one", int64(12)}, []any{d.ID, d.ClusterID(), d.CleanEpoch()})
			require.NoError(t, d.Release())
		}
		require.NoError(t, os.WriteFile(path, original, 0o644))
	}
}

func TestADamagedLabelIsWrittenAgainWhileTheNodeRuns(t *testing.T) {
	d := claimOne(t, used(t, "one"))
	var rewritten []string
	note := func(path string, _ error) { rewritten = append(rewritten, filepath.Base(path)) }
	require.NoError(t, d.Mend(note))
	require.Empty(t, d.readLabel(), "only a controller's metadata directory has one")

	require.NoError(t, d.Label())
	sound := d.readLabel()
	require.NoError(t, os.WriteFile(filepath.Join(d.Path, labelFile), bytes.ToUpper(sound), 0o644))
	require.NoError(t, d.Mend(note))
	require.Equal(t, sound, d.readLabel())
	require.Equal(t, []string{labelFile}, rewritten)
}

func TestACleanMarkWithADamagedVersionCountsAsAnUncleanShutdown(t *testing.T) {
	first := claimOne(t, used(t, "one"))
	require.NoError(t, errors.Join(first.MarkClean(12), first.Release()))
	path := filepath.Join(first.Path, cleanFile)
	mark, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.Replace(mark, []byte("version=1"), []byte("version=V"), 1), 0o644))
	require.EqualValues(t, -1, claimOne(t, first.Path).CleanEpoch())
}
