package columns

import (
	"strconv"
	"strings"
)

const (
	restName = "_rest"

	// A column's comment says where its values come from, unless its name does. Comments are all
	// that is remembered of a table besides its types, so their wording is a stored format.
	docSource  = "From field "
	docJSON    = ", as JSON text"
	docSpill   = ", as JSON text, where no other column fits"
	docRest    = "Fields without a column, as JSON text"
	docKeyData = "The record's key"
	docEmptied = "Always null: its values were moved to the column of field "
)

// Role is what a column of a struct is for.
type Role int

// The roles.
const (
	Values  Role = iota // A field's values.
	Text                // A field's values, as JSON text.
	Rest                // The map of values that no column holds.
	Spill               // In tables of format 1: as JSON text, what the field's other columns did not hold.
	Emptied             // Once a field's second column of numbers. It stays for the queries that name it.
)

// Origin is what a column's name and comment say of it.
type Origin struct {
	Field string
	Role  Role
}

// OriginOf reads a column's name and comment.
func OriginOf(name, comment string) Origin {
	if comment == docRest {
		return Origin{Role: Rest}
	}
	if comment == docKeyData {
		return Origin{Field: keyField}
	}
	if comment == docKeyData+docJSON {
		return Origin{Field: keyField, Role: Text}
	}
	if strings.HasPrefix(comment, docEmptied) {
		return Origin{Role: Emptied}
	}
	said, found := strings.CutPrefix(comment, docSource)
	quoted, err := strconv.QuotedPrefix(said)
	if !found || err != nil {
		return Origin{Field: name}
	}
	source, _ := strconv.Unquote(quoted) // QuotedPrefix has checked it.
	switch said[len(quoted):] {
	case docJSON:
		return Origin{Field: source, Role: Text}
	case docSpill:
		return Origin{Field: source, Role: Spill}
	}
	return Origin{Field: source}
}

// Comment is the inverse of OriginOf.
func (o Origin) Comment() string {
	quoted := strconv.Quote(o.Field)
	from := docSource + quoted
	if o.Field == keyField {
		from = docKeyData
	}
	switch o.Role {
	case Text:
		return from + docJSON
	case Rest:
		return docRest
	case Spill:
		return docSource + quoted + docSpill
	case Emptied:
		return docEmptied + quoted
	}
	return from
}

// IsText reports whether the column's strings are JSON text.
func (o Origin) IsText() bool { return o.Role == Text || o.Role == Rest || o.Role == Spill }

// IsDisplaced reports whether a field's column has another name than the one that it would have alone.
func (o Origin) IsDisplaced(name string) bool {
	if o.Field == keyField {
		return name != KeyColumn
	}
	return (o.Role == Values || o.Role == Text) && name != o.Field && name != identifier(o.Field)
}
