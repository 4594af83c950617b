package table

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/storage/batch"
)

func newUpsertRig(t *testing.T) *rig {
	r := newRig(t, "json")
	r.IndexDir = t.TempDir()
	r.source.Settings.Mode, r.source.Settings.PartitionBy = "upsert", "none"
	return r
}

// upsert adds a record some milliseconds after noon. An empty value is a tombstone.
func (r *rig) upsert(partition int, ms int64, key, value string) {
	record := batch.Record{Timestamp: noon.UnixMilli() + ms, Key: []byte(key)}
	if value != "" {
		record.Value = []byte(value)
	}
	r.add(partition, record)
}

func (r *rig) merge(how Merging) int {
	r.t.Helper()
	replaced, err := r.Merge(r.t.Context(), how)
	require.NoError(r.t, err)
	return replaced
}

// compactOutside has iceberg-go rewrite the whole table, as another engine would.
func (r *rig) compactOutside() {
	r.outside(func(tx *ice.Transaction) error {
		tasks, err := r.draft(r.load(name)).table().Scan().PlanFiles(r.t.Context())
		if err != nil || len(tasks) == 0 {
			return err
		}
		byPartition := map[string]ice.CompactionTaskGroup{}
		for _, task := range tasks {
			partition := partitionOf(task.File)
			byPartition[partition] = ice.CompactionTaskGroup{Tasks: append(byPartition[partition].Tasks, task)}
		}
		_, err = tx.RewriteDataFiles(r.t.Context(), slices.Collect(maps.Values(byPartition)), ice.RewriteDataFilesOptions{})
		return err
	})
}

func (r *rig) identifiers() (names []string) {
	schema := r.load(name).CurrentSchema()
	for _, id := range schema.IdentifierFieldIDs {
		column, _ := schema.FindColumnName(id)
		names = append(names, column)
	}
	return names
}

func TestAnUpsertTableEqualsItsLogWhateverHappensToItsFiles(t *testing.T) {
	for seed, partitionBy := range []string{"none", "bucket(2, k), day", "truncate(1000, n)"} {
		t.Run(partitionBy, func(t *testing.T) {
			r, random := newUpsertRig(t), rand.New(rand.NewPCG(uint64(seed), 1))
			r.source.Settings.PartitionBy = partitionBy
			errLost, model, n := errors.New("lost"), map[int]string{}, 0
			r.Catalog = meddling{r.builtin, func(_ catalog.Change, send func() (*catalog.Table, error)) (*catalog.Table, error) {
				switch random.IntN(12) {
				case 0:
					return nil, errLost
				case 1:
					_, _ = send()
					return nil, errLost
				}
				return send()
			}}
			writers := []*Table{r.Table, {Lake: r.Lake, Name: name}}
			write := func() {
				for range 1 + random.IntN(40) {
					k := random.IntN(150)
					n++
					if random.IntN(5) == 0 {
						r.upsert(random.IntN(2), int64(n), fmt.Sprint(k), "")
						delete(model, k)
					} else {
						r.upsert(random.IntN(2), int64(n), fmt.Sprint(k), fmt.Sprintf(`{"k":%d,"n":%d}`, k, n))
						model[k] = fmt.Sprint(k, n)
					}
				}
				source := r.now()
				if p := random.IntN(4); p < 2 { // This partition lags, and its older records come later.
					source.Partitions[p].End = 0
				}
				if _, err := writers[random.IntN(2)].Append(t.Context(), source); !errors.Is(err, errLost) {
					require.NoError(t, err)
				}
			}
			for step := range 30 {
				write()
				switch table := r.load(name); {
				case table.CurrentSnapshot() == nil:
				case step%6 == 5:
					plan, err := writers[0].planMerge(t.Context(), table, Merging{})
					require.NoError(t, err)
					require.NoError(t, r.rewrite(t.Context(), plan))
					write()
					if _, err := writers[0].commitMerge(t.Context(), recordsFormat, plan); !errors.Is(err, errLost) && !errors.Is(err, errOvertaken) {
						require.NoError(t, err)
					}
				case step%25 == 20:
					r.compactOutside()
				case step%10 == 7:
					writers[1] = &Table{Lake: r.Lake, Name: name}
				}
			}
			r.Catalog = r.builtin
			r.catchUp()
			require.Equal(t, slices.Sorted(maps.Values(model)), r.rows(name, all, "k", "n"))
			r.merge(Merging{})
			require.NoError(t, r.Tidy(t.Context(), keeping(1)))
			require.Equal(t, slices.Sorted(maps.Values(model)), r.rows(name, all, "k", "n"))
			require.Equal(t, []string{"_key"}, r.identifiers())
		})
	}
}

