package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

// backfill spreads records at random over the topic's partitions and over some steps back in time. It
// returns how many of the steps have any.
func (r *rig) backfill(partitions, records, steps int, step time.Duration, value []byte) int {
	r.log, r.source.Partitions = make([][]batch.Record, partitions), make([]Span, partitions)
	random, used := rand.New(rand.NewPCG(1, 2)), map[int]bool{}
	for range records {
		back := random.IntN(steps)
		used[back] = true
		r.add(random.IntN(partitions), batch.Record{Timestamp: noon.Add(-time.Duration(back) * step).UnixMilli(), Value: value})
	}
	return len(used)
}

func (r *rig) requireOneFileEach(partitions int, rows int64) {
	r.t.Helper()
	files, held := r.liveFiles(), int64(0)
	for _, file := range files {
		held += file.Count()
	}
	require.Equal(r.t, partitions, len(files))
	require.Equal(r.t, rows, held)
}

func TestABackfillInNoOrderWritesAFileForEachDay(t *testing.T) {
	r := newRig(t, "json")
	days := r.backfill(16, 15_000, 1500, 24*time.Hour, []byte(`{"id":1}`))
	r.produce(3, "not JSON")
	outcome := r.catchUp()
	require.EqualValues(t, 15_000, outcome.Rows)
	require.EqualValues(t, 1, outcome.DeadLetters)
	r.requireOneFileEach(days, 15_000)
	r.requireEachOnce()
}

func TestABackfillLargerThanMemoryWritesAFileForEachDay(t *testing.T) {
	r := newRig(t, "raw")
	const records = 1200
	days := r.backfill(4, records, 100, 24*time.Hour, bytes.Repeat([]byte("x"), 5*maxBufferedBytes/2/records))
	require.EqualValues(t, records, r.catchUp().Rows)
	r.requireOneFileEach(days, records)
}

func TestABackfillOfManyHoursListsItsFilesInSeveralSnapshots(t *testing.T) {
	r := newRig(t, "raw")
	r.source.Settings.PartitionBy = "hour"
	hours := r.backfill(3, 8000, 2200, time.Hour, nil)
	require.EqualValues(t, 8000, r.catchUp().Rows)
	r.requireOneFileEach(hours, 8000)
	require.Len(t, r.load(name).Snapshots(), 2)
	require.Equal(t, "8000", r.load(name).CurrentSnapshot().Summary.Properties["total-records"])
}

func TestABackfillThatFailsHalfWayLosesAndRepeatsNothing(t *testing.T) {
	for _, failing := range []int{3, 5, 8} { // In the first attempt, in the survey, and in the pass.
		t.Run(fmt.Sprint("read ", failing), func(t *testing.T) {
			r := newRig(t, "raw")
			r.backfill(4, 360, 70, 24*time.Hour, make([]byte, maxBufferedBytes/200))
			source, reads := r.now(), 0
			read := source.Read
			source.Read = func(ctx context.Context, p int32, from batch.Offset, visit func(batch.Record) bool) (batch.Offset, error) {
				reads++
				if reads == failing {
					return from, errors.New("the store is down")
				}
				return read(ctx, p, from, visit)
			}
			_, _ = r.Append(t.Context(), source) // A read that fails before the survey is made again by it.
			require.GreaterOrEqual(t, reads, failing)
			require.EqualValues(t, 360, r.catchUp().Rows)
			r.requireEachOnce()
		})
	}
}
