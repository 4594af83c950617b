package table

import (
	"context"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/catalog"
)

// spans has the values of iceberg.partition.by, but for none. Each length is the shortest.
var spans = map[string]struct {
	transform iceberg.Transform
	length    time.Duration
}{
	"hour":  {iceberg.HourTransform{}, time.Hour},
	"day":   {iceberg.DayTransform{}, 24 * time.Hour},
	"month": {iceberg.MonthTransform{}, 28 * 24 * time.Hour},
	"year":  {iceberg.YearTransform{}, 365 * 24 * time.Hour},
}

func partitionName(span string) string { return timestampColumn + "_" + span }

// defineRecords describes a topic's new table. Columns for decoded values come with the first rows.
func defineRecords(valueFormat, partitionBy string) (catalog.Definition, error) {
	fields := fixedFields()
	if valueFormat == rawFormat {
		fields = append(fields, rawField())
	}
	schema, err := newSchema(fields)
	if err != nil {
		return catalog.Definition{}, err
	}
	var options []iceberg.PartitionOption
	if span, ok := spans[partitionBy]; ok {
		options = append(options, iceberg.AddPartitionFieldByName(timestampColumn, partitionName(partitionBy), span.transform, schema, nil))
	}
	spec, err := iceberg.NewPartitionSpecOpts(options...)
	return catalog.Definition{Schema: schema, Spec: &spec, Properties: newProperties(iceberg.Properties{partitionByKey: partitionBy})}, err
}

// partitionBy follows a change of the topic's setting. Otherwise the table's owner has the last word.
func (d *draft) partitionBy(ctx context.Context, span string) error {
	if d.now.Properties()[partitionByKey] == span {
		return nil
	}
	return d.transact(ctx, func(transaction *ice.Transaction) error {
		update, wanted := transaction.UpdateSpec(true), spans[span].transform
		column, _ := d.now.CurrentSchema().FindFieldByName(timestampColumn)
		spec := d.now.PartitionSpec()
		for _, field := range spec.FieldsBySourceID(column.ID) {
			if wanted != nil && field.Transform.Equals(wanted) {
				wanted = nil
			} else {
				update.RemoveField(field.Name)
			}
		}
		if wanted != nil {
			update.AddField(timestampColumn, wanted, partitionName(span))
		}
		if err := update.Commit(); err != nil {
			return err
		}
		return transaction.SetProperties(iceberg.Properties{partitionByKey: span})
	})
}
