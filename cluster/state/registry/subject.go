package registry

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Latest stands for a subject's highest version.
const Latest int32 = -1

// DefaultContext may stand before a subject's name in a request, and changes nothing. The registry has no other.
const DefaultContext = ":.:"

// Subject is a named history of schemas. A State has it while it has a version or a setting.
type Subject struct {
	Name string `cbor:"1,keyasint"`
	// Versions is in order of number.
	Versions []Version `cbor:"2,keyasint,omitempty"`
	Settings Settings  `cbor:"3,keyasint,omitempty"`
	// Changed is the raft index of the last change.
	Changed uint64 `cbor:"4,keyasint,omitempty"`
}

// Version is one schema in a subject.
type Version struct {
	Number int32 `cbor:"1,keyasint"`
	ID     ID    `cbor:"2,keyasint"`
	// Registered is the raft index of its registration.
	Registered uint64 `cbor:"3,keyasint"`
	// Deleted marks a soft deletion, after which the schema can still be read by its id.
	Deleted bool `cbor:"4,keyasint,omitempty"`
}

// Exists reports whether the subject has a version. Soft-deleted ones count only if deleted is set.
func (s *Subject) Exists(deleted bool) bool {
	return slices.ContainsFunc(s.Versions, func(v Version) bool { return deleted || !v.Deleted })
}

// Find returns the version with a number, or the Latest. It finds a soft-deleted one only if deleted is set.
func (s *Subject) Find(number int32, deleted bool) (Version, error) {
	if number == Latest {
		for _, version := range slices.Backward(s.Versions) {
			if deleted || !version.Deleted {
				return version, nil
			}
		}
	}
	at, found := s.search(number)
	if found && (deleted || !s.Versions[at].Deleted) {
		return s.Versions[at], nil
	}
	if !s.Exists(deleted) {
		return Version{}, NoSubject(s.Name)
	}
	return Version{}, Refuse(VersionNotFound, "Version %d not found.", number)
}

func (s *Subject) search(number int32) (at int, found bool) {
	return slices.BinarySearchFunc(s.Versions, number, func(v Version, number int32) int {
		return cmp.Compare(v.Number, number)
	})
}

// CheckSubjectName refuses a name under which nothing may be stored.
func CheckSubjectName(name string) error {
	switch {
	case len(name) > MaxSubjectNameBytes:
		return Refuse(InvalidSubject, "a subject's name has at most %d bytes, not %d", MaxSubjectNameBytes, len(name))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return Refuse(InvalidSubject, "the subject %q has a control character, or is not UTF-8", name)
	case slices.Contains([]string{"", ".", "..", "__GLOBAL", "__EMPTY"}, name):
		return Refuse(InvalidSubject, "a subject cannot be named %q", name)
	case strings.HasPrefix(name, ":.") || strings.HasPrefix(name, ":*:"):
		return Refuse(InvalidSubject, "the subject %q names a context, and this registry has only the default one", name)
	}
	return nil
}
