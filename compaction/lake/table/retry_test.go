package table

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/batch"
)

// retry runs a whole retry in a format, and returns where it leaves the table.
func (r *rig) retry(format string) *Outcome {
	r.t.Helper()
	r.source.Settings.ValueFormat = format
	for retry, finished := (&Retry{Table: r.Table}), false; !finished; {
		var err error
		finished, err = retry.Step(r.t.Context(), r.now())
		require.NoError(r.t, err)
	}
	return r.catchUp()
}

// editLetters commits to the dead-letter table as another engine would.
func (r *rig) editLetters(edit func(*ice.Transaction) error) {
	r.t.Helper()
	d := r.draft(r.load(lettersName))
	require.NoError(r.t, d.transact(r.t.Context(), edit))
	_, err := r.builtin.Commit(r.t.Context(), catalog.Change{Name: d.base.Name, Updates: d.updates})
	require.NoError(r.t, err)
}

// markDeleted deletes a dead letter as DuckDB does, leaving its file as it is.
func (r *rig) markDeleted(offset int64) {
	r.editLetters(func(tx *ice.Transaction) error {
		return errors.Join(tx.SetProperties(iceberg.Properties{ice.WriteDeleteModeKey: ice.WriteModeMergeOnRead}),
			tx.Delete(r.t.Context(), iceberg.EqualTo(iceberg.Reference("_offset"), offset), nil))
	})
}

func (r *rig) rename(from, to string) {
	require.NoError(r.t, r.builtin.Rename(r.t.Context(), catalog.ParseName(from), catalog.ParseName(to)))
}

func (r *rig) drop(name string) {
	require.NoError(r.t, r.builtin.Drop(r.t.Context(), catalog.ParseName(name), true))
}

func TestARetryMovesWholeRecordsAndLeavesThoseThatStillFail(t *testing.T) {
	r := newRig(t, "json")
	first := r.source.ID
	headers := []batch.Header{{Key: []byte("h"), Value: []byte("v")}, {Key: []byte("none")}}
	r.add(1, batch.Record{Timestamp: noon.UnixMilli(), Key: []byte("j"), Value: []byte("a"), Headers: headers})
	r.add(1, batch.Record{Timestamp: noTimestamp, Key: []byte("k"), Value: []byte("b")})
	r.catchUp()
	r.recreate()
	r.add(0, batch.Record{Timestamp: math.MinInt64, Value: []byte("{}")})
	r.produce(0, "c", `{"n":1}`)
	require.EqualValues(t, 4, r.catchUp().Letters.Count)
	require.Zero(t, r.retry("json").Moved)

	outcome := r.retry("raw")
	require.Equal(t, &Letters{Count: 1, Reason: fmt.Sprintf(timestampReason, math.MinInt64)}, outcome.Letters)
	require.Equal(t, []int64{3, 4, 2}, []int64{outcome.Moved, outcome.Rows, outcome.DeadLetters})
	require.Equal(t, []batch.Offset{3, 0}, outcome.Offsets)
	require.Equal(t, []string{
		fmt.Sprintf(`0 1 "%s" "2026-03-01T12:00:00Z" null "Yw==" []`, r.source.ID),
		fmt.Sprintf(`1 0 "%s" "2026-03-01T12:00:00Z" "ag==" "YQ==" [{"key":"h","value":"dg=="},{"key":"none","value":null}]`, first),
		fmt.Sprintf(`1 1 "%s" null "aw==" "Yg==" []`, first),
	}, r.rows(name, iceberg.NotNull(iceberg.Reference("_value")),
		partitionColumn, "_offset", "_topic_id", "_timestamp", "_key", "_value", "_headers"))
	require.Equal(t, []string{`0 "e30="`}, r.rows(lettersName, all, "_offset", "_value"))
	require.EqualValues(t, 3, r.retry("raw").Moved, "a second retry finds nothing to move")
}

func TestARetryKeepsWhatIsEmptyApartFromNull(t *testing.T) {
	r := newRig(t, "json")
	r.add(0, batch.Record{Key: []byte{}, Value: []byte{}})
	r.catchUp()
	r.retry("raw")
	present := iceberg.NewAnd(iceberg.NotNull(iceberg.Reference("_key")), iceberg.NotNull(iceberg.Reference("_value")))
	require.Equal(t, []string{"0"}, r.rows(name, present, "_offset"))
}

func TestARetryRespectsWhatEnginesHaveDeleted(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, "a", "b", "c")
	r.add(0, batch.Record{Timestamp: math.MinInt64, Value: []byte("stays")})
	r.add(0, batch.Record{Timestamp: math.MinInt64, Value: []byte("is deleted between the commits")})
	r.catchUp()
	r.markDeleted(1)
	require.EqualValues(t, 4, r.catchUp().Letters.Count)
	var once sync.Once
	r.Catalog = meddling{r.builtin, func(change catalog.Change, send func() (*catalog.Table, error)) (*catalog.Table, error) {
		if change.Name.String() == lettersName {
			once.Do(func() { r.markDeleted(4) })
		}
		return send()
	}}
	require.EqualValues(t, 1, r.retry("raw").Letters.Count)
	require.Equal(t, []string{"0", "2"}, r.rows(name, all, "_offset"))
	require.Equal(t, []string{"3"}, r.rows(lettersName, all, "_offset"))
	r.drop(lettersName)
	require.Equal(t, &Letters{}, r.catchUp().Letters)
}

