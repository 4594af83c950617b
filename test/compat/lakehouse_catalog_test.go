//go:build compat

package compat

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/test/tarntest"
)

func (l lakehouse) writeOneRow() {
	createTopic(l.t, l.Addr(), "t", 1, diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json"))
	l.write("t", []*kgo.Record{{Value: []byte(`{"id":1}`)}})
}

func TestDuckDBCreatesATableFromAQuery(t *testing.T) {
	onBothStores(t, func(l lakehouse) {
		l.writeOneRow()
		create := step{"sql": `CREATE TABLE tarn."default".copied AS SELECT id + 1 AS id FROM tarn."default".t`}
		for _, got := range l.query("t", append([]step{create}, inBoth("copied", "id", "true")...)...)[1:] {
			requireRows(l.t, idRows(2), got)
		}
	})
}

func TestPyIcebergRetriesOnABranchAndRegistersOverATable(t *testing.T) {
	l := startLakehouse(t, nil)
	l.writeOneRow()
	results := l.take(
		step{"table": "default.own", "create": idRows(1)},
		step{"table": "default.own", "append": `[{"id":2}]`, "overtaken_on": "audit"},
		step{"table": "default.own", "register_first_version": true})
	requireRows(t, idRows(1, 2), results[1])
	requireRows(t, idRows(1), results[2])
}

func TestEnginesReachTheBucketAtTheAdvertisedAddressUnlessTheyHaveTheirOwn(t *testing.T) {
	bucket := miniotest.Start(t)
	direct, err := url.Parse(bucket.Endpoint)
	require.NoError(t, err)
	var requests atomic.Int64
	advertised := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		httputil.NewSingleHostReverseProxy(direct).ServeHTTP(w, r)
	}))
	t.Cleanup(advertised.Close)
	l := startLakehouse(t, &bucket, tarntest.Set("tarn.iceberg.advertised.s3.endpoint", advertised.URL))
	l.writeOneRow()
	require.Zero(t, requests.Load(), "the node keeps to its own address")

	response, err := http.Get(l.catalog + "/v1/config")
	require.NoError(t, err)
	defer response.Body.Close()
	config, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Contains(t, string(config), `"s3.path-style-access":"true"`, "as the node itself reaches such a store")

	scan := step{"table": "default.t", "columns": []string{"id"}}
	l.query("t")
	require.Positive(t, requests.Swap(0), "DuckDB")
	requireRows(t, idRows(1), l.take(scan)[0])
	require.Positive(t, requests.Swap(0), "PyIceberg")
	l.endpoint = bucket.Endpoint
	requireRows(t, idRows(1), l.take(scan)[0])
	require.Zero(t, requests.Load(), "PyIceberg with an address of its own")
}
