package table

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

func (r *rig) batchOf(schema *iceberg.Schema, withIDs bool, rows ...string) arrow.RecordBatch {
	r.t.Helper()
	fields, err := ice.SchemaToArrowSchema(schema, nil, withIDs, false)
	require.NoError(r.t, err)
	text := strings.NewReader("[" + strings.Join(rows, ",") + "]")
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, fields, text)
	require.NoError(r.t, err)
	return record
}

// engineFiles writes rows with all the columns that the table has now, and commits nothing. metrics is
// Iceberg's mode for their statistics.
func (r *rig) engineFiles(metrics string, rows ...string) (files []iceberg.DataFile) {
	r.t.Helper()
	view, err := r.draft(r.load(name)).forFiles(iceberg.Properties{ice.DefaultWriteMetricsModeKey: metrics})
	require.NoError(r.t, err)
	record := r.batchOf(view.Schema(), false, rows...)
	once := func(yield func(arrow.RecordBatch, error) bool) { yield(record, nil) }
	for file, err := range ice.WriteRecords(r.t.Context(), view, record.Schema(), once) {
		require.NoError(r.t, err)
		require.Equal(r.t, metrics == "none", len(file.ValueCounts()) == 0)
		files = append(files, file)
	}
	return files
}

type edit = func(*ice.Transaction) error

func (r *rig) adding(files []iceberg.DataFile) edit {
	return func(tx *ice.Transaction) error {
		return tx.AddDataFiles(r.t.Context(), files, nil, ice.WithoutAutoNameMapping())
	}
}

// engineChange is an engine's commit to a branch of the table. The engine sees the table after the updates
// in believed, which it does not send.
func (r *rig) engineChange(branch string, change edit, believed ...ice.Update) catalog.Change {
	r.t.Helper()
	d := r.draft(r.load(name))
	require.NoError(r.t, d.apply(believed...))
	tx := d.table().NewTransactionOnBranch(branch)
	require.NoError(r.t, change(tx))
	_, err := tx.Commit(r.t.Context())
	require.NoError(r.t, err)
	return catalog.Change{Name: d.base.Name, Updates: d.updates[len(believed):]}
}

// unchecked commits to main as an outside catalog would, which looks at no file.
func (r *rig) unchecked(change edit, believed ...ice.Update) {
	r.t.Helper()
	commit := r.engineChange(ice.MainBranch, change, believed...)
	commit.ByWriter = true
	_, err := r.builtin.Commit(r.t.Context(), commit)
	require.NoError(r.t, err)
}

func (r *rig) requireRefused(change catalog.Change, column string) {
	r.t.Helper()
	before := r.load(name).File
	_, err := r.builtin.Commit(r.t.Context(), change)
	require.ErrorIs(r.t, err, catalog.ErrInvalid)
	require.NotErrorIs(r.t, err, catalog.ErrConflict)
	require.ErrorContains(r.t, err, "the column "+column+" of default.t has been widened")
	require.Equal(r.t, before, r.load(name).File)
}

func (r *rig) engineUpdate(updates ...ice.Update) error {
	_, err := r.builtin.Commit(r.t.Context(), catalog.Change{Name: catalog.ParseName(name), Updates: updates})
	return err
}

func pointing(name string, kind ice.RefType, snapshot int64) ice.Update {
	return ice.NewSetSnapshotRefUpdate(name, snapshot, kind, -1, -1, -1)
}

func TestFilesFromBeforeAWideningAreRefusedOrRewritten(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ column, shape, schema string }{
		{"n", `"n":#`, "n float64, _rest map[utf8]utf8"},
		{"o.n", `"o":{"n":#}`, "o {n float64, _rest map[utf8]utf8}"},
		{"l", `"l":[[#,null],[]]`, "l [][]float64, _rest map[utf8]utf8"},
		{"l.element.n", `"l":[{"n":#},null]`, "l []{n float64, _rest map[utf8]utf8}"},
	} {
		for _, metrics := range []string{"full", "none"} {
			t.Run(c.column+" with the statistics "+metrics, func(t *testing.T) {
				with := func(number string) string { return strings.Replace(c.shape, "#", number, 1) + "}" }
				r := newRig(t, "json")
				r.commitEach("{" + with("1"))
				late := r.engineFiles(metrics, `{"_offset":100,`+with("7"))
				r.commitEach("{" + with("0.5"))
				r.requireRefused(r.engineChange(ice.MainBranch, r.adding(late)), c.column)
				r.outside(r.adding(r.engineFiles(metrics, `{"_offset":101,`+with("1.5"))))

				r.unchecked(r.adding(late))
				if !strings.Contains(c.column, ".") { // iceberg-go fails on a struct that has none of its members.
					lateRow := iceberg.EqualTo(iceberg.Reference(offsetColumn), int64(100))
					require.Equal(t, []string{"null"}, r.rows(name, lateRow, c.column), "until it is rewritten")
				}
				r.catchUp()
				r.requireValues(c.schema, "[{"+with("1")+",{"+with("0.5")+",{"+with("7")+",{"+with("1.5")+"]")
				require.Len(t, r.files(".parquet"), 4+2, "only the first file and the late one are rewritten")
			})
		}
	}
}

