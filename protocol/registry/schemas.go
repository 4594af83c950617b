package registry

import (
	"iter"
	"slices"

	"github.com/tarnlog/tarn/actors/registrar"
	"github.com/tarnlog/tarn/cluster/state/registry"
)

// ids returns the ids of the schema that the path names, by an id or a GUID, if the caller may read it.
func (c call) ids(state *registry.State) ([]registry.ID, error) {
	name := c.PathValue("id") + c.PathValue("guid")
	ids := state.IDsNamed(name)
	if len(ids) == 0 {
		return nil, registry.Refuse(registry.SchemaNotFound, "Schema %.60s not found", name)
	}
	var denial error
	ids = slices.DeleteFunc(ids, func(id registry.ID) bool {
		denial = c.rights.toReadSchema(state, id)
		return denial != nil
	})
	if len(ids) == 0 {
		return nil, denial
	}
	return ids, nil
}

func (c call) schema() (schemaBody, error) {
	return registrar.Find(c.Context(), c.registrar, func(state *registry.State) (schemaBody, error) {
		ids, err := c.ids(state)
		if err != nil {
			return schemaBody{}, err
		}
		return c.describe(state, state.Schema(ids[0]))
	})
}

func getSchema(c call) (any, error) {
	body, err := c.schema()
	if c.flag("fetchMaxId") {
		body.MaxID = c.registrar.Known().LastID
	}
	return body, err
}

// reserveIDs is Tarn's own. An import calls it, since records may name ids that it cannot copy.
func reserveIDs(c call) (any, error) {
	if err := c.rights.toImport(); err != nil {
		return nil, err
	}
	var body schemaBody
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	_, err := c.registrar.Adjust(c.Context(), registry.Adjustment{Reserve: body.MaxID})
	return schemaBody{MaxID: body.MaxID}, err
}

func getSchemaText(c call) (any, error) {
	body, err := c.schema()
	return bareText(body.Text), err
}

func listIDsOfGUID(c call) (any, error) {
	state, err := c.registrar.Current(c.Context())
	if err != nil {
		return nil, err
	}
	ids, err := c.ids(state)
	var listed []map[string]any
	for _, id := range ids {
		listed = append(listed, map[string]any{"context": ".", "id": id})
	}
	return listed, err
}

// placesOf yields the versions that are a schema, and for each whether it is soft-deleted.
func placesOf(state *registry.State, id registry.ID) iter.Seq2[registry.Place, bool] {
	return func(yield func(registry.Place, bool) bool) {
		for subject := range state.Holders(id) {
			for _, version := range state.Subject(subject).Versions {
				if version.ID == id && !yield(registry.Place{Subject: subject, Version: version.Number}, version.Deleted) {
					return
				}
			}
		}
	}
}

// places lists the versions that are the schema in the path, as far as the caller may see them.
func (c call) places() ([]registry.Place, error) {
	state, err := c.registrar.Current(c.Context())
	if err != nil {
		return nil, err
	}
	ids, err := c.ids(state)
	if err != nil {
		return nil, err
	}
	var places []registry.Place
	for place, deleted := range placesOf(state, ids[0]) {
		if c.shows(deleted) && c.rights.toRead(place.Subject) == nil {
			places = append(places, place)
		}
	}
	return places, nil
}

func listVersionsOfSchema(c call) (any, error) {
	places, err := c.places()
	return page(c, places), err
}

func listSubjectsOfSchema(c call) (any, error) {
	places, err := c.places()
	var subjects []string
	for _, place := range places {
		subjects = append(subjects, place.Subject)
	}
	return page(c, slices.Compact(subjects)), err
}

// maxListedBytes bounds the schemas in one answer. Many versions can share one schema, so the registry's own
// size does not.
const maxListedBytes = 16 << 20

func listSchemas(c call) (any, error) {
	state, err := c.registrar.Current(c.Context())
	if err != nil {
		return nil, err
	}
	type listed struct {
		subject string
		registry.Version
	}
	var all []listed
	latestOnly := c.flag("latestOnly")
	for subject := range state.Subjects() {
		if !c.hasPrefix(subject.Name) || c.rights.toRead(subject.Name) != nil {
			continue
		}
		latest, _ := subject.Find(registry.Latest, c.shows(true)) // Without one, no version matches it.
		for _, version := range subject.Versions {
			if c.shows(version.Deleted) && (!latestOnly || version == latest) {
				all = append(all, listed{subject.Name, version})
			}
		}
	}
	bodies, bytes := []schemaBody{}, 0
	for _, each := range page(c, all) {
		bytes += state.Schema(each.ID).Bytes() + len(each.subject)
		if bytes > maxListedBytes {
			return nil, registry.Refuse(registry.NotPermitted,
				"the schemas take over %d MiB: ask for fewer, with offset and limit or with subjectPrefix", maxListedBytes>>20)
		}
		body, err := c.describeVersion(state, each.subject, each.Version)
		if err != nil {
			return nil, err
		}
		bodies = append(bodies, body)
	}
	return bodies, nil
}
