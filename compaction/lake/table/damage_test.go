package table

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// flipping calls check with a bit flipped in a file, at every so many bytes in turn, and then mends it.
func (r *rig) flipping(path string, stride int, check func(at int)) {
	sound, err := os.ReadFile(path)
	require.NoError(r.t, err)
	for at := len(sound) - 1; at >= 0; at -= stride {
		damaged := bytes.Clone(sound)
		damaged[at] ^= 1 << (at % 8)
		require.NoError(r.t, os.WriteFile(path, damaged, 0o600))
		check(at)
	}
	require.NoError(r.t, os.WriteFile(path, sound, 0o600))
}

func TestAFlippedBitInATablesFileIsRefusedUnlessItOnlyHidesTheSeal(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"n":1}`)
	paths := append(r.files(".avro"), r.files(".parquet")...)
	require.Len(t, paths, 3)
	for _, path := range paths {
		sound, err := r.Warehouse.Read(t.Context(), path, 0)
		require.NoError(t, err)
		const tagBytes = 12
		tag := bytes.LastIndex(sound, []byte("TARNS"))
		if strings.HasSuffix(path, ".avro") {
			tag--
		}
		r.flipping(path, 29, func(at int) {
			_, err := r.Warehouse.Read(t.Context(), path, 0)
			if at < tag || at >= tag+tagBytes {
				require.ErrorIs(t, err, catalog.ErrDamaged, "byte %d of %s", at, path)
			}
		})
	}
}

func TestNoCommitOrMergeBuildsOnADamagedFile(t *testing.T) {
	r := newRig(t, "json")
	for range tierFiles {
		r.commitEach(`{"n":1}`)
	}
	list := strings.TrimPrefix(r.load(name).CurrentSnapshot().ManifestList, "file://")
	r.produce(0, `{"n":2}`)
	r.flipping(list, 211, func(at int) {
		_, err := r.Append(t.Context(), r.now())
		require.Error(t, err, "byte %d of the manifest list", at)
	})
	data := r.liveFiles()[0]
	r.flipping(strings.TrimPrefix(data.FilePath(), "file://"), 997, func(at int) {
		_, err := r.Merge(t.Context(), Merging{})
		require.ErrorContains(t, err, catalog.ErrDamaged.Error(), "byte %d of a data file", at)
	})

	r.catchUp()
	replaced, err := r.Merge(t.Context(), Merging{})
	require.NoError(t, err)
	require.Positive(t, replaced)
	r.requireEachOnce()
}
