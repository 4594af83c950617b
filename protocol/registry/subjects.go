package registry

import (
	"encoding/json"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/registry"
)

func listSubjects(c call) (any, error) {
	state, err := c.registrar.Current(c.Context())
	if err != nil {
		return nil, err
	}
	var names []string
	for subject := range state.Subjects() {
		isListed := subject.Exists(true) && c.shows(!subject.Exists(false)) && c.hasPrefix(subject.Name)
		if isListed && c.rights.toRead(subject.Name) == nil {
			names = append(names, subject.Name)
		}
	}
	return page(c, names), nil
}

// readSubject returns the subject in the path, if it has versions and the caller may read it.
func (c call) readSubject() (*registry.State, *registry.Subject, error) {
	if err := c.rights.toRead(c.subject()); err != nil {
		return nil, nil, err
	}
	state, err := c.registrar.Current(c.Context())
	if err != nil {
		return nil, nil, err
	}
	subject := state.Subject(c.subject())
	if !subject.Exists(c.shows(true)) {
		return nil, nil, registry.NoSubject(subject.Name)
	}
	return state, subject, nil
}

func listVersions(c call) (any, error) {
	_, subject, err := c.readSubject()
	if err != nil {
		return nil, err
	}
	var numbers []int32
	for _, version := range subject.Versions {
		if c.shows(version.Deleted) {
			numbers = append(numbers, version.Number)
		}
	}
	return page(c, numbers), nil
}

// getVersionByMetadata answers with the highest version whose metadata has some properties.
func getVersionByMetadata(c call) (any, error) {
	state, subject, err := c.readSubject()
	if err != nil {
		return nil, err
	}
	for _, version := range slices.Backward(subject.Versions) {
		if c.shows(version.Deleted) && hasProperties(state.Schema(version.ID), c.query["key"], c.query["value"]) {
			return c.describeVersion(state, subject.Name, version)
		}
	}
	return nil, registry.Refuse(registry.SchemaNotFound, "Schema not found")
}

func hasProperties(stored *registry.Schema, keys, values []string) bool {
	var metadata struct{ Properties map[string]any }
	if json.Unmarshal([]byte(stored.Metadata), &metadata) != nil {
		return false
	}
	for i := range min(len(keys), len(values)) {
		if metadata.Properties[keys[i]] != values[i] {
			return false
		}
	}
	return true
}

func deleteSubject(c call) (any, error) { return c.delete(0) }

// delete deletes one version of the subject in the path, or for 0 all of them.
func (c call) delete(version int32) ([]int32, error) {
	if err := c.rights.toDelete(c.subject()); err != nil {
		return nil, err
	}
	if registry.CheckSubjectName(c.subject()) != nil {
		return nil, registry.NoSubject(c.subject())
	}
	return c.registrar.Delete(c.Context(), registry.Deletion{Subject: c.subject(), Version: version, Permanent: c.flag("permanent")})
}
