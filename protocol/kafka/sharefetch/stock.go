package sharefetch

import (
	"cmp"
	"fmt"
	"net"
	"slices"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// maxOfferedBatches bounds what one offer says.
const maxOfferedBatches = 4096

// stock is some loaded records, and where each batch lies in them that has something to deliver.
type stock struct {
	records msg.Records
	offsets delivery.Range   // All that was read, from the offset that was asked for.
	batches []delivery.Range // Markers and aborted batches are left out.
	places  []extent         // Of each of the batches.
}

// extent is the bytes from one position up to another.
type extent struct{ from, to int }

// takeStock goes through the batches that were read from an offset.
func takeStock(records msg.Records, from batch.Offset) (*stock, error) {
	s := &stock{records: records, offsets: delivery.Range{First: from, End: from}}
	aborts := newAborts(records.Aborted())
	t := tape{pieces: records.AppendTo(nil)}
	for len(s.batches) < maxOfferedBatches {
		b := batch.Batch(t.peek(batch.HeaderBytes))
		if len(b) == 0 {
			break
		}
		if len(b) < batch.HeaderBytes || !b.Plausible() {
			return nil, fmt.Errorf("the batch after offset %d has no valid header", s.offsets.End)
		}
		if b.Control() {
			b = t.peek(b.Size())
		}
		place := extent{from: t.position, to: t.position + b.Size()}
		if aborted := aborts.cover(b); !aborted && !b.Control() && b.Count() > 0 {
			s.batches = append(s.batches, delivery.Range{First: b.BaseOffset(), End: b.EndOffset()})
			s.places = append(s.places, place)
		}
		s.offsets.End = max(s.offsets.End, b.EndOffset())
		t.advance(place.to, nil)
	}
	return s, nil
}

// meanSizes returns the bytes of a record and of a batch, or zeros if there is none.
func (s *stock) meanSizes() (recordBytes, batchBytes int) {
	bytes, count := 0, 0
	for i, place := range s.places {
		bytes += place.to - place.from
		count += int(s.batches[i].End - s.batches[i].First)
	}
	if count == 0 {
		return 0, 0
	}
	return bytes/count + 1, bytes / len(s.places)
}

// portion returns the batches in which some spans lie. Releasing it releases the stock.
func (s *stock) portion(spans []delivery.Span) *portion {
	p := &portion{Records: s.records}
	var chosen []extent
	for i, offsets := range s.batches {
		for len(spans) > 0 && spans[0].Range.End <= offsets.First {
			spans = spans[1:]
		}
		if len(spans) == 0 || spans[0].Range.First >= offsets.End {
			continue
		}
		if last := len(chosen) - 1; last >= 0 && chosen[last].to == s.places[i].from {
			chosen[last].to = s.places[i].to
		} else {
			chosen = append(chosen, s.places[i])
		}
	}
	t := tape{pieces: s.records.AppendTo(nil)}
	for _, place := range chosen {
		t.advance(place.from, nil)
		t.advance(place.to, &p.pieces)
		p.size += place.to - place.from
	}
	return p
}

// portion is the part of some loaded records that is sent. It is always sent from memory.
type portion struct {
	msg.Records
	pieces  net.Buffers
	size    int
	earlier *portion // Nil unless the first pieces come from another read.
}

// after puts the pieces of an earlier portion, which may be nil, in front. Releasing the result releases both.
func (p *portion) after(earlier *portion) *portion {
	if earlier == nil {
		return p
	}
	return &portion{Records: p.Records, pieces: slices.Concat(earlier.pieces, p.pieces), size: earlier.size + p.size, earlier: earlier}
}

func (p *portion) Release() {
	p.Records.Release()
	if p.earlier != nil {
		p.earlier.Release()
	}
}

func (p *portion) Size() int { return p.size }

func (p *portion) AppendTo(pieces net.Buffers) net.Buffers { return append(pieces, p.pieces...) }

// tape reads bytes that lie in several pieces, without joining those.
type tape struct {
	pieces   net.Buffers // What is left.
	position int
}

// peek returns the next bytes, or as many as are left.
func (t *tape) peek(count int) (bytes []byte) {
	if len(t.pieces) > 0 && len(t.pieces[0]) >= count {
		return t.pieces[0][:count]
	}
	for i := 0; i < len(t.pieces) && len(bytes) < count; i++ {
		bytes = append(bytes, t.pieces[i][:min(len(t.pieces[i]), count-len(bytes))]...)
	}
	return bytes
}

// advance moves on to a position. Unless passed is nil, it appends to that what it passes.
func (t *tape) advance(position int, passed *net.Buffers) {
	for t.position < position && len(t.pieces) > 0 {
		count := min(position-t.position, len(t.pieces[0]))
		if passed != nil {
			*passed = append(*passed, t.pieces[0][:count])
		}
		t.position += count
		t.pieces[0] = t.pieces[0][count:]
		if len(t.pieces[0]) == 0 {
			t.pieces = t.pieces[1:]
		}
	}
}

// aborts tells aborted batches from others, as a consumer does for itself outside a share group.
type aborts struct {
	ahead []producer.Transaction // In order of their first offsets.
	open  map[int64]bool         // By producer.
}

func newAborts(aborted []producer.Transaction) aborts {
	byFirst := func(a, b producer.Transaction) int { return cmp.Compare(a.First, b.First) }
	return aborts{ahead: slices.SortedFunc(slices.Values(aborted), byFirst), open: map[int64]bool{}}
}

// cover reports whether a batch was aborted. It must be shown every batch in order, and the whole of a marker.
func (a *aborts) cover(b batch.Batch) bool {
	for len(a.ahead) > 0 && a.ahead[0].First <= b.LastOffset() {
		a.open[a.ahead[0].ProducerID] = true
		a.ahead = a.ahead[1:]
	}
	if marker, isMarker := b.Marker(); isMarker && !marker.Commit {
		delete(a.open, b.ProducerID())
	}
	return b.Transactional() && a.open[b.ProducerID()]
}
