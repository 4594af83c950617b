// Package objecttest is the contract of object.Store, as tests that every back end must pass.
package objecttest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/storage/object"
)

// Run tests the contract. Each call of open must return a store with no objects.
func Run(t *testing.T, open func(t *testing.T) object.Store) {
	for _, promise := range []struct {
		name  string
		check func(*testing.T, object.Store)
	}{
		{"objects of any size come back whole", objectsComeBackWhole},
		{"any range can be read", anyRangeCanBeRead},
		{"a read past the end is an error", readPastTheEndFails},
		{"a missing object is not found", missingObjectIsNotFound},
		{"a put and a delete can be repeated", callsCanBeRepeated},
		{"a listing has exactly the keys with the prefix", listingFollowsPrefix},
		{"a listing that is cut short says so", cutListingFails},
		{"a reader never sees part of an object", objectsAppearWhole},
		{"a cancelled call fails and stores nothing", cancelledCallsFail},
		{"a put must match the checksum that its caller knows", knownChecksumIsChecked},
		{"a key cannot leave the store", badKeysAreRefused},
	} {
		t.Run(promise.name, func(t *testing.T) { promise.check(t, open(t)) })
	}
}

// Listing returns the size of each object whose key starts with prefix.
func Listing(t testing.TB, s object.Store, prefix string) map[string]int64 {
	t.Helper()
	sizes := map[string]int64{}
	require.NoError(t, s.List(t.Context(), prefix, func(info object.Info) error {
		if _, seen := sizes[info.Key]; seen {
			return fmt.Errorf("%s is listed twice", info.Key)
		}
		if time.Since(info.Modified).Abs() > time.Hour {
			return fmt.Errorf("%s is listed as written at %s", info.Key, info.Modified)
		}
		sizes[info.Key] = info.Size
		return nil
	}))
	return sizes
}

func noise(length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // It cannot fail.
	return data
}

func objectsComeBackWhole(t *testing.T, s object.Store) {
	for _, size := range []int{0, 1, 4096, 17 << 20} {
		key, data := fmt.Sprintf("-a_b/c d+é/%d", size), noise(size)
		require.NoError(t, s.Put(t.Context(), key, data))
		clear(data) // The caller has its buffer back.
		require.NoError(t, s.Get(t.Context(), key, 0, data))
		require.True(t, bytes.Equal(noise(size), data), "%d bytes", size)
		require.EqualValues(t, size, Listing(t, s, key)[key])
	}
}

func anyRangeCanBeRead(t *testing.T, s object.Store) {
	data := []byte("abcde")
	require.NoError(t, s.Put(t.Context(), "k", data))
	for start := range len(data) + 1 {
		for end := start; end <= len(data); end++ {
			into := make([]byte, end-start)
			require.NoError(t, s.Get(t.Context(), "k", int64(start), into))
			require.Equal(t, data[start:end], into)
		}
	}
}

func readPastTheEndFails(t *testing.T, s object.Store) {
	require.NoError(t, s.Put(t.Context(), "k", []byte("abcde")))
	for _, offset := range []int64{0, 4, 5, 100} {
		err := s.Get(t.Context(), "k", offset, make([]byte, 6))
		require.ErrorContains(t, err, fmt.Sprintf("ends before byte %d", offset+6))
		require.NotErrorIs(t, err, object.ErrNotFound)
	}
	require.Error(t, s.Get(t.Context(), "k", -1, make([]byte, 1)))
}

func missingObjectIsNotFound(t *testing.T, s object.Store) {
	err := s.Get(t.Context(), "no/such", 0, make([]byte, 1))
	require.ErrorIs(t, err, object.ErrNotFound)
	require.ErrorContains(t, err, "no/such")
	require.NoError(t, s.Delete(t.Context(), "no/such"))
	require.Empty(t, Listing(t, s, ""))
}

