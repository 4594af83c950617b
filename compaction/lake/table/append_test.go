package table

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/batch"
)

func TestARowHasAllOfItsRecord(t *testing.T) {
	r := newRig(t, "raw")
	r.add(1, batch.Record{Timestamp: noon.UnixMilli() + 1, Key: []byte("k"), Value: []byte{}, Headers: []batch.Header{
		{Key: []byte("h"), Value: []byte("1")}, {Key: []byte("h")}, {Key: []byte("\xff"), Value: []byte{}},
	}})
	r.add(1, batch.Record{Timestamp: -1, Key: []byte{}})
	r.add(1, batch.Record{Timestamp: -2, Value: []byte("v")})
	r.add(1, batch.Record{Timestamp: math.MinInt64, Value: []byte("v")})
	r.catchUp()
	require.Equal(t, []string{
		`1 0 "2026-03-01T12:00:00.001Z" "aw==" "" [{"key":"h","value":"MQ=="},{"key":"h","value":null},{"key":"�","value":""}]`,
		`1 1 null "" null []`,
		`1 2 "1969-12-31T23:59:59.998Z" null "dg==" []`,
	}, r.rows(name, all, "_kafka_partition", "_offset", "_timestamp", "_key", "_value", "_headers"))
	require.Equal(t, []string{`3 null "dg==" "the timestamp, -9223372036854775808 ms, is not in the years 1 to 9999"`},
		r.rows(lettersName, all, "_offset", "_timestamp", "_value", "_reason"))
	require.Equal(t, []string{"1"}, r.rows(name, iceberg.IsNull(iceberg.Reference("_timestamp")), "_offset"))
	require.Equal(t, []string{"2"}, r.rows(name, iceberg.IsNull(iceberg.Reference("_key")), "_offset"))
	require.Equal(t, 2, r.load(name).Version())
}

func TestColumnsAreAddedAtAnyDepthAndOldRowsKeepTheirValues(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, `{"a":1,"s":{"x":true},"l":[{"p":"q"}]}`)
	r.catchUp()
	r.produce(0, `{"a":2,"b":"new","s":{"y":2.5},"l":[{"r":3},null]}`, `{`)
	r.add(0, batch.Record{Timestamp: noon.UnixMilli(), Key: []byte("gone")})
	outcome := r.catchUp()
	require.Equal(t, []string{
		`0 1 null {"x":true,"y":null} [{"p":"q","r":null}]`, `1 2 "new" {"x":null,"y":2.5} [{"p":null,"r":3},null]`, `3 null null null null`,
	}, r.rows(name, all, "_offset", "a", "b", "s", "l"))
	require.Equal(t, []string{`2 "ew=="`}, r.rows(lettersName, all, "_offset", "_value"))
	require.Equal(t, Cursor{Topic: "t", Offsets: []batch.Offset{4, 0}, Rows: 3, DeadLetters: 1, Reason: outcome.Letters.Reason},
		outcome.Cursor)
	require.False(t, r.catchUp().Committed, "an idle table gains no snapshots")
}

func TestATableHasNoPageVersionForJavaToRefuse(t *testing.T) {
	r := newRig(t, "raw")
	r.produce(0, "a")
	r.catchUp()
	require.NotContains(t, r.load(name).Properties(), ice.ParquetPageVersionKey)
}

func TestAFieldsSourceNameSurvivesInTheTable(t *testing.T) {
	r := newRig(t, "json")
	for range 2 {
		r.produce(0, `{"id":1,"ID":2,"n":{"a.b":3},"_offset":4}`)
		r.catchUp()
	}
	require.Len(t, r.load(name).Schemas(), 2, "the second commit found the columns of the first")
}

func TestTheValueFormatCanChange(t *testing.T) {
	r := newRig(t, "raw")
	for _, format := range []string{"raw", "json", "raw"} {
		r.source.Settings.ValueFormat = format
		r.produce(0, `{"a":1}`)
		r.catchUp()
	}
	require.Equal(t, []string{`0 "eyJhIjoxfQ==" null`, `1 null 1`, `2 "eyJhIjoxfQ==" null`}, r.rows(name, all, "_offset", "_value", "a"))
}

