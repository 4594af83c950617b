package columns

import (
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// ColumnOf returns the present name of a top-level field's column.
func (t *Table) ColumnOf(field string) (column string, ok bool) {
	f := t.root.members.fields[field]
	if source, isRenamed := t.aliases[field]; f == nil && isRenamed {
		f = t.root.members.fields[source]
	}
	if f == nil {
		return "", false
	}
	return f.column.name, true
}

// Path returns the names of the columns that lead, through structs, to a dotted name. Each part is a field as
// the records name it, or else a column's name. A field that has a dot in its own name comes first.
func Path(fields []arrow.Field, dotted string) (path []string, ok bool) {
	if whole, ok := fieldNamed(fields, dotted); ok {
		return []string{whole.Name}, true
	}
	for end := strings.LastIndexByte(dotted, '.'); end >= 0; end = strings.LastIndexByte(dotted[:end], '.') {
		outer, ok := fieldNamed(fields, dotted[:end])
		inner, isStruct := outer.Type.(*arrow.StructType)
		if !ok || !isStruct {
			continue
		}
		if rest, ok := Path(inner.Fields(), dotted[end+1:]); ok {
			return append([]string{outer.Name}, rest...), true
		}
	}
	return nil, false
}

func fieldNamed(fields []arrow.Field, name string) (arrow.Field, bool) {
	for _, f := range fields {
		comment, _ := f.Metadata.GetValue(docKey)
		origin := OriginOf(f.Name, comment)
		if origin.Field == name && (origin.Role == Values || origin.Role == Text) {
			return f, true
		}
	}
	for _, f := range fields {
		if f.Name == name {
			return f, true
		}
	}
	return arrow.Field{}, false
}
