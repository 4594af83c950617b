package table

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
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

// byTime takes all of the topic by time into a draft, and commits nothing.
func (r *rig) byTime(source Source) (in *intake, delay, err error) {
	table, err := r.openFor(r.t.Context(), source)
	require.NoError(r.t, err)
	start := Cursor{Offsets: make([]batch.Offset, len(source.Partitions))}
	in = &intake{table: r.Table, draft: r.draft(table), source: source, cursor: &Cursor{Offsets: slices.Clone(start.Offsets)}}
	require.NoError(r.t, in.begin())
	delay, err = in.runByTime(r.t.Context(), start)
	return in, delay, err
}

func TestABackfillMakesDeadLettersOfStrayRecords(t *testing.T) {
	r := newRig(t, "registry")
	r.useRegistry("t-value")
	r.produce(0, strayValue, knownValue)
	for range 3 * sampleRecords {
		r.add(0, batch.Record{Timestamp: noon.AddDate(0, 0, -1).UnixMilli(), Value: []byte(strayValue)})
	}
	in, delay, err := r.byTime(r.now())
	require.NoError(t, errors.Join(delay, err))
	require.EqualValues(t, 1, in.cursor.Rows)
	require.EqualValues(t, 1+3*sampleRecords, in.cursor.DeadLetters)
}

func TestABackfillEndsBeforeARecordThatMustWaitForItsSchema(t *testing.T) {
	r := newRig(t, "registry")
	r.useRegistry("other-value")
	r.add(0, batch.Record{Timestamp: noon.UnixMilli()})
	r.add(0, batch.Record{Timestamp: noon.AddDate(0, 0, -1).UnixMilli(), Value: []byte(knownValue)})
	in, delay, err := r.byTime(r.now())
	require.NoError(t, err)
	require.ErrorContains(t, delay, "decode offset 1 of partition 0")
	require.Equal(t, []batch.Offset{1, 0}, in.cursor.Offsets)
	require.EqualValues(t, 1, in.cursor.Rows)
	require.Len(t, in.files, 1)
}

func TestABackfillThatFailsLeavesNoRowsInItsDraft(t *testing.T) {
	r := newRig(t, "raw")
	r.produce(0, "a")
	in, _, err := r.byTime(r.now())
	require.NoError(t, err)
	require.NoError(t, in.draft.append(t.Context(), in.files))

	read, reads := in.source.Read, 0
	in.source.Read = func(ctx context.Context, p int32, from batch.Offset, visit func(batch.Record) bool) (batch.Offset, error) {
		reads++
		if reads > 1 {
			return from, errors.New("the store is down")
		}
		return read(ctx, p, from, visit)
	}
	_, err = in.runByTime(t.Context(), Cursor{Offsets: make([]batch.Offset, 2)})
	require.ErrorContains(t, err, "the store is down")
	require.Empty(t, in.draft.updates)
	require.Nil(t, in.draft.now.CurrentSnapshot())
}

func TestABackfillThatWidensAColumnHasEachRowOnce(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"price":1}`)
	const days = 70
	padded := fmt.Appendf(nil, `{"price":1,"note":"%s"}`, bytes.Repeat([]byte("x"), maxBufferedBytes/200))
	for i := range 4 * days {
		r.add(0, batch.Record{Timestamp: noon.AddDate(0, 0, -1-i%days).UnixMilli(), Value: padded})
	}
	r.add(0, batch.Record{Timestamp: noon.AddDate(0, 0, -1).UnixMilli(), Value: []byte(`{"price":2.5}`)})
	r.catchUp()
	r.requireEachOnce()
	require.Equal(t, append(slices.Repeat([]string{"1"}, 1+4*days), "2.5"), r.rows(name, all, "price"))
	require.Len(t, r.liveFiles(), 1+days)
}

func TestABackfillRenamesAColumnWhoseNameItMakesAmbiguous(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"ID":7,"l":[{"N":1}]}`)
	const records = 2 * scatteredSpans
	for i := range records {
		timestamp := noon.AddDate(0, 0, -1-i%(scatteredSpans+1)).UnixMilli()
		r.add(0, batch.Record{Timestamp: timestamp, Value: []byte(`{"id":8,"l":[{"n":2}]}`)})
	}
	source := r.now()
	source.Patience = time.Nanosecond // The first read is then taken for a bufferful.
	_, err := r.Append(t.Context(), source)
	require.NoError(t, err)
	r.catchUp()
	r.requireValues("ID_1 int64, l []{N_1 int64, n_2 int64}, id_2 int64",
		`[{"ID_1":7,"l":[{"N_1":1}]}`+strings.Repeat(`,{"id_2":8,"l":[{"n_2":2}]}`, records)+`]`)
}
