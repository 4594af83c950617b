//go:build upgrade

package upgrade

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go/catalog/rest"
	ice "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/protocol/iceberg"
)

// table watches the Iceberg table of the diskless numbers, as an engine would.
type table struct {
	*cluster
	rows int64 // As last seen.
}

func (*table) write(context.Context) {} // The cluster does.

func (tb *table) load() (*ice.Table, error) {
	ctx := tb.patient()
	catalog, err := rest.NewCatalog(ctx, "tarn", tb.URL(1)+iceberg.Root, rest.WithCustomTransport(asSuperuser{}))
	if err != nil {
		return nil, err
	}
	return catalog.LoadTable(ctx, ice.Identifier{"default", disklessNumbers})
}

func (tb *table) progress() map[string]int64 {
	if loaded, err := tb.load(); err == nil && loaded.CurrentSnapshot() != nil {
		tb.rows, _ = strconv.ParseInt(loaded.CurrentSnapshot().Summary.Properties["total-records"], 10, 64)
	}
	return map[string]int64{"rows of the table": tb.rows}
}

// verify requires one row for each record. The numbers' own check has shown those to be what was acknowledged.
func (tb *table) verify() {
	var want []string
	for partition, end := range tb.ends(tb.t, disklessNumbers) {
		for offset := range end {
			want = append(want, fmt.Sprintf("%d %d %d ", partition, offset, offset))
		}
	}
	tb.eventually(func(t *assert.CollectT) {
		tb.progress()
		require.GreaterOrEqual(t, tb.rows, int64(len(want)))
	})
	loaded, err := tb.load()
	require.NoError(tb.t, err)
	partition := loaded.Schema().Field(0).Name // Its name depends on the release that made the table.
	got := tb.scan(partition, "_offset", "n")
	slices.Sort(want)
	slices.Sort(got)
	require.Equal(tb.t, want, got)
}

func (tb *table) scan(columns ...string) (rows []string) {
	loaded, err := tb.load()
	require.NoError(tb.t, err)
	_, batches, err := loaded.Scan(ice.WithSelectedFields(columns...)).ToArrowRecords(tb.patient())
	require.NoError(tb.t, err)
	for batch, err := range batches {
		require.NoError(tb.t, err)
		for i := range int(batch.NumRows()) {
			row := ""
			for _, column := range columns {
				row += batch.Column(batch.Schema().FieldIndices(column)[0]).ValueStr(i) + " "
			}
			rows = append(rows, row)
		}
		batch.Release()
	}
	return rows
}
