package reclaimer

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/producer"
)

func TestAnObjectThatDiedByAClockAheadIsDueAfterTheDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay = time.Minute
		s := state.New()
		r, unused := &Reclaimer{State: s}, sequencer.Object{Node: 1, Sequence: 1, Bytes: 100}
		commit := &sequencer.Commit{Object: unused, TimeMs: time.Now().Add(24 * time.Hour).UnixMilli()}
		require.NoError(t, s.Apply(1, state.Encode(commit)).(state.Outcome).Err)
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

// lockedStore refuses to delete some keys.
type lockedStore struct {
	object.Store
	locked map[string]bool
}

func (s lockedStore) Delete(_ context.Context, key string) error {
	if s.locked[key] {
		return errors.New("403 AccessDenied")
	}
	return nil
}

func TestOldObjectsThatCannotBeDeletedHoldUpNoOthers(t *testing.T) {
	const lockedCount, soundCount = 60, 1000
	store := lockedStore{locked: map[string]bool{}}
	reader := &bucket.Reader{Store: store, ClusterID: "c", Timeout: time.Minute}
	reader.Cache = object.NewCache(store, 1, time.Minute, prometheus.NewRegistry())
	s := state.New()
	r := &Reclaimer{State: s, Reader: reader}
	r.Propose = func(context.Context, state.Record) (any, error) { return nil, nil }
	for i := range uint64(lockedCount + soundCount) {
		unused := sequencer.Object{Node: 1, Sequence: i, Bytes: 100}
		store.locked[unused.Key("c")] = i < lockedCount
		require.NoError(t, s.Apply(i+1, state.Encode(&sequencer.Commit{Object: unused})).(state.Outcome).Err)
	}

	due, _ := r.Due(0)
	deleted, err := r.Delete(t.Context(), due)
	require.ErrorContains(t, err, "AccessDenied")
	require.Equal(t, soundCount, deleted)
}

func TestPartitionsThatWereRefusedComeLastAndTakeTurns(t *testing.T) {
	a, b, sound := metadata.PartitionID{Index: 0}, metadata.PartitionID{Index: 1}, metadata.PartitionID{Index: 2}
	var stored []sequencer.Stored
	for _, id := range []metadata.PartitionID{a, b, sound} {
		stored = append(stored, sequencer.Stored{ID: id, Producers: new(producer.Table)})
	}
	survey := sequencer.Thaw(stored, sequencer.StoredLedger{}).Survey(state.New().Image())
	seconds := map[metadata.PartitionID]bool{}
	for range 100 {
		order := refusedLast(survey, map[metadata.PartitionID]bool{a: true, b: true})
		require.Equal(t, sound, order[0])
		seconds[order[1]] = true
	}
	require.Len(t, seconds, 2)
}
