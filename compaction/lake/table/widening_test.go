package table

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/storage/batch"
)

// scanValues returns the value columns of the table, and its rows in the order of their offsets.
func (r *rig) scanValues(options ...ice.ScanOption) (fields []arrow.Field, rows []map[string]any) {
	r.t.Helper()
	schema, batches, err := r.draft(r.load(name)).table().Scan(options...).ToArrowRecords(r.t.Context())
	require.NoError(r.t, err)
	for b, err := range batches {
		require.NoError(r.t, err)
		rows = append(rows, decodetest.RowsOf(b)...)
	}
	offsetOf := func(row map[string]any) int {
		offset, _ := row["_offset"].(json.Number).Int64()
		return int(offset)
	}
	slices.SortFunc(rows, func(a, b map[string]any) int { return offsetOf(a) - offsetOf(b) })
	for _, row := range rows {
		for _, fixed := range decode.Reserved {
			delete(row, fixed)
		}
	}
	return slices.DeleteFunc(schema.Fields(), func(f arrow.Field) bool { return slices.Contains(decode.Reserved, f.Name) }), rows
}

func (r *rig) requireValues(schema, rows string, options ...ice.ScanOption) {
	r.t.Helper()
	fields, got := r.scanValues(options...)
	require.Equal(r.t, schema, decodetest.Describe(fields))
	text, err := json.Marshal(got)
	require.NoError(r.t, err)
	require.Equal(r.t, decodetest.ParseJSON(r.t, rows), decodetest.ParseJSON(r.t, string(text)))
}

// step makes one append that rewrites at most one file.
func (r *rig) step() *Outcome {
	r.t.Helper()
	source := r.now()
	source.Patience = time.Nanosecond
	if r.journal != nil {
		r.journal.listing = 0
	}
	outcome, err := r.Append(r.t.Context(), source)
	require.NoError(r.t, err)
	return outcome
}

// stepUntil goes on with a widening until it has done so many files.
func (r *rig) stepUntil(done int) *Widening {
	r.t.Helper()
	for {
		outcome := r.step()
		require.False(r.t, outcome.Current)
		if outcome.Widening != nil && outcome.Widening.Done >= done {
			return outcome.Widening
		}
	}
}

func (r *rig) restart() { r.Table = &Table{Lake: r.Lake, Name: name} }

func TestSumsAreRightInEverySnapshot(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"price":10}`, `{"price":2.5}`, `{"price":19.99}`)
	snapshots := r.load(name).Snapshots()
	require.Len(t, snapshots, 4)
	r.requireValues("price int64", `[{"price":10}]`, ice.WithSnapshotID(snapshots[0].SnapshotID))
	r.requireValues("price float64", `[{"price":10}]`, ice.WithSnapshotID(snapshots[1].SnapshotID))
	r.requireValues("price float64", `[{"price":10},{"price":2.5},{"price":19.99}]`)
	require.Equal(t, []string{"10", "19.99"}, r.rows(name, iceberg.GreaterThan(iceberg.Reference("price"), 3.0), "price"))
	require.NotContains(t, r.load(name).Properties(), wideningKey)

	require.NoError(t, r.Tidy(t.Context(), keeping(1)))
	require.Len(t, r.files(".parquet"), 3, "the old file goes with its snapshot")
}

func TestColumnsAreWidenedAtAnyDepth(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"o":{"n":1,"s":"a"},"l":[[1,null],[]],"items":[{"n":1},null,{"s":"b"}],"big":-1}`, `{"o":{}}`, `{}`,
		`{"o":{"n":0.5},"l":[[0.5]],"items":[{"n":0.5}],"big":18446744073709551615}`)
	r.requireValues("o {n float64, s utf8}, l [][]float64, items []{n float64, s utf8}, big decimal(38,0)",
		`[{"o":{"n":1,"s":"a"},"l":[[1,null],[]],"items":[{"n":1},null,{"s":"b"}],"big":-1},{"o":{}},{},
		{"o":{"n":0.5},"l":[[0.5]],"items":[{"n":0.5}],"big":18446744073709551615}]`)
	require.Len(t, r.load(name).Snapshots(), 5, "one rewrite does for all the columns")
}

