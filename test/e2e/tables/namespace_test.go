package tables

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/rig"
)

// DuckDB remembers that a namespace was missing for as long as the catalog is attached, so a query that
// comes before a cluster's first table would otherwise make every later one fail.
func TestATopicsNamespaceIsThereAsSoonAsTheTopic(t *testing.T) {
	c := rig.WithTables(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn)
	askCatalog(t, c, 204, "HEAD /namespaces/default", "")

	rig.CreateTopic(t, c, rig.Diskless, "u", 1, rig.TableOn, "iceberg.table=shop.eu.u")
	askCatalog(t, c, 200, "GET /namespaces/shop%1Feu", "")
	require.JSONEq(t, `{"namespaces":[["default"],["shop"]]}`, askCatalog(t, c, 200, "GET /namespaces", ""))

	for _, other := range []string{"sho", "shop.eu", "shop%1Feu%1Fu", "t"} {
		askCatalog(t, c, 404, "GET /namespaces/"+other, "")
	}
}
