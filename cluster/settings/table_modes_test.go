package settings_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

func TestDebeziumModeDecidesTheFormatsThatAreUnset(t *testing.T) {
	for _, c := range []struct {
		set        configs
		value, key string
	}{
		{configs{"iceberg.mode": "debezium"}, "connect", "connect"},
		{configs{"iceberg.mode": "debezium", "iceberg.value.format": "registry"}, "registry", "registry"},
		{configs{"iceberg.mode": "debezium", "iceberg.key.format": "raw"}, "connect", "raw"},
		{configs{"iceberg.mode": "upsert", "iceberg.value.format": "json"}, "json", "raw"},
	} {
		require.NoError(t, settings.CheckTopic(c.set))
		table := load(t).Topic(c.set).Table
		require.Equal(t, []string{c.value, c.key}, []string{table.ValueFormat, table.KeyFormat})
		described := map[string]string{}
		for _, d := range load(t).DescribeTopic(c.set) {
			described[d.Name] = *d.Value
		}
		require.Equal(t, []string{c.value, c.key}, []string{described["iceberg.value.format"], described["iceberg.key.format"]})
		require.NotEmpty(t, settings.NewerTableConfig(c.set))
	}
	require.NotEmpty(t, settings.NewerTableConfig(configs{"iceberg.value.format": "connect"}))
	require.Empty(t, settings.NewerTableConfig(configs{"iceberg.value.format": "json"}))
}

func TestTableConfigsThatMakeNoSenseTogetherAreRefused(t *testing.T) {
	for cause, set := range map[string]configs{
		"has to read the values":          {"iceberg.mode": "debezium", "iceberg.value.format": "raw"},
		"which raw values do not have":    {"iceberg.mode": "upsert", "iceberg.id.columns": "id"},
		"a table that only appends":       {"iceberg.value.format": "json", "iceberg.id.columns": "id"},
		"needs iceberg.value.format=json": {"iceberg.value.subject": "orders"},
		"needs iceberg.mode=append":       {"iceberg.mode": "upsert", "iceberg.retention.ms": "1000"},
		"or -1 to keep rows":              {"iceberg.retention.ms": "0"},
		"twice":                           {"iceberg.id.columns": "id,id"},
	} {
		require.ErrorContains(t, settings.CheckTopic(set), cause)
	}
}