func TestARecordWithoutAKeyIsADeadLetter(t *testing.T) {
	r := newUpsertRig(t)
	r.produce(0, `{"n":1}`)
	r.upsert(0, 0, "a", `{"n":2}`)
	require.EqualValues(t, 1, r.catchUp().DeadLetters)
	require.Equal(t, []string{"2"}, r.rows(name, all, "n"))
	require.Equal(t, []string{"0"}, r.rows(lettersName, all, "_offset"))
}

func TestARecreatedTopicWaitsForTheOldOneAndThenWinsWhateverItsTimestamps(t *testing.T) {
	r := newUpsertRig(t)
	r.upsert(1, 100, "a", `{"n":1}`)
	r.upsert(1, 100, "b", `{"n":2}`)
	r.catchUp()
	r.recreate()
	r.upsert(0, 0, "a", `{"n":3}`)
	early := r.now()
	early.Follows = true
	outcome, err := r.Append(t.Context(), early)
	require.NoError(t, err)
	require.True(t, outcome.Waits && !outcome.Current && !outcome.Committed)
	r.catchUp()
	require.Equal(t, []string{"2", "3"}, r.rows(name, all, "n"))
}

func TestTheModeChangesOnlyWhileTheTableHasNoRows(t *testing.T) {
	r := newRig(t, "json")
	r.catchUp()
	r.source.Settings.Mode = "upsert"
	r.upsert(0, 0, "a", `{"n":1}`)
	r.upsert(0, 0, "a", `{"n":2}`)
	r.catchUp()
	r.source.Settings.Mode = "append"
	_, err := r.Append(t.Context(), r.now())
	require.ErrorIs(t, err, ErrStopped)
	require.ErrorContains(t, err, `written as "upsert by raw key"`)
	require.Equal(t, []string{"2"}, r.rows(name, all, "n"))
}

func TestAWideningKeepsOneRowForEachKey(t *testing.T) {
	r := newUpsertRig(t)
	for _, step := range [][2]string{{"a", "1"}, {"b", "2"}, {"a", "3"}, {"b", "0.5"}, {"a", "4"}} {
		r.upsert(0, 0, step[0], `{"n":`+step[1]+`}`)
		r.upsert(0, 0, "n"+step[1], `{"n":9}`)
		r.catchUp()
	}
	require.Equal(t, []string{"0.5", "4", "9", "9", "9", "9", "9"}, r.rows(name, all, "n"))
}

func TestTheIndexFollowsAnEnginesDeletesCopiesAndRollbacks(t *testing.T) {
	r := newUpsertRig(t)
	for n, key := range []string{"a", "b", "c"} {
		r.upsert(0, 0, key, fmt.Sprintf(`{"n":%d}`, n))
	}
	r.catchUp()
	before := r.load(name).CurrentSnapshot().SnapshotID
	r.outside(func(tx *ice.Transaction) error {
		return errors.Join(tx.SetProperties(iceberg.Properties{ice.WriteDeleteModeKey: ice.WriteModeMergeOnRead}),
			tx.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("n"), int64(0)), nil))
	})
	table := r.load(name)
	lay, err := r.currentLayout(t.Context(), table, nil)
	require.NoError(t, err)
	_, err = r.indexFor(t.Context(), r.draft(table), lay, r.now(), nil)
	require.NoError(t, err)
	r.update(ice.NewSetSnapshotRefUpdate(ice.MainBranch, before, ice.BranchRef, -1, -1, -1))
	r.upsert(0, 0, "a", `{"n":3}`)
	r.catchUp()
	require.Equal(t, []string{"1", "2", "3"}, r.rows(name, all, "n"))

	copied, err := r.draft(r.load(name)).table().Scan().ToArrowTable(t.Context())
	require.NoError(t, err)
	r.outside(func(tx *ice.Transaction) error { return tx.AppendTable(t.Context(), copied, 10, nil) })
	r.upsert(0, 0, "b", `{"n":4}`)
	r.catchUp()
	require.Equal(t, []string{"2", "3", "4"}, r.rows(name, all, "n"))
}

