package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go/catalog/rest"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/catalog/catalogtest"
	"github.com/tarnlog/tarn/protocol/iceberg"
	"github.com/tarnlog/tarn/test/tarntest"
)

const tableOn, jsonValues = "iceberg.enable=true", "iceberg.value.format=json"

// withTables is briskly, for tables too.
func withTables(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	return briskly(t, append([]tarntest.Option{tarntest.Set("tarn.iceberg.commit.interval.ms", "100")}, options...)...)
}

func catalogAt(c *tarntest.Cluster, id int) string { return c.URL(id) + iceberg.Root }

// loadTable loads a table as an engine would, to be read from the directory store.
func loadTable(t require.TestingT, url, name string) *ice.Table {
	engine, err := rest.NewCatalog(context.Background(), "test", url, rest.WithCustomTransport(http.DefaultTransport))
	require.NoError(t, err)
	table, err := engine.LoadTable(context.Background(), strings.Split(name, "."))
	require.NoError(t, err)
	return table
}

// tableRows returns some columns of each row, as their JSON joined by spaces, sorted.
func tableRows(t require.TestingT, url, name string, columns ...string) (rows []string) {
	_, batches, err := loadTable(t, url, name).Scan(ice.WithSelectedFields(columns...)).ToArrowRecords(context.Background())
	require.NoError(t, err)
	for b, err := range batches {
		require.NoError(t, err)
		for i := range int(b.NumRows()) {
			var cells []string
			for _, column := range columns {
				text, err := json.Marshal(b.Column(b.Schema().FieldIndices(column)[0]).GetOneForMarshal(i))
				require.NoError(t, err)
				cells = append(cells, string(text))
			}
			rows = append(rows, strings.Join(cells, " "))
		}
		b.Release()
	}
	slices.Sort(rows)
	return rows
}

// awaitNumbers waits until the table of the topic t has exactly the rows that numbered makes.
func awaitNumbers(t *testing.T, url string, offsetsAndNumbers ...string) {
	t.Helper()
	eventually(t, func(t *assert.CollectT) {
		require.ElementsMatch(t, offsetsAndNumbers, tableRows(t, url, "default.t", "_offset", "n"))
	})
}

func numbered(numbers ...int) (values []string) {
	for _, n := range numbers {
		values = append(values, fmt.Sprintf(`{"n":%d}`, n))
	}
	return values
}

// awaitTableState waits until what the brokers say of the topic t's table passes a check.
func awaitTableState(t *testing.T, c *tarntest.Cluster, check func(*assert.CollectT, settings.TableState)) {
	t.Helper()
	cl, ctx := admin(t, c), patient(t)
	eventually(t, func(t *assert.CollectT) {
		described, err := cl.DescribeTopicConfigs(ctx, "t")
		require.NoError(t, err)
		var state settings.TableState
		for _, config := range described[0].Configs {
			if config.Key == settings.TableStateKey {
				require.NoError(t, json.Unmarshal([]byte(config.MaybeValue()), &state))
			}
		}
		check(t, state)
	})
}

func awaitTableProblem(t *testing.T, c *tarntest.Cluster, cause string) {
	t.Helper()
	awaitTableState(t, c, func(t *assert.CollectT, state settings.TableState) { require.Contains(t, state.Problem, cause) })
}

// outsideCatalog is a REST catalog apart from any cluster, which can be made to fail.
type outsideCatalog struct {
	url, dir          string
	down, loseReplies atomic.Bool
}

func startOutsideCatalog(t *testing.T) *outsideCatalog {
	o := &outsideCatalog{dir: t.TempDir()}
	builtin, _ := catalogtest.New(o.dir)
	routes := iceberg.Handler(iceberg.Config{Token: "sesame", Catalog: func() (*catalog.Builtin, error) { return builtin, nil }})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case o.down.Load():
			http.Error(w, "down", http.StatusServiceUnavailable)
		case o.loseReplies.Load() && r.Method == http.MethodPost && strings.Contains(r.URL.Path, "/tables/"):
			routes.ServeHTTP(httptest.NewRecorder(), r)
			http.Error(w, "lost", http.StatusGatewayTimeout)
		default:
			routes.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	o.url = server.URL + iceberg.Root
	return o
}

func (o *outsideCatalog) options() []tarntest.Option {
	return []tarntest.Option{
		tarntest.Set("tarn.iceberg.catalog", "rest"), tarntest.Set("tarn.iceberg.catalog.uri", o.url),
		tarntest.Set("tarn.iceberg.catalog.token", "sesame"), tarntest.Set("tarn.iceberg.warehouse", "file://"+o.dir),
	}
}
