package registry

import "github.com/tarnlog/tarn/cluster/persistent"

// The methods of this file keep the indexes and the size in step with the schemas and the subjects. They change
// their receiver, which must be a copy that nobody else has seen.

// putSubject stores a subject that its caller owns, or drops one that has nothing left.
func (s *State) putSubject(subject *Subject) {
	if s.subjects.Has(subject.Name) {
		s.size.Bytes -= len(subject.Name)
	}
	if len(subject.Versions) == 0 && subject.Settings == (Settings{}) {
		s.subjects = s.subjects.Without(subject.Name)
		return
	}
	s.subjects = s.subjects.With(subject.Name, subject)
	s.size.Bytes += len(subject.Name)
}

// addSchema stores a schema that no subject holds yet.
func (s *State) addSchema(schema *Schema) {
	s.schemas = s.schemas.With(schema.ID, &entry{Schema: schema})
	s.retired = s.retired.Without(schema.ID)
	s.byDigest = withMember(s.byDigest, string(schema.Digest[:]), schema.ID)
	s.byGUID = withMember(s.byGUID, string(schema.GUID[:]), schema.ID)
	for _, ref := range schema.References {
		s.referrers = withMember(s.referrers, ref.Place(), schema.ID)
	}
	s.size.Bytes += schema.Bytes()
}

// retireSchema drops a schema that no subject holds any more.
func (s *State) retireSchema(schema *Schema) {
	s.schemas = s.schemas.Without(schema.ID)
	s.byDigest = withoutMember(s.byDigest, string(schema.Digest[:]), schema.ID)
	s.byGUID = withoutMember(s.byGUID, string(schema.GUID[:]), schema.ID)
	for _, ref := range schema.References {
		s.referrers = withoutMember(s.referrers, ref.Place(), schema.ID)
	}
	s.size.Bytes -= schema.Bytes()

	s.retired = s.retired.With(schema.ID, schema.Digest)
	if s.retired.Len() > maxRetired {
		oldest := lowest(s.retired)
		s.retired = s.retired.Without(oldest)
		s.Forgotten = max(s.Forgotten, oldest)
	}
}

// count adds to the numbers of a subject's versions that are a schema, and retires the schema with its last version.
func (s *State) count(subject string, id ID, change holding) {
	edited := *s.schemas.Get(id)
	held := edited.holders.Get(subject)
	held.all += change.all
	held.live += change.live
	s.size.Versions += change.all
	if held.all > 0 {
		edited.holders = edited.holders.With(subject, held)
	} else {
		edited.holders = edited.holders.Without(subject)
	}
	if edited.holders.Len() == 0 {
		s.retireSchema(edited.Schema)
		return
	}
	s.schemas = s.schemas.With(id, &edited)
}

type idSets[K comparable, O persistent.Order[K]] = persistent.Map[K, idSet, O]

func withMember[K comparable, O persistent.Order[K]](sets idSets[K, O], key K, id ID) idSets[K, O] {
	return sets.With(key, sets.Get(key).With(id, struct{}{}))
}

func withoutMember[K comparable, O persistent.Order[K]](sets idSets[K, O], key K, id ID) idSets[K, O] {
	rest := sets.Get(key).Without(id)
	if rest.Len() == 0 {
		return sets.Without(key)
	}
	return sets.With(key, rest)
}

// lowest returns a map's lowest id, or 0 if it is empty.
func lowest[V any](ids byID[V]) ID {
	for id := range ids.Keys() {
		return id
	}
	return 0
}
