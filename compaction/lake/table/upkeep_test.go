package table

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

var long = flag.Bool("long", false, "make 1,000 commits at the default settings")

func (r *rig) commitEach(values ...string) {
	for _, value := range values {
		r.produce(0, value)
		r.catchUp()
	}
}

func TestATableLevelsOff(t *testing.T) {
	r := newRig(t, "json")
	commits, perTidy, how := 160, 8, keeping(20)
	if *long {
		values, _, err := settings.Load(settings.Sources{})
		require.NoError(t, err)
		commits, how = 1000, keeping(int(settings.TarnIcebergSnapshotCount.Of(values)))
		perTidy = int(settings.TarnIcebergUpkeepInterval.Of(values) / values.Topic(nil).Table.CommitInterval)
	}
	type peak struct {
		files, dataFiles, manifests, metadataBytes int
		took                                       []time.Duration
	}
	quarters := make([]peak, 4)
	for i := range commits {
		r.produce(i%2, fmt.Sprintf(`{"n":%d,"s":"%[1]x"}`, i))
		began := time.Now()
		r.catchUp()
		q := &quarters[i*4/commits]
		q.took = append(q.took, time.Since(began))
		if i%8 == 7 {
			_, err := r.Merge(t.Context(), Merging{})
			require.NoError(t, err)
		}
		if i%perTidy == perTidy-1 {
			table := r.load(name)
			info, err := os.Stat(strings.TrimPrefix(table.File, "file://"))
			require.NoError(t, err)
			manifests, err := table.CurrentSnapshot().Manifests(r.Warehouse.Files(t.Context(), table.Location()))
			require.NoError(t, err)
			q.files, q.dataFiles = max(q.files, len(r.files(""))), max(q.dataFiles, len(r.liveFiles()))
			q.manifests, q.metadataBytes = max(q.manifests, len(manifests)), max(q.metadataBytes, int(info.Size()))
			require.NoError(t, r.Tidy(t.Context(), how))
		}
	}
	median := func(q peak) time.Duration { return slices.Sorted(slices.Values(q.took))[len(q.took)/2] }
	for i, q := range quarters {
		t.Logf("to commit %4d: at most %4d files, %2d live data files, %2d manifests and %6d bytes of metadata; median commit %s",
			(i+1)*commits/4, q.files, q.dataFiles, q.manifests, q.metadataBytes, median(q).Round(100*time.Microsecond))
	}
	third, last := quarters[2], quarters[3]
	require.LessOrEqual(t, last.files, third.files*11/10)
	require.LessOrEqual(t, last.metadataBytes, third.metadataBytes*11/10)
	require.LessOrEqual(t, last.dataFiles, 2*tierFiles)
	require.LessOrEqual(t, last.manifests, 20)
	if *long {
		require.Less(t, median(last), median(third)*3/2)
	}
	r.requireEachOnce()
}

func TestAMergeKeepsWhatAnotherEngineDeletedDeleted(t *testing.T) {
	for _, mode := range []string{ice.WriteModeCopyOnWrite, ice.WriteModeMergeOnRead} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t, "json")
			for range tierFiles {
				r.produce(0, `{"keep":true}`, `{"keep":false}`)
				r.catchUp()
			}
			r.outside(func(tx *ice.Transaction) error {
				return tx.SetProperties(iceberg.Properties{ice.WriteDeleteModeKey: mode})
			})
			plan, err := r.planMerge(t.Context(), r.load(name), Merging{})
			require.NoError(t, err)
			require.NoError(t, r.rewrite(t.Context(), plan))
			r.outside(func(tx *ice.Transaction) error {
				return tx.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("keep"), false), nil)
			})
			_, err = r.commitMerge(t.Context(), recordsFormat, plan)
			want := tierFiles + 1
			if mode == ice.WriteModeCopyOnWrite {
				require.ErrorIs(t, err, errOvertaken)
			} else {
				require.NoError(t, err, "the deletes move to the merged file")
				want = 1
			}
			require.Equal(t, slices.Repeat([]string{"true"}, tierFiles), r.rows(name, all, "keep"))

			r.commitEach(`{"keep":true,"more":1}`)
			replaced, err := r.Merge(t.Context(), Merging{})
			require.NoError(t, err)
			require.Equal(t, want, replaced)
			for _, file := range r.liveFiles() {
				require.Equal(t, iceberg.EntryContentData, file.ContentType(), "no delete file is left")
			}
			require.NoError(t, r.Tidy(t.Context(), keeping(1)))
			require.Equal(t, slices.Repeat([]string{"true"}, tierFiles+1), r.rows(name, all, "keep"))
		})
	}
}

func TestOnlyFilesOfOneSizeAreMergedUntilTheirPartitionSettles(t *testing.T) {
	files := func(count int, bytes int64, recent bool) []candidate {
		return slices.Repeat([]candidate{{bytes: bytes, recent: recent}}, count)
	}
	sizes := func(files ...[]candidate) (sizes []int) {
		for _, group := range groupsOf(slices.Concat(files...), math.MaxInt64) {
			sizes = append(sizes, len(group))
		}
		return sizes
	}
	require.Empty(t, sizes(files(7, 1000, true), files(7, 1<<20, false)))
	require.Equal(t, []int{8}, sizes(files(8, 1000, true), files(1, 20<<20, false)))
	require.Equal(t, []int{4, 4}, sizes(files(9, 20<<20, true)))
	require.Equal(t, []int{3}, sizes(files(2, 1000, false), files(1, 20<<20, false)))
	require.Empty(t, sizes(files(1, 1000, false)))
}

