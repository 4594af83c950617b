package sequencer

import (
	"maps"
	"slices"
	"sort"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Journal lists the changes that gave out offsets, and that no object in the bucket is known to tell
// of yet. Every WAL object carries the journal as its writer saw it, and committing the object drops
// that part from the journal. So the objects form a chain, from which a recovery learns the offsets
// that were given out after the last copy of the metadata.
type Journal struct {
	// After is the raft index from which Events is complete. It is 0 while the cluster has format 1,
	// which keeps no journal.
	After  uint64  `cbor:"1,keyasint,omitempty"`
	Events []Event `cbor:"2,keyasint,omitempty"`
}

// Event is a commit or a marker that took offsets, or a hand-over that let such come. An excuse is one too, as it decides
// which transactions a recovery keeps.
type Event struct {
	Index  uint64 `cbor:"1,keyasint"`
	TimeMs int64  `cbor:"2,keyasint,omitempty"`

	// Object is the WAL object whose batches were appended, but for those at the positions in Skipped.
	Object  *Object  `cbor:"3,keyasint,omitempty"`
	Skipped []uint32 `cbor:"4,keyasint,omitempty"`
	// Appended counts them. A commit that was proposed in format 1 may not list all that it skipped.
	Appended int `cbor:"7,keyasint,omitempty"`

	// Marker was appended to Partitions.
	Marker     *Marker                `cbor:"5,keyasint,omitempty"`
	Partitions []metadata.PartitionID `cbor:"6,keyasint,omitempty"`
	Serial     Serial                 `cbor:"10,keyasint,omitzero"`
	// HandedOver has classic partitions that became diskless.
	HandedOver []SealedLog `cbor:"8,keyasint,omitempty"`
	// Excused has what commits no longer await.
	Excused []Lack `cbor:"9,keyasint,omitempty"`
}

// BeginJournal starts the journal at a raft index, unless one is being kept.
func (s *Sequencer) BeginJournal(index uint64) {
	if s.journal.After == 0 {
		s.journal.After = index
	}
}

// Journal returns the journal as it is now. Later changes leave the result alone.
func (s *Sequencer) Journal() Journal { return s.journal }

func (s *Sequencer) noteEvent(event Event) {
	if s.journal.After != 0 {
		event.Index = s.Applied
		s.journal.Events = append(s.journal.Events, event)
	}
}

// dropCarried forgets the events up to a raft index, which an object in the bucket now tells of.
func (s *Sequencer) dropCarried(through uint64) {
	if s.journal.After == 0 || through <= s.journal.After {
		return
	}
	events := s.journal.Events
	carried := sort.Search(len(events), func(i int) bool { return events[i].Index > through })
	s.journal = Journal{After: through, Events: slices.Clone(events[carried:])}
}

// runSpan tells a flusher's runs apart. A run numbers its objects upwards from a random number of 62
// bits, so two sequence numbers that are this close belong to one run.
const runSpan = 1 << 32

// UpTo reports whether the object is the given one, or an earlier one from the same run of a flusher.
func (o Object) UpTo(last Object) bool {
	return o.Node == last.Node && o.Sequence <= last.Sequence && last.Sequence-o.Sequence < runSpan
}

// settle notes that a flusher has finished with an object, and so with all before it.
func (s *Sequencer) settle(object Object) {
	if last, known := s.settled[object.Node]; s.journal.After == 0 || known && object.UpTo(last) {
		return
	}
	s.settled[object.Node] = object
}

// Settled returns, for each node, the last WAL object that its flusher is known to have finished with.
// One of that run, up to there, was acknowledged to nobody unless this sequencer committed it.
func (s *Sequencer) Settled() map[int32]Object { return maps.Clone(s.settled) }
