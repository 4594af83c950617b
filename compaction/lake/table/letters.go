package table

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// namedLetters is the dead-letter files of a commit. Two tables cannot be committed to as one, so the
// commit names them, and they are appended to the dead-letter table before the next may forget them.
type namedLetters struct {
	// Table is the dead-letter table that the files were written for.
	Table uuid.UUID `json:"table"`
	// Sequence is the commit's sequence number, and so the dead-letter table's next cursor.
	Sequence int64    `json:"sequence"`
	Files    []string `json:"files"`
	// Moved is a file that lists the letters which the commit made rows of. They are to be removed.
	Moved string `json:"moved,omitempty"`
}

func defineLetters() (catalog.Definition, error) {
	schema, err := newSchema(letterFields())
	return catalog.Definition{Schema: schema, Spec: iceberg.UnpartitionedSpec, Properties: newProperties(nil)}, err
}

// writeLetters makes files of dead letters in the dead-letter table's folder, and commits nothing.
func (t *Table) writeLetters(ctx context.Context, letters *columns, named *namedLetters) error {
	table, err := t.openOrCreate(ctx, t.lettersName(), lettersFormat, defineLetters)
	if err != nil {
		return err
	}
	if len(named.Files) > 0 && named.Table != table.TableUUID() {
		return fmt.Errorf("%w: %s was replaced", catalog.ErrConflict, table.Name)
	}
	fields, arrays := letters.finish()
	d := t.draft(table)
	files, err := d.write(ctx, fields, arrays)
	if err == nil && len(d.updates) > 0 { // Its owner has removed a column of ours.
		_, err = d.commit(ctx)
	}
	named.Table = table.TableUUID()
	for _, file := range files {
		named.Files = append(named.Files, file.FilePath())
	}
	return err
}

// settleLetters brings the dead-letter table in line with a table. That must come before the table's next
// commit, which forgets what the last one named.
func (t *Table) settleLetters(ctx context.Context, table *catalog.Table, source Source) error {
	if err := t.forwardLetters(ctx, table); err != nil || source.retry != nil {
		return err
	}
	return t.claimLetters(ctx, table, source)
}

// forwardLetters makes the change to the dead-letter table that a table's last commit named, unless that
// has been done or their dead-letter table has been dropped.
func (t *Table) forwardLetters(ctx context.Context, from *catalog.Table) error {
	var named namedLetters
	if found, err := property(from, lettersKey, &named); !found {
		return err
	}
	return afterConflicts(func() error { return t.forwardOnce(ctx, from, named) })
}

func (t *Table) forwardOnce(ctx context.Context, from *catalog.Table, named namedLetters) error {
	table, err := t.openAbridged(ctx, t.lettersName(), lettersFormat)
	if errors.Is(err, catalog.ErrNoTable) || (table != nil && table.TableUUID() != named.Table) {
		return nil
	} else if err != nil {
		return err
	}
	var appended int64
	key := appendedKey + from.TableUUID().String()
	if _, err := property(table, key, &appended); err != nil || appended >= named.Sequence {
		return err
	}
	// A table that has taken the name since makes these letters anew.
	current, err := t.Catalog.LoadAbridged(ctx, from.Name)
	if err != nil && !errors.Is(err, catalog.ErrNoTable) {
		return err
	}
	if err == nil && current.TableUUID() != from.TableUUID() {
		return nil
	}

	d := t.draft(table)
	if named.Moved != "" {
		err = d.removeMoved(ctx, named.Moved)
	} else {
		err = d.appendNamed(ctx, named.Files)
	}
	if err != nil {
		return err
	}
	if err := d.set(map[string]any{key: named.Sequence}); err != nil {
		return err
	}
	_, err = d.commit(ctx)
	return err
}

func (d *draft) appendNamed(ctx context.Context, locations []string) error {
	var files []iceberg.DataFile
	table := d.base
	for _, location := range locations {
		file, err := ice.FileToDataFile(ctx, d.Warehouse.Files(ctx, table.Location()), location,
			table.CurrentSchema(), table.PartitionSpec(), ice.UnsortedSortOrderID, table.Properties())
		if err != nil {
			return fmt.Errorf("read the dead letters in %s: %w", location, err)
		}
		files = append(files, file)
	}
	return d.append(ctx, files)
}