func TestStatisticsNeverHideARow(t *testing.T) {
	r := newRig(t, "json")
	long := strings.Repeat("z", 10_000)
	r.produce(0, `{"s":"m","n":-5,"o":{"x":1}}`, `{"s":"`+long+`","n":9007199254740993,"o":{}}`, `{"s":"","o":null}`, `{"n":0}`)
	r.catchUp()
	for want, filter := range map[string]iceberg.BooleanExpression{
		"2":   iceberg.LessThan(iceberg.Reference("s"), "a"),
		"3":   iceberg.IsNull(iceberg.Reference("s")),
		"0":   iceberg.LessThan(iceberg.Reference("n"), int64(0)),
		"1 3": iceberg.GreaterThanEqual(iceberg.Reference("n"), int64(0)),
	} {
		require.Equal(t, want, strings.Join(r.rows(name, filter, "_offset"), " "), "%s", filter)
	}
	// Only planning is checked: iceberg-go's own Parquet reader takes a missing maximum for an empty one.
	tasks, err := r.draft(r.load(name)).table().Scan(ice.WithRowFilter(iceberg.EqualTo(iceberg.Reference("s"), long))).PlanFiles(t.Context())
	require.NoError(t, err)
	require.Len(t, tasks, 1)
	nested, _ := r.load(name).CurrentSchema().FindFieldByName("o.x")
	require.EqualValues(t, 3, r.liveFiles()[0].NullValueCounts()[nested.ID])
}

func TestScatteredTimestampsMakeAFileADayAndBoundedCommits(t *testing.T) {
	r := newRig(t, "json")
	const days = 40
	for i := range 3 * days {
		r.add(i%2, batch.Record{Timestamp: noon.AddDate(0, 0, -i%days).UnixMilli(), Value: []byte(`{"l":[{"a":[1]}],"s":{"b":"c"}}`)})
	}
	r.catchUp()
	require.Len(t, r.liveFiles(), days)
	r.requireEachOnce()

	in := &intake{table: r.Table, draft: r.draft(r.load(name)), source: r.now(), cursor: &Cursor{}}
	require.NoError(t, in.begin())
	for day := 0; !in.full(); day++ {
		require.Less(t, day, maxBufferedSpans)
		require.NoError(t, in.add(t.Context(), 0, batch.Record{Timestamp: noon.AddDate(0, 0, day).UnixMilli()}))
	}
}

func TestRowsAreWrittenOutBeforeTheyFillMemory(t *testing.T) {
	r := newRig(t, "raw")
	value := make([]byte, maxBufferedBytes/8)
	for range 9 {
		r.add(0, batch.Record{Timestamp: noon.UnixMilli(), Value: value})
	}
	require.EqualValues(t, 9, r.catchUp().Rows)
	require.Len(t, r.liveFiles(), 2)
}

func TestNewFilesFollowAChangeOfPartitioning(t *testing.T) {
	r := newRig(t, "raw")
	files := 0
	for _, step := range []struct {
		span  string
		files int
	}{{"day", 2}, {"hour", 3}, {"none", 1}, {"month", 1}, {"day", 2}, {"year", 1}} {
		r.source.Settings.PartitionBy = step.span
		for _, hours := range []time.Duration{0, 1, 24} {
			r.add(0, batch.Record{Timestamp: noon.Add(hours * time.Hour).UnixMilli()})
		}
		r.catchUp()
		files += step.files
		require.Len(t, r.liveFiles(), files, step.span)
	}
	r.requireEachOnce()
}

