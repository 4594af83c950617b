package tables

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/catalog/rest"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/protocol/iceberg"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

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
	rig.Eventually(t, func(t *assert.CollectT) {
		require.ElementsMatch(t, offsetsAndNumbers, tableRows(t, url, "default.t", "_offset", "n"))
	})
}

// awaitTableState waits until what the brokers say of the topic t's table passes a check.
func awaitTableState(t *testing.T, c *tarntest.Cluster, check func(*assert.CollectT, tablestate.State)) {
	t.Helper()
	cl, ctx := rig.Admin(t, c), rig.Patient(t)
	rig.Eventually(t, func(t *assert.CollectT) {
		described, err := cl.DescribeTopicConfigs(ctx, "t")
		require.NoError(t, err)
		var state tablestate.State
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
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) { require.Contains(t, state.Problem, cause) })
}