func TestTheCatalogRefusesEveryKindOfLateCommit(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"s":"a"}`)
	stays := r.liveFiles()
	r.commitEach(`{"n":1}`)
	old := r.load(name).CurrentSnapshot().SnapshotID
	late := r.engineFiles("none", `{"_offset":100,"n":7}`)
	deleting, oldSchema := r.deletingBy("n", `{"n":1}`)
	r.commitEach(`{"n":0.5}`)

	for _, change := range []edit{
		func(tx *ice.Transaction) error {
			return tx.ReplaceDataFilesWithDataFiles(t.Context(), stays, late, nil)
		},
		func(tx *ice.Transaction) error {
			result := ice.CompactionGroupResult{OldDataFiles: stays, NewDataFiles: late}
			return tx.NewRewrite(nil).ApplyResult(result).Commit(t.Context())
		},
		deleting,
	} {
		r.requireRefused(r.engineChange(ice.MainBranch, change, oldSchema), "n")
	}
	require.ErrorContains(t, r.engineUpdate(pointing("audit", ice.BranchRef, old)), "start the branch from a later snapshot")
	require.NoError(t, r.engineUpdate(pointing("before", ice.TagRef, old)))
	require.NoError(t, r.engineUpdate(pointing("audit", ice.BranchRef, r.load(name).CurrentSnapshot().SnapshotID)))
	toBranch := r.engineChange("audit", r.adding(late))
	r.requireRefused(toBranch, "n")
	toBranch.Updates = slices.DeleteFunc(toBranch.Updates, func(u ice.Update) bool { return u.Action() != ice.UpdateAddSnapshot })
	r.requireRefused(toBranch, "n") // It is staged, and on no branch.
}

// deletingBy writes a delete file that matches rows by one column. It returns the edit that adds the file, and
// the update that goes back to the schema which it was written with.
func (r *rig) deletingBy(column, row string) (edit, ice.Update) {
	r.t.Helper()
	d := r.draft(r.load(name))
	key, err := d.now.CurrentSchema().Select(true, column)
	require.NoError(r.t, err)
	file, err := iceberg.NewDataFileBuilder(d.now.PartitionSpec(), iceberg.EntryContentEqDeletes,
		r.parquetOf(r.batchOf(key, true, row)), iceberg.ParquetFile, r.liveFiles()[0].Partition(), nil, nil, 1, 1)
	require.NoError(r.t, err)
	deletes := file.EqualityFieldIDs([]int{key.Field(0).ID}).Build()
	add := func(tx *ice.Transaction) error { return tx.NewRowDelta(nil).AddDeletes(deletes).Commit(r.t.Context()) }
	return add, ice.NewSetCurrentSchemaUpdate(d.now.CurrentSchema().ID)
}

// parquetOf stores rows in the table's folder as a tool that knows nothing of Iceberg does.
func (r *rig) parquetOf(rows arrow.RecordBatch) (location string) {
	r.t.Helper()
	file, err := os.CreateTemp(strings.TrimPrefix(r.load(name).Location(), "file://")+"/data", "*.parquet")
	require.NoError(r.t, err)
	writer, err := pqarrow.NewFileWriter(rows.Schema(), file, nil, pqarrow.DefaultWriterProps())
	require.NoError(r.t, err)
	require.NoError(r.t, writer.Write(rows))
	require.NoError(r.t, writer.Close())
	return "file://" + file.Name()
}

func TestALateDeleteByAWidenedColumnStopsTheTableUntilItIsRolledBack(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"n":1}`)
	deleting, oldSchema := r.deletingBy("n", `{"n":1}`)
	r.commitEach(`{"n":0.5}`)
	before := r.load(name).CurrentSnapshot().SnapshotID
	r.unchecked(deleting, oldSchema)
	_, err := r.Append(t.Context(), r.now())
	require.ErrorIs(t, err, ErrStopped)
	require.ErrorContains(t, err, "roll that commit back")

	require.NoError(t, r.engineUpdate(pointing(ice.MainBranch, ice.BranchRef, before)))
	r.commitEach(`{"n":2}`)
	r.requireValues("n float64", `[{"n":1},{"n":0.5},{"n":2}]`)
}

