package catalog

import (
	"context"
	"errors"
	"fmt"
	"strings"

	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/object"
)

// Drop removes a table from the catalog. With purge it also deletes all that lies in the table's
// folder, unless the table has gc.enabled=false, which says that others may share its files.
//
// Even without purge, it returns only once no recovery could bring the table back: some engines purge
// by dropping a table and then deleting its files themselves.
func (b *Builtin) Drop(ctx context.Context, name Name, purge bool) error {
	var pointer metadata.TablePointer
	var deletes bool
	err := b.change(ctx, func(now metadata.Catalog) (_ state.Record, err error) {
		pointer, err = pointerIn(now, name)
		if err == nil && purge {
			deletes, err = b.purgeDeletes(ctx, name, pointer)
		}
		return &metadata.SwapTables{Swaps: []metadata.TableSwap{{Name: name.key(), From: pointer.Metadata}}}, err
	})
	if err != nil {
		return err
	}
	if err := b.settle(ctx); err != nil {
		return fmt.Errorf("%s is dropped, but its files stay, as a recovery could still bring it back: %w", name, err)
	}
	if !deletes {
		return nil
	}
	return b.deleteFolder(ctx, pointer.Folder)
}

// purgeDeletes reports whether purging a table deletes its files, or else why it cannot be purged now.
func (b *Builtin) purgeDeletes(ctx context.Context, name Name, pointer metadata.TablePointer) (bool, error) {
	table, err := b.readAbridged(ctx, name, pointer)
	if err != nil {
		return false, fmt.Errorf("a purge needs the table's gc.enabled, and a drop without purge does not: %w", err)
	}
	if !table.Properties().GetBool(ice.GCEnabledKey, ice.GCEnabledDefault) {
		return false, nil
	}
	if b.raft.Held() {
		return false, invalid(errors.New("the cluster was recovered, and purges no table until `tarn recover --confirm` is run"))
	}
	return true, nil
}

// settle returns nil once the bucket's copy of the metadata has every change that was acknowledged.
func (b *Builtin) settle(ctx context.Context) error {
	now, err := b.current(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, b.timeout)
	defer cancel()
	return b.raft.Copy(ctx, now.Changed)
}

// deleteFolder deletes the files of a dropped table, unless it has been registered again meanwhile.
func (b *Builtin) deleteFolder(ctx context.Context, folder string) error {
	var files []string
	err := b.warehouse.List(ctx, b.warehouse.url+folder, func(info object.Info) error {
		files = append(files, info.Key)
		return nil
	})
	if err != nil {
		return err
	}
	now, err := b.current(ctx)
	if err != nil {
		return err
	}
	for other := range now.Tables.Values() {
		if strings.HasPrefix(other.Folder, folder) || strings.HasPrefix(folder, other.Folder) {
			return nil
		}
	}
	return b.warehouse.Delete(ctx, b.warehouse.url+folder, files...)
}
