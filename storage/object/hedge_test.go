package object_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/pause"
)

const usualTime = 50 * time.Millisecond

// scripted is a store whose requests, numbered from 1, each take some time and then end as a function says.
type scripted struct {
	object.Store
	script           func(request int64) (time.Duration, error)
	requests, active atomic.Int64
}

func (s *scripted) Put(ctx context.Context, _ string, _ []byte, _ ...object.CRC32C) error {
	return s.Get(ctx, "", 0, nil)
}

// Get fills the bytes with the request's number before it waits, as a download that stalls would.
func (s *scripted) Get(ctx context.Context, _ string, _ int64, into []byte) error {
	s.active.Add(1)
	defer s.active.Add(-1)
	request := s.requests.Add(1)
	for i := range into {
		into[i] = byte(request)
	}
	took, err := s.script(request)
	if !pause.For(ctx, took) {
		return ctx.Err()
	}
	return err
}

func newHedged(script func(request int64) (time.Duration, error)) (object.Store, *scripted) {
	inner := &scripted{script: script}
	return object.Hedged(inner, func(key string) bool { return key != "mutable" }, nil), inner
}

func TestARequestThatHangsCostsLittleTimeAndFewRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 1))
		times := make([]time.Duration, 6000)
		for i := range times {
			times[i] = usualTime + time.Duration(random.Int64N(int64(usualTime/2)))
			if i%50 == 49 {
				times[i] = time.Hour
			}
		}
		store, inner := newHedged(func(request int64) (time.Duration, error) { return times[request], nil })
		var took []time.Duration
		for range 5000 {
			began := time.Now()
			require.NoError(t, store.Put(t.Context(), "k", nil))
			require.Zero(t, inner.active.Load(), "the caller has its bytes back")
			took = append(took, time.Since(began))
		}
		require.Less(t, slices.Max(took), 5*usualTime)
		require.Less(t, inner.requests.Load(), int64(5000*1.03))
	})
}

func TestAStoreThatIsOftenSlowGetsUnderFivePercentMoreRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, inner := newHedged(func(request int64) (time.Duration, error) {
			if request%14 == 0 {
				return time.Second, nil
			}
			return usualTime, nil
		})
		for range 2000 {
			require.NoError(t, store.Get(t.Context(), "k", 0, nil))
		}
		require.InDelta(t, 2000*1.04, inner.requests.Load(), 10)
	})
}

func TestAGetHasTheBytesOfTheRequestThatSucceeded(t *testing.T) {
	for winner := range int64(2) {
		synctest.Test(t, func(t *testing.T) {
			store, _ := newHedged(func(request int64) (time.Duration, error) {
				if request == winner+1 {
					return time.Minute, nil
				}
				return time.Hour, nil
			})
			into := make([]byte, 1)
			require.NoError(t, store.Get(t.Context(), "k", 0, into))
			require.EqualValues(t, winner+1, into[0])
		})
	}
}

func TestAPutIsUnstoredOnlyIfBothItsRequestsAre(t *testing.T) {
	unknown, refused := errors.New("no answer"), object.Unstored(errors.New("refused"))
	for _, errs := range [][2]error{{refused, refused}, {refused, unknown}, {unknown, refused}, {refused, nil}} {
		synctest.Test(t, func(t *testing.T) {
			store, _ := newHedged(func(request int64) (time.Duration, error) { return time.Minute, errs[request-1] })
			err := store.Put(t.Context(), "k", nil)
			require.Equal(t, errs[1] == nil, err == nil)
			require.Equal(t, object.IsUnstored(errs[0]) && object.IsUnstored(errs[1]), object.IsUnstored(err))
		})
	}
}

func TestAMissingObjectIsReportedThoughTheFirstRequestHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, _ := newHedged(func(request int64) (time.Duration, error) {
			return time.Duration(2-request) * time.Hour, object.ErrNotFound
		})
		began := time.Now()
		require.ErrorIs(t, store.Get(t.Context(), "k", 0, nil), object.ErrNotFound)
		require.Less(t, time.Since(began), time.Second)
	})
}

func TestAKeyThatMayBeOverwrittenGetsOneRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, inner := newHedged(func(int64) (time.Duration, error) { return time.Hour, nil })
		require.NoError(t, store.Put(t.Context(), "mutable", nil))
		require.EqualValues(t, 1, inner.requests.Load())
	})
}
