package catalog

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	ice "github.com/apache/iceberg-go/table"

	"github.com/tarnlog/tarn/compaction/lake/decode/columns"
)

// RetiredKey is the table property that lists the retired fields.
const RetiredKey = "tarn.retired"

// Retired is a field whose values a widening has moved to another field. Queries do not find values
// that a file has in it afterwards.
type Retired struct {
	// Field is as the schema had it.
	Field iceberg.NestedField `json:"field"`
	// Into is the id of the field that has its values now. The two lie in the same struct.
	Into int `json:"into"`
	// LastID is the table's last field id before the widening. A file with a higher one was written after it.
	LastID int `json:"last-id"`
	// Sequence is the table's sequence number after the widening.
	Sequence int64 `json:"sequence"`
}

// RetiredFields returns the retired fields of a table, oldest first. It leaves out a field that the
// table's owner has taken back into use, or whose successor the owner has dropped.
func RetiredFields(table ice.Metadata) (retired []Retired, err error) {
	text, found := table.Properties()[RetiredKey]
	if !found {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(text), &retired); err != nil {
		return nil, fmt.Errorf("the table's property %s cannot be read: %w", RetiredKey, err)
	}
	schema := table.CurrentSchema()
	return slices.DeleteFunc(retired, func(r Retired) bool {
		_, succeeded := schema.FindFieldByID(r.Into)
		field, kept := schema.FindFieldByID(r.Field.ID)
		return !succeeded || kept && columns.OriginOf(field.Name, field.Doc).Role != columns.Emptied
	}), nil
}

// leafID returns the id that statistics have for a field of numbers, which may be in lists and maps.
func leafID(field iceberg.NestedField) int {
	switch t := field.Type.(type) {
	case *iceberg.ListType:
		return leafID(t.ElementField())
	case *iceberg.MapType:
		return leafID(t.ValueField())
	}
	return field.ID
}
