package object_test

import (
	"bytes"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
)

func partAt(offset int64) object.Part {
	return object.Part{Key: "a", Range: object.Range{Offset: offset, Length: 1024}}
}

func openPart(t *testing.T, cache *object.Cache, part object.Part) {
	t.Helper()
	lease, err := cache.OpenPart(t.Context(), part)
	require.NoError(t, err)
	lease.Release()
}

func TestPartsAreCachedApartAndOnlyOnceVerified(t *testing.T) {
	cache, store := newCache(1 << 20)
	part, verdict, checks := partAt(4), errors.New("damaged"), 0
	part.Verify = func([]byte) error { checks++; return verdict }
	_, err := cache.OpenPart(t.Context(), part)
	require.ErrorIs(t, err, verdict)

	verdict = nil
	for range 2 {
		openPart(t, cache, part)
		openPart(t, cache, partAt(2000))
	}
	require.Equal(t, []int{3, 2}, []int{store.Calls(), checks})
	require.Nil(t, cache.Peek(t.Context(), "a", object.Range{Length: 4096}), "a part is not the whole object")
}

func TestAPeekJoinsADownloadButStartsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, store := newCache(1 << 20)
		require.Nil(t, cache.Peek(t.Context(), "a", partAt(0).Range))
		for _, end := range []func(...faulty.Operation){store.Fail, store.Heal} {
			store.Hang()
			cache.FetchAhead(partAt(0))
			peeked := make(chan *object.Lease)
			go func() { peeked <- cache.Peek(t.Context(), "a", partAt(0).Range) }()
			synctest.Wait()
			end()
			lease := <-peeked
			require.Equal(t, store.Calls() == 2, lease != nil, "only the second download succeeds")
			lease.Release()
		}
		require.Equal(t, 2, store.Calls())
	})
}

func TestFetchingAheadKeepsToItsShareAndGetsItBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, store := newCache(6 * 1024) // Its share is one part.
		fetches := func(offset int64) bool {
			before := store.Calls()
			cache.FetchAhead(partAt(offset))
			synctest.Wait()
			return store.Calls() > before
		}
		require.True(t, fetches(1))
		require.False(t, fetches(2))
		openPart(t, cache, partAt(1))
		require.Equal(t, 1, store.Calls())
		require.False(t, fetches(1), "it is cached")

		store.Fail()
		require.True(t, fetches(2), "opening gives the share back")
		store.Heal()
		require.True(t, fetches(2), "so does a failure")
		for offset := range int64(6) {
			openPart(t, cache, partAt(10+offset))
		}
		require.True(t, fetches(3), "and so does eviction")
	})
}

func TestAWidenedDownloadServesItsNeighboursUnverified(t *testing.T) {
	cache, store := newCache(1 << 20)
	part := partAt(2048)
	part.Widen = func() object.Range { return object.Range{Offset: 1024, Length: 4096} }
	part.Verify = func([]byte) error { return errors.New("these are not the part's bytes") }
	for _, each := range []object.Part{part, partAt(1024), partAt(4096)} {
		lease, err := cache.OpenPart(t.Context(), each)
		require.NoError(t, err)
		require.Len(t, lease.Bytes(), 1024)
		require.False(t, lease.Verified())
		lease.Release()
	}
	require.Equal(t, 1, store.Calls())

	cache.Drop("a")
	require.False(t, cache.Has("a", part.Range))
}

func TestWhatIsOnLoanCountsAgainstTheCapacityEvenOnceEvicted(t *testing.T) {
	cache, _ := newCache(4096)
	var loans []*object.Lease
	for _, key := range []string{"a", "b", "c"} {
		lease, err := cache.OpenPart(t.Context(), firstBytes(key, 1024))
		require.NoError(t, err)
		require.Equal(t, key != "c", lease.Borrow(), "half of the capacity may be lent")
		loans = append(loans, lease)
	}
	held := func(keys ...string) (count int) {
		for _, key := range keys {
			cache.Add(key, filled(key, 1024))
		}
		for _, key := range keys {
			if cache.Has(key, partAt(0).Range) {
				count++
			}
		}
		return count
	}
	require.Equal(t, 2, held("d", "e", "f", "g"))
	require.Equal(t, bytes.Repeat([]byte("a"), 1024), loans[0].Bytes())

	for _, loan := range loans {
		loan.Release()
	}
	require.Equal(t, 4, held("h", "i", "j", "k"))
}