func TestATableThatHasLostItsIdentitiesStops(t *testing.T) {
	r := newUpsertRig(t)
	r.upsert(0, 0, "a", `{"n":1}`)
	r.catchUp()
	r.outside(func(tx *ice.Transaction) error {
		return tx.UpdateSchema(true, true).RenameColumn([]string{"_topic_id"}, "mine").Commit()
	})
	r.upsert(0, 0, "a", `{"n":2}`)
	_, err := r.Append(t.Context(), r.now())
	require.ErrorContains(t, err, "has lost its column _topic_id")
}

func TestADamagedListOfDeletedKeysIsNotPassedOver(t *testing.T) {
	r := newUpsertRig(t)
	r.upsert(1, 10, "a", "")
	r.catchUp()
	require.NoError(t, os.WriteFile(r.files(listSuffix)[0], make([]byte, listEntryBytes), 0o600))
	r.upsert(0, 5, "a", `{"n":1}`)
	_, err := r.Append(t.Context(), r.now())
	require.ErrorIs(t, err, catalog.ErrDamaged)

	old := fmt.Sprintf("%s%d-0%s", listPrefix, time.Now().Add(-time.Hour).UnixMilli(), listSuffix)
	require.True(t, isForgottenList(r.load(name), "metadata/"+old))
	require.False(t, isForgottenList(r.load(name), r.files(listSuffix)[0]))
}

func TestADeletedRowsBytesGoByThePurgeDeadline(t *testing.T) {
	r := newUpsertRig(t)
	for n := range 10 {
		r.upsert(0, 0, fmt.Sprint(n), fmt.Sprintf(`{"n":%d}`, n))
	}
	r.catchUp()
	r.upsert(0, 0, "7", "")
	r.catchUp()
	for range 2 {
		require.Zero(t, r.merge(Merging{PurgeDeadline: time.Hour}), "one row in ten is no reason to hurry")
	}
	require.Equal(t, 1, r.merge(Merging{PurgeDeadline: time.Nanosecond}))
	require.NoError(t, r.Tidy(t.Context(), keeping(1)))
	require.Len(t, r.files(".parquet"), 1)
	require.EqualValues(t, 9, r.liveFiles()[0].Count())
}

func TestDeleteFilesAndManifestsDoNotPileUp(t *testing.T) {
	r := newUpsertRig(t)
	for n := range 400 {
		r.upsert(0, 0, fmt.Sprint(n), `{"n":1}`)
	}
	for n := range 40 {
		r.catchUp()
		r.upsert(0, 0, fmt.Sprint(n), "")
		if n%8 == 7 {
			r.merge(Merging{})
		}
	}
	r.catchUp()
	lay, err := r.layoutOf(t.Context(), r.load(name), nil, nil)
	require.NoError(t, err)
	require.LessOrEqual(t, len(lay.deletes), tierFiles+1)
	require.LessOrEqual(t, len(lay.manifests), smallManifests+2)
	require.Len(t, r.rows(name, all, "n"), 360)
	summary := r.load(name).CurrentSnapshot().Summary
	require.Equal(t, []string{"delete", "400", "40"},
		[]string{string(summary.Operation), summary.Properties["total-records"], summary.Properties["total-position-deletes"]})
}

func TestAMergeFollowsDeletesInATableThatHasASortOrder(t *testing.T) {
	r := newUpsertRig(t)
	for n := range tierFiles {
		r.upsert(0, 0, fmt.Sprint("a", n), `{"n":2}`)
		r.upsert(0, 0, fmt.Sprint("b", n), `{"n":1}`)
		r.catchUp()
	}
	column, _ := r.load(name).CurrentSchema().FindFieldByName("n")
	order, err := ice.NewSortOrder(1, []ice.SortField{
		{SourceIDs: []int{column.ID}, Transform: iceberg.IdentityTransform{}, Direction: ice.SortASC, NullOrder: ice.NullsFirst},
	})
	require.NoError(t, err)
	r.update(ice.NewAddSortOrderUpdate(&order), ice.NewSetDefaultSortOrderUpdate(-1))
	plan, err := r.planMerge(t.Context(), r.load(name), Merging{})
	require.NoError(t, err)
	require.NoError(t, r.rewrite(t.Context(), plan))
	r.upsert(0, 0, "a3", "")
	r.catchUp()
	_, err = r.commitMerge(t.Context(), recordsFormat, plan)
	require.NoError(t, err)
	require.Equal(t, slices.Concat(slices.Repeat([]string{"1"}, tierFiles), slices.Repeat([]string{"2"}, tierFiles-1)), r.rows(name, all, "n"))
}
