package registry

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"

	"github.com/tarnlog/tarn/cluster/persistent"
)

// lostIDs is how many ids a lost cluster is taken to have given out, at most, beyond its last known state.
const lostIDs = 1_000_000

// Stored is what a snapshot's header holds of a State. The schemas and the subjects are items of their own.
type Stored struct {
	Header   Header        `cbor:"1,keyasint"`
	Retired  map[ID]Digest `cbor:"2,keyasint,omitempty"`
	Schemas  int           `cbor:"3,keyasint,omitempty"`
	Subjects int           `cbor:"4,keyasint,omitempty"`
}

// IsUsed reports whether the registry has ever changed.
func (s *State) IsUsed() bool { return s.Header != (Header{}) || s.subjects.Len() > 0 }

// Stored returns nil for a registry that was never used, so that a snapshot in format 1 has no trace of it.
func (s *State) Stored() *Stored {
	if !s.IsUsed() {
		return nil
	}
	return &Stored{Header: s.Header, Retired: maps.Collect(s.retired.All()), Schemas: s.schemas.Len(), Subjects: s.subjects.Len()}
}

// Schemas yields the schemas by id.
func (s *State) Schemas() iter.Seq[*Schema] {
	return func(yield func(*Schema) bool) {
		for found := range s.schemas.Values() {
			if !yield(found.Schema) {
				return
			}
		}
	}
}

// Restore assembles a state from a snapshot's parts.
func Restore(stored *Stored, schemas []*Schema, subjects []*Subject) (State, error) {
	s := State{Header: stored.Header, retired: persistent.Collect[idOrder](maps.All(stored.Retired))}
	for _, schema := range schemas {
		if schema == nil {
			return State{}, errors.New("a schema is null")
		}
		s.addSchema(schema)
	}
	for _, subject := range subjects {
		if subject == nil {
			return State{}, errors.New("a subject is null")
		}
		s.putSubject(subject)
		for _, version := range subject.Versions {
			if !s.schemas.Has(version.ID) {
				return State{}, fmt.Errorf("subject %q has the unknown schema %d", subject.Name, version.ID)
			}
			held := holding{all: 1, live: 1}
			if version.Deleted {
				held.live = 0
			}
			s.count(subject.Name, version.ID, held)
		}
	}
	return s, nil
}

// Recovered returns the state that a lost cluster goes on from, some eras after this one. New ids begin after
// a gap, since this state may lack the last registrations.
func (s State) Recovered(eras int) State {
	s.LastID = ID(min(int64(s.LastID)+int64(eras)*lostIDs, math.MaxInt32))
	return s
}
