package reclaimer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/cluster/state"
)

func TestAnObjectThatDiedByAClockAheadIsDueAfterTheDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay = time.Minute
		r, unused := &Reclaimer{State: state.New()}, sequencer.Object{Node: 1, Sequence: 1, Bytes: 100}
		commit := &sequencer.Commit{Object: unused, TimeMs: time.Now().Add(24 * time.Hour).UnixMilli()}
		require.NoError(t, r.State.Apply(1, state.Encode(commit)).(state.Outcome).Err)
		dueAfter := func(wait time.Duration) []sequencer.Object {
			time.Sleep(wait)
			due, _ := r.Due(delay)
			return due
		}

		require.Empty(t, dueAfter(0))
		require.Empty(t, dueAfter(delay-time.Second))
		require.Equal(t, []sequencer.Object{unused}, dueAfter(time.Second))
	})
}