func TestAWideningRoundsNoStoredNumber(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"id":9007199254740993,"tiny":1e-30}`, `{"id":0.5,"tiny":9007199254740993}`)
	r.requireValues("id decimal(38,9), tiny float64, _rest map[utf8]utf8",
		`[{"id":9007199254740993.000000000,"tiny":1e-30},{"id":0.500000000,"_rest":{"tiny":"9007199254740993"}}]`)

	r.restart()
	r.produce(0, `{"tiny":9007199254740995}`)
	outcome := r.step()
	require.True(t, outcome.Current, "what was ruled out is not tried again")
	require.EqualValues(t, 2, outcome.RestValues)
}

func TestARegistrysLongBecomesADouble(t *testing.T) {
	r := newRig(t, "registry")
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		kind := "long"
		if strings.HasSuffix(request.URL.Path, "/2") {
			kind = "double"
		}
		_ = json.NewEncoder(w).Encode(map[string]string{"schema": fmt.Sprintf(`{"type":"record","name":"r","fields":[{"name":"v","type":%q},
			{"name":"m","type":{"type":"map","values":%[1]q}},
			{"name":"in","type":{"type":"map","values":{"type":"record","name":"s","fields":[{"name":"v","type":%[1]q}]}}}]}`, kind)})
	}))
	defer registry.Close()
	r.Registry = schemas.NewRegistry(schemas.Config{URL: registry.URL})
	record := func(id uint32, v string) string {
		pair := "\x02\x02k" + v + "\x00"
		return decodetest.Frame(id) + v + pair + pair
	}
	r.commitEach(record(1, "\x14"), record(2, string(binary.LittleEndian.AppendUint64(nil, math.Float64bits(2.5)))), record(1, "\x02"))
	r.requireValues("v float64, m map[utf8]float64, in map[utf8]{v float64}",
		`[{"v":10,"m":{"k":10},"in":{"k":{"v":10}}},{"v":2.5,"m":{"k":2.5},"in":{"k":{"v":2.5}}},{"v":1,"m":{"k":1},"in":{"k":{"v":1}}}]`)
}

func TestAWideningGoesOnAfterCrashesAndSparesFilesWithoutTheColumn(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"s":"early"}`, `{"n":1}`, `{"n":2}`, `{"n":3}`)
	r.produce(0, `{"n":0.5}`)
	for done := 1; done < 4; done++ {
		require.Equal(t, &Widening{Columns: []string{"n to double"}, Done: done, Files: 4}, r.stepUntil(done))
		r.requireValues("s utf8, n int64", `[{"s":"early"},{"n":1},{"n":2},{"n":3}]`)
		tidying := keeping(1)
		tidying.OrphanAge = time.Nanosecond
		require.NoError(t, r.Tidy(t.Context(), tidying))
		r.restart()
	}
	r.catchUp()
	r.requireValues("s utf8, n float64", `[{"s":"early"},{"n":1},{"n":2},{"n":3},{"n":0.5}]`)
	require.Len(t, r.files(".parquet"), 4+3+1, "each of three files is rewritten once")
}

