package tables

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tarnlog/tarn/test/internal/rig"
)

func TestACompactorsTableReadsSchemasFromTheBuiltInRegistry(t *testing.T) {
	c := rig.WithTables(t)
	compactor := c.AddCompactor()
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, "iceberg.value.format=registry")
	registry, err := sr.NewClient(sr.URLs(c.URL(1) + "/registry"))
	require.NoError(t, err)
	_, err = registry.CreateSchema(t.Context(), "types/number", sr.Schema{Schema: `{"type":"record","name":"N","fields":[]}`})
	require.NoError(t, err)
	made, err := registry.CreateSchema(t.Context(), "t-value", sr.Schema{
		Schema:     `{"type":"record","name":"R","fields":[{"name":"n","type":"long"},{"name":"more","type":["null","N"]}]}`,
		References: []sr.SchemaReference{{Name: "N", Subject: "types/number", Version: 1}},
	})
	require.NoError(t, err)

	rig.ProduceValues(t, rig.Client(t, c), "t", string([]byte{0, 0, 0, 0, byte(made.ID), 14, 0}))
	awaitNumbers(t, catalogAt(c, 1), "0 7")
	require.Zero(t, rig.Metric(t, c, 1, "tarn_table_rows_total"), "node %d wrote the table", compactor)
}
