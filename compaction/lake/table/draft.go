package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// oneRowGroup is the row limit of a file's row groups. Parquet gives no bounds for a row group with
// long values, and iceberg-go would take those of the file's other row groups for the whole file's.
const oneRowGroup = math.MaxInt32

// draft is a commit in the making. iceberg-go's transactions commit into it, as if it were a catalog,
// so they neither choose the real commit's requirements nor retry it.
type draft struct {
	Lake
	base    *catalog.Table
	now     ice.Metadata
	updates []ice.Update
	// partitioning, unless it is nil, is followed as columns are added. unpartitioned says why some term is not.
	partitioning  *partitioning
	unpartitioned string
}

func (l Lake) draft(base *catalog.Table) *draft {
	return &draft{Lake: l, base: base, now: base.Metadata}
}

// view returns a version of a table for iceberg-go to work on.
func (l Lake) view(name catalog.Name, version ice.Metadata, commits ice.CatalogIO) *ice.Table {
	files := func(ctx context.Context) (iceio.IO, error) { return l.Warehouse.Files(ctx, version.Location()), nil }
	return ice.New(name, version, "", files, commits)
}

func (d *draft) table() *ice.Table { return d.view(d.base.Name, d.now, d) }

// forFiles returns the table with properties that are for writing data files, and are never committed.
func (d *draft) forFiles(properties iceberg.Properties) (*ice.Table, error) {
	// Every engine's fast reader takes these pages. Java spells it "v1", and writes nothing to a table with "1".
	properties[ice.ParquetPageVersionKey] = "1"
	version, err := ice.UpdateTableMetadata(d.now, []ice.Update{ice.NewSetPropertiesUpdate(properties)}, "")
	if err != nil {
		return nil, err
	}
	files := func(ctx context.Context) (iceio.IO, error) {
		return plainFiles{d.Warehouse.Files(ctx, version.Location()), version.Location()}, nil
	}
	return ice.New(d.base.Name, version, "", files, d), nil
}

func (d *draft) LoadTable(context.Context, ice.Identifier) (*ice.Table, error) { return d.table(), nil }

func (d *draft) CommitTable(_ context.Context, _ ice.Identifier, _ []ice.Requirement, updates []ice.Update) (ice.Metadata, string, error) {
	err := d.apply(updates...)
	return d.now, "", err
}

func (d *draft) apply(updates ...ice.Update) error {
	next, err := ice.UpdateTableMetadata(d.now, updates, "")
	if err == nil {
		d.now, d.updates = next, append(d.updates, updates...)
	}
	return err
}

func (d *draft) transact(ctx context.Context, edit func(*ice.Transaction) error) error {
	transaction := d.table().NewTransaction()
	if err := edit(transaction); err != nil {
		return err
	}
	_, err := transaction.Commit(ctx)
	return err
}

// set gives properties values, in JSON.
func (d *draft) set(values map[string]any) error {
	properties := iceberg.Properties{}
	for key, value := range values {
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		properties[key] = string(text)
	}
	return d.apply(ice.NewSetPropertiesUpdate(properties))
}

// write makes data files of columns. It adds to the schema what it lacks.
func (d *draft) write(ctx context.Context, fields []arrow.Field, columns []arrow.Array) ([]iceberg.DataFile, error) {
	rows, err := d.admit(ctx, fields, columns)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	return d.writeBatch(ctx, rows)
}

// admit adds to the schema what it lacks of some columns, releases those, and returns them as rows.
func (d *draft) admit(ctx context.Context, fields []arrow.Field, columns []arrow.Array) (arrow.RecordBatch, error) {
	fields = followRename(d.now.CurrentSchema(), fields)
	defer func() {
		for _, column := range columns {
			column.Release()
		}
	}()
	if err := d.extend(ctx, fields); err != nil {
		return nil, err
	}
	return d.completeRows(fields, columns)
}

// extend adds to the schema what it lacks of some fields.
func (d *draft) extend(ctx context.Context, fields []arrow.Field) error {
	schema, err := evolve(d.now, fields)
	if err != nil || schema == nil {
		return err
	}
	if err := d.apply(ice.NewAddSchemaUpdate(schema), ice.NewSetCurrentSchemaUpdate(-1)); err != nil {
		return fmt.Errorf("change the schema: %w", err)
	}
	return d.followPartitioning(ctx)
}

// asDeclared marks the columns that the schema requires, and that have no nulls, as iceberg-go wants them marked.
func (d *draft) asDeclared(rows arrow.RecordBatch) arrow.RecordBatch {
	fields := rows.Schema().Fields()
	for i, field := range fields {
		if column, _ := d.now.CurrentSchema().FindFieldByName(field.Name); column.Required {
			fields[i].Nullable = rows.Column(i).NullN() > 0
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), rows.Columns(), rows.NumRows())
}