func TestALateFileWithoutFieldIDsIsFoundByTheNameMapping(t *testing.T) {
	r := newRig(t, "json")
	r.source.Settings.PartitionBy = "none"
	r.commitEach(`{"n":1}`)
	schema := r.load(name).CurrentSchema()
	mapping, err := json.Marshal(schema.NameMapping())
	require.NoError(t, err)
	some, err := schema.Select(true, offsetColumn, "n")
	require.NoError(t, err)
	location := r.parquetOf(r.batchOf(some, false, `{"_offset":100,"n":7}`))
	stored, err := os.Stat(strings.TrimPrefix(location, "file://"))
	require.NoError(t, err)
	file, err := iceberg.NewDataFileBuilder(r.load(name).PartitionSpec(), iceberg.EntryContentData,
		location, iceberg.ParquetFile, nil, nil, nil, 1, stored.Size())
	require.NoError(t, err)
	r.commitEach(`{"n":0.5}`)

	require.NoError(t, r.engineUpdate(ice.NewSetPropertiesUpdate(iceberg.Properties{ice.DefaultNameMappingKey: string(mapping)})))
	late := r.adding([]iceberg.DataFile{file.Build()})
	_, err = r.builtin.Commit(t.Context(), r.engineChange(ice.MainBranch, late))
	require.ErrorContains(t, err, "remove the table's property "+ice.DefaultNameMappingKey)
	r.requireRefused(r.engineChange(ice.MainBranch, late), "n")
	r.unchecked(late)
	r.catchUp()
	r.requireValues("n float64, _rest map[utf8]utf8", `[{"n":1},{"n":0.5},{"n":7}]`)
}

func TestLateValuesAreKeptExactlyThroughFurtherWidenings(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"n":1,"tiny":1}`)
	first := r.engineFiles("full", `{"_offset":100,"n":9007199254740993,"tiny":9007199254740993}`)
	second := r.engineFiles("none", `{"_offset":101,"n":7}`)
	r.commitEach(`{"n":0.5,"tiny":1e-30}`)
	r.unchecked(r.adding(first))
	require.EqualValues(t, 1, r.catchUp().RestValues)
	r.produce(0, `{"n":0.0000000001}`)
	r.stepUntil(1)
	r.unchecked(r.adding(second))
	r.restart()
	r.catchUp()
	r.requireValues("n decimal(38,18), tiny float64, _rest map[utf8]utf8",
		`[{"n":1.000000000000000000,"tiny":1},{"n":0.500000000000000000,"tiny":1e-30},{"n":0.000000000100000000},
		{"n":9007199254740993.000000000000000000,"_rest":{"tiny":"9007199254740993"}},{"n":7.000000000000000000}]`)
}

func TestLateValuesOfFoldedSiblingsAreFoldedToo(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"price":2.5}`)
	r.appendAsFormat1([]arrow.Field{
		sibling("price_long", arrow.PrimitiveTypes.Int64, `From field "price"`),
	}, `{"_offset":10,"price_long":3}`)
	harmless := r.engineFiles("none", `{"_offset":100,"price":4.5}`)
	late := r.engineFiles("none", `{"_offset":101,"price_long":5}`)
	r.catchUp()
	r.outside(r.adding(harmless))
	r.requireRefused(r.engineChange(ice.MainBranch, r.adding(late)), "price")

	r.appendAsFormat1([]arrow.Field{
		sibling("price_json", arrow.BinaryTypes.String, `From field "price", as JSON text, where no other column fits`),
	}, `{"_offset":11}`)
	late = append(late, r.engineFiles("full", `{"_offset":102,"price_json":"\"n/a\""}`)...)
	r.catchUp()
	r.unchecked(r.adding(late))
	r.catchUp()
	r.requireValues("price float64, price_long int64, _rest map[utf8]utf8",
		`[{"price":2.5},{"price":3},{},{"price":4.5},{"price":5},{"_rest":{"price":"\"n/a\""}}]`)
}

