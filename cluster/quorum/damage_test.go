package quorum

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/findings"
)

// spoil flips a bit, in place, wherever the one file that matches a pattern holds some text.
func spoil(t *testing.T, dir, pattern, text string) (path string, damaged []byte) {
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	require.NoError(t, err)
	require.Len(t, paths, 1)
	file, err := os.OpenFile(paths[0], os.O_WRONLY, 0)
	require.NoError(t, err)
	defer file.Close()
	damaged, err = os.ReadFile(paths[0])
	require.NoError(t, err)
	require.True(t, bytes.Contains(damaged, []byte(text)))
	for at := bytes.Index(damaged, []byte(text)); at >= 0; at = bytes.Index(damaged, []byte(text)) {
		damaged[at] ^= 1
		_, err := file.WriteAt(damaged[at:at+1], int64(at))
		require.NoError(t, err)
	}
	return paths[0], damaged
}

// damageCases has some text in each file of a node that has committed "precious".
var damageCases = map[string]struct{ pattern, text string }{
	"entry":    {logFile, "precious"},
	"state":    {"snapshots/*/" + stateFile, "precious"},
	"a member": {"snapshots/*/" + metaFile, "controller-1"},
}

func (c *cluster) commitPrecious(pattern string, ids ...NodeID) {
	c.start(ids...)
	c.commit(ids[0], "precious")
	c.agreed()
	if pattern != logFile {
		require.NoError(c.t, c.nodes[ids[0]].raft.Snapshot().Error())
	}
}

func TestADamagedVoterRejoinsAsAWipedOneOnceTheOthersHaveAQuorum(t *testing.T) {
	t.Parallel()
	for name, in := range damageCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCluster(t, 1, 2, 3)
			c.commitPrecious(in.pattern, 1, 2, 3)
			c.stop(1)
			c.stop(2)
			path, damaged := spoil(t, c.nodeDir(1), in.pattern, in.text)
			config := c.config(1)
			config.Listener.Close()

			err := SetAsideIfDamaged(within(t, 500*time.Millisecond), config)
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.FileExists(t, path)

			c.start(2)
			require.NoError(t, SetAsideIfDamaged(within(t, patience), config))
			kept, err := filepath.Glob(filepath.Join(c.nodeDir(1)+".damaged-*", in.pattern))
			require.NoError(t, err)
			require.Len(t, kept, 1)
			content, err := os.ReadFile(kept[0])
			require.NoError(t, err)
			require.True(t, bytes.Equal(damaged, content))

			c.start(1)
			require.Equal(t, []string{"precious"}, c.agreed())
		})
	}
}

func TestTheScrubSavesEvenASoleVoterWhileItRuns(t *testing.T) {
	t.Parallel()
	for name, in := range damageCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, book := newCluster(t, 1), findings.NewBook(nil)
			c.adjust = func(config *Config) { config.Findings = book }
			c.commitPrecious(in.pattern, 1)
			c.nodes[1].Scrub()
			require.Empty(t, book.List())

			spoil(t, c.nodeDir(1), in.pattern, in.text)
			c.nodes[1].Scrub()
			require.Len(t, book.List(), 1)
			require.NotEmpty(t, book.List()[0].Repair)
			c.stop(1)
			require.NoError(t, findDamage(c.nodeDir(1)))
			c.start(1)
			require.Equal(t, []string{"precious"}, c.agreed())
		})
	}
}

func TestTheScrubWritesADamagedVoteAgain(t *testing.T) {
	t.Parallel()
	c, book := newCluster(t, 1), findings.NewBook(nil)
	c.adjust = func(config *Config) { config.Findings = book }
	c.commitPrecious(logFile, 1)
	spoil(t, c.nodeDir(1), logFile, nobody)
	c.nodes[1].Scrub()
	require.Len(t, book.List(), 1)
	require.NotEmpty(t, book.List()[0].Repair)
	c.stop(1)
	require.NoError(t, findDamage(c.nodeDir(1)))
}

