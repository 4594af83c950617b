//go:build compat && lake

package compat

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog/rest"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/storage/object/s3"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

// icebergToken is what Iceberg's server gives the OAuth2 client "tarn".
const icebergToken = "client-credentials-token:sub=tarn"

func startIcebergCatalog(t *testing.T, bucket s3.Config, warehouse string) (url string) {
	dir := t.TempDir()
	cmd := peers.Iceberg(t.Context(), "drivers/IcebergCatalog.java",
		"uri=jdbc:sqlite:"+filepath.Join(dir, "catalog.db"), "clients=1", "jdbc.strict-mode=true", "warehouse="+warehouse,
		"io-impl=org.apache.iceberg.aws.s3.S3FileIO", "s3.endpoint="+bucket.Endpoint, "s3.path-style-access=true",
		"client.region="+bucket.Region, "s3.access-key-id="+bucket.AccessKey, "s3.secret-access-key="+bucket.SecretKey)
	cmd.Env = []string{"HOME=" + dir, "PATH=" + os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true"}
	require.NoError(t, startProcess(t, cmd).replies.Decode(&url))
	return url
}

func TestIcebergsOwnCatalog(t *testing.T) {
	bucket := miniotest.Start(t)
	warehouse := "s3://" + bucket.Bucket + "/lake"
	url := startIcebergCatalog(t, bucket, warehouse)
	start := func(t *testing.T, settings ...string) lakehouse {
		options := append(eagerUpkeep(), tarntest.Set("tarn.iceberg.catalog", "rest"), tarntest.Set("tarn.iceberg.catalog.uri", url))
		options = append(options, tarntest.Set("tarn.store.shared", "true")) // Each case forms a cluster on the one bucket.
		for _, setting := range settings {
			key, value, _ := strings.Cut(setting, "=")
			options = append(options, tarntest.Set("tarn.iceberg."+key, value))
		}
		l := startLakehouse(t, &bucket, options...)
		l.catalog, l.endpoint = url, bucket.Endpoint
		return l
	}

	t.Run("ChoosesLocationsAndIssuesTokens", func(t *testing.T) {
		l := start(t, "warehouse="+warehouse, "catalog.oauth2.client.id=tarn", "catalog.oauth2.client.secret=secret")
		checkOrders(l)
		require.Equal(t, warehouse+"/default/orders_v1", l.load(t, "orders_v1").Location())

		before := l.query("Orders.v1", inBoth("orders_v1", "*", "true")...)
		l.expireAll("orders_v1", 2)
		for _, after := range l.query("Orders.v1", inBoth("orders_v1", "*", "true")...) {
			requireRows(t, before[0], after)
		}
		require.NotContains(t, l.describe("Orders.v1"), "Problem")
	})
	t.Run("TakesTarnsLocationsAndAFixedToken", func(t *testing.T) {
		l := start(t, "catalog.token="+icebergToken)
		checkRealJSON(l)
		require.Contains(t, l.load(t, "packages").Location(), "/tables/default")

		_, err := newAdmin(t, l.Addr()).AlterTopicConfigs(patient(t), []kadm.AlterConfig{{Name: "iceberg.partition.by", Value: new("hour")}}, "events")
		require.NoError(t, err)
		l.write("events", []*kgo.Record{{Value: []byte(`{"Action":"last"}`)}})
		require.Equal(t, iceberg.HourTransform{}, new(l.load(t, "events").Spec()).Field(0).Transform)
		for _, got := range l.query("events", inBoth("events", "Action", "Action = 'last'")...) {
			requireRows(t, []tableRow{{"Action": "last"}}, got)
		}
	})
	t.Run("RefusesAWrongToken", func(t *testing.T) {
		l := start(t, "catalog.token=wrong")
		createTopic(t, l.Addr(), "refused", 1, diskless.configs("iceberg.enable", "true"))
		writeTopic(t, l.Addr(), "refused", []*kgo.Record{{}})
		require.Eventually(t, func() bool { return strings.Contains(l.describe("refused"), "Problem") }, patience, time.Second)
		require.Regexp(t, "(?i)Problem.*unauthorized", l.describe("refused"))
	})
}

func (l lakehouse) load(t require.TestingT, name string) *ice.Table {
	engine, err := rest.NewCatalog(l.t.Context(), "test", l.catalog, rest.WithOAuthToken(icebergToken))
	require.NoError(t, err)
	table, err := engine.LoadTable(l.t.Context(), []string{"default", name})
	require.NoError(t, err)
	return table
}

// expireAll has upkeep expire a table's history, and waits until each of its days is merged into one file.
func (l lakehouse) expireAll(name string, days int) {
	engine, err := rest.NewCatalog(l.t.Context(), "test", l.catalog, rest.WithOAuthToken(icebergToken))
	require.NoError(l.t, err)
	require.EventuallyWithT(l.t, func(t *assert.CollectT) { // It may lose to a merge.
		_, _, err := engine.CommitTable(l.t.Context(), []string{"default", name}, nil,
			[]ice.Update{ice.NewSetPropertiesUpdate(iceberg.Properties{ice.MaxSnapshotAgeMsKey: "1"})})
		require.NoError(t, err)
	}, patience, time.Second)
	require.EventuallyWithT(l.t, func(t *assert.CollectT) {
		table := l.load(t, name)
		require.Len(t, table.Metadata().Snapshots(), 1)
		require.Equal(t, days, table.CurrentSnapshot().Summary.Properties.GetInt("total-data-files", -1))
	}, patience, time.Second)
}
