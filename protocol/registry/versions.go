package registry

import (
	"encoding/json"

	"github.com/tarnlog/tarn/actors/registrar"
	"github.com/tarnlog/tarn/cluster/state/registry"
)

func registerVersion(c call) (any, error) {
	if err := c.rights.toRegister(c.subject()); err != nil {
		return nil, err
	}
	draft, err := c.draft()
	if err != nil {
		return nil, err
	}
	if draft.ID != 0 {
		if err := c.rights.toImport(); err != nil {
			return nil, err
		}
	}
	found, err := c.registrar.Register(c.Context(), draft)
	if err != nil {
		return nil, err
	}
	// A serializer applies the rules that its schema has inherited only if the answer has the schema too.
	inherits := func(stored string, given json.RawMessage) bool {
		return stored != "" && (len(given) == 0 || string(given) == "null")
	}
	if inherits(found.Schema.Metadata, draft.Metadata) || inherits(found.Schema.Rules, draft.Rules) {
		return c.describeVersion(found.State, draft.Subject, found.Version)
	}
	// Python's client would cache a text in this answer, and later take it for the format that it asked for.
	return schemaBody{ID: found.ID, Version: found.Number, GUID: found.Schema.GUID.String()}, nil
}

func lookUpVersion(c call) (any, error) {
	if err := c.rights.toRead(c.subject()); err != nil {
		return nil, err
	}
	draft, err := c.draft()
	if err != nil {
		return nil, err
	}
	found, err := c.registrar.Lookup(c.Context(), draft, c.flag("deleted"))
	if err != nil {
		return nil, err
	}
	return c.describeVersion(found.State, draft.Subject, found.Version)
}

func checkCompatibility(c call) (any, error) {
	if err := c.rights.toRead(c.subject()); err != nil {
		return nil, err
	}
	var number int32
	var err error
	if c.PathValue("version") != "" {
		number, err = c.version()
	}
	if err != nil {
		return nil, err
	}
	draft, err := c.draft()
	if err != nil {
		return nil, err
	}
	reasons, err := c.registrar.Check(c.Context(), draft, number)
	answer := map[string]any{"is_compatible": len(reasons) == 0}
	if c.flag("verbose") {
		answer["messages"] = append([]string{}, reasons...)
	}
	return answer, err
}

// readVersion returns the version in the path, if the caller may read it.
func (c call) readVersion() (schemaBody, error) {
	number, err := c.version()
	if err != nil {
		return schemaBody{}, err
	}
	look := func(state *registry.State) (registrar.Found, error) {
		if err := c.rights.toReadVersion(state, registry.Place{Subject: c.subject(), Version: number}); err != nil {
			return registrar.Found{}, err
		}
		// As in Confluent's registry, the latest version is never a deleted one.
		version, err := state.Subject(c.subject()).Find(number, c.flag("deleted") && number != registry.Latest)
		return registrar.Found{Version: version, State: state}, err
	}
	if number == registry.Latest { // Which one that is can change, so this node's own word is not enough.
		if _, err := c.registrar.Current(c.Context()); err != nil {
			return schemaBody{}, err
		}
	}
	found, err := registrar.Find(c.Context(), c.registrar, look)
	if err != nil {
		return schemaBody{}, err
	}
	return c.describeVersion(found.State, c.subject(), found.Version)
}

func getVersion(c call) (any, error) { return c.readVersion() }

func getVersionText(c call) (any, error) {
	body, err := c.readVersion()
	return bareText(body.Text), err
}

func listReferrers(c call) (any, error) {
	number, err := c.version()
	if err != nil {
		return nil, err
	}
	if err := c.rights.toRead(c.subject()); err != nil {
		return nil, err
	}
	state, err := c.registrar.Current(c.Context())
	if err != nil {
		return nil, err
	}
	version, err := state.Subject(c.subject()).Find(number, number != registry.Latest)
	if err != nil {
		return nil, err
	}
	var ids []registry.ID
	for id := range state.Referrers(registry.Place{Subject: c.subject(), Version: version.Number}) {
		if c.shows(!state.IsLive(id)) {
			ids = append(ids, id)
		}
	}
	return page(c, ids), nil
}

func deleteVersion(c call) (any, error) {
	number, err := c.version()
	if err != nil {
		return nil, err
	}
	deleted, err := c.delete(number)
	if err != nil {
		return nil, err
	}
	return deleted[0], nil
}
