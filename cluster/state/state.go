// Package state is what raft replicates: the metadata and the diskless sequencer, the records that
// change them, and their snapshots.
//
// Live traffic and recovery share one Apply. One goroutine applies; any may read.
package state

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/producer"
)

// Outcome is the result of applying a record. The record's comment gives the type of Value.
type Outcome struct {
	Value any
	Err   error
}

// Observer hears of each change, on the applying goroutine and before the proposer does. It must
// not block.
type Observer interface {
	MetadataChanged(image *metadata.Image)
	// Committed tells of a WAL object, before IndexMoved is called for its partitions.
	Committed(commit *sequencer.Commit)
	// IndexMoved says that the start or end of a partition's body may have moved.
	IndexMoved(id metadata.PartitionID)
}

// State is one node's copy of the replicated state.
type State struct {
	image   atomic.Pointer[metadata.Image]
	halted  chan error
	hurried chan struct{}

	// applying is held for the whole of a change, observer included.
	applying sync.Mutex
	observer Observer
	applied  uint64 // The raft index of the last record, be it taken or rejected.
	stuck    error  // Set once a record could not be understood.
	tail     *tail  // Nil unless the state is being copied to the bucket.

	mu        sync.RWMutex
	sequencer *sequencer.Sequencer
	// changed is a raft index as of which the image and the sequencer are as they are now.
	changed uint64
	// nextChange is closed when the sequencer changes. It is nil unless someone waits for that.
	nextChange chan struct{}
}

// New returns the state of a cluster that has no history.
func New() *State {
	s := &State{sequencer: sequencer.New(), halted: make(chan error, 1), hurried: make(chan struct{}, 1), observer: unobserved{}}
	s.image.Store(metadata.NewImage(metadata.Globals{}, nil, nil))
	return s
}

// Observe shows observer the current image and then every change. Nil stops that.
func (s *State) Observe(observer Observer) {
	s.applying.Lock()
	defer s.applying.Unlock()
	if s.observer = observer; observer == nil {
		s.observer = unobserved{}
	}
	s.observer.MetadataChanged(s.Image())
}

// Halted delivers an error if the state meets a record from a newer release. It then applies
// nothing more, and the node must stop.
func (s *State) Halted() <-chan error { return s.halted }

// Image returns the current metadata.
func (s *State) Image() *metadata.Image { return s.image.Load() }

// Index returns the index of a partition's body, unless the partition does not exist.
func (s *State) Index(id metadata.PartitionID) (sequencer.Index, bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sequencer.Index(id), s.Image().Partition(id) != nil
}

// WithProducers shows look the index and the producers of a partition's body, as of one moment. The table
// is read-only, and valid only during the call.
func (s *State) WithProducers(id metadata.PartitionID, look func(sequencer.Index, *producer.Table)) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	look(s.sequencer.Index(id), s.sequencer.Producers(id))
}

// Survey returns every body's index and the ledger of objects, as of one moment. It is cheap.
func (s *State) Survey() *sequencer.Survey {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sequencer.Survey(s.Image())
}

// Indexed reports whether any body's index points to an object.
func (s *State) Indexed(object sequencer.Object) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sequencer.Indexed(object)
}

// Summary returns the sequencer's counters. It is cheap.
func (s *State) Summary() sequencer.Summary {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sequencer.Summary()
}

// Inheritance returns the transactions from before a recovery that await their coordinators' word.
func (s *State) Inheritance() sequencer.Inheritance {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sequencer.Inheritance()
}

// HasIdleProducers reports whether a diskless producer has written nothing since beforeMs.
func (s *State) HasIdleProducers(beforeMs int64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sequencer.HasIdleProducers(beforeMs)
}

// Apply applies the record at a raft index and returns an Outcome.
func (s *State) Apply(index uint64, payload []byte) any {
	s.applying.Lock()
	defer s.applying.Unlock()
	if s.stuck != nil {
		return Outcome{Err: s.stuck}
	}
	s.applied = index
	record, err := decode(payload)
	s.remember(index, payload, record)
	outcome := Outcome{Err: err}
	if err == nil {
		outcome = s.change(index, record)
	}
	if errors.Is(outcome.Err, metadata.ErrUnknownFormat) {
		s.stuck = fmt.Errorf("raft index %d: %w", index, outcome.Err)
		s.halted <- s.stuck
	}
	return outcome
}

func (s *State) change(index uint64, record Record) Outcome {
	if err := Allowed(s.Image(), record); err != nil {
		return Outcome{Err: err}
	}
	switch change := record.(type) {
	case metadata.Change:
		return s.changeMetadata(index, change)
	case sequencer.Transition:
		return s.transit(index, change)
	}
	return s.changeSequencer(index, record.(sequencer.Change))
}

func (s *State) changeMetadata(index uint64, change metadata.Change) Outcome {
	before := s.Image()
	after, value, err := before.Apply(index, change)
	if err != nil {
		return Outcome{Err: err}
	}
	s.mu.Lock()
	after = s.releaseRecords(index, change, before, after)
	if after.Format() >= metadata.Format2 {
		s.sequencer.BeginJournal(index)
	}
	s.image.Store(after)
	s.changed = index
	s.mu.Unlock()
	s.observer.MetadataChanged(after)
	return Outcome{Value: value}
}

func (s *State) changeSequencer(index uint64, change sequencer.Change) Outcome {
	s.mu.Lock()
	value, moved, err := s.sequencer.Apply(index, s.Image(), change)
	s.changed = index
	s.wakeWaiters(change)
	s.mu.Unlock()
	if commit, ok := change.(*sequencer.Commit); ok && err == nil {
		s.observer.Committed(commit)
	}
	for _, id := range moved {
		s.observer.IndexMoved(id)
	}
	return Outcome{Value: value, Err: err}
}

func (s *State) transit(index uint64, transition sequencer.Transition) Outcome {
	s.mu.Lock()
	after, value, moved := s.sequencer.Transit(index, s.Image(), transition)
	s.image.Store(after)
	s.changed = index
	s.wakeWaiters(transition)
	s.mu.Unlock()
	s.observer.MetadataChanged(after)
	for _, id := range moved {
		s.observer.IndexMoved(id)
	}
	return Outcome{Value: value}
}

type unobserved struct{}

func (unobserved) MetadataChanged(*metadata.Image) {}
func (unobserved) Committed(*sequencer.Commit)     {}
func (unobserved) IndexMoved(metadata.PartitionID) {}
