package txn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestANewCoordinatorForgetsIdleIDsWithoutWaitingAWholeInterval(t *testing.T) {
	m := New(Config{
		IDExpiration:        func() time.Duration { return 24 * time.Hour },
		ExpiryCheckInterval: time.Hour, FirstExpiryCheck: time.Minute,
	})
	now := time.Unix(1e9, 0)
	for id, idle := range map[string]time.Duration{"old": 25 * time.Hour, "young": time.Hour} {
		status := &Status{Producer: Producer{1, 2}, State: Empty, UpdatedMs: now.Add(-idle).UnixMilli()}
		require.NoError(t, m.Apply(encode(id, status)))
	}
	first := m.Start(now).Deadline
	require.Equal(t, now.Add(time.Minute), first)

	effects := m.Tick(first)
	require.Len(t, effects.Writes, 1)
	require.Equal(t, encode("old", nil), effects.Writes[0].Records[0])
	require.Equal(t, first.Add(time.Hour), effects.Deadline)
}
