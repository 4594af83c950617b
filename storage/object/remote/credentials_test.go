package remote_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/object/remote"
)

var errSourceDown = errors.New("the source is down")

// source numbers its credentials, which last an hour. While it is down, it hangs.
type source struct {
	asked, issued atomic.Int32
	down          atomic.Bool
}

func (s *source) fetch(ctx context.Context) (int32, time.Time, error) {
	s.asked.Add(1)
	if s.down.Load() {
		<-ctx.Done()
		return 0, time.Time{}, errSourceDown
	}
	return s.issued.Add(1), time.Now().Add(time.Hour), nil
}

func requireAtOnce(t *testing.T, credentials *remote.Credentials[int32], want int32) {
	t.Helper()
	began := time.Now()
	got, err := credentials.Get(t.Context())
	require.NoError(t, err)
	require.Equal(t, want, got)
	require.Zero(t, time.Since(began))
}

func TestCredentialsAreRenewedOnceBeforeTheyEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		credentials := remote.NewCredentials(s.fetch)
		for range 60 {
			_, err := credentials.Get(t.Context())
			require.NoError(t, err)
			time.Sleep(59 * time.Second)
		}
		requireAtOnce(t, credentials, 2)
		require.EqualValues(t, 2, s.asked.Load())
	})
}

func TestASourceThatHangsDelaysNothingWhileTheCredentialsAreValid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		credentials := remote.NewCredentials(s.fetch)
		requireAtOnce(t, credentials, 1)
		s.down.Store(true)
		for range 3600 {
			requireAtOnce(t, credentials, 1)
			time.Sleep(time.Second)
		}
		require.Less(t, s.asked.Load(), int32(30))

		_, err := credentials.Get(t.Context())
		require.ErrorIs(t, err, errSourceDown)
		s.down.Store(false)
		time.Sleep(time.Minute)
		requireAtOnce(t, credentials, 2)
	})
}

func TestTheWaitForCredentialsEndsWithTheCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s source
		s.down.Store(true)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := remote.NewCredentials(s.fetch).Get(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		time.Sleep(time.Minute) // The fetch ends.
	})
}
