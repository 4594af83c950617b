package cleaner

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

// cleanKeepingFrom makes one whole run that keeps the deletions from an offset on.
func (p *partition) cleanKeepingFrom(t *testing.T, limit batch.Offset) Withheld {
	end := batch.Offset(len(p.history))
	run, err := Begin(t.Context(), &p.topic, p.progress, 0, end, p.scan, p.aborts.Has, 1<<20, p.nowMs)
	require.NoError(t, err)
	run.KeepDeletionsFrom(limit)
	for i, b := range p.batches {
		p.batches[i], _, err = run.Filter(b)
		require.NoError(t, err)
	}
	p.progress = run.Progress()
	return run.Withheld()
}

func TestDeletionsThatAReplicaLacksStayAndCauseNoRunUntilItHasThem(t *testing.T) {
	p := newPartition()
	p.write(t, batch.Options{}, [2]string{"a", ""})
	p.write(t, batch.Options{}, [2]string{"b", ""})
	p.transact(t, 1, false, [2]string{"c", "aborted"})
	p.write(t, batch.Options{}, [2]string{"d", "1"})
	p.cleanKeepingFrom(t, 1)
	p.nowMs += 1000 * deleteRetentionMs

	withheld := p.cleanKeepingFrom(t, 1)
	require.Equal(t, []string{"b=", "commit:false", "d=1"}, p.contents(t))
	require.Zero(t, withheld.Apply(p.progress, 1).TombstonesDueMs)
	require.Positive(t, withheld.Apply(p.progress, 2).TombstonesDueMs)

	withheld = p.cleanKeepingFrom(t, 3)
	require.Equal(t, []string{"commit:false", "d=1"}, p.contents(t))
	require.Zero(t, withheld.Apply(p.progress, 3).TombstonesDueMs)

	require.Zero(t, p.cleanKeepingFrom(t, 4))
	require.Equal(t, []string{"d=1"}, p.contents(t))
}
