package tables

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// setupsOf returns the broker 1 and the compactor 2, which were started with these flags.
func setupsOf(t *testing.T, broker, compactor string) tableSetups {
	s := tableSetups{
		brokers: []*metadata.Node{{ID: 1}}, compactors: []*metadata.Node{{ID: 2}},
		known: map[metadata.NodeID]settings.TableSetup{},
	}
	for id, flags := range map[metadata.NodeID]string{1: broker, 2: compactor} {
		values, _, err := settings.Load(settings.Sources{Flags: strings.Fields(flags)})
		require.NoError(t, err)
		s.known[id] = values.Defaults()
		for _, text := range s.known[id] {
			require.NotContains(t, text, "sesame")
		}
	}
	return s
}

func TestACompactorWritesOnlyTheTablesThatTheBrokersWould(t *testing.T) {
	const outside = "tarn.iceberg.catalog=rest tarn.iceberg.catalog.uri=http://127.0.0.1:1/a "
	for _, test := range []struct {
		broker, compactor   string
		plain, withRegistry metadata.NodeID
	}{
		{"", "tarn.iceberg.catalog=builtin", 2, 2},
		{outside, outside + "tarn.iceberg.catalog.token=sesame", 2, 2},
		{outside, outside + "tarn.iceberg.catalog.uri=http://127.0.0.1:1/a/", 2, 2},
		{outside, outside + "tarn.iceberg.catalog.uri=http://127.0.0.1:1/b", 1, 1},
		{outside, outside + "tarn.iceberg.catalog.name=lake", 1, 1},
		{"tarn.iceberg.warehouse=file:///lake", "", 1, 1},
		{"", "tarn.iceberg.catalog=none", 1, 1},
		{"tarn.schema.registry.url=http://127.0.0.1:1", "", 2, 1},
	} {
		s := setupsOf(t, test.broker, test.compactor)
		require.Equal(t, []metadata.NodeID{test.plain}, s.writers(true).Nodes, test)
		s.usesRegistry = true
		require.Equal(t, []metadata.NodeID{test.withRegistry}, s.writers(true).Nodes, test)
	}
}

func TestRetentionIgnoresTablesOnlyIfEveryBrokerIsKnownToForbidThem(t *testing.T) {
	s := setupsOf(t, "tarn.iceberg.catalog=none", "")
	require.Empty(t, s.writers(true).Nodes)
	require.True(t, s.writers(true).Forbidden)

	s.brokers = append(s.brokers, &metadata.Node{ID: 3})
	require.False(t, s.writers(true).Forbidden)
}
