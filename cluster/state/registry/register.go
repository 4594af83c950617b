package registry

import (
	"math"
	"slices"
)

// Registration adds a version to a subject.
type Registration struct {
	Subject string `cbor:"1,keyasint"`
	// Schema has an id only in an import. Otherwise it gets that of an equal schema, or a new one.
	Schema Schema `cbor:"2,keyasint"`
	// Version is 0 for the next. Only an import may choose another.
	Version int32 `cbor:"3,keyasint,omitempty"`
	// Basis is that of the state in which the proposer found the schema new and compatible.
	Basis Basis `cbor:"4,keyasint"`
}

// Basis changes whenever a subject, or a setting that holds for it, does.
type Basis struct {
	Subject  uint64 `cbor:"1,keyasint,omitempty"`
	Defaults uint64 `cbor:"2,keyasint,omitempty"`
}

// BasisOf returns a subject's present Basis.
func (s *State) BasisOf(subject string) Basis {
	return Basis{Subject: s.Subject(subject).Changed, Defaults: s.DefaultsChanged}
}

// Register returns the state after a registration at a raft index, and the version that it made.
func (s State) Register(index uint64, r *Registration) (State, Version, error) {
	if err := s.checkRegistration(r); err != nil {
		return State{}, Version{}, err
	}
	subject := *s.Subject(r.Subject)
	number, err := chooseVersion(&subject, r)
	if err != nil {
		return State{}, Version{}, err
	}
	id, err := s.chooseID(&r.Schema)
	if err != nil {
		return State{}, Version{}, err
	}

	if !s.schemas.Has(id) {
		schema := r.Schema
		schema.ID = id
		s.addSchema(&schema)
		s.LastID = max(s.LastID, id)
	}
	version := Version{Number: number, ID: id, Registered: index}
	at, _ := subject.search(number)
	subject.Versions = slices.Concat(subject.Versions[:at], []Version{version}, subject.Versions[at:])
	subject.Changed = index
	s.Changed = index
	s.putSubject(&subject)
	s.count(subject.Name, id, holding{all: 1, live: 1})
	return s, version, s.checkRoom(&subject)
}

// CheckMode refuses a registration, which is an import if it has an id, that a subject's mode does not allow.
func (s *State) CheckMode(subject string, id ID) error {
	if err := s.checkWritable(subject); err != nil {
		return err
	}
	importing := s.SettingsOf(subject).Mode == Import
	if id != 0 && !importing {
		return Refuse(NotPermitted, "Subject %s is not in import mode, so a schema cannot choose its id", subject)
	}
	if id == 0 && importing {
		return Refuse(NotPermitted, "Subject %s is in import mode, so a new schema must come with its id", subject)
	}
	return nil
}

func (s *State) checkRegistration(r *Registration) error {
	if err := CheckSubjectName(r.Subject); err != nil {
		return err
	}
	if r.Basis != s.BasisOf(r.Subject) {
		return ErrStale
	}
	if err := s.CheckMode(r.Subject, r.Schema.ID); err != nil {
		return err
	}
	if bytes := r.Schema.Bytes(); bytes > MaxSchemaBytes {
		return Refuse(SchemaTooLarge, "the schema takes %d bytes, and the limit is %d", bytes, MaxSchemaBytes)
	}
	isImport := r.Schema.ID != 0
	for _, ref := range r.Schema.References {
		referred, err := s.Subject(ref.Subject).Find(ref.Version, isImport)
		if err != nil || referred.Number != ref.Version || referred.ID != ref.ID {
			return ErrStale
		}
	}
	return nil
}

func chooseVersion(subject *Subject, r *Registration) (int32, error) {
	highest, _ := subject.Find(Latest, true) // It is 0 in a new subject.
	_, taken := subject.search(r.Version)
	switch isImport := r.Schema.ID != 0; {
	case taken && isImport:
		return 0, Refuse(NotPermitted, "version %d of %s is already another schema", r.Version, subject.Name)
	case r.Version > 0 && isImport:
		return r.Version, nil
	case highest.Number == math.MaxInt32:
		return 0, Refuse(NotPermitted, "%s has reached the highest version number", subject.Name)
	case r.Version != 0 && r.Version != highest.Number+1:
		return 0, Refuse(InvalidSchema, "the next version of %s is %d, not %d", subject.Name, highest.Number+1, r.Version)
	}
	return highest.Number + 1, nil
}

func (s *State) chooseID(schema *Schema) (ID, error) {
	namesake := s.Schema(lowest(s.byGUID.Get(string(schema.GUID[:]))))
	if namesake != nil && namesake.Digest != schema.Digest {
		return 0, Refuse(NotPermitted, "the GUID %s is that of another schema, with id %d", schema.GUID, namesake.ID)
	}
	if schema.ID != 0 {
		return schema.ID, s.checkImportedID(schema)
	}
	if equal := lowest(s.byDigest.Get(string(schema.Digest[:]))); equal != 0 {
		return equal, nil
	}
	if s.LastID == math.MaxInt32 {
		return 0, Refuse(NotPermitted, "the registry has given out the highest id")
	}
	return s.LastID + 1, nil
}

// checkImportedID keeps an id from ever naming a second schema, since records and clients' caches outlive the first.
func (s *State) checkImportedID(schema *Schema) error {
	present := s.Schema(schema.ID)
	former, isRetired := s.retired.Lookup(schema.ID)
	switch {
	case schema.ID < 0:
		return Refuse(InvalidSchema, "%d is not an id", schema.ID)
	case present != nil && present.Digest != schema.Digest:
		return Refuse(NotPermitted, "id %d is that of another schema, and cannot be overwritten", schema.ID)
	case isRetired && former != schema.Digest:
		return Refuse(NotPermitted, "id %d was that of another schema, which records may still name", schema.ID)
	case present == nil && !isRetired && schema.ID <= s.Forgotten:
		return Refuse(NotPermitted, "id %d may have been that of another schema, which records may still name", schema.ID)
	}
	return nil
}
