package current

import (
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

func key(n int) Key { return KeyOf(fmt.Append(nil, n)) }

func always(Entry, Entry) bool { return true }

func TestAnIndexAgreesWithAMapWhileItGrowsAndFilesGo(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 1)), t.TempDir()
	gone, model := map[uint32]bool{}, map[Key]Entry{}
	index := NewIndex(dir, func(p Place) bool { return !gone[p.File] })
	defer index.Close()
	const identities = 60_000
	for file := uint32(1); file <= 12; file++ {
		var entries []Entry
		for row, n := range random.Perm(identities)[:random.IntN(15_000)] {
			e := Entry{key(n), Origin{random.Int64() - 1<<62, random.Int32N(5) - 1}, Place{file, uint32(row)}}
			entries = append(entries, e)
			if present, found := model[e.Key]; !found || gone[present.File] || e.Version > present.Version {
				model[e.Key] = e
			}
		}
		require.NoError(t, index.Put(entries, func(added, present Entry) bool { return added.Version > present.Version }))
		if file%4 == 0 {
			gone[file-2] = true
			require.NoError(t, index.Reserve(int64(file)*5000))
		}
	}

	var keys []Key
	var want []Entry
	live := 0
	for n := range identities {
		e := model[key(n)]
		if e.File == 0 || gone[e.File] {
			e = Entry{Key: key(n)}
		} else {
			live++
		}
		keys, want = append(keys, key(n)), append(want, e)
	}
	got, err := index.Find(keys)
	require.NoError(t, err)
	require.Equal(t, want, got)
	require.NoError(t, index.Each(func(Origin, Place) { live-- }))
	require.Zero(t, live)
	require.NotNil(t, index.pages.file)
	left, _ := os.ReadDir(dir)
	require.Empty(t, left)
}

func TestADamagedPageIsNotBelieved(t *testing.T) {
	index := NewIndex(t.TempDir(), func(Place) bool { return true })
	defer index.Close()
	require.NoError(t, index.Reserve(100_000))
	require.NoError(t, index.Put([]Entry{{Key: key(1), Place: Place{1, 7}}}, always))
	_, err := index.pages.file.WriteAt([]byte{8}, int64(index.pages.numberOf(index.scrambled(key(1))))*pageBytes+entryBytes+28)
	require.NoError(t, err)
	_, err = index.Find([]Key{key(1)})
	require.ErrorContains(t, err, "is damaged")
}
