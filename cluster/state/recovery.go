package state

import (
	"errors"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

// eraIndexes is the span of raft indexes in an era: 35 years of 1,000 records a second. Each
// recovery begins a new era, because indexes serve as node epochs and object generations.
const eraIndexes = 1 << 40

// errRecovered stops a node that lived through a recovery: what it holds in memory is from a history
// that the cluster has forgotten.
var errRecovered = errors.New("the cluster's metadata was recovered while this node was running: start it again")

// EraStart returns the index of the last recovery before an index, or 0 if there was none.
func EraStart(index uint64) uint64 { return index - index%eraIndexes }

// EraEnd returns the last index of the era that an index is in.
func EraEnd(index uint64) uint64 { return EraStart(index) + eraIndexes - 1 }

// Remains is what is left of a lost cluster, beyond a restored state.
type Remains struct {
	Objects []*NewerObject
	// Uploads describes the objects from classic partitions that the state does not know.
	Uploads []*sequencer.Upload
	// Log is the rest of a salvaged log: see Salvaged.
	Log []Entry
	// Seen is the highest raft index that the lost cluster is known to have reached.
	Seen uint64
	// Incomplete says that WAL objects which are newer than the state may have been deleted, or could
	// not be looked for.
	Incomplete bool
}

// Replayed is what a recovery made of the remains.
type Replayed struct {
	// NextIndex is where the new era begins.
	NextIndex  uint64
	Partitions map[metadata.PartitionID]ReplayedRecords
	// SomeLost says that objects which may have been acknowledged are missing or damaged.
	SomeLost bool
	// Aborted counts the open transactions that were aborted, and Inherited those that await the word of
	// their coordinators.
	Aborted, Inherited int
}

// ReplayedRecords counts a partition's records in the newer objects, by where they went.
type ReplayedRecords struct {
	AtOldOffsets, AfterGap int64
}

func (r *Replayed) count(b sequencer.Batch, afterGap bool) {
	records := r.Partitions[b.Partition]
	if afterGap {
		records.AfterGap += int64(b.Records)
	} else {
		records.AtOldOffsets += int64(b.Records)
	}
	r.Partitions[b.Partition] = records
}

// Recover makes the last known state of a lost cluster the first of its next era, in which nothing is
// deleted until the operator confirms. The state must have no other user yet.
//
// The batches in the newer objects get their old offsets where those are certain. All others, and all
// that is written later, come after a gap, so that no offset comes to name a different record.
func (s *State) Recover(remains Remains, timeMs int64) (Replayed, error) {
	s.applying.Lock()
	defer s.applying.Unlock()
	r, keptJournal := newReplay(s, remains.Objects), s.Image().Format() >= metadata.Format2
	notes, seen := r.notesInOrder(), max(remains.Seen, s.applied)
	if len(notes) > 0 {
		seen = max(seen, notes[len(notes)-1].AsOf)
	}
	if len(remains.Log) > 0 {
		seen = max(seen, remains.Log[len(remains.Log)-1].Index)
	}
	index := EraStart(seen+eraIndexes/2) + eraIndexes
	eras := int((index - EraStart(s.applied)) / eraIndexes)

	r.someLost, r.uploads = remains.Incomplete, rangesOf(remains.Uploads)
	if err := r.restoreTopics(notes); err != nil {
		return Replayed{}, err
	}
	if keptJournal {
		r.followJournal(notes)
		r.redoUnreachedHandOvers(notes)
	}
	r.redoAllUploads()
	s.sequencer.RedoExcuses(s.Image(), r.excused)
	r.dropOrphans()
	if err := r.followLog(remains.Log); err != nil {
		return Replayed{}, err
	}
	if err := r.restoreUnnamedTopics(); err != nil {
		return Replayed{}, err
	}
	image := s.sequencer.Leap(index, s.Image().Recovered(eras, timeMs), eras, timeMs)
	s.image.Store(image)
	if r.someLost {
		s.sequencer.LostMs = timeMs
	}
	for _, stray := range s.sequencer.Adopt(index-uint64(len(r.pending)), image, r.strays(), timeMs) {
		r.report.count(stray.Batch, true)
	}

	// A coordinator may end an open transaction only if that is whole, and is not run together with an
	// earlier one whose marker is lost.
	if topic := image.Topic(metadata.TransactionsTopic); topic != nil && keptJournal && !r.someLost {
		r.report.Inherited = s.sequencer.Inherit(index, len(topic.Partitions), timeMs)
	} else {
		r.report.Aborted = s.sequencer.Inherit(index, 0, timeMs)
		s.sequencer.AbortedMs = timeMs
	}
	s.sequencer.SharesLostIndex, s.sequencer.SharesLostMs = index, timeMs
	s.sequencer.InheritCommits(image)
	s.sequencer.BeginEra(index, seen)
	s.applied = index
	s.changeSequencer(index, &sequencer.HoldReclaiming{Held: true})
	r.report.NextIndex, r.report.SomeLost = index, r.someLost
	return r.report, nil
}

// checkEra refuses a snapshot from after a recovery, if the node is at work. s.applying is held.
func (s *State) checkEra(snapshotIndex uint64) error {
	if _, idle := s.observer.(unobserved); !idle && EraStart(snapshotIndex) != EraStart(s.applied) {
		return errRecovered
	}
	return nil
}
