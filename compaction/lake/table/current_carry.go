package table

import (
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/tarnlog/tarn/compaction/lake/current"
	values "github.com/tarnlog/tarn/compaction/lake/decode/columns"
)

// cell is a row of some batch. The zero cell is a row of nulls.
type cell struct {
	rows arrow.RecordBatch
	row  int
	// index counts through a commit's own rows, and then through the stored ones that were fetched.
	index int32
}

// valuesIn returns one of the batch's columns, or nil if the row has no value in it.
func (c cell) valuesIn(column string) arrow.Array {
	if c.rows == nil {
		return nil
	}
	found, has := columnOf[arrow.Array](c.rows, column)
	if !has || found.IsNull(c.row) {
		return nil
	}
	return found
}

// version is a row at one point of its history. The zero version is no row.
type version struct {
	own cell
	// borrowed has the columns whose values lie in earlier rows.
	borrowed map[string]cell
	rest     rest
	// missing counts the unavailable values that the version before did not have.
	missing int
}

func (v version) cellOf(column string) cell {
	if from, isBorrowed := v.borrowed[column]; isBorrowed {
		return from
	}
	return v.own
}

// carrier works out what a row with unavailable values takes from the row that it replaces.
//
// Debezium sends a null as a null, so an unavailable value that the earlier row lacks may be there under another name.
// Which, nobody can tell: a renamed column makes the same events as one that was dropped while another was added. So
// nothing is moved on a guess. The row keeps whatever may be the value, until the field gets one.
type carrier struct {
	table *values.Table
	large []values.Large
}

func newCarrier(table *values.Table) *carrier {
	return &carrier{table: table, large: table.LargeColumns()}
}

func (c *carrier) versionAt(own cell) version {
	v := version{own: own}
	if column, isMap := own.valuesIn(c.table.RestColumn()).(*array.Map); isMap {
		v.rest = restIn(column, own.row)
	}
	return v
}

// follow returns the version that a Put, whose row is at own, makes of the one before.
func (c *carrier) follow(before version, put *current.Change, own cell) version {
	s := succession{carrier: c, before: before, put: put, after: c.versionAt(own)}
	if len(put.Unavailable) == 0 {
		return s.after
	}
	s.after.borrowed = map[string]cell{}
	if s.after.rest == nil {
		s.after.rest = rest{}
	}
	s.readMarks()
	var missing []string
	for _, field := range put.Unavailable {
		if !s.copyValue(field) {
			missing = append(missing, field)
		}
	}
	if len(missing) == 0 {
		return s.after
	}
	places := s.keepCandidates(missing)
	for _, field := range missing {
		s.after.rest.mark(field, places)
	}
	s.after.missing = len(missing)
	return s.after
}

// succession is one step of a row's history.
type succession struct {
	*carrier
	before, after version
	put           *current.Change
	// held has the places where the earlier version keeps something for a field that the record still has. What lies
	// there is not the value of a field which has since been given that name.
	held map[string]bool
}

func (s *succession) readMarks() {
	if len(s.before.rest) == 0 {
		return
	}
	s.held = map[string]bool{}
	for _, field := range s.put.Fields {
		places, _ := s.before.rest.places(field)
		for _, place := range places {
			s.held[place] = true
		}
	}
}

// copyValue reports whether the earlier version has a field's value. It may be in the column, in _rest, or partly in each.
func (s *succession) copyValue(field string) (found bool) {
	if s.held[field] {
		return false
	}
	if column, has := s.table.ColumnOf(field); has && s.before.cellOf(column).valuesIn(column) != nil {
		s.after.borrowed[column] = s.before.cellOf(column)
		found = true
	}
	if text, has := s.before.rest.value(field); has {
		s.after.rest[field] = text
		found = true
	}
	return found
}

// keepCandidates keeps the earlier version's values that may be those of some missing fields, and returns their places.
// The value of a field that the record no longer has stays where it is. One that the record replaces is set aside, since
// its name may have passed to another column: but only when a field first goes missing, so a row does not go on growing.
func (s *succession) keepCandidates(missing []string) (places []string) {
	isNew := slices.ContainsFunc(missing, func(field string) bool {
		_, isMarked := s.before.rest.places(field)
		return !isMarked
	})
	fields, columns := map[string]bool{}, map[string]bool{}
	for _, field := range s.put.Fields {
		column, _ := s.table.ColumnOf(field)
		fields[field], columns[column] = true, true
	}
	var replaced [][2]string // A field and its text.
	for _, field := range slices.Sorted(maps.Keys(s.before.rest)) {
		text, isValue := s.before.rest.value(field)
		now, isTaken := s.after.rest[field]
		switch {
		case !isValue || now == text:
		case !fields[field] && !isTaken:
			s.after.rest[field] = text
			places = append(places, field)
		case isNew || s.held[field]:
			replaced = append(replaced, [2]string{field, text})
		}
	}
	for _, large := range s.large {
		from := s.before.cellOf(large.Column)
		_, isCopied := s.after.borrowed[large.Column]
		switch was := from.valuesIn(large.Column); {
		case was == nil || isCopied:
		case !columns[large.Column]:
			s.after.borrowed[large.Column] = from
			places = append(places, large.Field)
		case (isNew || s.held[large.Field]) && !s.repeats(large.Column, was, from.row):
			replaced = append(replaced, [2]string{large.Field, large.Text(was, from.row)})
		case s.held[large.Field]: // The record may replace it later.
			places = append(places, large.Field)
		}
	}
	for _, value := range replaced {
		places = append(places, s.after.rest.setAside(value[0], value[1]))
	}
	return places
}

// repeats reports whether the record has the same value in a column as an earlier row.
func (s *succession) repeats(column string, was arrow.Array, row int) bool {
	now, at := s.after.own.valuesIn(column), int64(s.after.own.row)
	return now != nil && array.SliceEqual(was, int64(row), int64(row)+1, now, at, at+1)
}
