package settings_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

const (
	withStore = "log.dirs=/data ursa.storage.enable=true "
	onS3      = withStore + "ursa.storage.backend.type=S3 ursa.storage.s3.bucket=acme "
	onGCS     = withStore + "ursa.storage.backend.type=GCS ursa.storage.s3.bucket=acme "
	onAzure   = withStore + "ursa.storage.backend.type=AZURE_BLOB ursa.storage.s3.bucket=acme@tarn "
	withGlue  = "tarn.iceberg.catalog=rest tarn.iceberg.catalog.uri=https://catalog.example tarn.iceberg.catalog.sigv4.service=glue "

	withS3Tables = withGlue + "tarn.iceberg.catalog.name=1:s3tablescatalog/lake ursa.storage.s3.credentials.source=aws "
)

func TestSettingsThatCannotSuitTheStoreAreRefused(t *testing.T) {
	for _, test := range [][2]string{
		{onS3 + "ursa.storage.s3.sse.kms.key.id=k", "needs ursa.storage.s3.sse=kms"},
		{onS3 + "ursa.storage.s3.virtual.host.access=true ursa.storage.s3.path.style.access=true", "cannot both be true"},
		{onS3 + "ursa.storage.s3.region=us-east-1 ursa.storage.s3.endpoint=https://s3.eu-west-1.amazonaws.com", "unset or eu-west-1"},
		{onS3 + "tarn.iceberg.warehouse=gs://lake", "of the kind that ursa.storage.backend.type names"},
		{onS3 + withGlue, "needs credentials"},
		{onS3 + withGlue + "ursa.storage.s3.credentials.source=aws tarn.iceberg.catalog.token=hunter2", "cannot go with a token"},
		{onS3 + "tarn.iceberg.catalog.sigv4.region=r", "needs tarn.iceberg.catalog.sigv4.service"},
		{withStore + "ursa.storage.backend.type=GCS", "bucket must be set, since ursa.storage.backend.type is GCS"},
		{withStore + "ursa.storage.path=/wal ursa.storage.azure.account.key=hunter2", "ursa.storage.backend.type is not"},
		{onGCS + "ursa.storage.s3.endpoint=http://127.0.0.1:1", "tokens would travel in the clear"},
		{onGCS + "ursa.storage.s3.sse=kms", "would encrypt nothing"},
		{onGCS + "ursa.storage.gcs.keyfile=hunter2", "is not a setting"},
		{onGCS + "tarn.iceberg.warehouse=gs://acme", "must not hold or lie among the WAL"},
		{onAzure + "ursa.storage.s3.endpoint=http://127.0.0.1:1", "tokens would travel in the clear"},
		{onAzure + "ursa.storage.s3.endpoint=https://127.0.0.1:1?sig=hunter2", "must have no query"},
		{"process.roles=controller ursa.storage.s3.endpoint=https://127.0.0.1:1?sig=hunter2", "must have no query"},
		{onAzure + "ursa.storage.s3.endpoint=https://other.blob.core.windows.net", "must be that of the account"},
		{onAzure + "tarn.iceberg.warehouse=abfss://lake@acme.dfs.core.chinacloudapi.cn/t", "must be in core.windows.net"},
		{onAzure + "tarn.iceberg.warehouse=abfss://lake@acme.dfs.core.windows.net/t?sig=hunter2", "must have the form"},
		{onAzure + "tarn.iceberg.warehouse=lake", "abfss://container@account"},
		{withStore + "ursa.storage.path=/wal tarn.iceberg.warehouse=s3://lake ursa.storage.s3.sse.kms.key.id=k", "needs ursa.storage.s3.sse=kms"},
		{onS3 + withS3Tables + "tarn.iceberg.warehouse=s3://lake", "gives each table a bucket"},
		{onGCS + withS3Tables, "S3 Tables needs ursa.storage.backend.type"},
		{onAzure + "ursa.storage.compaction.bucket=cold", "must have the form account@container"},
		{onAzure + "ursa.storage.azure.account.key=hunter2 ursa.storage.azure.sas.token=hunter2", "not both"},
		{onAzure + "ursa.storage.azure.account.key=hunter2 ursa.storage.compaction.bucket=other@cold", "must be in the WAL's account"},
		{onAzure + "tarn.iceberg.warehouse=abfss://tarn@acme.dfs.core.windows.net", "must not hold or lie among the WAL"},
		{onAzure + "tarn.iceberg.warehouse=abfss://tarn:hunter2@acme.dfs.core.windows.net", "must have the form"},
	} {
		_, _, err := settings.Load(settings.Sources{Flags: strings.Fields(test[0])})
		require.ErrorContains(t, err, test[1], test[0])
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestEachKindOfBucketIsNamedAsEnginesNameIt(t *testing.T) {
	for given, want := range map[string]string{
		onS3:    "s3://acme/prod",
		onGCS:   "gs://acme/prod",
		onAzure: "abfss://tarn@acme.dfs.core.windows.net/prod",
		onAzure + "ursa.storage.s3.endpoint=https://acme.blob.core.chinacloudapi.cn":       "abfss://tarn@acme.dfs.core.chinacloudapi.cn/prod",
		withStore + "ursa.storage.backend.type=azureblob ursa.storage.s3.bucket=acme@tarn": "abfss://tarn@acme.dfs.core.windows.net/prod",
	} {
		v := load(t, strings.Fields(given+" ursa.storage.path=prod")...)
		require.Equal(t, want, v.BucketURL(v.WALPlace()))
		place, known := settings.PlaceAt(want)
		require.True(t, known)
		require.Equal(t, v.WALPlace(), place)
	}
}

func TestAnotherKindOfBucketsKeysAreSaidToHaveNoEffect(t *testing.T) {
	_, notices, err := settings.Load(settings.Sources{Flags: strings.Fields(onGCS + "ursa.storage.s3.region=r")})
	require.NoError(t, err)
	const key = "ursa.storage.s3.region"
	require.Contains(t, notices, settings.Notice{Key: key, Text: key + " has no effect: ursa.storage.backend.type is GCS", Warning: true})
}

func TestAProvidedValueThatLooksLikeAQueryStaysHidden(t *testing.T) {
	file := filepath.Join(t.TempDir(), "secrets")
	require.NoError(t, os.WriteFile(file, []byte("uri=hunter2?x"), 0o600))
	_, _, err := settings.Load(settings.Sources{Flags: strings.Fields(onS3 + "tarn.iceberg.catalog.uri=${file:" + file + ":uri}")})
	require.ErrorContains(t, err, "what its provider gave")
	require.NotContains(t, err.Error(), "hunter2")
}
