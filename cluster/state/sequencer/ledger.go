package sequencer

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Entry is what the ledger knows of a committed object. It stays until the object is deleted.
type Entry struct {
	// Added is the raft index that committed the object, and AddedMs its time.
	Added   uint64 `cbor:"1,keyasint"`
	AddedMs int64  `cbor:"2,keyasint"`
	// DataBytes is the size of the extents that it came with; LiveBytes, of those still indexed.
	DataBytes   uint32 `cbor:"3,keyasint,omitempty"`
	LiveBytes   uint32 `cbor:"4,keyasint,omitempty"`
	LiveExtents uint32 `cbor:"5,keyasint,omitempty"`
	// MergeAt is the count of consolidations at which its small extents are merged, or 0 for never.
	MergeAt uint64 `cbor:"6,keyasint,omitempty"`
	// WastedMs is since when it has held bytes that no index points to, or 0.
	WastedMs int64 `cbor:"7,keyasint,omitempty"`
	// Died is the raft index since which nothing points to it, and DiedMs its time.
	Died   uint64 `cbor:"8,keyasint,omitempty"`
	DiedMs int64  `cbor:"9,keyasint,omitempty"`
}

// Dead reports whether nothing points to the object.
func (e Entry) Dead() bool { return e.LiveExtents == 0 }

// admit checks that an uploaded object may be committed.
func (s *Sequencer) admit(object Object, wantPacked bool, timeMs int64) error {
	if s.ledger.Has(object) {
		return refusal.New(kerr.RequestTimedOut, "object %v is already committed", object.ID())
	}
	if object.Format > packed.Format {
		return fmt.Errorf("object %v has format %d: %w", object.ID(), object.Format, metadata.ErrUnknownFormat)
	}
	if object.Packed() != wantPacked {
		return refusal.New(kerr.InvalidRequest, "object %v has the wrong format, %d", object.ID(), object.Format)
	}
	if object.Generation < s.Floor {
		return refusal.New(kerr.KafkaStorageError, "object %v took so long to commit that it may have been swept away", object.ID())
	}
	s.tell(timeMs)
	return nil
}

// tell sets the clock. It is never 0, which the ledger's times reserve for "not yet".
func (s *Sequencer) tell(timeMs int64) { s.ClockMs = max(timeMs, 1) }

// enter puts an object in the ledger, with those of its extents that are indexed.
func (s *Sequencer) enter(object Object, entry Entry, indexed []Extent) {
	entry.Added, entry.AddedMs, entry.LiveExtents = s.Applied, s.ClockMs, uint32(len(indexed))
	for _, extent := range indexed {
		entry.LiveBytes += extent.Length
	}
	entry.DataBytes = max(entry.DataBytes, entry.LiveBytes)
	s.put(object, entry)
}

// release takes extents that have left a partition's index off the books.
func (s *Sequencer) release(p *partition, extents []Extent) {
	for _, extent := range extents {
		if s.count(p, extent, -1); extent.Marker != nil {
			continue
		}
		entry := s.ledger.Get(extent.Object)
		entry.LiveBytes -= extent.Length
		entry.LiveExtents--
		s.put(extent.Object, entry)
	}
}

func (s *Sequencer) put(object Object, entry Entry) {
	if entry.WastedMs == 0 && entry.LiveBytes < entry.DataBytes {
		entry.WastedMs = s.ClockMs
	}
	if entry.Dead() {
		entry.Died, entry.DiedMs = s.Applied, s.ClockMs
	}
	s.store(object, entry)
}

func (s *Sequencer) store(object Object, entry Entry) {
	s.ledger.Set(object, entry)
	if entry.Dead() {
		s.dead.Set(object, entry)
	}
}

// noteTrimmedHead notes the waste in an extent that holds records before the partition's start. A marker
// lies in no object, though it may span a recovery's gap.
func (s *Sequencer) noteTrimmedHead(p *partition) {
	if head, ok := p.Extents.First(); ok && head.Base < p.Start && head.Marker == nil {
		if entry := s.ledger.Get(head.Object); entry.WastedMs == 0 {
			entry.WastedMs = s.ClockMs
			s.store(head.Object, entry)
		}
	}
}

// count keeps the totals as an extent enters (+1) or leaves (-1) an index.
func (s *Sequencer) count(p *partition, extent Extent, sign int) {
	if extent.End <= p.Hidden {
		p.hiddenBytes += int64(sign) * int64(extent.Length)
	}
	if p.Bytes += int64(sign) * int64(extent.Length); extent.Object.Packed() {
		s.packedExtents += sign
	} else {
		s.walExtents += sign
		p.WALExtents += sign
	}
}

// Reclaim strikes dead objects from the ledger, once they have been deleted.
type Reclaim struct {
	Objects []Object `cbor:"1,keyasint"`
}

func (r *Reclaim) applyTo(s *Sequencer, _ *metadata.Image) (any, []metadata.PartitionID, error) {
	for _, object := range r.Objects {
		if s.dead.Has(object) {
			s.ledger.Delete(object)
			s.dead.Delete(object)
		}
	}
	return nil, nil, nil
}

// Fence begins a new generation, and from now on refuses objects from before the last one. Running
// jobs are spared. So an object below Floor that is not in the ledger never will be: it is an orphan.
type Fence struct {
	TimeMs int64 `cbor:"1,keyasint"`
}

func (f *Fence) applyTo(s *Sequencer, image *metadata.Image) (any, []metadata.PartitionID, error) {
	s.tell(f.TimeMs)
	floor := s.Generation
	s.jobs = s.liveJobs(image)
	for _, job := range s.jobs {
		floor = min(floor, job.Generation)
	}
	s.Floor, s.Generation, s.FencedMs = max(s.Floor, floor), s.Applied, s.ClockMs
	return nil, nil, nil
}

// HoldReclaiming forbids deleting objects, or allows it again.
type HoldReclaiming struct {
	Held bool `cbor:"1,keyasint,omitempty"`
}

func (h *HoldReclaiming) applyTo(s *Sequencer, _ *metadata.Image) (any, []metadata.PartitionID, error) {
	s.Held = h.Held
	return nil, nil, nil
}
