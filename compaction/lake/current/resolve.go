package current

import (
	"cmp"
	"slices"
)

// Op is what a change does.
type Op uint8

// The operations.
const (
	Put       Op = iota // Adds a row, in place of the identity's last.
	Delete              // Deletes the identity's row.
	Truncate            // Deletes every row.
	Tombstone           // Deletes the identity's row if that came from the same partition. Its Version means nothing.
)

// Change is what one record does.
type Change struct {
	Key Key
	Origin
	Op Op
	// Row numbers a Put among those of its batch.
	Row int32
	// Offset and TimestampMs are the record's.
	Offset, TimestampMs int64
	// Move, unless it is 0, pairs the Delete of a row's old primary key with the Put of its new one.
	Move uint64
	// Unavailable names the fields that a Put leaves as they were. If there are any, Fields names all that its record has.
	Unavailable, Fields []string
}

// Outcome is what a batch of changes does to a table.
type Outcome struct {
	// Rows has the rows of the batch that stay, in order.
	Rows []Row
	// Replaced has the stored rows that go, besides those that Truncations delete.
	Replaced []Place
	// Deleted has the identities that are left without a row, and the records that deleted them.
	Deleted []Entry
	// Truncations each delete the stored rows whose origins they replace.
	Truncations []Origin
	// Truncated is the truncation that later records are measured against, if there has been one.
	Truncated *Origin
}

// Row is a row of the batch, and the earlier rows that it takes its unavailable values from.
type Row struct {
	Number int32
	// History is empty if the row has all its values. Otherwise it ends with the row's own Put, and each Put in it
	// replaced the one before. The first replaced the row at Stored, if it needs that and there was one.
	History []*Change
	Stored  Place
}

// holder is the row that an identity has at some point: a Put of the batch, a stored row, or neither.
type holder struct {
	put    *Change
	stored Place
}

// standing is how one identity stands while a batch is applied.
type standing struct {
	holder
	// origin is that of the last change which took effect, if known says that there is one.
	origin Origin
	known  bool
	// was is the stored row from before the batch, and changed says that the batch has put or deleted the identity.
	was     Place
	changed bool
}

type resolver struct {
	Outcome
	keys      []Key
	standings []standing
	// before has the row that each Put with unavailable values replaced, and moved the row that each moving Delete did.
	before map[*Change]holder
	moved  map[uint64]holder
}

// Resolve applies changes, of which each partition's are in order, to what find says of their keys. truncated is from the
// last Outcome.
func Resolve(changes []Change, truncated *Origin, find func([]Key) ([]Entry, error)) (Outcome, error) {
	r := &resolver{Outcome: Outcome{Truncated: truncated}, before: map[*Change]holder{}, moved: map[uint64]holder{}}
	numbers, known := make([]int32, len(changes)), make(map[Key]int32, len(changes))
	for i, c := range changes {
		number, seen := known[c.Key]
		if !seen {
			number = int32(len(r.keys))
			known[c.Key] = number
			r.keys = append(r.keys, c.Key)
		}
		numbers[i] = number
	}
	entries, err := find(r.keys)
	if err != nil {
		return Outcome{}, err
	}
	r.standings = make([]standing, len(entries))
	for i, e := range entries {
		r.standings[i] = standing{origin: e.Origin, known: e.File != 0}
		if e.IsRow() {
			r.standings[i].stored, r.standings[i].was = e.Place, e.Place
		}
	}
	for _, i := range interleave(changes) {
		r.apply(&changes[i], &r.standings[numbers[i]])
	}
	r.conclude()
	return r.Outcome, nil
}

// interleave returns the changes' indexes in the order of their versions, but for keeping each partition's in its own.
func interleave(changes []Change) []int32 {
	order, turns, latest := make([]int32, len(changes)), make([]int64, len(changes)), map[int32]int64{}
	for i, c := range changes {
		turn, seen := latest[c.Partition]
		if !seen || c.Version > turn {
			turn = c.Version
			latest[c.Partition] = turn
		}
		order[i], turns[i] = int32(i), turn
	}
	slices.SortFunc(order, func(a, b int32) int {
		return cmp.Or(cmp.Compare(turns[a], turns[b]), cmp.Compare(changes[a].Partition, changes[b].Partition), cmp.Compare(a, b))
	})
	return order
}

func (r *resolver) apply(c *Change, s *standing) {
	if c.Op == Tombstone {
		if s.holder != (holder{}) && (s.origin.Partition == c.Partition || s.origin.Partition == EarlierTopic) {
			s.holder, s.origin.Partition, s.changed = holder{}, c.Partition, true
		}
		return
	}
	if r.Truncated != nil && !c.Replaces(*r.Truncated) {
		return
	}
	if c.Op == Truncate {
		r.truncate(c.Origin)
		return
	}
	if s.known && !c.Replaces(s.origin) {
		return
	}
	previous := s.holder
	s.holder, s.origin, s.known, s.changed = holder{}, c.Origin, true, true
	if c.Op == Put {
		s.put = c
	}
	if len(c.Unavailable) > 0 {
		r.before[c] = previous
	}
	if c.Op == Delete && c.Move != 0 && r.moved[c.Move] == (holder{}) { // A repeat of it finds no row.
		r.moved[c.Move] = previous
	}
}

func (r *resolver) truncate(by Origin) {
	r.Truncations, r.Truncated = append(r.Truncations, by), &by
	for i := range r.standings {
		if s := &r.standings[i]; s.known && by.Replaces(s.origin) {
			s.holder, s.known = holder{}, false
		}
	}
}

func (r *resolver) conclude() {
	for i, s := range r.standings {
		if s.was.IsRow() && s.stored != s.was {
			r.Replaced = append(r.Replaced, s.was)
		}
		switch {
		case s.put != nil:
			r.Rows = append(r.Rows, r.complete(s.put))
		case s.changed && s.known:
			r.Deleted = append(r.Deleted, Entry{Key: r.keys[i], Origin: s.origin})
		}
	}
	slices.SortFunc(r.Rows, func(a, b Row) int { return cmp.Compare(a.Number, b.Number) })
}

// complete goes back through a row's predecessors, as far as one that has no unavailable value.
func (r *resolver) complete(put *Change) Row {
	row := Row{Number: put.Row}
	if len(put.Unavailable) == 0 {
		return row
	}
	// Pairs of moves that were made up could lead in a circle, so the steps are counted.
	for put != nil && len(row.History) <= len(r.before) {
		row.History = append(row.History, put)
		if len(put.Unavailable) == 0 {
			break
		}
		from := r.predecessorOf(put)
		put, row.Stored = from.put, from.stored
	}
	slices.Reverse(row.History)
	return row
}

// predecessorOf prefers the row of the Put's own identity. A key that a row moves to has one only if the move is a repeat,
// and the old key may belong to another row by then.
func (r *resolver) predecessorOf(put *Change) holder {
	if own := r.before[put]; own != (holder{}) {
		return own
	}
	return r.moved[put.Move]
}