func TestTidyingDeletesOnlyWhatNothingCanReach(t *testing.T) {
	r := newRig(t, "raw")
	r.commitEach("a")
	tagged := r.load(name).CurrentSnapshot().SnapshotID
	d := r.draft(r.load(name))
	require.NoError(t, d.apply(ice.NewSetSnapshotRefUpdate("audit", tagged, ice.TagRef, -1, -1, -1)))
	_, err := d.commit(t.Context())
	require.NoError(t, err)
	r.commitEach(slices.Repeat([]string{"b"}, 2*tierFiles)...)
	_, err = r.Merge(t.Context(), Merging{})
	require.NoError(t, err)

	folder, old := strings.TrimPrefix(r.load(name).Location(), "file://"), time.Now().Add(-48*time.Hour)
	orphan, underWay, notes := filepath.Join(folder, "data", "orphan"), filepath.Join(folder, "data", "under-way"), filepath.Join(folder, "notes")
	require.NoError(t, errors.Join(os.WriteFile(orphan, nil, 0o644), os.WriteFile(notes, nil, 0o644)))
	for _, path := range r.files("") {
		require.NoError(t, os.Chtimes(path, old, old))
	}
	require.NoError(t, os.WriteFile(underWay, nil, 0o644))

	how, before := keeping(1), r.files("")
	how.OrphanAge, how.SnapshotAge = 24*time.Hour, time.Nanosecond
	unsettled := how
	unsettled.Settle = func(context.Context) error { return errors.New("the bucket's copy lags") }
	require.Error(t, r.Tidy(t.Context(), unsettled))
	require.Subset(t, r.files(""), before)

	require.NoError(t, r.Tidy(t.Context(), how))
	require.NoFileExists(t, orphan)
	require.Subset(t, r.files(""), []string{underWay, notes})
	require.Len(t, r.files(".parquet"), 2, "the merged file, and the tag's")
	require.Len(t, r.files(".metadata.json"), 11)
	r.requireEachOnce()
	asTagged, err := r.draft(r.load(name)).table().Scan(ice.WithSnapshotID(tagged)).ToArrowTable(t.Context())
	require.NoError(t, err)
	require.EqualValues(t, 1, asTagged.NumRows())
}

// byName is a catalog that gives a new table the folder of its name, even if a renamed one has it.
type byName struct {
	catalog.Catalog
	folder string
}

func (c byName) Create(ctx context.Context, name catalog.Name, definition catalog.Definition) (*catalog.Table, error) {
	definition.Location = c.folder
	return c.Catalog.Create(ctx, name, definition)
}

func (r *rig) tidyAllOrphans() {
	how, old := keeping(1), time.Now().Add(-48*time.Hour)
	for _, path := range r.files("") {
		require.NoError(r.t, os.Chtimes(path, old, old))
	}
	how.OrphanAge = time.Hour
	require.NoError(r.t, r.Tidy(r.t.Context(), how))
}

func TestTidyingSparesAnotherTableInTheSameFolder(t *testing.T) {
	r := newRig(t, "raw")
	r.commitEach("a")
	renamed, itsFiles := r.load(name), r.files("")
	require.NoError(t, r.builtin.Drop(t.Context(), renamed.Name, false))
	r.Catalog = byName{r.builtin, renamed.Location()}
	r.commitEach(slices.Repeat([]string{"b"}, 12)...)
	r.tidyAllOrphans()
	require.Subset(t, r.files(""), itsFiles)
	require.Len(t, r.files(".metadata.json"), 2+11, "its own old versions still go")
	r.requireEachOnce()
}

func TestAFileThatAnEngineSpelledOddlyIsNoOrphan(t *testing.T) {
	r := newRig(t, "raw")
	r.source.Settings.PartitionBy = "none"
	r.commitEach("a")
	folder := strings.TrimPrefix(r.load(name).Location(), "file://")
	added := filepath.Join(folder, "data", "added.parquet")
	require.NoError(t, os.Link(r.files(".parquet")[0], added))
	file, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, folder+"//data/added.parquet",
		iceberg.ParquetFile, nil, nil, nil, 1, r.liveFiles()[0].FileSizeBytes())
	require.NoError(t, err)
	r.outside(func(tx *ice.Transaction) error {
		return tx.AddDataFiles(t.Context(), []iceberg.DataFile{file.Build()}, nil)
	})
	r.tidyAllOrphans()
	require.FileExists(t, added)
}

func TestATablesOwnPropertiesGovernItsUpkeep(t *testing.T) {
	for key, value := range map[string]string{ice.MaxSnapshotAgeMsKey: "3600000", ice.GCEnabledKey: "false"} {
		t.Run(key, func(t *testing.T) {
			r := newRig(t, "raw")
			r.commitEach("a", "b", "c")
			r.outside(func(tx *ice.Transaction) error { return tx.SetProperties(iceberg.Properties{key: value}) })
			require.NoError(t, r.Tidy(t.Context(), keeping(1)))
			require.Len(t, r.load(name).Snapshots(), 3)
		})
	}
}

func TestUnusedSchemasDoNotPileUp(t *testing.T) {
	r := newRig(t, "json")
	for i := range maxUnusedSchemas + 4 {
		r.commitEach(fmt.Sprintf(`{"f%d":1}`, i))
	}
	require.NoError(t, r.Tidy(t.Context(), keeping(1)))
	require.Less(t, len(r.load(name).Schemas()), 4)
	r.commitEach(`{"last":1}`)
	r.requireEachOnce()
}
