package remote

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

var slowDown = Reply{Status: http.StatusServiceUnavailable, Code: "SlowDown", Meaning: Throttled}

// timesOf makes a call whose nth attempt, from 1, ends as answer says. It returns when each began.
func timesOf(ctx context.Context, answer func(n int) error) (times []time.Duration, err error) {
	began := time.Now()
	err = retry(ctx, func() error {
		times = append(times, time.Since(began))
		return answer(len(times))
	})
	return times, err
}

func TestABusyStoreIsAskedLessAndLessOftenUntilTheDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secondAttempts := map[time.Duration]bool{}
		for range 20 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			times, err := timesOf(ctx, func(int) error { return slowDown })
			cancel()
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.ErrorContains(t, err, "SlowDown")
			require.GreaterOrEqual(t, times[len(times)-1], time.Minute-longestPause)
			limit := firstPause
			for i := 1; i < len(times); i++ {
				require.GreaterOrEqual(t, times[i]-times[i-1], limit/2)
				require.Less(t, times[i]-times[i-1], limit)
				limit = min(2*limit, longestPause)
			}
			secondAttempts[times[1]] = true
		}
		require.Greater(t, len(secondAttempts), 15, "calls that failed together do not come back together")
	})
}

func TestACallWithoutADeadlineDoesNotWaitForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		times, err := timesOf(t.Context(), func(int) error { return Reply{Status: http.StatusTooManyRequests} })
		require.ErrorContains(t, err, "HTTP 429")
		require.Greater(t, times[len(times)-1], patienceWithoutDeadline-longestPause)
		require.LessOrEqual(t, times[len(times)-1], patienceWithoutDeadline)
	})
}

func TestAStoreThatIsDownFailsACallSoonWhateverItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		for _, fault := range []error{
			errors.New("connection refused"), Reply{Status: http.StatusInternalServerError},
			Reply{Status: http.StatusServiceUnavailable}, Reply{Status: http.StatusNotFound},
		} {
			times, err := timesOf(ctx, func(int) error { return fault })
			require.Equal(t, fault, err)
			require.Len(t, times, 3)
			require.Less(t, times[2], 250*time.Millisecond)
		}
	})
}

func TestAListingThatAdvancesOutlastsManyFaults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		times, err := timesOf(t.Context(), func(n int) error {
			if n == 1000 {
				return nil
			}
			return advanced{errors.New("connection reset")}
		})
		require.NoError(t, err)
		require.Len(t, times, 1000)
	})
}
