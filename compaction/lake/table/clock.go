package table

import (
	"context"
	"time"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

type loader func(context.Context, catalog.Name) (*catalog.Table, error)

// loadWritable loads a table. One of ours that a clock ahead has dated is set back first, or it would take
// no commit until that date had come.
func (l Lake) loadWritable(ctx context.Context, load loader, name, format string) (*catalog.Table, error) {
	table, err := load(ctx, catalog.ParseName(name))
	if err != nil || !table.IsAhead(time.Now()) || table.Properties()[formatKey] != format {
		return table, err
	}
	if err := l.Catalog.SetBack(ctx, table.Name); err != nil {
		return nil, err
	}
	return load(ctx, table.Name)
}
