// Package registry is the replicated state of the built-in schema registry: schemas, the subjects that hold
// them as versions, and their settings.
//
// A State never changes. A change yields a new one, which shares all that the change left alone. Nothing here
// parses a schema: the node that serves a request does that, and its record names the state that it judged by.
//
// The types carry their stored field numbers (see docs/reference/formats/metadata.md). Never reuse one.
package registry

import (
	"cmp"
	"iter"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/tarnlog/tarn/cluster/persistent"
)

// State is the registry as of one raft index. Its zero value is an empty registry.
type State struct {
	Header

	schemas  byID[*entry]
	subjects persistent.ByName[*Subject]
	// retired has the digests of the schemas that were deleted for good, so that their ids go to no other.
	retired byID[Digest]

	// The rest follows from the above, and is not stored.
	byDigest  persistent.ByName[idSet]
	byGUID    persistent.ByName[idSet]
	referrers persistent.Map[Place, idSet, placeOrder]
	size      Size
}

// Header is the part of a State that belongs to no schema or subject.
type Header struct {
	// LastID is at least every id that was ever given out or imported.
	LastID ID `cbor:"1,keyasint,omitempty"`
	// Forgotten is the highest retired id that is no longer listed. No unused id up to it can be imported.
	Forgotten ID `cbor:"2,keyasint,omitempty"`
	// Defaults holds for the subjects without settings of their own. DefaultsChanged is its raft index.
	Defaults        Settings `cbor:"3,keyasint,omitempty"`
	DefaultsChanged uint64   `cbor:"4,keyasint,omitempty"`
	// Secured is a raft index up to which changes survive the loss of every disk, if the cluster has a
	// bucket. A later change has not been acknowledged.
	Secured uint64 `cbor:"5,keyasint,omitempty"`
	// Changed is the raft index of the last registration, deletion or adjustment.
	Changed uint64 `cbor:"6,keyasint,omitempty"`
}

// Size measures a State against its limits.
type Size struct {
	Schemas, Subjects, Versions int
	// Bytes counts the schemas and the subjects' names.
	Bytes int
}

// entry is a schema with the subjects that hold it. It goes when the last of those does.
type entry struct {
	*Schema
	holders persistent.ByName[holding]
}

// holding counts one subject's versions that are one schema. Those that are soft-deleted are not live.
type holding struct{ all, live int }

// Place names a version of a subject.
type Place struct {
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

// Size returns how much the registry holds.
func (s *State) Size() Size {
	size := s.size
	size.Schemas, size.Subjects = s.schemas.Len(), s.subjects.Len()
	return size
}

// Schema returns the schema with an id, or nil. It is there for as long as a version, even a soft-deleted one, has it.
func (s *State) Schema(id ID) *Schema {
	if found := s.schemas.Get(id); found != nil {
		return found.Schema
	}
	return nil
}

// IDsOf yields the ids of the schemas with a GUID, lowest first. Only an import makes more than one.
func (s *State) IDsOf(guid GUID) iter.Seq[ID] { return s.byGUID.Get(string(guid[:])).Keys() }

// IDsNamed returns the ids of the schemas that a text names, be it an id or a GUID.
func (s *State) IDsNamed(name string) []ID {
	if id, err := strconv.ParseInt(name, 10, 32); err == nil && s.schemas.Has(ID(id)) {
		return []ID{ID(id)}
	}
	if guid, err := uuid.Parse(name); err == nil {
		return slices.Collect(s.IDsOf(GUID(guid)))
	}
	return nil
}

// Subject returns a subject. One that does not exist has no versions and no settings.
func (s *State) Subject(name string) *Subject {
	if found := s.subjects.Get(name); found != nil {
		return found
	}
	return &Subject{Name: name}
}

// Subjects yields the subjects by name, also those that have only settings or soft-deleted versions.
func (s *State) Subjects() iter.Seq[*Subject] { return s.subjects.Values() }

// Holders yields the subjects that have a schema, and for each whether it does in a version that is not deleted.
func (s *State) Holders(id ID) iter.Seq2[string, bool] {
	return func(yield func(string, bool) bool) {
		found := s.schemas.Get(id)
		if found == nil {
			return
		}
		for subject, held := range found.holders.All() {
			if !yield(subject, held.live > 0) {
				return
			}
		}
	}
}

// Holds reports whether a subject has a schema in a version that is not deleted.
func (s *State) Holds(subject string, id ID) bool {
	found := s.schemas.Get(id)
	return found != nil && found.holders.Get(subject).live > 0
}

// IsLive reports whether any subject has a schema in a version that is not deleted.
func (s *State) IsLive(id ID) bool {
	for _, live := range s.Holders(id) {
		if live {
			return true
		}
	}
	return false
}

// Referrers yields the ids of the schemas that refer to a version, those of soft-deleted versions too.
func (s *State) Referrers(place Place) iter.Seq[ID] { return s.referrers.Get(place).Keys() }

// SettingsOf returns the settings in force for a subject, or for "" the registry's. Level and Mode are never empty.
func (s *State) SettingsOf(subject string) Settings {
	own := s.Subject(subject).Settings
	settings := Settings{
		Level:     cmp.Or(own.Level, s.Defaults.Level, DefaultLevel),
		Normalize: cmp.Or(own.Normalize, s.Defaults.Normalize),
		Mode:      cmp.Or(own.Mode, s.Defaults.Mode, ReadWrite),
	}
	if s.Defaults.Mode == ReadOnlyOverride {
		settings.Mode = ReadOnlyOverride
	}
	return settings
}

type (
	byID[V any] = persistent.Map[ID, V, idOrder]
	idSet       = byID[struct{}]

	idOrder    struct{}
	placeOrder struct{}
)

func (idOrder) Rank(id ID) persistent.Rank { return persistent.Rank{Numbers: [4]uint64{uint64(id)}} }

func (placeOrder) Rank(place Place) persistent.Rank {
	return persistent.Rank{Numbers: [4]uint64{uint64(place.Version)}, Text: place.Subject}
}
