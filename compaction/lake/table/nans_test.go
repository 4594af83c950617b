package table

import (
	"encoding/binary"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

// floatRows has NaNs at every depth, in a column that has nothing else, and not in the column "clean".
const floatRows = `[
	{"x": 1,     "clean": 1, "only": "NaN", "s": {"f": "NaN"}, "l": ["NaN", null, "NaN", 3], "m": [{"key": "a", "value": "NaN"}]},
	{"x": "NaN", "clean": 2, "only": "NaN", "s": null,         "l": [],                      "m": null},
	{"x": 2,     "clean": 3, "only": "NaN", "s": {"f": 0.5},   "l": null,                    "m": [{"key": "b", "value": 1}]}]`

// writeFloats makes a data file of rows that have the columns of floatRows.
func (r *rig) writeFloats(d *draft, rows string) []iceberg.DataFile {
	double := arrow.PrimitiveTypes.Float64
	fields := append(fixedFields(), optional("x", double), optional("clean", double), optional("only", double),
		optional("s", arrow.StructOf(optional("f", arrow.PrimitiveTypes.Float32))),
		optional("l", arrow.ListOfField(optional("element", double))),
		optional("m", arrow.MapOf(arrow.BinaryTypes.String, double)))
	rows = strings.ReplaceAll(rows, `{"x"`, `{"_timestamp": "2026-03-01T12:00:00Z", "x"`)
	record, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), strings.NewReader(rows))
	require.NoError(r.t, err)
	files, err := d.write(r.t.Context(), fields, record.Columns())
	require.NoError(r.t, err)
	return files
}

func (r *rig) commitFiles(d *draft, files []iceberg.DataFile) {
	require.NoError(r.t, d.append(r.t.Context(), files))
	_, err := d.commit(r.t.Context())
	require.NoError(r.t, err)
}

// byColumn names the columns in one of a file's statistics.
func byColumn[V any](r *rig, byID map[int]V) map[string]V {
	schema, byName := r.load(name).CurrentSchema(), map[string]V{}
	for id, value := range byID {
		column, _ := schema.FindColumnName(id)
		byName[column] = value
	}
	return byName
}

// requireNaNs checks the statistics of a file that has floatRows so many times.
func (r *rig) requireNaNs(file iceberg.DataFile, times int64) {
	r.t.Helper()
	require.Equal(r.t,
		map[string]int64{"x": times, "clean": 0, "only": 3 * times, "s.f": times, "l.element": 2 * times, "m.value": times},
		byColumn(r, file.NaNValueCounts()))
	bound := func(value float64) []byte { return binary.LittleEndian.AppendUint64(nil, math.Float64bits(value)) }
	lower, upper := byColumn(r, file.LowerBoundValues()), byColumn(r, file.UpperBoundValues())
	require.Equal(r.t, bound(1), lower["x"])
	require.Equal(r.t, bound(3), upper["clean"])
	require.NotContains(r.t, upper, "x")
	require.NotContains(r.t, lower, "only")
}

func TestAppendsAndMergesCountNaNsAtEveryDepth(t *testing.T) {
	r := newRig(t, "json")
	r.catchUp()
	for range tierFiles {
		d := r.draft(r.load(name))
		r.commitFiles(d, r.writeFloats(d, floatRows))
	}
	r.requireNaNs(r.liveFiles()[0], 1)

	_, err := r.Merge(t.Context(), Merging{})
	require.NoError(t, err)
	require.Len(t, r.liveFiles(), 1)
	r.requireNaNs(r.liveFiles()[0], tierFiles)
	thatDay := iceberg.EqualTo(iceberg.Reference(timestampColumn), iceberg.Timestamp(noon.UnixMicro()))
	require.Len(t, r.rows(name, thatDay, "clean"), 3*tierFiles, "the file is still in its partition")
}

// commitUncounted adds a file whose statistics are as the first release wrote them, and returns its location.
func (r *rig) commitUncounted(rows string) string {
	d := r.draft(r.load(name))
	file := r.writeFloats(d, rows)[0]
	builder, err := iceberg.NewDataFileBuilder(d.now.PartitionSpec(), file.ContentType(), file.FilePath(), file.FileFormat(),
		file.Partition(), nil, nil, file.Count(), file.FileSizeBytes())
	require.NoError(r.t, err)
	r.commitFiles(d, []iceberg.DataFile{builder.ValueCounts(file.ValueCounts()).Build()})
	return file.FilePath()
}

func TestAFileWithoutNaNCountsIsReadOnceAndRewrittenIfItHasANaN(t *testing.T) {
	r := newRig(t, "json")
	r.catchUp()
	clean := r.commitUncounted(`[{"x": 5}]`)
	replaced, err := r.Merge(t.Context(), Merging{})
	require.NoError(t, err)
	require.Zero(t, replaced)

	// A second reading of the clean file would now fail.
	require.NoError(t, os.Remove(strings.TrimPrefix(clean, "file://")))
	r.commitUncounted(floatRows) // As a node of the first release may, during an upgrade.
	replaced, err = r.Merge(t.Context(), Merging{})
	require.NoError(t, err)
	require.Equal(t, 1, replaced)
	files := slices.DeleteFunc(r.liveFiles(), func(file iceberg.DataFile) bool { return file.FilePath() == clean })
	require.Len(t, files, 1)
	r.requireNaNs(files[0], 1)

	before := r.load(name).File
	_, err = r.Merge(t.Context(), Merging{})
	require.NoError(t, err)
	require.Equal(t, before, r.load(name).File, "an idle table gains no versions")
}

func TestAFileWithANaNIsRewrittenThoughTheTablesPartitioningHasChanged(t *testing.T) {
	r := newRig(t, "json")
	r.source.Settings.PartitionBy = "none"
	r.catchUp()
	twoDays := `{"_timestamp": "2026-03-01T12:00:00Z", "x": "NaN"}, {"_timestamp": "2026-03-02T12:00:00Z", "x": 1}`
	r.commitUncounted("[" + strings.Repeat(twoDays+",", mergeRows) + twoDays + "]")
	r.source.Settings.PartitionBy = "day"
	r.catchUp()

	replaced, err := r.Merge(t.Context(), Merging{})
	require.NoError(t, err)
	require.Equal(t, 1, replaced)
	require.EqualValues(t, mergeRows+1, byColumn(r, r.liveFiles()[0].NaNValueCounts())["x"])
	require.Len(t, r.rows(name, all, "clean"), 2*mergeRows+2)
}
