package settings_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/tarnlog/tarn/cluster/settings"
)

func TestEveryTopicNameGivesATableNameThatNeedsNoEscaping(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := settings.Table{Enable: true}.NameFor(rapid.StringMatching(`[a-zA-Z0-9._-]{1,249}`).Draw(t, "topic"))
		require.Regexp(t, `^default\.[a-z_][a-z0-9_]*$`, table)
		require.NoError(t, settings.CheckTopic(configs{"iceberg.table": table}))
	})
}

func TestTableSettingsThatCannotWorkStopStartUp(t *testing.T) {
	const outside, uri = "tarn.iceberg.catalog=rest", "tarn.iceberg.catalog.uri=http://localhost:8181"
	for cause, flags := range map[string][]string{
		"tarn.iceberg.catalog.uri must be set together": {outside},
		"client.secret must be set together":            {outside, uri, "tarn.iceberg.catalog.oauth2.client.id=me"},
		"must be an http or https URL":                  {"tarn.schema.registry.url=localhost:8081"},
		"s3://bucket/prefix or file:///directory":       {"tarn.iceberg.warehouse=tables"},
	} {
		_, _, err := settings.Load(settings.Sources{Flags: flags})
		require.ErrorContains(t, err, cause)
	}
}

func TestTheSecretsOfTablesAreNeverDescribed(t *testing.T) {
	described := byName(load(t).DescribeBroker())
	for _, key := range []string{"tarn.iceberg.catalog.token", "tarn.iceberg.catalog.oauth2.client.secret", "tarn.schema.registry.password"} {
		require.True(t, described[key].Sensitive, key)
	}
}

func TestAWarehouseMayNotHoldWhatElseTarnStores(t *testing.T) {
	load := func(flags ...string) error {
		_, _, err := settings.Load(settings.Sources{
			Defaults: map[string]string{"log.dirs": "/data"}, Flags: append(flags, "ursa.storage.enable=true"),
		})
		return err
	}
	const warehouse, s3, bucket = "tarn.iceberg.warehouse=", "ursa.storage.backend.type=S3", "ursa.storage.s3.bucket=b"
	const cluster = "dGFybi1wZWVyLWthZmthMQ"
	store, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(store, link))
	for _, flags := range [][]string{
		{warehouse + "s3://b", s3, bucket},
		{warehouse + "s3://b/" + cluster, s3, bucket},
		{warehouse + "s3://b/tarn/" + cluster + "/wal/1", s3, bucket, "ursa.storage.path=tarn"},
		{warehouse + "file:///store/" + cluster + "/state/", "ursa.storage.path=/store"},
		{warehouse + "file:///store/" + cluster + "/tables/..", "ursa.storage.path=/store"},
		{warehouse + "file:///lake/../store", "ursa.storage.path=/store"},
		{warehouse + "file://" + link + "/" + cluster, "ursa.storage.path=" + store},
		{warehouse + "file:///srv/logs/raft", s3, bucket, "log.dirs=/srv/logs"},
		{warehouse + "s3://b/tarn/", s3, bucket, "ursa.storage.path=/tarn/wal"},
		{warehouse + "s3://cold", s3, bucket, "ursa.storage.compaction.bucket=cold"},
		{warehouse + "file:///srv", "ursa.storage.path=/srv/store"},
		{warehouse + "file:///cold", "ursa.storage.path=/store", "ursa.storage.compaction.prefix=/cold"},
		{warehouse + "file:///srv", s3, bucket, "log.dirs=/srv/logs"},
		{warehouse + "file:///srv", s3, bucket, "metadata.log.dir=/srv/raft"},
	} {
		require.ErrorContains(t, load(flags...), "tarn.iceberg.warehouse must not hold", flags)
	}
	require.NoError(t, load(warehouse+"s3://b/tables", s3, bucket))
	require.NoError(t, load(warehouse+"s3://b/"+cluster+"/tables", s3, bucket))
	require.NoError(t, load(warehouse+"file:///srv/lake", "ursa.storage.path=/srv/lake2"))
}

func TestAPasswordInARefusedURLIsNotRepeated(t *testing.T) {
	for _, key := range []string{"tarn.schema.registry.url", "tarn.iceberg.catalog.uri", "tarn.iceberg.warehouse"} {
		_, _, err := settings.Load(settings.Sources{Flags: []string{key + "=https://me:open/s@esame@localhost:8081"}})
		require.ErrorContains(t, err, key+` is "https://...@localhost:8081"`)
	}
}
