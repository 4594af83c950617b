package registry

// Deletion deletes one version of a subject, or all of them.
type Deletion struct {
	Subject string `cbor:"1,keyasint"`
	// Version is a number, Latest, or 0 for all.
	Version int32 `cbor:"2,keyasint,omitempty"`
	// Permanent removes versions that are already soft-deleted.
	Permanent bool `cbor:"3,keyasint,omitempty"`
}

// Delete returns the state after a deletion at a raft index, and the numbers of the versions that it deleted.
func (s State) Delete(index uint64, d *Deletion) (State, []int32, error) {
	subject := *s.Subject(d.Subject)
	only, err := d.choose(&subject)
	if err != nil {
		return State{}, nil, err
	}
	if err := s.checkWritable(d.Subject); err != nil {
		return State{}, nil, err
	}

	var kept []Version
	var deleted []int32
	for _, version := range subject.Versions {
		isChosen := only == 0 || version.Number == only
		switch {
		case isChosen && d.Permanent:
			s.count(subject.Name, version.ID, holding{all: -1})
			deleted = append(deleted, version.Number)
			continue
		case isChosen && !version.Deleted:
			s.count(subject.Name, version.ID, holding{live: -1})
			deleted = append(deleted, version.Number)
			version.Deleted = true
		}
		kept = append(kept, version)
	}
	subject.Versions = kept
	subject.Changed = index
	s.Changed = index
	if !d.Permanent && !subject.Exists(false) {
		subject.Settings = Settings{} // As in Confluent's registry, they go with the last version.
	}
	s.putSubject(&subject)
	return s, deleted, s.checkUnreferenced(d, deleted)
}

// choose returns the number of the one version to delete, or 0 for all.
func (d *Deletion) choose(subject *Subject) (int32, error) {
	if d.Version == 0 {
		return 0, d.checkWhole(subject)
	}
	version, err := subject.Find(d.Version, d.Permanent)
	if err != nil {
		version, err = subject.Find(d.Version, true)
	}
	switch {
	case err != nil:
		return 0, err
	case d.Permanent && !version.Deleted:
		return 0, Refuse(VersionNotSoftDeleted,
			"version %d of %s must be soft-deleted before it is deleted permanently", version.Number, subject.Name)
	case !d.Permanent && version.Deleted:
		return 0, Refuse(VersionSoftDeleted,
			"version %d of %s is already soft-deleted: permanent=true removes it", version.Number, subject.Name)
	}
	return version.Number, nil
}

func (d *Deletion) checkWhole(subject *Subject) error {
	switch {
	case !subject.Exists(true):
		return NoSubject(subject.Name)
	case d.Permanent && subject.Exists(false):
		return Refuse(SubjectNotSoftDeleted, "%s must be soft-deleted before it is deleted permanently", subject.Name)
	case !d.Permanent && !subject.Exists(false):
		return Refuse(SubjectSoftDeleted, "%s is already soft-deleted: permanent=true removes it", subject.Name)
	}
	return nil
}

// checkUnreferenced looks at the state after a deletion, so versions that refer to each other can go together.
// A soft-deleted schema can still be read by its id, so what it refers to cannot be removed.
func (s *State) checkUnreferenced(d *Deletion, deleted []int32) error {
	for _, number := range deleted {
		for id := range s.Referrers(Place{Subject: d.Subject, Version: number}) {
			if d.Permanent || s.IsLive(id) {
				return Refuse(ReferenceExists,
					"the schema with id %d refers to version %d of %s: delete that one first", id, number, d.Subject)
			}
		}
	}
	return nil
}
