package table

import (
	"fmt"
	"hash/maphash"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"
)

// maxFanOut is how many of a table's partitions one bufferful may lie in. Each gets a file, so partitioning by a field such
// as an id would fill the bucket with files of one row.
const maxFanOut = 20_000

// checkFanOut stops the table before it writes any of too many files. The intake itself limits the spans of _timestamp.
func (d *draft) checkFanOut(rows arrow.RecordBatch) error {
	if rows.NumRows() <= maxFanOut {
		return nil
	}
	var partitions []uint64 // A hash for each row.
	spec, seed := d.now.PartitionSpec(), maphash.MakeSeed()
	for _, field := range spec.Fields() {
		path, _ := d.now.CurrentSchema().FindColumnName(field.SourceID())
		column := columnAt(rows, strings.Split(path, "."))
		if column == nil || path == timestampColumn {
			continue
		}
		if partitions == nil {
			partitions = make([]uint64, rows.NumRows())
		}
		for i := range partitions {
			var value string
			if literal := literalAt(column, i); literal != nil {
				value = fmt.Sprint(field.Transform.Apply(iceberg.Optional[iceberg.Literal]{Val: literal, Valid: true}).Val)
			}
			partitions[i] = maphash.Comparable(seed, [2]uint64{partitions[i], maphash.String(seed, value)})
		}
	}
	distinct := map[uint64]bool{}
	for _, partition := range partitions {
		distinct[partition] = true
		if len(distinct) > maxFanOut {
			return fmt.Errorf("%w: the next %d rows of %s lie in over %d partitions, and each would get a file: "+
				"choose a coarser iceberg.partition.by, such as bucket(16, id) for id", ErrStopped, rows.NumRows(), d.base.Name, maxFanOut)
		}
	}
	return nil
}

// columnAt follows a path through structs, and returns nil if the rows lack it.
func columnAt(rows arrow.RecordBatch, path []string) arrow.Array {
	column, _ := columnOf[arrow.Array](rows, path[0])
	for _, name := range path[1:] {
		parent, isStruct := column.(*array.Struct)
		if !isStruct {
			return nil
		}
		at, found := parent.DataType().(*arrow.StructType).FieldIdx(name)
		if !found {
			return nil
		}
		column = parent.Field(at)
	}
	return column
}

// literalAt returns nil for a null, and for a type that has few values or is never partitioned by.
func literalAt(column arrow.Array, i int) iceberg.Literal {
	if column.IsNull(i) {
		return nil
	}
	switch values := column.(type) {
	case *array.Int32:
		return iceberg.Int32Literal(values.Value(i))
	case *array.Int64:
		return iceberg.Int64Literal(values.Value(i))
	case *array.Date32:
		return iceberg.DateLiteral(values.Value(i))
	case *array.Timestamp:
		return iceberg.TimestampLiteral(values.Value(i))
	case *array.String:
		return iceberg.StringLiteral(values.Value(i))
	case *array.Binary:
		return iceberg.BinaryLiteral(values.Value(i))
	case *array.Decimal128:
		return iceberg.DecimalLiteral{Val: values.Value(i), Scale: int(values.DataType().(*arrow.Decimal128Type).Scale)}
	case *extensions.UUIDArray:
		return iceberg.UUIDLiteral(values.Value(i))
	}
	return nil
}