func TestEachRecordLandsOnceAmongCompetingWritersAndLostCommits(t *testing.T) {
	r, seed := newRig(t, "json"), rand.Uint64()
	t.Log("seed", seed)
	var mu sync.Mutex
	random, errLost := rand.New(rand.NewPCG(seed, 0)), errors.New("lost")
	var delayed []func() (*catalog.Table, error)
	lake := r.Lake
	lake.Catalog = meddling{r.builtin, func(_ catalog.Change, send func() (*catalog.Table, error)) (*catalog.Table, error) {
		mu.Lock()
		defer mu.Unlock()
		switch random.IntN(7) {
		case 0: // A crash before the commit.
			return nil, errLost
		case 1:
			_, _ = send()
			return nil, errLost
		case 2: // A proxy sends it twice.
			_, _ = send()
		case 3:
			delayed = append(delayed, send)
			return nil, errLost
		case 4:
			for _, late := range delayed {
				_, _ = late()
			}
			delayed = nil
		}
		return send()
	}}
	var writers sync.WaitGroup
	for range 3 {
		writers.Go(func() {
			table := &Table{Lake: lake, Name: name}
			for round := range 12 {
				mu.Lock()
				r.produce(round%2, fmt.Sprintf(`{"f%d":1}`, round%5), "not JSON")
				source := r.now()
				mu.Unlock()
				_, err := table.Append(t.Context(), source)
				if err == nil && round%6 == 5 {
					_, err = table.Merge(t.Context(), Merging{})
				}
				if err != nil && !errors.Is(err, errLost) {
					assert.ErrorIs(t, err, catalog.ErrConflict)
				}
			}
		})
	}
	writers.Wait()
	outcome := r.catchUp()
	r.requireEachOnce()
	require.EqualValues(t, []int64{36, 36}, []int64{outcome.Rows, outcome.DeadLetters})
}

func TestDeadLettersOutliveACrashBetweenTheTwoCommits(t *testing.T) {
	r := newRig(t, "json")
	r.Catalog = meddling{r.builtin, func(change catalog.Change, send func() (*catalog.Table, error)) (*catalog.Table, error) {
		if change.Name.String() == lettersName {
			return nil, errors.New("crashed")
		}
		return send()
	}}
	for range 2 {
		r.produce(0, "bad")
		_, err := r.Append(t.Context(), r.now())
		require.ErrorContains(t, err, "crashed")
	}
	require.Empty(t, r.rows(lettersName, all))
	r.Catalog = r.builtin
	how := keeping(1)
	how.OrphanAge = time.Nanosecond
	require.NoError(t, r.Tidy(t.Context(), how))
	r.catchUp()
	r.requireEachOnce()
}

func TestARecreatedTopicAddsToItsTable(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, `{"a":1}`, `{"a":2}`)
	r.catchUp()
	stale := r.now()
	r.recreate()
	r.produce(0, `{"a":3}`)
	r.catchUp()
	_, err := r.Append(t.Context(), stale)
	require.NoError(t, err)
	first, second := stale.ID, r.source.ID
	require.Equal(t, []string{fmt.Sprintf(`1 0 "%s"`, first), fmt.Sprintf(`2 1 "%s"`, first), fmt.Sprintf(`3 0 "%s"`, second)},
		r.rows(name, all, "a", "_offset", "_topic_id"))
}

func TestOnlyWhatWasOwedCountsAsLost(t *testing.T) {
	r := newRig(t, "raw")
	r.produce(0, "a", "b", "c", "d")
	r.source.Owed, r.source.Partitions[0].Start = []batch.Offset{1, 0}, 3
	require.EqualValues(t, 2, r.catchUp().Lost)
	r.produce(1, "a", "b", "c")
	r.source.Partitions[1].Start = 3
	require.EqualValues(t, 5, r.catchUp().Lost)
	require.EqualValues(t, 5, r.catchUp().Lost)
	require.Equal(t, []string{"0 3"}, r.rows(name, all, "_kafka_partition", "_offset"))
}

func TestOffsetsThatARecoveryGivesOutAgainAreReadAgain(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, `{"a":"kept"}`, `{"a":"forgotten"}`, `{"a":"forgotten"}`)
	r.catchUp()
	r.log[0], r.source.Partitions[0].End = r.log[0][:1], 1
	r.source.Era, r.source.Rewind = 1<<40, []batch.Offset{1, 0}
	require.True(t, r.catchUp().Committed)
	r.produce(0, `{"a":"new"}`)
	r.catchUp()
	r.catchUp()
	require.Equal(t, []string{`0 "kept"`, `1 "forgotten"`, `1 "new"`, `2 "forgotten"`}, r.rows(name, all, "_offset", "a"))
}

