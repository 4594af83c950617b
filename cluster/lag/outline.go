package lag

import (
	"math"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/packed"
)

// Outline is what a partition knows of its log without reading it, and what it was asked to look up.
// Brokers send it to each other, so never reuse a key.
type Outline struct {
	Start batch.Offset `cbor:"1,keyasint,omitempty"`
	End   batch.Offset `cbor:"2,keyasint,omitempty"`
	Units []Unit       `cbor:"3,keyasint,omitempty"` // In order.
	Marks []Mark       `cbor:"4,keyasint,omitempty"`
	Notes Notes        `cbor:"5,keyasint,omitzero"`
	// BodyEnd says which rule of retention applies. The units that begin before it go batch by batch, as a body's
	// do, and the others are segments, which go whole. It is 0 in what a leader sends.
	BodyEnd batch.Offset `cbor:"-"`
}

// inBody reports whether a unit goes batch by batch.
func (o *Outline) inBody(unit int) bool { return o.Units[unit].Base < o.BodyEnd }

// Unit is a segment, a batch in the WAL or a row group.
type Unit struct {
	_         struct{} `cbor:",toarray"`
	Base, End batch.Offset
	Bytes     int64
	// FirstMs is the latest timestamp of its first batch, and LatestMs that of any.
	FirstMs, LatestMs int64
	// Divisible says that it is a row group, of which retention can delete a part.
	Divisible bool
}

// Mark has the latest timestamp of the batch at an offset.
type Mark struct {
	_      struct{} `cbor:",toarray"`
	Offset batch.Offset
	Ms     int64
	// SkipTo, unless 0, says that there is no record for a consumer from Offset up to there.
	SkipTo batch.Offset
}

// MarkOf makes the mark of an offset from the header of the first batch that ends after it, and where.
func MarkOf(offset batch.Offset, header batch.Batch, end batch.Offset) Mark {
	mark := Mark{Offset: offset, Ms: header.MaxTimestamp()}
	if header.Control() || header.Count() == 0 {
		mark.SkipTo = end
	}
	return mark
}

// OutlineLog outlines a classic partition's log.
func OutlineLog(log *locallog.Log) Outline {
	outline := Outline{Start: log.Start(), End: log.HighWatermark()}
	for s := range log.Segments() {
		outline.Units = append(outline.Units, Unit{Base: s.Base, End: s.End, Bytes: s.Bytes, FirstMs: s.FirstMs, LatestMs: s.LatestMs})
	}
	return outline
}

// OutlineIndex outlines a body, which is all of a diskless partition.
func OutlineIndex(index sequencer.Index) Outline {
	outline := Outline{Start: index.Start, End: index.End, BodyEnd: index.End, Units: make([]Unit, 0, index.Extents.Len())}
	for e := range index.Extents.All() {
		if e.Object.Packed() && e.Length == packed.EmptySpanBytes {
			continue
		}
		outline.Units = append(outline.Units, Unit{
			Base: e.Base, End: e.End, Bytes: int64(e.Length), FirstMs: e.FirstTimestamp, LatestMs: e.MaxTimestamp, Divisible: e.Object.Packed(),
		})
	}
	if index.StartTimestamp != 0 {
		outline.Marks = []Mark{{Offset: index.Start, Ms: index.StartTimestamp}}
	}
	return outline
}

// OutlineTiers outlines an offloaded partition: its body, and then the part of its leader's log that the body lacks.
// The log's outline should have a mark at the body's end. While the leader is uploading, that tail will be in the
// body before retention comes to it, and so goes by the body's rule too.
func OutlineTiers(index sequencer.Index, log Outline, uploading bool) Outline {
	if log.Start > index.Start { // The leader has heard of a deletion sooner.
		index.Start, index.StartTimestamp = log.Start, 0
		index.Extents = index.Extents.From(log.Start)
	}
	outline := OutlineIndex(index)
	outline.Start, outline.End, outline.Notes = log.Start, max(log.End, index.End), log.Notes
	if uploading {
		outline.BodyEnd = math.MaxInt64
	}
	for _, segment := range log.Units {
		if segment.End <= index.End {
			continue
		}
		if segment.Base < index.End {
			segment = segment.from(index.End, log.Marks)
		}
		segment.Divisible = uploading
		outline.Units = append(outline.Units, segment)
	}
	return outline
}

// from returns the rest of a segment. Its size is estimated, and its first timestamp is that of the first mark in it.
func (u Unit) from(base batch.Offset, marks []Mark) Unit {
	rest := u
	rest.Base, rest.FirstMs = base, u.LatestMs
	rest.Bytes = int64(float64(u.Bytes) * float64(u.End-base) / float64(u.End-u.Base))
	nearest := u.End
	for _, mark := range marks {
		if base <= mark.Offset && mark.Offset < nearest && mark.Ms >= 0 {
			nearest, rest.FirstMs = mark.Offset, mark.Ms
		}
	}
	return rest
}
