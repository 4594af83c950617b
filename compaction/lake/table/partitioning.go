package table

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/compaction/lake/decode"
)

// spanLengths has the shortest length of each of the transforms of a time.
var spanLengths = map[string]time.Duration{
	"hour": time.Hour, "day": 24 * time.Hour, "month": 28 * 24 * time.Hour, "year": 365 * 24 * time.Hour,
}

// avroName matches what iceberg-go can name a field of a manifest.
var avroName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// partitioning is a topic's iceberg.partition.by.
type partitioning []settings.PartitionTerm

// partitioningOf takes text that has been checked when it was set. Any other has no terms.
func partitioningOf(text string) partitioning {
	terms, _ := settings.ParsePartitioning(text)
	return terms
}

// spanLength returns the length of the spans of _timestamp that files are partitioned by, or 0.
func (p partitioning) spanLength() time.Duration {
	for _, term := range p {
		if term.Field == timestampColumn && term.IsOfTime() {
			return spanLengths[term.Transform]
		}
	}
	return 0
}

// timeFields lists the values' fields that are taken for times.
func (p partitioning) timeFields() (fields []string) {
	for _, term := range p {
		if term.Field != timestampColumn && term.IsOfTime() {
			fields = append(fields, term.Field)
		}
	}
	return fields
}

// boundTerm is a term whose column the table has.
type boundTerm struct {
	settings.PartitionTerm
	path          string // The column's name, after those of the structs that it is in.
	id            int
	transform     iceberg.Transform
	givesDecimals bool
}

func (b boundTerm) is(field iceberg.PartitionField) bool {
	return field.SourceID() == b.id && field.Transform.Equals(b.transform)
}

// name is that of the partition field. Only an identity may have a column's.
func (b boundTerm) name(schema *iceberg.Schema) string {
	name := strings.ReplaceAll(b.path, ".", "_")
	if !avroName.MatchString(name) {
		name = fmt.Sprint("field_", b.id)
	}
	switch {
	case b.Transform == "identity" && name == b.path:
		return name
	case b.Width > 0:
		name = fmt.Sprintf("%s_%s_%d", name, b.Transform, b.Width)
	default:
		name += "_" + b.Transform
	}
	for !isFreeName(schema.Fields(), name) {
		name += "_"
	}
	return name
}

// bind returns the terms that a schema can be partitioned by, and what is wrong with the first of the others.
func (p partitioning) bind(schema *iceberg.Schema) (bound []boundTerm, problem string, err error) {
	columns, err := ice.SchemaToArrowSchema(schema, nil, false, false)
	if err != nil {
		return nil, "", err
	}
	for _, term := range p {
		transform, err := iceberg.ParseTransform(term.IcebergTransform())
		if err != nil {
			return nil, "", err
		}
		path, _ := decode.ColumnPath(columns.Fields(), term.Field)
		b := boundTerm{PartitionTerm: term, path: strings.Join(path, "."), transform: transform}
		field, found := schema.FindFieldByName(b.path)
		b.id = field.ID
		if reason := b.misfit(field.Type, found, bound); reason == "" {
			_, b.givesDecimals = transform.ResultType(field.Type).(iceberg.DecimalType)
			bound = append(bound, b)
		} else if problem == "" {
			problem = fmt.Sprintf("files are not partitioned by %s, as %s: change iceberg.partition.by", term, reason)
		}
	}
	return bound, problem, nil
}

func (b boundTerm) misfit(kind iceberg.Type, found bool, earlier []boundTerm) string {
	switch kind.(type) {
	case iceberg.NestedType:
		return "that column is a " + kind.Type()
	case iceberg.Float32Type, iceberg.Float64Type: // Engines do not agree on whether NaN and -0 are partitions of their own.
		return "that column is a " + kind.Type()
	}
	if _, isUUID := kind.(iceberg.UUIDType); isUUID { // DuckDB hashes them otherwise, and PyIceberg finds no partition equal to one.
		return "some engines would miss rows in partitions by a UUID"
	}
	if !found {
		return "no record has had that field"
	}
	if !b.transform.CanTransform(kind) {
		return "that column is a " + kind.String()
	}
	_, givesDecimals := b.transform.ResultType(kind).(iceberg.DecimalType)
	if givesDecimals && slices.ContainsFunc(earlier, func(other boundTerm) bool { return other.givesDecimals }) {
		return "only one term may give decimals" // iceberg-go would give two types of a manifest one name.
	}
	return ""
}

func textOf(bound []boundTerm) string {
	var terms []settings.PartitionTerm
	for _, b := range bound {
		terms = append(terms, b.PartitionTerm)
	}
	return settings.FormatPartitioning(terms)
}

// defineRecords describes a topic's new table. Columns for decoded values come with the first rows.
func defineRecords(s settings.Table) (catalog.Definition, error) {
	fields := fixedFields()
	if s.ValueFormat == rawFormat {
		fields = append(fields, rawField())
	}
	schema, err := newSchema(fields)
	if err != nil {
		return catalog.Definition{}, err
	}
	bound, _, err := partitioningOf(s.PartitionBy).bind(schema)
	if err != nil {
		return catalog.Definition{}, err
	}
	var options []iceberg.PartitionOption
	for _, b := range bound {
		options = append(options, iceberg.AddPartitionFieldByName(b.path, b.name(schema), b.transform, schema, nil))
	}
	properties := iceberg.Properties{partitionByKey: textOf(bound)}
	if identity := s.Identity(); identity != "" {
		properties[modeKey] = identity
	}
	spec, err := iceberg.NewPartitionSpecOpts(options...)
	return catalog.Definition{Schema: schema, Spec: &spec, Properties: newProperties(properties)}, err
}

// followPartitioning follows a change of the topic's setting, and applies a term once its column has come. Otherwise the
// table's owner has the last word, and the partition fields that they have added stay.
func (d *draft) followPartitioning(ctx context.Context) error {
	applied := d.now.Properties()[partitionByKey]
	if d.partitioning == nil || applied == settings.FormatPartitioning(*d.partitioning) {
		return nil
	}
	schema := d.now.CurrentSchema()
	wanted, problem, err := d.partitioning.bind(schema)
	d.unpartitioned = problem
	if err != nil || textOf(wanted) == applied {
		return err
	}
	former, _, err := partitioningOf(applied).bind(schema)
	if err != nil {
		return err
	}
	timestamp, _ := schema.FindFieldByName(timestampColumn)
	return d.transact(ctx, func(transaction *ice.Transaction) error {
		update, missing := transaction.UpdateSpec(true), slices.Clone(wanted)
		spec := d.now.PartitionSpec()
		for _, field := range spec.Fields() {
			isField := func(b boundTerm) bool { return b.is(field) }
			missing = slices.DeleteFunc(missing, isField)
			isOurs := field.SourceID() == timestamp.ID || slices.ContainsFunc(former, isField)
			if isOurs && !slices.ContainsFunc(wanted, isField) {
				update.RemoveField(field.Name)
			}
		}
		for _, b := range missing {
			update.AddField(b.path, b.transform, b.name(schema))
		}
		if err := update.Commit(); err != nil {
			return fmt.Errorf("partition %s by %s: %w", d.base.Name, textOf(wanted), err)
		}
		return transaction.SetProperties(iceberg.Properties{partitionByKey: textOf(wanted)})
	})
}
