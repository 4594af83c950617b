package table

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// modeKey is the table property that says how rows are identified. A table that only appends lacks it.
const modeKey = "tarn.mode"

// lineageKey is the table property with an identity.Lineage.
const lineageKey = "tarn.keys"

const keyColumn, identityColumn, eventColumn = "_key", "_identity", "_event_ns"

// errUndeclared ends an attempt whose draft gives up the table's identifier fields. The rows are decoded again.
var errUndeclared = errors.New("a row has no value for an identifier field")

func keepsCurrentState(table ice.Metadata) bool { return table.Properties()[modeKey] != "" }

// identityColumnOf returns the column whose bytes tell the rows apart.
func identityColumnOf(s settings.Table) string {
	if s.IsKeyedByBytes() {
		return keyColumn
	}
	return identityColumn
}

// currentLayout is layoutOf, and remembers what will soon be needed again: for an append table only its deletes.
// That of a table of current state is whole, whatever is wanted, since its index needs every file.
func (t *Table) currentLayout(ctx context.Context, table *catalog.Table, wants func(*liveFile) bool) (*layout, error) {
	if keepsCurrentState(table) {
		wants = nil
	}
	lay, err := t.layoutOf(ctx, table, t.layout.Load(), wants)
	if err != nil || table.Properties()[formatKey] != recordsFormat {
		return lay, err
	}
	if keepsCurrentState(table) {
		t.layout.Store(lay)
	} else {
		t.layout.Store(&layout{positions: lay.positions})
	}
	return lay, nil
}

// followMode gives a table without rows the topic's mode, and stops one that has rows of another.
func (t *Table) followMode(ctx context.Context, d *draft, s settings.Table) error {
	stored, wanted := d.now.Properties()[modeKey], s.Identity()
	if stored == wanted {
		return nil
	}
	lay, err := t.currentLayout(ctx, d.base, func(*liveFile) bool { return false })
	if err != nil {
		return err
	}
	if lay.hasData() {
		return fmt.Errorf("%w: the table %s has rows that were written as %.200q, and the topic's configs say %q: "+
			"set those back, choose a new table with iceberg.table, or drop this one to have it rebuilt from what the topic retains",
			ErrStopped, d.base.Name, cmp.Or(stored, settings.AppendMode), cmp.Or(wanted, settings.AppendMode))
	}
	if err := d.declare(nil); err != nil {
		return err
	}
	if wanted == "" {
		return d.apply(ice.NewRemovePropertiesUpdate([]string{modeKey}))
	}
	return d.apply(ice.NewSetPropertiesUpdate(iceberg.Properties{modeKey: wanted}))
}

// declare makes some top-level columns the identifier fields. Iceberg needs those to be required.
func (d *draft) declare(columns []string) error {
	schema := d.now.CurrentSchema()
	if len(columns) == 0 && len(schema.IdentifierFieldIDs) == 0 {
		return nil
	}
	fields := schema.Fields()
	var ids []int
	for i, field := range fields {
		if slices.Contains(columns, field.Name) {
			fields[i].Required = true
			ids = append(ids, field.ID)
		} else if slices.Contains(schema.IdentifierFieldIDs, field.ID) {
			fields[i].Required = false
		}
	}
	declared := iceberg.NewSchemaWithIdentifiers(nextSchemaID(d.now), ids, fields...)
	return d.apply(ice.NewAddSchemaUpdate(declared), ice.NewSetCurrentSchemaUpdate(-1))
}

// declareIdentifiers is for a table's first rows, since a column that has files cannot become required. It takes the
// first choice of columns that Iceberg allows.
func (d *draft) declareIdentifiers(rows arrow.RecordBatch, choices ...[]string) error {
	schema := d.now.CurrentSchema()
	isUnfit := func(name string) bool {
		field, _ := schema.FindFieldByName(name)
		switch field.Type.(type) {
		case nil, iceberg.NestedType, iceberg.Float32Type, iceberg.Float64Type:
			return true
		}
		return !isFull(rows, name)
	}
	for _, columns := range choices {
		if len(schema.IdentifierFieldIDs) == 0 && len(columns) > 0 && !slices.ContainsFunc(columns, isUnfit) {
			return d.declare(columns)
		}
	}
	return nil
}

// checkIdentifiers gives the identifier fields up if a row has a null in one, as when its id does not suit the column.
// The row still has its identity.
func (d *draft) checkIdentifiers(rows arrow.RecordBatch) error {
	schema := d.now.CurrentSchema()
	for _, field := range schema.Fields() {
		if slices.Contains(schema.IdentifierFieldIDs, field.ID) && !isFull(rows, field.Name) {
			return cmp.Or(d.declare(nil), errUndeclared)
		}
	}
	return nil
}

// isFull reports whether every row has a value in a column.
func isFull(rows arrow.RecordBatch, name string) bool {
	column, found := columnOf[arrow.Array](rows, name)
	return found && column.NullN() == 0
}
