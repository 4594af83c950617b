package tables

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func putKeys(t *testing.T, c *tarntest.Cluster, keysAndValues ...string) {
	client := rig.Client(t, c)
	for i := 0; i < len(keysAndValues); i += 2 {
		record := &kgo.Record{Topic: "t", Key: []byte(keysAndValues[i]), Value: []byte(keysAndValues[i+1])}
		require.NoError(t, client.ProduceSync(rig.Patient(t), record).FirstErr())
	}
}

func awaitValues(t *testing.T, c *tarntest.Cluster, table string, want ...string) {
	t.Helper()
	rig.Eventually(t, func(t *assert.CollectT) { require.Equal(t, want, tableRows(t, catalogAt(c, 1), table, "n")) })
}

func TestATableWithRowsChangesItsModeOnlyUnderANewName(t *testing.T) {
	c := rig.WithTables(t)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues)
	putKeys(t, c, "a", `{"n":1}`, "a", `{"n":2}`)
	awaitValues(t, c, "default.t", "1", "2")
	awaitTableState(t, c, func(t *assert.CollectT, state tablestate.State) { require.Zero(t, state.Pending) })

	err := rig.Alter(t, c, "t", "iceberg.mode=upsert")
	require.ErrorIs(t, err, kerr.InvalidConfig)
	require.NoError(t, rig.Alter(t, c, "t", "iceberg.mode=upsert", "iceberg.table=latest"))
	awaitValues(t, c, "default.latest", "2")
	awaitValues(t, c, "default.t", "1", "2")
}

func TestATopicThatIsCreatedAgainUpdatesTheRowsOfTheOneThatItsTableHadYetToRead(t *testing.T) {
	c, o := withCatalogDown(t)
	for _, values := range [][]string{{"a", `{"n":1}`, "b", `{"n":2}`, "c", `{"n":3}`}, {"a", `{"n":4}`, "b", "null"}} {
		rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues, "iceberg.mode=upsert")
		putKeys(t, c, values...)
		deleteTheTopic(t, c)
	}
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, rig.JsonValues, "iceberg.mode=upsert")
	putKeys(t, c, "a", `{"n":5}`)
	o.Down.Store(false)
	rig.Eventually(t, func(t *assert.CollectT) { require.Equal(t, []string{"3", "5"}, tableRows(t, o.URL, "default.t", "n")) })
}