func TestAVoteIsNotForgottenWhenItsKeyIsDamaged(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, err := openOffline(dir)
	require.NoError(t, err)
	defer s.close()
	require.NoError(t, s.SetUint64([]byte(voteTermKey), 7))
	require.NoError(t, s.Set([]byte(voteCandidateKey), []byte("2@")))

	spoil(t, dir, logFile, voteTermKey)
	candidate, err := s.votedFor()
	require.NoError(t, err)
	require.Equal(t, "2@", string(candidate))

	damage, err := s.mendValues()
	require.NoError(t, err)
	require.ErrorContains(t, damage, voteTermKey)
	damage, err = s.mendValues()
	require.NoError(t, err)
	require.NoError(t, damage)
}

func TestALeaderThatMeetsDamageWhileAFollowerCatchesUpReplacesIt(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"entry", "state"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, in := newCluster(t, 1), damageCases[name]
			c.commitPrecious(in.pattern, 1)
			if name == "state" { // Otherwise the entries behind the snapshot would do.
				require.NoError(t, c.nodes[1].store.DeleteRange(0, c.nodes[1].store.snapshotted().Index))
			}
			spoil(t, c.nodeDir(1), in.pattern, in.text)
			c.start(broker)
			require.Equal(t, []string{"precious"}, c.agreed())
			require.Empty(t, c.nodes[1].Failed())
		})
	}
}

// contentsOf returns all that a store holds.
func contentsOf(t *testing.T, dir string) (contents []any) {
	s, err := openOffline(dir)
	require.NoError(t, err)
	defer s.close()
	for index := uint64(1); index <= s.end().Index; index++ {
		var entry raft.Log
		require.NoError(t, s.GetLog(index, &entry))
		contents = append(contents, entry.Term, string(entry.Data))
	}
	term, err := s.GetUint64([]byte(keyCurrentTerm))
	require.NoError(t, err)
	return append(contents, term)
}

func TestAFlippedBitInTheLogsFileIsFoundOrChangesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, err := openOffline(dir)
	require.NoError(t, err)
	var entries []*raft.Log
	for index := range uint64(6) { // Enough for a branch and its leaves.
		entries = append(entries, &raft.Log{Index: index + 1, Term: 1, Data: bytes.Repeat([]byte("x"), os.Getpagesize()/5)})
	}
	require.NoError(t, s.StoreLogs(entries))
	require.NoError(t, s.SetUint64([]byte(keyCurrentTerm), 7))
	require.NoError(t, s.close())
	require.NoError(t, findDamage(dir))

	path := filepath.Join(dir, logFile)
	original, err := os.ReadFile(path)
	require.NoError(t, err)
	want, found := contentsOf(t, dir), 0
	for at := range original {
		// The headers and elements are at the start of each page. Seals cover the entries after them.
		if inPage := at % os.Getpagesize(); inPage >= 112 || original[at] == 0 && at%5 != 0 {
			continue
		}
		damaged := bytes.Clone(original)
		damaged[at] ^= 1 << (at % 3)
		require.NoError(t, os.WriteFile(path, damaged, 0o600))
		if findDamage(dir) != nil {
			found++
		} else {
			require.Equal(t, want, contentsOf(t, dir), "byte %d", at)
		}
	}
	require.Greater(t, found, 100)
}

func TestALogThatIsWrittenCutAndTrimmedIsNeverTakenForDamaged(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s, err := openOffline(dir)
	require.NoError(t, err)
	defer s.close()
	next := uint64(1)
	for round := range uint64(12) {
		var entries []*raft.Log
		for range 1 + round*round*round*4 {
			entries = append(entries, &raft.Log{Index: next, Term: 1, Data: make([]byte, next*next%900+next%97/96*9000)})
			next++
		}
		require.NoError(t, s.StoreLogs(entries))
		for _, cut := range [][2]uint64{{0, next / 3}, {next - round, next}, {0, next * (round % 5 / 4)}} {
			require.NoError(t, s.DeleteRange(cut[0], cut[1]))
			_, err := checkPages(s.path)
			require.NoError(t, err)
		}
	}
}
