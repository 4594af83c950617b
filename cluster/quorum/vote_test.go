package quorum

import (
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// The keys, and the order of the calls, are the raft library's.
var termKey, candidateKey = []byte("LastVoteTerm"), []byte("LastVoteCand")

// voteFolder is a node's raft folder, which a test can reopen as after a crash.
type voteFolder struct {
	*store
	t   *testing.T
	dir string
}

func newVoteFolder(t *testing.T) *voteFolder {
	f := &voteFolder{t: t, dir: t.TempDir()}
	f.reopen()
	t.Cleanup(func() { assert.NoError(t, f.close()) })
	return f
}

func (f *voteFolder) reopen() {
	if f.store != nil {
		require.NoError(f.t, f.close())
	}
	opened, err := openStore(f.dir, 0, hclog.NewNullLogger(), func(err error) { f.t.Error(err) })
	require.NoError(f.t, err)
	f.store = opened
}

func (f *voteFolder) vote(term uint64, candidate string) {
	require.NoError(f.t, f.SetUint64(termKey, term))
	require.NoError(f.t, f.Set(candidateKey, []byte(candidate)))
}

func (f *voteFolder) lastVote() (uint64, string) {
	term, err := f.GetUint64(termKey)
	require.NoError(f.t, err)
	candidate, err := f.Get(candidateKey)
	require.NoError(f.t, err)
	return term, string(candidate)
}

func TestACrashInTheMiddleOfAVoteLeavesTheEarlierVoteWhole(t *testing.T) {
	t.Parallel()
	f := newVoteFolder(t)
	f.vote(4, "1@")
	require.NoError(t, f.SetUint64(termKey, 5))
	f.reopen()
	term, candidate := f.lastVote()
	assert.Equal(t, []any{uint64(4), "1@"}, []any{term, candidate})

	f.vote(5, "2@")
	f.reopen()
	term, candidate = f.lastVote()
	assert.Equal(t, []any{uint64(5), "2@"}, []any{term, candidate})
}

// Format 1 reads the two keys apart. It must not vote again in a term in which this build has voted.
func TestFormatOneFindsTheTermOfAVoteSpent(t *testing.T) {
	t.Parallel()
	f := newVoteFolder(t)
	require.NoError(t, f.db.Set(candidateKey, seal([]byte("1@"), nil)))
	f.vote(300, "2@")

	stored := func(key []byte) []byte {
		value, err := f.db.Get(key)
		require.NoError(t, err)
		value, err = unseal(value)
		require.NoError(t, err)
		return value
	}
	assert.Equal(t, []byte{0xac, 0x02}, stored(termKey)[:2], "the varint of 300")
	assert.Equal(t, "nobody", string(stored(candidateKey)))
}

// A vote in two values may be torn, so its candidate is not believed.
func TestAVoteThatFormatOneStoredSpendsItsTerm(t *testing.T) {
	t.Parallel()
	f := newVoteFolder(t)
	require.NoError(t, f.db.Set(termKey, seal([]byte{7}, nil)))
	require.NoError(t, f.db.Set(candidateKey, seal([]byte("1@"), nil)))
	term, candidate := f.lastVote()
	assert.Equal(t, []any{uint64(7), "nobody"}, []any{term, candidate})
}