func TestRetriesThatCrashAndCompeteMoveEachLetterOnce(t *testing.T) {
	r := newRig(t, "json")
	for i := range 6 {
		r.produce(i%2, "bad", `{"n":1}`, "worse")
		r.add(0, batch.Record{Timestamp: math.MinInt64, Value: []byte("stays")})
		r.catchUp()
	}
	r.source.Settings.ValueFormat = "raw"
	r.produce(0, "new")
	source := r.now()
	var writers sync.WaitGroup
	for seed := range uint64(3) {
		random := rand.New(rand.NewPCG(seed, 0))
		crashing := meddling{r.builtin, func(_ catalog.Change, send func() (*catalog.Table, error)) (*catalog.Table, error) {
			switch random.IntN(3) {
			case 0:
				return send()
			case 1:
				_, _ = send() // Its answer is lost.
			}
			return nil, errors.New("crashed")
		}}
		writers.Go(func() {
			for finished := false; !finished; {
				table := &Table{Lake: Lake{Catalog: crashing, Warehouse: r.Warehouse}, Name: name}
				_, _ = table.Append(t.Context(), source)
				_, _ = table.Merge(t.Context(), Merging{})
				var err error
				finished, err = (&Retry{Table: table}).Step(t.Context(), source)
				if err != nil && !errors.Is(err, catalog.ErrConflict) && !assert.ErrorContains(t, err, "crashed") {
					return
				}
			}
		})
	}
	writers.Wait()
	outcome := r.catchUp()
	r.requireEachOnce()
	require.Equal(t, []int64{12, 6}, []int64{outcome.Moved, outcome.Letters.Count})
}

func TestARetryTakesMoreLettersThanItsMemoryHoldsInSteps(t *testing.T) {
	r := newRig(t, "json")
	large := strings.Repeat("x", 1<<20)
	for range 36 {
		r.add(0, batch.Record{Timestamp: math.MinInt64, Value: []byte(large)})
	}
	r.produce(0, large, large)
	r.catchUp()
	r.source.Settings.ValueFormat = "raw"
	finished, err := (&Retry{Table: r.Table}).Step(t.Context(), r.now())
	require.NoError(t, err)
	require.False(t, finished)
	outcome := r.retry("raw")
	require.Equal(t, []int64{2, 36}, []int64{outcome.Moved, outcome.Letters.Count})
	require.Equal(t, []string{"36", "37"}, r.rows(name, all, "_offset"))
}

func TestATableThatIsBuiltAgainHasEachDeadLetterOnce(t *testing.T) {
	for way, replace := range map[string]func(*rig){
		"dropped": func(r *rig) { r.drop(name) },
		"renamed": func(r *rig) { r.rename(name, "default.old") },
		"dropped after its dead letters": func(r *rig) {
			r.drop(lettersName)
			r.produce(0, "later")
			r.catchUp()
			r.drop(name)
		},
		"renamed and brought back": func(r *rig) {
			r.rename(name, "default.old")
			r.produce(0, "later")
			r.catchUp()
			r.drop(name)
			r.rename("default.old", name)
		},
		"dropped to be decoded another way": func(r *rig) {
			r.drop(name)
			r.source.Settings.ValueFormat = "raw"
		},
	} {
		t.Run(way, func(t *testing.T) {
			r := newRig(t, "json")
			r.produce(0, "bad", `{"a":1}`)
			r.produce(1, `{"a":2}`, "bad")
			r.catchUp()
			replace(r)
			r.catchUp()
			r.requireEachOnce()
		})
	}
}

func TestATableThatIsBuiltAgainLeavesTheLettersThatTheTopicHasLost(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, "of an earlier topic", "too")
	r.catchUp()
	r.recreate()
	r.produce(0, "past retention", "retained")
	r.catchUp()
	r.drop(name)
	r.source.Partitions[0].Start, r.source.Owed = 1, []batch.Offset{2, 0}
	require.EqualValues(t, 4, r.catchUp().Letters.Count)
	require.Equal(t, []string{"0", "0", "1", "1"}, r.rows(lettersName, all, "_offset"))
}

func TestARetryMendsTheLettersThatTheFirstReleaseDoubled(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, "doubled")
	r.catchUp()
	r.editLetters(func(tx *ice.Transaction) error {
		return tx.UpdateSchema(true, false).RenameColumn([]string{partitionColumn}, oldPartitionColumn).Commit()
	})
	// That release built a table again without a look at its dead letters.
	rebuild := func(format string) {
		r.drop(name)
		r.source.Settings.ValueFormat = format
		table, err := r.openFor(t.Context(), r.now())
		require.NoError(t, err)
		r.claimed = readerKey + r.source.ID.String() + table.TableUUID().String()
		r.catchUp()
		r.claimed = ""
	}
	rebuild("json")
	require.Equal(t, []string{"0", "0"}, r.rows(lettersName, all, "_offset"))
	outcome := r.retry("raw")
	require.Equal(t, []int64{1, 0}, []int64{outcome.Moved, outcome.Letters.Count})
	require.Equal(t, []string{"0"}, r.rows(name, all, "_offset"))

	r.source.Settings.ValueFormat = "json"
	r.produce(0, "both a row and a letter")
	r.catchUp()
	rebuild("raw")
	require.Zero(t, r.retry("raw").Letters.Count)
	require.Equal(t, []string{"0", "1"}, r.rows(name, all, "_offset"))
}

func TestTheLatestReasonIsFoundWhereTheCursorHasNone(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, "bad")
	r.add(0, batch.Record{Timestamp: math.MinInt64, Value: []byte("{}")})
	outcome := r.catchUp()
	outcome.Reason, r.tally = "", letterTally{}
	letters, err := r.countLetters(t.Context(), r.now(), outcome.Cursor)
	require.NoError(t, err)
	require.Equal(t, &Letters{Count: 2, Reason: fmt.Sprintf(timestampReason, math.MinInt64)}, letters)
}
