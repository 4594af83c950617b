package object_test

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
)

func partAt(offset int64) object.Part { return object.Part{Key: "a", Offset: offset, Length: 1024} }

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
	require.Nil(t, cache.Peek(t.Context(), "a"), "a part is not the whole object")
}

func TestAPeekJoinsADownloadButStartsNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, store := newCache(1 << 20)
		require.Nil(t, cache.Peek(t.Context(), "a"))
		for _, end := range []func(...faulty.Operation){store.Fail, store.Heal} {
			store.Hang()
			cache.FetchAhead(partAt(0))
			peeked := make(chan *object.Lease)
			go func() { peeked <- cache.Peek(t.Context(), "a") }()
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
