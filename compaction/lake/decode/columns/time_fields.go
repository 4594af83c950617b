package columns

import (
	"slices"
	"time"

	"github.com/tarnlog/tarn/compaction/lake/decode/tape"
)

// SetTimeFields names, with dots, the fields of JSON whose new columns are for times if their first value is one.
func (t *Table) SetTimeFields(dotted []string) { t.timeFields = dotted }

// timeKind returns the kind of a struct's new member, if it is one of the time fields and has a time or a date.
func (t *Table) timeKind(parent *column, member *tape.Token) (tape.Kind, bool) {
	if len(t.timeFields) == 0 || member.Kind != tape.String {
		return tape.Null, false
	}
	asField, asColumn := string(member.Key), identifier(string(member.Key))
	for c := parent; c != t.root; c = c.parent {
		if c.field == nil { // It lies in a list or a map.
			return tape.Null, false
		}
		asField, asColumn = c.field.source+"."+asField, c.name+"."+asColumn
	}
	if !slices.Contains(t.timeFields, asField) && !slices.Contains(t.timeFields, asColumn) {
		return tape.Null, false
	}
	if _, err := time.Parse(time.RFC3339Nano, string(member.Bytes)); err == nil {
		return tape.TimestampTz, true
	}
	_, err := time.Parse(time.DateOnly, string(member.Bytes))
	return tape.Date, err == nil
}
