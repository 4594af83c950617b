package object_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
)

// endless is a store in which every key names an object that starts with 4 KiB of its first byte.
type endless struct{ object.Store }

func (endless) Get(_ context.Context, key string, _ int64, into []byte) error {
	copy(into, bytes.Repeat([]byte(key[:1]), min(len(into), 4096)))
	return nil
}

func newCache(capacityBytes int64) (*object.Cache, *faulty.Store) {
	store := faulty.Wrap(endless{})
	return object.NewCache(store, capacityBytes, time.Minute, nil), store
}

func firstBytes(key string, length int64) object.Part {
	return object.Part{Key: key, Range: object.Range{Length: length}}
}

func filled(key string, size int) *buffer.Buffer {
	data := buffer.Get(size)
	copy(data.Bytes, bytes.Repeat([]byte(key[:1]), size))
	return data
}

func read(t *testing.T, cache *object.Cache, key string, size int) {
	t.Helper()
	lease, err := cache.OpenPart(t.Context(), firstBytes(key, int64(size)))
	if assert.NoError(t, err) {
		assert.Len(t, lease.Bytes(), size)
		assert.Equal(t, min(size, 4096), bytes.Count(lease.Bytes()[:min(size, 4096)], []byte(key[:1])))
		lease.Release()
	}
}

func TestTheLeastRecentlyUsedGoesWhenMemoryIsFull(t *testing.T) {
	cache, store := newCache(2048)
	cache.Add("a", filled("a", 1000)) // Each takes 1024 bytes.
	cache.Add("b", filled("b", 1000))
	read(t, cache, "a", 1000)
	cache.Add("c", filled("c", 1000))
	cache.Add("large", filled("large", 3000))
	read(t, cache, "a", 1000)
	read(t, cache, "c", 1000)
	require.Zero(t, store.Calls())

	read(t, cache, "b", 1000)
	read(t, cache, "b", 1000)
	require.Equal(t, 1, store.Calls())
	read(t, cache, "large", 3000)
	require.Equal(t, 2, store.Calls())

	read(t, cache, "b", 1001)
	require.Equal(t, 3, store.Calls(), "what is held of the object is too short")
}

func TestConcurrentMissesShareOneDownloadThatNoCallerCanAbort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, store := newCache(0)
		store.Hang()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := cache.OpenPart(ctx, firstBytes("a", 100))
		require.ErrorIs(t, err, context.DeadlineExceeded)

		var readers sync.WaitGroup
		for range 10 {
			readers.Go(func() { read(t, cache, "a", 100) })
		}
		synctest.Wait()
		store.Heal()
		readers.Wait()
		require.Equal(t, 1, store.Calls())
	})
}

func TestAFailedDownloadIsNotRemembered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, store := newCache(1 << 20)
		store.Fail()
		_, err := cache.OpenPart(t.Context(), firstBytes("a", 100))
		require.ErrorIs(t, err, faulty.ErrInjected)
		store.Hang()
		_, err = cache.OpenPart(t.Context(), firstBytes("a", 100))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		store.Heal()
		read(t, cache, "a", 100)
	})
}

func TestAPanicInADownloadFailsOnlyThatRead(t *testing.T) {
	cache, _ := newCache(2048)
	_, err := cache.OpenPart(t.Context(), firstBytes("", 1000)) // The store takes the key's first byte.
	require.ErrorContains(t, err, "panic: runtime error")
	read(t, cache, "a", 1000)
}

func TestDownloadsAreBoundedInNumberAndBytes(t *testing.T) {
	for size, atOnce := range map[int]int{100: 32, 30 << 20: 2, 65 << 20: 1} {
		synctest.Test(t, func(t *testing.T) {
			cache, store := newCache(0)
			store.Hang()
			var readers sync.WaitGroup
			for i := range atOnce + 1 {
				readers.Go(func() { read(t, cache, fmt.Sprint(i), size) })
			}
			synctest.Wait()
			assert.Equal(t, atOnce, store.InFlight())
			store.Heal()
			readers.Wait()
		})
	}
}

func TestADroppedObjectStaysOutEvenIfItWasOnItsWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, store := newCache(1 << 20)
		store.Hang()
		go read(t, cache, "a", 100)
		synctest.Wait()
		cache.Drop("a")
		store.Heal()
		synctest.Wait()
		read(t, cache, "a", 100)
		require.Equal(t, 2, store.Calls())
		cache.Drop("a")
		read(t, cache, "a", 100)
		require.Equal(t, 3, store.Calls())
	})
}

func TestLeasedBytesAreNeverReused(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	cache, _ := newCache(2048)
	var workers sync.WaitGroup
	for worker := range uint64(4) {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(seed, worker))
			anyKey := func() string { return fmt.Sprint(random.IntN(6)) }
			for range 1000 {
				key, other := anyKey(), anyKey()
				lease, err := cache.OpenPart(t.Context(), firstBytes(key, 1000))
				if !assert.NoError(t, err) {
					return
				}
				cache.Drop(anyKey())
				cache.Add(other, filled(other, 1000))
				assert.Equal(t, 1000, bytes.Count(lease.Bytes(), []byte(key)))
				lease.Release()
				lease.Release()
			}
		})
	}
	workers.Wait()
}
