package settings_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

func TestPartitioningIsTakenInEachEnginesSpelling(t *testing.T) {
	for typed, want := range map[string]string{
		"none": "none", " Day ": "day", "day(_timestamp)": "day", "identity(day)": "identity(day)",
		"day(created_at), region, bucket(16, id)":      "day(created_at), region, bucket(16, id)",
		"DAYS( a.b ),bucket(id,4) ,truncate(2,my key)": "day(a.b), bucket(4, id), truncate(2, my key)",
	} {
		require.Equal(t, want, load(t).Topic(configs{"iceberg.partition.by": typed}).Table.PartitionBy)
	}
	require.Equal(t, "none", load(t).Topic(configs{"iceberg.mode": "upsert"}).Table.PartitionBy)
	require.Empty(t, settings.NewerTableConfig(configs{"iceberg.partition.by": "hour"}))
	require.NotEmpty(t, settings.NewerTableConfig(configs{"iceberg.partition.by": "Hour"}))
}

func TestPartitioningThatMakesNoSenseIsRefused(t *testing.T) {
	for typed, cause := range map[string]string{
		"": "terms such as", "a,": "terms such as", "day(a": "terms such as", "week(a)": `not "week"`, "day()": "one field",
		"bucket(a)": "a number", "bucket(0, a)": "at least 1", "day(a), hour(a)": "twice", "none, a": "beside other terms",
		"a,b,c,d,e,f,g,h,i": "at most 8",
	} {
		require.ErrorContains(t, settings.CheckTopic(configs{"iceberg.partition.by": typed}), cause, typed)
	}
}
