package table

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	values "github.com/tarnlog/tarn/compaction/lake/decode/columns"
)

// maxDisplaced is how many fields an outcome names. The cluster's metadata has them.
const maxDisplaced = 10

// displacedFields names the fields whose columns got a number, as their names were ambiguous or taken.
func displacedFields(schema *iceberg.Schema) (lines []string) {
	count := 0
	eachStruct(schema.Fields(), nil, func(path []string, fields []iceberg.NestedField) {
		for _, field := range fields {
			origin := values.OriginOf(field.Name, field.Doc)
			if !origin.IsDisplaced(field.Name) {
				continue
			}
			count++
			if count <= maxDisplaced {
				column := strings.Join(append(slices.Clone(path), field.Name), ".")
				lines = append(lines, fmt.Sprintf("field %.100q is column %.200s", origin.Field, column))
			}
		}
	})
	if count > maxDisplaced {
		lines = append(lines, fmt.Sprintf("%d more: see the columns' comments", count-maxDisplaced))
	}
	return lines
}