func TestAnUnreadablePartitionHoldsUpNoOther(t *testing.T) {
	r := newRig(t, "raw")
	r.produce(0, "a")
	r.produce(1, "b")
	source := r.now()
	read := source.Read
	source.Read = func(ctx context.Context, p int32, from batch.Offset, visit func(batch.Record) bool) (batch.Offset, error) {
		if p == 0 {
			return from, errors.New("damaged")
		}
		return read(ctx, p, from, visit)
	}
	outcome, err := r.Append(t.Context(), source)
	require.EqualError(t, err, "read partition 0 at offset 0: damaged")
	require.Equal(t, []batch.Offset{0, 1}, outcome.Offsets)
	r.catchUp()
	r.requireEachOnce()
}

func TestARollbackStopsTheTableUntilItIsSettled(t *testing.T) {
	r := newRig(t, "raw")
	r.produce(0, "a")
	r.catchUp()
	first := r.load(name).CurrentSnapshot().SnapshotID
	r.produce(0, "b")
	r.catchUp()
	second := r.load(name).CurrentSnapshot().SnapshotID
	deleteFirst := func(tx *ice.Transaction) error {
		return tx.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("_offset"), int64(0)), nil)
	}
	r.outside(deleteFirst)
	r.outside(func(tx *ice.Transaction) error { return tx.RollbackToSnapshot(second) })
	r.catchUp() // Only another engine's work was undone.

	r.outside(func(tx *ice.Transaction) error { return tx.RollbackToSnapshot(first) })
	r.produce(0, "c")
	for range 2 {
		_, err := r.Append(t.Context(), r.now())
		require.ErrorIs(t, err, ErrStopped)
		require.ErrorContains(t, err, fmt.Sprint("rolled back to before snapshot ", second))
		r.outside(deleteFirst) // A newer snapshot hides nothing.
	}
	require.NoError(t, r.Tidy(t.Context(), keeping(1)))
	require.NotNil(t, r.load(name).SnapshotByID(second))

	r.outside(func(tx *ice.Transaction) error { return tx.RemoveProperties([]string{anchorKey}) })
	r.catchUp()
	require.Equal(t, []string{"2"}, r.rows(name, all, "_offset"))
}

func TestACatalogThatForgetsExpiredParentsStopsNoTable(t *testing.T) {
	r := newRig(t, "raw")
	r.commitEach("a")
	anchored := *r.load(name).CurrentSnapshot()
	orphaned := anchored
	orphaned.SnapshotID, orphaned.SequenceNumber = anchored.SnapshotID+1, anchored.SequenceNumber+1
	change := func(updates ...ice.Update) {
		_, err := r.builtin.Commit(t.Context(), catalog.Change{Name: catalog.ParseName(name), Updates: updates})
		require.NoError(t, err)
	}
	change(ice.NewAddSnapshotUpdate(&orphaned), ice.NewSetSnapshotRefUpdate(ice.MainBranch, orphaned.SnapshotID, ice.BranchRef, -1, -1, -1))
	_, err := r.Append(t.Context(), r.now())
	require.ErrorIs(t, err, ErrStopped, "while the anchor is there, this is a replacement of the table's rows")

	change(ice.NewRemoveSnapshotsUpdate([]int64{anchored.SnapshotID}, false))
	r.commitEach("b")
	r.requireEachOnce()
}

func TestATableThatIsNotOursIsLeftAlone(t *testing.T) {
	r := newRig(t, "raw")
	r.catchUp()
	for format, cause := range map[string]string{"": "was not made by Tarn", "records/2": "tarn.format=records/2", lettersFormat: "needs records/1"} {
		r.outside(func(tx *ice.Transaction) error { return tx.SetProperties(iceberg.Properties{formatKey: format}) })
		_, err := r.Append(t.Context(), r.now())
		require.ErrorIs(t, err, ErrStopped)
		require.ErrorContains(t, err, cause)
	}
}

func TestADroppedTableIsRebuilt(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, `{"a":1}`, "bad")
	r.catchUp()
	require.NoError(t, r.builtin.Drop(t.Context(), catalog.ParseName(lettersName), true))
	r.catchUp()
	require.NoError(t, r.builtin.Drop(t.Context(), catalog.ParseName(name), true))
	require.Empty(t, r.files(""))
	r.source.Owed = []batch.Offset{2, 0}
	require.Zero(t, r.catchUp().Lost)
	r.requireEachOnce()
}
