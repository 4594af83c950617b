package table

import (
	"testing"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
)

// renameColumn renames a column in the table and in its dead-letter table, as their owner would.
func (r *rig) renameColumn(from, to string) {
	for _, table := range []string{name, lettersName} {
		d := r.draft(r.load(table))
		require.NoError(r.t, d.transact(r.t.Context(), func(transaction *ice.Transaction) error {
			return transaction.UpdateSchema(true, false).RenameColumn([]string{from}, to).Commit()
		}))
		_, err := d.commit(r.t.Context())
		require.NoError(r.t, err)
	}
}

func (r *rig) requireNoColumn(column string) {
	r.t.Helper()
	for _, table := range []string{name, lettersName} {
		_, found := r.load(table).CurrentSchema().FindFieldByName(column)
		require.False(r.t, found, "%s has %s", table, column)
	}
}

func TestANewTableHasNoColumnThatSparkCallsItsOwn(t *testing.T) {
	r := newRig(t, "json")
	r.produce(1, `{"_partition":7,"_kafka_partition":8,"__row_operation":9}`, "bad")
	r.catchUp()
	require.Equal(t, []string{"1 7 8 9"},
		r.rows(name, all, "_kafka_partition", "_partition_2", "_kafka_partition_2", "__row_operation_2"))
	require.Equal(t, []string{"1"}, r.rows(lettersName, all, "_kafka_partition"))
	r.requireNoColumn("_partition")
}

func TestAnOlderTableKeepsItsPartitionColumnUntilItsOwnerRenamesIt(t *testing.T) {
	r := newRig(t, "json")
	r.produce(0, `{"n":1}`, "bad")
	r.catchUp()
	r.renameColumn("_kafka_partition", "_partition")
	r.produce(1, "bad") // A commit without rows.
	r.catchUp()
	r.produce(1, `{"n":2}`)
	r.catchUp()
	require.Equal(t, []string{"0 0", "1 1"}, r.rows(name, all, "_partition", "_offset"))
	require.Equal(t, []string{"0 1", "1 0"}, r.rows(lettersName, all, "_partition", "_offset"))
	r.requireNoColumn("_kafka_partition")

	r.renameColumn("_partition", "_kafka_partition")
	r.produce(1, `{"n":3}`, "bad")
	r.catchUp()
	r.requireEachOnce()
	r.requireNoColumn("_partition")
}

func TestATableWithAMapTakesRawRows(t *testing.T) {
	r := newRig(t, "json")
	r.commitEach(`{"n":1,"o":{"n":1}}`, `{"n":"one","o":{"n":"one"}}`)
	r.source.Settings.ValueFormat = "raw"
	r.commitEach("bytes")
	r.requireEachOnce()
	require.Equal(t, []string{`"Ynl0ZXM=" null`}, r.rows(name, iceberg.NotNull(iceberg.Reference("_value")), "_value", "_rest"))
}
