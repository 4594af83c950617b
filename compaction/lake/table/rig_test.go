package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
	"github.com/tarnlog/tarn/storage/batch"
)

const name, lettersName = "default.t", "default.t_dlt"

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// rig is a topic in memory, and its table in a directory.
type rig struct {
	t       *testing.T
	dir     string
	builtin *catalog.Builtin
	*Table
	source Source
	log    [][]batch.Record
}

func newRig(t *testing.T, format string) *rig {
	t.Parallel()
	r := &rig{t: t, dir: t.TempDir()}
	builtin, warehouse := catalogtest.NewUnsynced(r.dir)
	r.builtin, r.Table = builtin, &Table{Lake: Lake{Catalog: builtin, Warehouse: warehouse}, Name: name}
	r.source.Settings = settings.Table{ValueFormat: format, PartitionBy: "day"}
	r.recreate()
	return r
}

func (r *rig) recreate() {
	r.source.Topic, r.source.ID, r.log, r.source.Partitions = "t", metadata.NewTopicID(), make([][]batch.Record, 2), make([]Span, 2)
}

func (r *rig) add(partition int, record batch.Record) {
	record.Offset = batch.Offset(len(r.log[partition]))
	r.log[partition] = append(r.log[partition], record)
	r.source.Partitions[partition].End++
}

func (r *rig) produce(partition int, values ...string) {
	for _, value := range values {
		r.add(partition, batch.Record{Timestamp: noon.UnixMilli(), Value: []byte(value)})
	}
}

// now returns the topic as it is, to be read a hundred records at a time.
func (r *rig) now() Source {
	source, log := r.source, slices.Clone(r.log)
	source.Partitions = slices.Clone(source.Partitions)
	source.Read = func(_ context.Context, p int32, from batch.Offset, visit func(batch.Record) bool) (batch.Offset, error) {
		for end := min(from+100, source.Partitions[p].End); from < end && visit(log[p][from]); {
			from++
		}
		return from, nil
	}
	return source
}

func (r *rig) catchUp() *Outcome {
	r.t.Helper()
	for {
		outcome, err := r.Append(r.t.Context(), r.now())
		require.NoError(r.t, err)
		if outcome.Current {
			return outcome
		}
	}
}

func (r *rig) load(name string) *catalog.Table {
	table, err := r.builtin.Load(r.t.Context(), catalog.ParseName(name))
	require.NoError(r.t, err)
	return table
}

// outside commits as another engine would.
func (r *rig) outside(edit func(*ice.Transaction) error) {
	r.t.Helper()
	d := r.draft(r.load(name))
	require.NoError(r.t, d.transact(r.t.Context(), edit))
	_, err := r.builtin.Commit(r.t.Context(), catalog.Change{Name: d.base.Name, Updates: d.updates})
	require.NoError(r.t, err)
}

// rows returns some columns of the rows that match, each as their JSON joined by spaces.
func (r *rig) rows(name string, filter iceberg.BooleanExpression, columns ...string) (rows []string) {
	r.t.Helper()
	_, batches, err := r.draft(r.load(name)).table().Scan(ice.WithRowFilter(filter)).ToArrowRecords(r.t.Context())
	require.NoError(r.t, err)
	for b, err := range batches {
		require.NoError(r.t, err)
		for i := range int(b.NumRows()) {
			var cells []string
			for _, column := range columns {
				text, err := json.Marshal(b.Column(b.Schema().FieldIndices(column)[0]).GetOneForMarshal(i))
				require.NoError(r.t, err)
				cells = append(cells, string(text))
			}
			rows = append(rows, strings.Join(cells, " "))
		}
		b.Release()
	}
	slices.Sort(rows)
	return rows
}

var all = iceberg.AlwaysTrue{}

// requireEachOnce checks that the table and its dead letters hold each offset of the topic once.
func (r *rig) requireEachOnce() {
	r.t.Helper()
	var want []string
	for p, records := range r.log {
		for _, record := range records {
			want = append(want, fmt.Sprint(p, record.Offset))
		}
	}
	got := r.rows(name, all, "_kafka_partition", "_offset")
	if _, err := r.builtin.Load(r.t.Context(), catalog.ParseName(lettersName)); !errors.Is(err, catalog.ErrNoTable) {
		got = append(got, r.rows(lettersName, all, "_kafka_partition", "_offset")...)
	}
	slices.Sort(want)
	slices.Sort(got)
	require.Equal(r.t, want, got)
}

func (r *rig) files(suffix string) (paths []string) {
	require.NoError(r.t, filepath.WalkDir(r.dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func (r *rig) liveFiles() (files []iceberg.DataFile) {
	require.NoError(r.t, r.eachLiveFile(r.t.Context(), r.load(name), func(entry iceberg.ManifestEntry) { files = append(files, entry.DataFile()) }))
	return files
}

func keeping(snapshots int) Tidying {
	return Tidying{SnapshotAge: time.Hour, SnapshotCount: snapshots, Settle: func(context.Context) error { return nil }}
}

// meddling is a catalog whose commits go through a function.
type meddling struct {
	catalog.Catalog
	commit func(change catalog.Change, send func() (*catalog.Table, error)) (*catalog.Table, error)
}

func (m meddling) Commit(ctx context.Context, change catalog.Change) (*catalog.Table, error) {
	return m.commit(change, func() (*catalog.Table, error) { return m.Catalog.Commit(ctx, change) })
}