func TestLateFilesAreNotMergedAndTheirRewriteSparesOtherFilesAndDeletes(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"n":1}`)
	var late []iceberg.DataFile
	for range tierFiles {
		late = append(late, r.engineFiles("full", `{"_offset":100,"n":7}`, `{"_offset":101,"n":8}`)...)
	}
	r.produce(0, `{"n":0.5}`, `{"n":2}`)
	r.catchUp()
	spared := r.liveFiles()
	for _, files := range [][]iceberg.DataFile{late[1:], late[:1]} { // The second time, the schema stays as it is.
		r.unchecked(r.adding(files))
		r.outside(func(tx *ice.Transaction) error {
			require.NoError(t, tx.SetProperties(iceberg.Properties{ice.WriteDeleteModeKey: ice.WriteModeMergeOnRead}))
			return tx.Delete(t.Context(), iceberg.IsIn(iceberg.Reference(offsetColumn), int64(2), 101), nil)
		})
		merged, err := r.Merge(t.Context(), Merging{})
		require.NoError(t, err)
		require.Zero(t, merged)
		r.catchUp()
	}
	r.requireValues("n float64, _rest map[utf8]utf8", `[{"n":1},{"n":0.5}`+strings.Repeat(`,{"n":7}`, tierFiles)+`]`)
	for _, file := range spared {
		require.True(t, slices.ContainsFunc(r.liveFiles(), func(f iceberg.DataFile) bool { return f.FilePath() == file.FilePath() }))
	}
}

func TestTheCatalogRefusesARollbackThatWouldHideAWidenedColumnsValues(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"s":"a"}`)
	withoutColumn := r.load(name).CurrentSnapshot().SnapshotID
	r.commitEach(`{"n":1}`)
	old := r.load(name).CurrentSnapshot().SnapshotID
	r.commitEach(`{"n":0.5}`)
	swap := *r.load(name).CurrentSnapshot().ParentSnapshotID

	rollback := r.engineChange(ice.MainBranch, func(tx *ice.Transaction) error { return tx.RollbackToSnapshot(old) })
	r.requireRefused(rollback, "n")
	_, err := r.builtin.Commit(t.Context(), rollback)
	advice := fmt.Sprintf("no further than to snapshot %d, which widened it, or read snapshot %d", swap, old)
	require.ErrorContains(t, err, advice)

	require.NoError(t, r.engineUpdate(pointing(ice.MainBranch, ice.BranchRef, swap)))
	require.ElementsMatch(t, []string{"null", "1"}, r.rows(name, iceberg.AlwaysTrue{}, "n"))
	err = r.engineUpdate(pointing(ice.MainBranch, ice.BranchRef, withoutColumn))
	require.NoError(t, err, "it has no values to hide")
}

func TestATableThatGoesOnFromBeforeAWideningGetsItsValuesBack(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"n":1}`)
	old := r.load(name).CurrentSnapshot().SnapshotID
	r.commitEach(`{"n":0.5}`)
	r.unchecked(func(tx *ice.Transaction) error { return tx.RollbackToSnapshot(old) })
	require.NoError(t, r.engineUpdate(ice.NewRemovePropertiesUpdate([]string{anchorKey})))
	r.commitEach(`{"n":2}`)
	r.requireValues("n float64, _rest map[utf8]utf8", `[{"n":1},{"n":2}]`)
}

func TestABranchThatIsMadeJustBeforeTheSwapStopsIt(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"n":1}`)
	head := r.load(name).CurrentSnapshot().SnapshotID
	r.Catalog = meddling{r.builtin, func(change catalog.Change, send func() (*catalog.Table, error)) (*catalog.Table, error) {
		if slices.ContainsFunc(change.Updates, addsRows) {
			require.NoError(t, r.engineUpdate(pointing("audit", ice.BranchRef, head)))
		}
		return send()
	}}
	r.produce(0, `{"n":0.5}`)
	_, err := r.Append(t.Context(), r.now())
	require.ErrorContains(t, err, `its branch "audit"`)
	r.requireValues("n int64", `[{"n":1}]`)
}

func TestTheSearchForLateFilesReadsNothingOfTarnsCommitsAndAnEnginesOnce(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(slices.Repeat([]string{`{"n":1}`}, tierFiles)...)
	r.commitEach(`{"n":0.5}`)
	merged, err := r.Merge(t.Context(), Merging{})
	require.NoError(t, err)
	require.NotZero(t, merged)
	noReads, cancel := context.WithCancel(t.Context())
	cancel()
	r.restart()
	_, err = r.findLate(noReads, r.load(name))
	require.NoError(t, err)

	r.outside(r.adding(r.engineFiles("none", `{"_offset":100,"n":7}`)))
	_, err = r.findLate(noReads, r.load(name))
	require.ErrorIs(t, err, context.Canceled)
	r.catchUp()
	_, err = r.findLate(noReads, r.load(name))
	require.NoError(t, err)
}
