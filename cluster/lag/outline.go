package lag

import (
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
}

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

// OutlineLog outlines a classic partition.
func OutlineLog(log *locallog.Log) Outline {
	outline := Outline{Start: log.Start(), End: log.HighWatermark()}
	for s := range log.Segments() {
		outline.Units = append(outline.Units, Unit{Base: s.Base, End: s.End, Bytes: s.Bytes, FirstMs: s.FirstMs, LatestMs: s.LatestMs})
	}
	return outline
}

// OutlineIndex outlines a diskless partition.
func OutlineIndex(index sequencer.Index) Outline {
	outline := Outline{Start: index.Start, End: index.End, Units: make([]Unit, 0, index.Extents.Len())}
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
