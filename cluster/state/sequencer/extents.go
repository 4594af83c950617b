package sequencer

import (
	"iter"
	"slices"
	"sort"

	"github.com/tarnlog/tarn/storage/batch"
)

// pieceExtents is the most that a piece holds.
const pieceExtents = 128

// Extents is a list in offset order, without gaps. It is kept in pieces, and a change makes a new list
// that shares the others with the old one. So a swap copies little, however much a partition retains.
type Extents struct {
	head []Extent   // What is left of a piece that has been cut. It may be empty.
	body [][]Extent // None is empty.
	tail []Extent   // Empty only if the list is.
}

// Append returns the list with one more extent. As with a slice, only the newest list may be given more.
func (l Extents) Append(e Extent) Extents {
	if len(l.tail) == pieceExtents {
		l.body, l.tail = append(l.body, l.tail), nil
	}
	l.tail = append(l.tail, e)
	return l
}

// All visits the extents in order.
func (l Extents) All() iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		for i := range l.pieces() {
			for _, e := range l.piece(i) {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// Backward visits the extents from the last to the first.
func (l Extents) Backward() iter.Seq[Extent] {
	return func(yield func(Extent) bool) {
		for i := l.pieces() - 1; i >= 0; i-- {
			for _, e := range slices.Backward(l.piece(i)) {
				if !yield(e) {
					return
				}
			}
		}
	}
}

func (l Extents) pieces() int { return len(l.body) + 2 }

func (l Extents) piece(i int) []Extent {
	switch i {
	case 0:
		return l.head
	case len(l.body) + 1:
		return l.tail
	}
	return l.body[i-1]
}

// Len counts the extents.
func (l Extents) Len() (count int) {
	for i := range l.pieces() {
		count += len(l.piece(i))
	}
	return count
}

// First returns the first extent, if there is one.
func (l Extents) First() (Extent, bool) {
	for e := range l.All() {
		return e, true
	}
	return Extent{}, false
}

func (l Extents) last() Extent { return l.tail[len(l.tail)-1] }

// From returns the extent that holds offset, and all that follow it.
func (l Extents) From(offset batch.Offset) Extents {
	if l.head = l.head[firstPast(l.head, offset):]; len(l.head) > 0 {
		return l
	}
	if i := firstPiecePast(l.body, offset); i < len(l.body) {
		return Extents{head: l.body[i][firstPast(l.body[i], offset):], body: l.body[i+1:], tail: l.tail}
	}
	return Extents{tail: l.tail[firstPast(l.tail, offset):]}
}

// Take returns the first so many extents, which must not be changed. It copies them only if it has to.
func (l Extents) Take(count int) []Extent {
	var taken []Extent
	for i := 0; i < l.pieces() && len(taken) < count; i++ {
		piece := l.piece(i)
		if taken == nil && len(piece) >= count {
			return piece[:count:count]
		} else if len(piece) > 0 {
			taken = append(slices.Grow(taken, count-len(taken)), piece[:min(len(piece), count-len(taken))]...)
		}
	}
	return taken
}

// Between copies the extents that end after one offset, and no later than another.
func (l Extents) Between(after, upTo batch.Offset) (extents []Extent) {
	for e := range l.From(after).All() {
		if e.End > upTo {
			break
		}
		extents = append(extents, e)
	}
	return extents
}

// replace puts an extent in the place of those that Between(after, with.End) finds, at least one.
func (l Extents) replace(after batch.Offset, with Extent) Extents {
	pieces := l.newSpine()
	first, last := firstPiecePast(pieces, after), firstPiecePast(pieces, with.End-1)
	before, behind := pieces[first][:firstPast(pieces[first], after)], pieces[last][firstPast(pieces[last], with.End):]
	var neighbour []Extent // A piece with room takes the new one in, or swaps would leave many small pieces.
	if first > 0 && len(pieces[first-1]) < pieceExtents {
		first--
		neighbour = pieces[first]
	}
	var remade [][]Extent
	for piece := range slices.Chunk(slices.Concat(neighbour, before, []Extent{with}, behind), pieceExtents) {
		remade = append(remade, slices.Clone(piece))
	}
	return listOf(slices.Replace(pieces, first, last+1, remade...))
}

// detached lets go of the pieces that From has passed over.
func (l Extents) detached() Extents { return listOf(l.newSpine()) }

func (l Extents) newSpine() [][]Extent {
	return slices.DeleteFunc(slices.Concat([][]Extent{l.head}, l.body, [][]Extent{l.tail}), func(piece []Extent) bool { return len(piece) == 0 })
}

func listOf(pieces [][]Extent) Extents {
	if len(pieces) == 0 {
		return Extents{}
	}
	return Extents{body: pieces[:len(pieces)-1], tail: pieces[len(pieces)-1]}
}

func firstPast(extents []Extent, offset batch.Offset) int {
	return sort.Search(len(extents), func(i int) bool { return extents[i].End > offset })
}

func firstPiecePast(pieces [][]Extent, offset batch.Offset) int {
	return sort.Search(len(pieces), func(i int) bool { return pieces[i][len(pieces[i])-1].End > offset })
}