// writeBatch makes a data file for each partition of some rows that have been admitted.
func (d *draft) writeBatch(ctx context.Context, rows arrow.RecordBatch) (files []iceberg.DataFile, err error) {
	if err := d.checkFanOut(rows); err != nil {
		return nil, err
	}
	rows = d.asDeclared(rows)
	defer rows.Release()
	view, err := d.forFiles(iceberg.Properties{})
	if err != nil {
		return nil, err
	}
	// Given a single batch, the clustered writer takes its partitions one at a time, in any order.
	once := func(yield func(arrow.RecordBatch, error) bool) {
		rows.Retain()
		yield(rows, nil)
	}
	files, err = d.writeFiles(ctx, view, rows.Schema(), once)
	if err != nil {
		return nil, fmt.Errorf("write a data file: %w", err)
	}
	return files, nil
}

// writeFiles makes data files of batches, in a view that forFiles has returned.
func (d *draft) writeFiles(
	ctx context.Context, view *ice.Table, schema *arrow.Schema, batches iter.Seq2[arrow.RecordBatch, error],
	options ...ice.WriteRecordOption,
) (files []iceberg.DataFile, err error) {
	options = append(options, ice.WithClusteredWrite(), ice.WithParquetRowGroupLimit(oneRowGroup))
	for file, err := range ice.WriteRecords(ctx, view, schema, batches, options...) {
		if err == nil {
			file, err = d.withStatistics(ctx, d.now, file)
		}
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// rewriteRows makes data files of stored rows that have the draft's schema, a batch at a time.
func (d *draft) rewriteRows(
	ctx context.Context, batches iter.Seq2[arrow.RecordBatch, error], options ...ice.WriteRecordOption,
) ([]iceberg.DataFile, error) {
	view, err := d.forFiles(iceberg.Properties{ice.ParquetRowGroupSizeBytesKey: fmt.Sprint(4 * groupBytes)})
	if err != nil {
		return nil, err
	}
	schema, err := ice.SchemaToArrowSchema(view.Schema(), nil, false, false)
	if err != nil {
		return nil, err
	}
	return d.writeFiles(ctx, view, schema, batches, append(options, ice.WithRecordBatchBufferSize(1))...)
}

// completeRows returns some columns, with nulls for the nested ones that they lack, as raw values do after
// JSON. iceberg-go takes the key of a map that is left out for a required column that is missing.
func (d *draft) completeRows(fields []arrow.Field, columns []arrow.Array) (arrow.RecordBatch, error) {
	given, rows := arrow.NewSchema(fields, nil), columns[0].Len()
	fields, columns = slices.Clip(fields), slices.Clip(columns)
	for _, column := range d.now.CurrentSchema().Fields() {
		if _, isNested := column.Type.(iceberg.NestedType); !isNested || given.HasField(column.Name) {
			continue
		}
		nulls, err := nullsOf(column, rows)
		if err != nil {
			return nil, err
		}
		fields, columns = append(fields, optional(column.Name, nulls.DataType())), append(columns, nulls)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(rows)), nil
}

// append adds a snapshot with the files, even if there are none. They must never have been in the table.
func (d *draft) append(ctx context.Context, files []iceberg.DataFile) error {
	return d.transact(ctx, func(transaction *ice.Transaction) error {
		if len(files) > 0 {
			return transaction.AddDataFiles(ctx, files, onlyNewFiles(), ice.WithoutDuplicateCheck(), ice.WithoutAutoNameMapping())
		}
		nothing, err := array.NewRecordReader(arrow.NewSchema(followRename(d.now.CurrentSchema(), fixedFields()), nil), nil)
		if err != nil {
			return err
		}
		defer nothing.Release()
		return transaction.Append(ctx, nothing, nil)
	})
}

// commit sends the draft, on condition that the table's rows and shape are still those of its base.
// Whatever the answer, the draft's files must stay: even a refusal may be that of a proxy's retry.
func (d *draft) commit(ctx context.Context) (*catalog.Table, error) {
	if err := d.mendSummaries(ctx); err != nil {
		return nil, err
	}
	var head *int64
	if snapshot := d.base.CurrentSnapshot(); snapshot != nil {
		head = &snapshot.SnapshotID
	}
	requirements := []ice.Requirement{
		ice.AssertTableUUID(d.base.TableUUID()), ice.AssertRefSnapshotID(ice.MainBranch, head),
		ice.AssertCurrentSchemaID(d.base.CurrentSchema().ID), ice.AssertLastAssignedFieldID(d.base.LastColumnID()),
		ice.AssertDefaultSpecID(d.base.DefaultPartitionSpec()),
	}
	change := catalog.Change{
		Name: d.base.Name, Updates: d.updates, Requirements: requirements, Abridged: d.base.Abridged, ByWriter: true,
	}
	table, err := d.Catalog.Commit(ctx, change)
	if err != nil {
		return nil, fmt.Errorf("commit to %s: %w", d.base.Name, err)
	}
	return table, nil
}

// maxAttempts is how often work starts again at once, from loading the table, after a conflict.
const maxAttempts = 4

func afterConflicts(attempt func() error) (err error) {
	for range maxAttempts {
		if err = attempt(); !errors.Is(err, catalog.ErrConflict) {
			break
		}
	}
	return err
}
