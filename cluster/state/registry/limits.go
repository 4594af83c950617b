package registry

// The limits on the registry, which every node holds in memory. They are rules of Apply, so changing one
// needs a new format.
const (
	MaxSchemaBytes      = 1 << 20
	MaxSubjectNameBytes = 1024

	maxBytes             = 64 << 20
	maxSubjects          = 100_000
	maxVersions          = 100_000
	maxVersionsOfSubject = 10_000
	maxRetired           = 100_000
)

// checkRoom refuses a state that a change to a subject has taken past a limit.
func (s *State) checkRoom(subject *Subject) error {
	size := s.Size()
	limits := []struct {
		what       string
		used, most int
	}{
		{"versions in a subject", len(subject.Versions), maxVersionsOfSubject},
		{"versions", size.Versions, maxVersions},
		{"subjects", size.Subjects, maxSubjects},
		{"bytes of schemas and names", size.Bytes, maxBytes},
	}
	for _, limit := range limits {
		if limit.used > limit.most {
			return Refuse(NotPermitted, "the registry holds at most %d %s: delete some permanently", limit.most, limit.what)
		}
	}
	return nil
}