func callsCanBeRepeated(t *testing.T, s object.Store) {
	for range 2 {
		require.NoError(t, s.Put(t.Context(), "a/k", []byte("x")))
		require.Equal(t, map[string]int64{"a/k": 1}, Listing(t, s, ""))
	}
	for range 2 {
		require.NoError(t, s.Delete(t.Context(), "a/k"))
		require.ErrorIs(t, s.Get(t.Context(), "a/k", 0, make([]byte, 1)), object.ErrNotFound)
	}
	require.Empty(t, Listing(t, s, ""))
}

func listingFollowsPrefix(t *testing.T, s object.Store) {
	all := map[string]int64{"a/wal/1": 1, "a/wal/2": 2, "a/wal/deep/3": 3, "a/walrus": 4, "ab/5": 5, "b": 6}
	for key, size := range all {
		require.NoError(t, s.Put(t.Context(), key, noise(int(size))))
	}
	require.Equal(t, all, Listing(t, s, ""))
	require.Equal(t, map[string]int64{"a/wal/1": 1, "a/wal/2": 2, "a/wal/deep/3": 3}, Listing(t, s, "a/wal/"))
	require.Len(t, Listing(t, s, "a/wal"), 4)
	require.Len(t, Listing(t, s, "a"), 5)
	require.Empty(t, Listing(t, s, "b/"))
	require.Empty(t, Listing(t, s, "c/d/"))

	folders, err := s.Folders(t.Context())
	require.NoError(t, err)
	require.ElementsMatch(t, []string{"a", "ab"}, folders)
}

func cutListingFails(t *testing.T, s object.Store) {
	for _, key := range []string{"a", "b", "c"} {
		require.NoError(t, s.Put(t.Context(), key, nil))
	}
	enough, visits := errors.New("enough"), 0
	require.ErrorIs(t, s.List(t.Context(), "", func(object.Info) error { visits++; return enough }), enough)
	require.Equal(t, 1, visits)

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, s.List(ctx, "", func(object.Info) error { cancel(); return nil }), context.Canceled)
}

func objectsAppearWhole(t *testing.T, s object.Store) {
	data := noise(1 << 20)
	group, ctx := errgroup.WithContext(t.Context())
	for i := range 4 {
		key := fmt.Sprintf("new/folder/%d", i)
		group.Go(func() error { return s.Put(ctx, key, data) })
		group.Go(func() error {
			into, err := make([]byte, len(data)), object.ErrNotFound
			for errors.Is(err, object.ErrNotFound) {
				err = s.Get(ctx, key, 0, into)
			}
			if err == nil && !bytes.Equal(data, into) {
				return fmt.Errorf("%s came back changed", key)
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
}

func cancelledCallsFail(t *testing.T, s object.Store) {
	require.NoError(t, s.Put(t.Context(), "kept", []byte("x")))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, s.Put(ctx, "new", []byte("x")), context.Canceled)
	require.ErrorIs(t, s.Get(ctx, "kept", 0, make([]byte, 1)), context.Canceled)
	require.ErrorIs(t, s.Delete(ctx, "kept"), context.Canceled)
	require.ErrorIs(t, s.List(ctx, "", func(object.Info) error { return nil }), context.Canceled)
	require.Equal(t, map[string]int64{"kept": 1}, Listing(t, s, ""))
}

func knownChecksumIsChecked(t *testing.T, s object.Store) {
	const check = 0xe3069283 // The standard check value.
	require.Regexp(t, "(?i)checksum|crc32c", s.Put(t.Context(), "k", []byte("123456780"), check))
	require.Empty(t, Listing(t, s, ""))
	require.NoError(t, s.Put(t.Context(), "k", []byte("123456789"), check))
}

func badKeysAreRefused(t *testing.T, s object.Store) {
	for _, key := range []string{"", ".", "../k", "a/../k", "/k", "k/", "a//k", ".hidden", "a/.hidden"} {
		require.ErrorContains(t, s.Put(t.Context(), key, nil), "not a valid object key", key)
		require.ErrorContains(t, s.Get(t.Context(), key, 0, nil), "not a valid object key", key)
		require.ErrorContains(t, s.Delete(t.Context(), key), "not a valid object key", key)
	}
	require.ErrorContains(t, s.List(t.Context(), "../", nil), "not a valid prefix")
}
