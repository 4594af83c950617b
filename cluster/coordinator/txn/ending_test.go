package txn

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestATransactionThatAClockAheadBeganTimesOutAllTheSame(t *testing.T) {
	now := time.Now()
	open := &Status{State: Ongoing, NextID: -1, Timeout: time.Minute, StartMs: now.Add(24 * time.Hour).UnixMilli()}
	m := New(Config{ExpiryCheckInterval: time.Hour})
	require.NoError(t, m.Apply(encode("id", open)))

	require.Equal(t, now.Add(time.Minute), m.Start(now).Deadline)
	require.Empty(t, m.Tick(now.Add(59*time.Second)).Writes)
	writes := m.Tick(now.Add(time.Minute)).Writes
	require.Len(t, writes, 1)
	next, err := decode(writes[0].Records[0].Value)
	require.NoError(t, err)
	require.Equal(t, PrepareAbort, next.State)
}
