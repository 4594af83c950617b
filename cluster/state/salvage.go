package state

import (
	"fmt"
	"io"
	"sort"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

// Salvaged takes in the snapshot and the log of a voter that has outlived its quorum.
//
// The snapshot is part of the cluster's history. The log's last records may not be: the voter may have
// been a leader that was replaced, and its successor may have given the same offsets to other batches.
// So a recovery takes offsets from the bucket alone, and from the log only what users asked for.
type Salvaged struct {
	*State // As of the snapshot.
	log    []Entry
}

// NewSalvaged returns one that has taken nothing in.
func NewSalvaged() *Salvaged { return &Salvaged{State: New()} }

// Apply keeps a record for later.
func (s *Salvaged) Apply(index uint64, payload []byte) any {
	s.log = append(s.log, Entry{Index: index, Payload: payload})
	return nil
}

// Snapshot is never asked for.
func (*Salvaged) Snapshot() func(io.Writer) error { return nil }

// Split returns the later of the snapshot and the bucket's copy, which may be nil, with its raft index
// and the records of the log that follow it.
func (s *Salvaged) Split(copied *State) (certain *State, index uint64, rest []Entry) {
	if copied == nil || copied.applied <= s.applied {
		return s.State, s.applied, s.log
	}
	covered := sort.Search(len(s.log), func(i int) bool { return s.log[i].Index > copied.applied })
	for _, entry := range s.log[:covered] {
		s.State.Apply(entry.Index, entry.Payload)
	}
	if s.applied == copied.applied { // Then the disk has the secret broker configs that the copy leaves out.
		image := *copied.Image()
		image.Configs = s.Image().Configs
		copied.image.Store(&image)
	}
	return copied, copied.applied, s.log[covered:]
}

// followLog applies those records of a salvaged log that give out no offset and move no record. One that
// repeats what the objects' notes have told is rejected, like any that no longer fits.
func (r *replay) followLog(log []Entry) error {
	secured := securedIn(log)
	for _, entry := range log {
		record, err := decode(entry.Payload)
		if err != nil {
			return fmt.Errorf("raft index %d: %w", entry.Index, err)
		}
		switch change := record.(type) {
		case *metadata.RegisterSchema:
			// A later one may never have been committed, and another leader may have given its id to another schema.
			if entry.Index <= secured {
				r.change(entry.Index, change)
			}
		case metadata.Change:
			r.change(entry.Index, change)
		case *sequencer.Advance:
			r.sequencer.RedoDeletions(r.Image(), change)
		case *sequencer.Trim:
			if change.Start >= 0 { // "The end" may have moved on.
				r.change(entry.Index, change)
			}
		}
	}
	return nil
}

// securedIn returns the raft index up to which a log shows that its registrations of schemas were committed.
func securedIn(log []Entry) (through uint64) {
	for _, entry := range log {
		record, _ := decode(entry.Payload) // followLog reports a failure.
		if secure, ok := record.(*metadata.SecureSchemas); ok {
			through = max(through, secure.Through)
		}
	}
	return through
}
