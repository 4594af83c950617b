// Package table copies topics into Iceberg tables, and keeps those tables in shape.
//
// A table is a reader with a cursor for each partition. The cursors are table properties, and move in
// the same commit as the rows. Each such commit adds a snapshot and asserts the one before, so that
// any number of writers may try at once and every record lands once. Only caches are kept from one
// attempt to the next, and no commit is ever sent twice: each attempt begins by loading the table.
// docs/reference/formats/tables.md describes what is stored.
package table

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/compaction/turn"
)

// The table properties that are ours.
const (
	formatKey      = "tarn.format"
	cursorKey      = "tarn.cursor." // And a topic's id.
	anchorKey      = "tarn.anchor"
	partitionByKey = "tarn.partition.by"
	lettersKey     = "tarn.dead-letters"
	appendedKey    = "tarn.appended." // And a table's UUID.
	readerKey      = "tarn.reader."   // And a topic's id.
)

// The values of formatKey.
const (
	recordsFormat = "records/1"
	lettersFormat = "dead-letters/1"
)

// ErrStopped marks a table that cannot be written to until someone acts.
var ErrStopped = errors.New("stopped")

// Lake is where tables are kept.
type Lake struct {
	Catalog   catalog.Catalog
	Warehouse *catalog.Warehouse
	Registry  *schemas.Registry // Nil if none is configured.
	// IndexDir is where the indexes of tables of current state take their room. Empty means the system's temporary folder.
	IndexDir string
}

// Table is a topic's table, together with its dead-letter table. Its methods may be called at once.
type Table struct {
	Lake
	Name string // As namespace.name.

	// turn keeps a merge from committing under an append, which would have to start again.
	turn turn.Lock
	// widening says that the last append found files to rewrite. journal, which turn guards, saves the
	// next from reading again what has been done about them.
	widening atomic.Bool
	journal  *journal
	// notLate is the last snapshot that was found to have no late files.
	notLate atomic.Pointer[anchor]
	// These save loading the dead-letter table at every append. They are under turn.
	claimed string // What claimLetters last saw to.
	tally   letterTally
	// behind says that the last append left records, and that nothing keeps the next from taking them.
	behind atomic.Bool
	// layout is the last that was listed, if the next will have much of it.
	layout atomic.Pointer[layout]
	// indexed says that the index had every file at the last append, that no merge has come since, and that no value was fetched.
	indexed atomic.Bool
	// These are for a table of current state, and under turn. The index's file goes with the Table.
	index *rowIndex
	pace  pace
}

func (t *Table) lettersName() string { return t.Name + metadata.DeadLetterSuffix }

// open loads a table, and refuses one that is not ours to write to.
func (l Lake) open(ctx context.Context, name, format string) (*catalog.Table, error) {
	table, err := l.loadWritable(ctx, l.Catalog.Load, name, format)
	if err != nil {
		return nil, err
	}
	return table, l.check(table, format)
}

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

func (l Lake) check(table *catalog.Table, format string) error {
	switch found := table.Properties()[formatKey]; {
	case found == "":
		return fmt.Errorf("%w: the table %s exists, and was not made by Tarn: drop it, or choose another with iceberg.table", ErrStopped, table.Name)
	case found != format:
		return fmt.Errorf("%w: the table %s has %s=%.50s, and this release needs %s", ErrStopped, table.Name, formatKey, found, format)
	case table.Version() != 2:
		return fmt.Errorf("%w: the table %s has Iceberg format version %d, and Tarn writes only version 2", ErrStopped, table.Name, table.Version())
	}
	if _, err := l.Warehouse.Path(table.Location()); err != nil {
		return fmt.Errorf("%w: the location of %s, %w: set tarn.iceberg.warehouse to cover it", ErrStopped, table.Name, err)
	}
	return checkAnchor(table)
}

// openOrCreate also makes the table's namespaces, if it must. The table may be abridged.
func (l Lake) openOrCreate(ctx context.Context, name, format string, define func() (catalog.Definition, error)) (*catalog.Table, error) {
	if table, err := l.openAbridged(ctx, name, format); !errors.Is(err, catalog.ErrNoTable) {
		return table, err
	}
	if err := l.Warehouse.Usable(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrStopped, err)
	}
	definition, err := define()
	if err != nil {
		return nil, err
	}
	definition.Order, definition.Properties[formatKey] = ice.UnsortedSortOrder, format
	levels := catalog.ParseName(name)
	table, err := l.Catalog.Create(ctx, levels, definition)
	if errors.Is(err, catalog.ErrNoNamespace) {
		for depth := 1; depth < len(levels); depth++ {
			if err := l.Catalog.CreateNamespace(ctx, levels[:depth], nil); err != nil && !errors.Is(err, catalog.ErrNamespaceExists) {
				return nil, fmt.Errorf("create the namespace %s: %w", levels[:depth], err)
			}
		}
		table, err = l.Catalog.Create(ctx, levels, definition)
	}
	if errors.Is(err, catalog.ErrTableExists) {
		return l.open(ctx, name, format)
	} else if err != nil {
		return nil, fmt.Errorf("create the table %s: %w", name, err)
	}
	return table, l.check(table, format)
}

// newProperties returns the properties that a table begins with. Its owner may change them.
func newProperties(more iceberg.Properties) iceberg.Properties {
	properties := iceberg.Properties{
		ice.PropertyFormatVersion:          "2",
		ice.ParquetCompressionKey:          "zstd",
		ice.ParquetCompressionLevelKey:     "1",
		ice.ParquetDictSizeBytesKey:        "262144", // A column with more distinct values gains little, and slowly.
		ice.ManifestMergeEnabledKey:        "true",
		ice.ManifestMinMergeCountKey:       "16",
		ice.ManifestTargetSizeBytesKey:     "1048576",
		ice.MetadataPreviousVersionsMaxKey: "10",
	}
	maps.Copy(properties, more)
	return properties
}
