package faulty_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/faulty"
	"github.com/tarnlog/tarn/storage/object/objecttest"
)

func TestAFailedPutLeavesNothingButOneWhoseReplyIsLostLands(t *testing.T) {
	store := faulty.Wrap(object.NewDir(t.TempDir()))
	require.NoError(t, store.Put(t.Context(), "a", nil))
	store.LoseNextReply(faulty.Put)
	require.ErrorIs(t, store.Put(t.Context(), "b", nil), faulty.ErrInjected)
	store.LoseNextReply(faulty.Put)
	require.ErrorIs(t, store.Put(t.Context(), "c", nil), faulty.ErrInjected)
	store.Fail(faulty.Put)
	require.ErrorIs(t, store.Put(t.Context(), "d", nil), faulty.ErrInjected)

	require.Equal(t, map[string]int64{"a": 0, "b": 0, "c": 0}, objecttest.Listing(t, store, ""))
	require.Equal(t, 4, store.Calls(faulty.Put))
	require.Equal(t, 5, store.Calls())
}

func TestAHangingCallWaitsForTheOutageToEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := faulty.Wrap(object.NewDir(t.TempDir()))
		store.Hang()
		done := make(chan error)
		go func() { done <- store.Put(t.Context(), "a", nil) }()
		synctest.Wait()
		require.Equal(t, 1, store.InFlight(faulty.Put))
		store.Heal()
		require.NoError(t, <-done)
		require.Zero(t, store.InFlight())
	})
}

func TestADelayHoldsUpOnlyItsOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, start := faulty.Wrap(object.NewDir(t.TempDir())), time.Now()
		store.Delay(time.Hour, faulty.Put)
		require.NoError(t, store.Put(t.Context(), "a", nil))
		require.NoError(t, store.Delete(t.Context(), "a"))
		require.Equal(t, time.Hour, time.Since(start))
	})
}