func TestAWideningRedoesWorkThatWasDeletedOrDamaged(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"n":1}`, `{"n":2}`, `{"n":3}`)
	before := r.files(".parquet")
	r.produce(0, `{"n":0.5}`)
	r.stepUntil(2)
	for _, file := range r.files(".parquet") {
		if !slices.Contains(before, file) {
			require.NoError(t, os.Remove(file))
		}
	}
	pages := slices.DeleteFunc(r.files(".json"), func(file string) bool { return !strings.Contains(file, "/widening-") })
	page, err := os.ReadFile(pages[0])
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(pages[0], []byte(strings.Replace(string(page), `"spec":0`, `"spec":7`, 1)), 0o600))
	r.restart()
	r.catchUp()
	r.requireValues("n float64", `[{"n":1},{"n":2},{"n":3},{"n":0.5}]`)
}

func TestAWideningFollowsCompetingCommits(t *testing.T) {
	r := newRig(t, "json")
	for i := range 4 {
		r.produce(0, fmt.Sprintf(`{"n":%d}`, 2*i))
		r.commitEach(fmt.Sprintf(`{"n":%d}`, 2*i+1))
	}
	remove := func(mode string, n int64) {
		r.outside(func(tx *ice.Transaction) error {
			return tx.SetProperties(iceberg.Properties{ice.WriteDeleteModeKey: mode})
		})
		r.outside(func(tx *ice.Transaction) error {
			return tx.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("n"), n), nil)
		})
	}
	remove(ice.WriteModeMergeOnRead, 0)
	r.produce(0, `{"n":0.5}`)
	r.stepUntil(3)
	remove(ice.WriteModeMergeOnRead, 2)
	remove(ice.WriteModeMergeOnRead, 3)
	remove(ice.WriteModeCopyOnWrite, 6)
	r.appendAsFormat1([]arrow.Field{optional("n", arrow.PrimitiveTypes.Int64)}, `{"_offset":100,"n":100}`)
	r.catchUp()
	r.requireValues("n float64", `[{"n":1},{"n":4},{"n":5},{"n":7},{"n":0.5},{"n":100}]`)
	for _, file := range r.liveFiles() {
		require.Equal(t, iceberg.EntryContentData, file.ContentType())
	}
}

func TestAMergeThatAWideningOvertakesIsDropped(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(slices.Repeat([]string{`{"n":1}`}, tierFiles)...)
	plan, err := r.planMerge(t.Context(), r.load(name), Merging{})
	require.NoError(t, err)
	require.NoError(t, r.rewrite(t.Context(), plan))
	r.commitEach(`{"n":0.5}`)
	_, err = r.commitMerge(t.Context(), recordsFormat, plan)
	require.ErrorIs(t, err, errOvertaken)
}

func TestAWideningKeepsEachFilesPartitioning(t *testing.T) {
	r := newRig(t, "json")
	r.source.Settings.PartitionBy = "none"
	for day := range 3 {
		r.add(0, batch.Record{Timestamp: noon.AddDate(0, 0, day%2).UnixMilli(), Value: []byte(`{"n":1}`)})
	}
	r.catchUp()
	r.source.Settings.PartitionBy = "day"
	r.commitEach(`{"n":2}`, `{"n":0.5}`)
	r.requireValues("n float64", `[{"n":1},{"n":1},{"n":1},{"n":2},{"n":0.5}]`)
	later := iceberg.GreaterThan(iceberg.Reference(timestampColumn), iceberg.Timestamp(noon.UnixMicro()))
	require.Len(t, r.rows(name, later, "n"), 1)
	require.Len(t, r.rows(name, iceberg.NewNot(later), "n"), 4)
}

func TestWhatAnOwnerBuiltOnAColumnSurvives(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"shard":1,"n":1}`)
	n, _ := r.load(name).CurrentSchema().FindFieldByName("n")
	r.outside(func(tx *ice.Transaction) error {
		return tx.UpdateSpec(true).AddIdentity("shard").Commit()
	})
	r.outside(func(tx *ice.Transaction) error {
		field := ice.SortField{SourceIDs: []int{n.ID}, Transform: iceberg.IdentityTransform{}, Direction: ice.SortASC, NullOrder: ice.NullsFirst}
		order, err := ice.NewSortOrder(1, []ice.SortField{field})
		require.NoError(t, err)
		return tx.ReplaceSortOrder(order)
	})
	commit := func(update ice.Update) {
		d := r.draft(r.load(name))
		require.NoError(t, d.apply(update))
		_, err := d.commit(t.Context())
		require.NoError(t, err)
	}
	commit(ice.NewSetSnapshotRefUpdate("audit", r.load(name).CurrentSnapshot().SnapshotID, ice.BranchRef, -1, -1, -1))
	r.produce(0, `{"shard":1.5,"n":0.5}`)
	_, err := r.Append(t.Context(), r.now())
	require.ErrorIs(t, err, ErrStopped)
	require.ErrorContains(t, err, `its branch "audit"`)

	commit(ice.NewRemoveSnapshotRefUpdate("audit"))
	r.catchUp()
	r.requireValues("shard int64, n float64, _rest map[utf8]utf8", `[{"shard":1,"n":1},{"n":0.5,"_rest":{"shard":"1.5"}}]`)
	n, _ = r.load(name).CurrentSchema().FindFieldByName("n")
	for _, field := range r.load(name).SortOrder().Fields() {
		require.Equal(t, []int{n.ID}, field.SourceIDs)
	}
}

func TestAnAmbiguousNameIsNoColumns(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"ID":7,"o":{"a.b":1}}`, `{"id":8,"o":{"a_b":2}}`, `{"ID":9}`)
	r.requireValues("ID_1 int64, o {a_b_1 int64, a_b_2 int64}, id_2 int64", `[{"ID_1":7,"o":{"a_b_1":1}},{"id_2":8,"o":{"a_b_2":2}},{"ID_1":9}]`)
	require.Equal(t, []string{`field "ID" is column ID_1`, `field "id" is column id_2`, `field "a.b" is column o.a_b_1`, `field "a_b" is column o.a_b_2`},
		r.catchUp().Displaced)
}
