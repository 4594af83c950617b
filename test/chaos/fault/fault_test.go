package fault

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

func describe(steps []Step) (lines []string) {
	for _, step := range steps {
		lines = append(lines, fmt.Sprint(step.Fault.Name, step.Gap, step.Hold, step.Seed))
	}
	return lines
}

func TestASeedStandsForOneSchedule(t *testing.T) {
	const seed = 1<<63 + 5
	short, long, other := Plan(seed, All(), time.Minute), Plan(seed, All(), time.Hour), Plan(5, All(), time.Minute)
	require.Len(t, short, 8)
	for lane, steps := range short {
		require.Equal(t, describe(steps), describe(long[lane][:len(steps)]))
		require.NotEqual(t, describe(steps), describe(other[lane]), "all 64 bits count")
	}
}

func TestFaultsThatNeedRootOrAProxyAreNotDefaults(t *testing.T) {
	faults, err := Select([]string{"default"}, lab.LocalBackend)
	require.NoError(t, err)
	require.NotEmpty(t, faults)
	require.False(t, slices.ContainsFunc(faults, func(f Fault) bool { return f.SmallDisks || f.Traps || f.Lane == StoreLane }))
	_, err = Select([]string{"store-503"}, lab.LocalBackend)
	require.ErrorContains(t, err, "store-503")
	_, err = Select([]string{"kill", "meteor"}, lab.DirBackend)
	require.ErrorContains(t, err, "meteor")
}

func TestATornTailSparesWhatWasSynced(t *testing.T) {
	const synced, unsynced = 12, 12
	name, config := locallog.Name{Topic: "t", TopicID: [16]byte{1}}, locallog.Config{SegmentBytes: 500, IndexIntervalBytes: 100, RetentionMs: -1, RetentionBytes: -1}
	ends := map[batch.Offset]bool{}
	for seed := range uint64(12) {
		dir := t.TempDir()
		log, err := locallog.Open(dir, name, config, zerolog.Nop())
		require.NoError(t, err)
		for i := range synced + unsynced {
			b, err := batch.Build([]batch.Record{{Value: []byte("a record of some length")}}, batch.Options{})
			require.NoError(t, err)
			_, err = log.Append(b, 0, 0)
			require.NoError(t, err)
			if i == synced-1 {
				job := log.BeginSync()
				require.NoError(t, job.Run())
				log.FinishSync(job)
			}
		}
		lost, err := tearTails(rand.New(rand.NewPCG(seed, 0)), "", dir)
		require.NoError(t, err)
		require.Positive(t, lost, "seed %d", seed)

		recovered, err := locallog.Open(dir, name, config, zerolog.Nop())
		require.NoError(t, err, "seed %d", seed)
		require.GreaterOrEqual(t, recovered.End(), batch.Offset(synced), "seed %d", seed)
		require.Less(t, recovered.End(), batch.Offset(synced+unsynced), "seed %d", seed)
		ends[recovered.End()] = true
		require.NoError(t, recovered.Close())
	}
	require.True(t, ends[synced], "sometimes all that was not synced is lost")
}

func TestOmittedStepsKeepTheirPlaces(t *testing.T) {
	whole := PlanSimulated(7, All(), 10*time.Minute)
	only, err := whole.Only([]string{"network.2"})
	require.NoError(t, err)
	for lane, steps := range only {
		require.Equal(t, describe(whole[lane]), describe(steps))
		require.Equal(t, describe(steps), describe(slices.Concat(only.Spell(0, 2)[lane], only.Spell(1, 2)[lane])))
		for i, step := range steps {
			require.Equal(t, lane != NetworkLane || i != 1, step.Omitted)
		}
	}
	_, err = whole.Only([]string{"network.999"})
	require.ErrorContains(t, err, "network.999")
}
