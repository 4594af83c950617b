package sequencer

import (
	"slices"
	"sort"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// Marker is the stored form of a batch.Marker, without its serial.
type Marker struct {
	ProducerID       int64 `cbor:"1,keyasint,omitempty"`
	ProducerEpoch    int16 `cbor:"2,keyasint,omitempty"`
	Commit           bool  `cbor:"3,keyasint,omitempty"`
	CoordinatorEpoch int32 `cbor:"4,keyasint,omitempty"`
}

// Serial is the stored form of the rest of a batch.Marker, which a diskless partition does not keep.
type Serial struct {
	Serial      int64 `cbor:"1,keyasint,omitempty"`
	Coordinator int32 `cbor:"2,keyasint,omitempty"`
}

// MarkerOf returns the stored forms of a marker.
func MarkerOf(m batch.Marker) (Marker, Serial) {
	stored := Marker{ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, Commit: m.Commit, CoordinatorEpoch: m.CoordinatorEpoch}
	return stored, Serial{Serial: m.Serial, Coordinator: m.Coordinator}
}

// With inverts MarkerOf.
func (m Marker) With(serial Serial) batch.Marker {
	return batch.Marker{
		ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, Commit: m.Commit, CoordinatorEpoch: m.CoordinatorEpoch,
		Serial: serial.Serial, Coordinator: serial.Coordinator,
	}
}

// HeldMarker is a marker that no object holds yet.
type HeldMarker struct {
	_      struct{} `cbor:",toarray"`
	Marker Marker
	Added  uint64 // The raft index that wrote it.
}

// Aborted is the stored form of an aborted producer.Transaction.
type Aborted struct {
	ProducerID int64        `cbor:"1,keyasint,omitempty"`
	First      batch.Offset `cbor:"2,keyasint,omitempty"`
	Last       batch.Offset `cbor:"3,keyasint,omitempty"`
	Stable     batch.Offset `cbor:"4,keyasint,omitempty"`
}

// Mark ends a transaction in some partitions. Its result is an []error with an entry for each.
// In a deleted topic that is kept for its table, it does nothing unless the transaction is open there. In a mirrored
// topic it does nothing, as no transaction of this cluster has written there.
type Mark struct {
	Marker     Marker                 `cbor:"1,keyasint"`
	Bumped     bool                   `cbor:"2,keyasint,omitempty"` // As in producer.Terms.
	TimeMs     int64                  `cbor:"3,keyasint"`
	Partitions []metadata.PartitionID `cbor:"4,keyasint"`
	Serial     Serial                 `cbor:"5,keyasint,omitzero"`
}

// Needs is format 2 for a marker that has a serial.
func (m *Mark) Needs() metadata.Format {
	if m.Serial != (Serial{}) {
		return metadata.Format2
	}
	return metadata.Format1
}

func (m *Mark) applyTo(s *Sequencer, image *metadata.Image) (_ any, moved []metadata.PartitionID, _ error) {
	s.tell(m.TimeMs)
	marker, serial := m.Marker, m.Serial
	if serial.Serial != 0 && s.commits.isVoided(CommitID{ProducerID: marker.ProducerID, Serial: serial.Serial}) {
		marker.Commit, serial = false, Serial{}
	}
	errs := make([]error, len(m.Partitions))
	for i, id := range m.Partitions {
		p, err := s.partition(image, id)
		if err == nil && image.Deleted.Get(id.Topic) != nil && !p.awaitsMarker(m.Marker.ProducerID) {
			continue
		}
		if err == nil && isMirrored(image, id) {
			continue
		}
		if err == nil {
			err = p.producers.CheckMarker(marker.With(serial), m.Bumped)
		}
		errs[i] = err
		if err == nil {
			s.markDiskless(image, id, marker, serial, m.TimeMs)
			moved = append(moved, id)
		}
	}
	if len(moved) > 0 {
		s.noteEvent(Event{TimeMs: m.TimeMs, Marker: &marker, Serial: serial, Partitions: moved})
	}
	if serial.Serial == 0 && !s.commits.Inherited {
		return errs, moved, nil
	}
	return errs, slices.Concat(moved, s.settleCommits(image)), nil
}

// markDiskless is mark for a marker that may have a serial. The commit's entry keeps that, and the partition does not.
func (s *Sequencer) markDiskless(image *metadata.Image, id metadata.PartitionID, marker Marker, serial Serial, timeMs int64) {
	ended, wasOpen := s.mark(s.editOrNew(id), marker, timeMs)
	if marker.Commit && serial.Serial != 0 {
		s.notePart(image, id, PartOf(marker.With(serial), ended, wasOpen))
	}
}

func (p *partition) awaitsMarker(producerID int64) bool {
	described, known := p.producers.DescribeOne(producerID)
	return known && described.TransactionStart >= 0
}

// mark ends a producer's transaction in a partition, if it has one open, with a marker at the next offset.
func (s *Sequencer) mark(p *partition, marker Marker, timeMs int64) (t producer.Transaction, wasOpen bool) {
	t, wasOpen = p.endTransaction(marker, p.End, timeMs)
	s.appendMarker(p, &HeldMarker{Marker: marker, Added: s.Applied}, p.End+1, timeMs)
	return t, wasOpen
}

// endTransaction notes a marker at an offset among the producers and the aborted transactions.
func (p *partition) endTransaction(marker Marker, at batch.Offset, timeMs int64) (t producer.Transaction, wasOpen bool) {
	t, wasOpen = p.editProducers().Mark(marker.With(Serial{}), at, timeMs)
	if wasOpen && !marker.Commit {
		p.Aborted = append(p.Aborted, Aborted(t))
	}
	p.firstOpen, p.hasOpen = p.producers.FirstOpen()
	return t, wasOpen
}

// appendMarker makes the partition end at an offset, with a marker just before it.
func (s *Sequencer) appendMarker(p *partition, held *HeldMarker, end batch.Offset, timeMs int64) {
	extent := Extent{Marker: held, Length: batch.MarkerBytes, Base: p.End, End: end, FirstTimestamp: timeMs, MaxTimestamp: timeMs}
	p.End, p.Extents = end, p.Extents.Append(extent)
	s.count(p, extent, +1)
}

// Stable is the last stable offset: every transaction that began below it has ended.
func (x Index) Stable() batch.Offset {
	if len(x.Unsettled) > 0 && x.Unsettled[0].Inherited { // It may yet be voided.
		x = x.Settled()
	}
	if x.hasOpen {
		return max(x.firstOpen, x.Start)
	}
	return x.End
}

// Knowing returns the index with what a leader's log knows beyond the body's end: the partition's last stable offset,
// and the transactions that are open in the body and have been aborted since.
func (x Index) Knowing(stable batch.Offset, aborted []producer.Transaction) Index {
	x.firstOpen, x.hasOpen = stable, stable < x.End
	x.Unsettled = nil
	x.Aborted = slices.Clip(x.Aborted)
	for _, t := range aborted {
		x.Aborted = append(x.Aborted, Aborted(t))
	}
	return x
}

// AbortedIn returns those of Aborted that overlap [from, to).
func (x Index) AbortedIn(from, to batch.Offset) (aborted []producer.Transaction) {
	for _, t := range x.abortedFrom(from) {
		if t.First < to {
			aborted = append(aborted, producer.Transaction(t))
		}
		if t.Stable >= to {
			break
		}
	}
	return aborted
}

func (x Index) abortedFrom(offset batch.Offset) []Aborted {
	return x.Aborted[sort.Search(len(x.Aborted), func(i int) bool { return x.Aborted[i].Last >= offset }):]
}

// forgetAborted drops the aborted transactions that lie before the start, or within one row group.
func (p *partition) forgetAborted() {
	var kept []Aborted // Readers and snapshots share the old slice.
	for _, t := range p.abortedFrom(p.Start) {
		if e, _ := p.Extents.From(t.Last).First(); !e.Object.Packed() || e.Base > max(t.First, p.Start) {
			kept = append(kept, t)
		}
	}
	p.Aborted = slices.Clip(kept)
}

// Producers returns a partition's table, which is valid until the next change and must not be altered.
func (s *Sequencer) Producers(id metadata.PartitionID) *producer.Table {
	if p := s.partitions.Get(id); p != nil {
		return p.producers
	}
	return new(producer.Table)
}
