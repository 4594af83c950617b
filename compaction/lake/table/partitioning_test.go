package table

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/storage/batch"
)

func (r *rig) partitionFields() (fields []string) {
	spec := r.load(name).PartitionSpec()
	for _, field := range spec.Fields() {
		fields = append(fields, field.Name+" "+field.Transform.String())
	}
	return fields
}

func TestATermOfThePartitioningAppliesOnceItsColumnHasCome(t *testing.T) {
	r := newRig(t, "json")
	r.source.Settings.PartitionBy = "day, region, bucket(4, user.id)"
	require.Empty(t, r.catchUp().Unpartitioned)
	r.produce(0, `{"region":"eu"}`, `{"region":"../a b/?%"}`, `{"n":1}`)
	require.Contains(t, r.catchUp().Unpartitioned, "bucket(4, user.id), as no record has had that field")
	require.Len(t, r.liveFiles(), 3)
	r.produce(0, `{"region":"eu","user":{"id":1},"x":0.5}`)
	require.Empty(t, r.catchUp().Unpartitioned)
	require.Equal(t, []string{"_timestamp_day day", "region identity", "user_id_bucket_4 bucket[4]"}, r.partitionFields())

	r.source.Settings.PartitionBy = "hour(region), x, truncate(1, region)"
	r.produce(0, `{"region":"eu"}`)
	require.Contains(t, r.catchUp().Unpartitioned, "hour(region), as that column is a string")
	require.Equal(t, []string{"region_truncate_1 truncate[1]"}, r.partitionFields())
	r.requireEachOnce()
}

func TestAnyTextCanBeAPartitionsValueOrItsFieldsName(t *testing.T) {
	r := newRig(t, "json")
	r.source.Settings.PartitionBy = "région"
	values := []string{`".."`, `""`, `"null"`, `null`, `"<nil>"`, `"a/.b é"`, `"` + strings.Repeat("é", 2000) + `"`}
	for range tierFiles {
		for _, value := range values {
			r.produce(0, `{"région":`+value+`}`)
		}
		r.catchUp()
	}
	require.Equal(t, len(values)*tierFiles, r.merge(Merging{}))
	require.Len(t, r.liveFiles(), len(values))
	r.requireEachOnce()
}

func TestPartitioningByAnIDStopsTheTableBeforeItWritesAFileForEachRow(t *testing.T) {
	r := newRig(t, "json")
	r.source.Settings.PartitionBy = "id"
	for id := range maxFanOut + 1 {
		r.produce(0, fmt.Sprintf(`{"id":%d}`, id))
	}
	_, err := r.Append(t.Context(), r.now())
	require.ErrorIs(t, err, ErrStopped)
	require.Empty(t, r.files(".parquet"))
	r.source.Settings.PartitionBy = "bucket(2, id)"
	r.catchUp()
	require.Len(t, r.liveFiles(), 2)
}

func TestAFilterOnANestedColumnPassesOverFiles(t *testing.T) {
	r := newRig(t, "json")
	long := strings.Repeat("é", 20)
	r.commitEach(`{"u":{"id":-1,"name":"a","at":{"x":0.5},"big":-99999999999999999999}}`,
		`{"u":{"id":7,"name":"`+long+`","at":{"x":2.5},"big":128}}`, `{"u":{"name":"z"}}`)
	for _, filter := range []iceberg.BooleanExpression{
		iceberg.GreaterThan(iceberg.Reference("u.id"), int64(0)), iceberg.EqualTo(iceberg.Reference("u.name"), long),
		iceberg.GreaterThan(iceberg.Reference("u.at.x"), 1.0), iceberg.GreaterThan(iceberg.Reference("u.big"), int64(127)),
	} {
		tasks, err := r.draft(r.load(name)).table().Scan(ice.WithRowFilter(filter)).PlanFiles(t.Context())
		require.NoError(t, err)
		require.Len(t, tasks, 1, filter)
		offset, _ := r.load(name).CurrentSchema().FindFieldByName("_offset")
		require.EqualValues(t, 1, tasks[0].File.LowerBoundValues()[offset.ID][0], filter)
	}
}

func TestRowsExpireByTheirTimestamps(t *testing.T) {
	r := newRig(t, "raw")
	r.source.Settings.PartitionBy = "none"
	ago := func(hours time.Duration) int64 { return time.Now().Add(-hours * time.Hour).UnixMilli() }
	for _, file := range [][]int64{{ago(30), ago(21)}, {ago(30), ago(1)}, {ago(21), ago(1)}, {ago(30), noTimestamp}} {
		for _, timestamp := range file {
			r.add(0, batch.Record{Timestamp: timestamp})
		}
		r.catchUp()
	}
	require.Zero(t, r.merge(Merging{}))
	require.Equal(t, 3, r.merge(Merging{Retention: 20 * time.Hour}), "the third file's oldest row is only just past its time")
	require.Equal(t, []string{"3", "4", "5", "7"}, r.rows(name, all, "_offset"))
	require.Equal(t, ice.OpOverwrite, r.load(name).CurrentSnapshot().Summary.Operation, "a replace would say that no row has changed")
	require.Zero(t, r.merge(Merging{Retention: 20 * time.Hour}))
	r.merge(Merging{Retention: time.Minute})
	require.Equal(t, []string{"7"}, r.rows(name, all, "_offset"))
}

func TestAnEmptyPartitionValueIsABoundAndNotANull(t *testing.T) {
	for _, mode := range []string{"append", "upsert"} {
		t.Run(mode, func(t *testing.T) {
			r := newUpsertRig(t)
			r.source.Settings.Mode, r.source.Settings.PartitionBy = mode, "country"
			for i, countries := range [][2]string{{"", "FR"}, {"", ""}, {"DE", "FR"}} {
				r.upsert(0, 0, fmt.Sprint("a", i), `{"country":"`+countries[0]+`"}`)
				r.upsert(0, 0, fmt.Sprint("b", i), `{"country":"`+countries[1]+`"}`)
				r.catchUp()
			}
			table := r.load(name)
			manifests, err := table.CurrentSnapshot().Manifests(r.Warehouse.Files(t.Context(), table.Location()))
			require.NoError(t, err)
			require.Len(t, manifests, 3)
			for _, m := range manifests {
				require.NotNil(t, m.Partitions()[0].LowerBound)
				require.NotNil(t, m.Partitions()[0].UpperBound)
			}
			require.Len(t, r.rows(name, iceberg.EqualTo(iceberg.Reference("country"), "FR"), "country"), 2)
		})
	}
}
