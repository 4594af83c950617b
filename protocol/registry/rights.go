package registry

import (
	"fmt"
	"slices"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/protocol/web/access"
)

// rights says what one caller may do. Each method returns nil, or an access.ErrDenied.
type rights struct{ caller access.Caller }

// toRead is met by whoever may produce to the subject's topic, or consume from it.
func (r rights) toRead(subject string) error { return r.on(acl.Describe, subject) }

func (r rights) toRegister(subject string) error { return r.on(acl.Write, subject) }

func (r rights) toDelete(subject string) error { return r.on(acl.Delete, subject) }

// toImport guards the choice of an id, since all subjects share the ids.
func (r rights) toImport() error { return r.caller.OnCluster(acl.Alter) }

// toReadSettings and toConfigure take "" for the registry's own settings.
func (r rights) toReadSettings(subject string) error {
	if subject == "" {
		return nil
	}
	return r.toRead(subject)
}

func (r rights) toConfigure(subject string) error {
	if subject == "" {
		return r.caller.OnCluster(acl.AlterConfigs)
	}
	return r.on(acl.AlterConfigs, subject)
}

func (r rights) on(operation acl.Operation, subject string) error {
	if r.caller.Unrestricted() {
		return nil
	}
	return r.caller.OnTopic(operation, registry.TopicOf(subject))
}

// toReadVersion also lets a caller read a version that one of their own schemas refers to, directly or not.
// They could not use that schema otherwise.
func (r rights) toReadVersion(state *registry.State, place registry.Place) error {
	err := r.toRead(place.Subject)
	if err != nil && r.readsAny(state, slices.Collect(state.Referrers(place))) {
		return nil
	}
	return err
}

// toReadSchema is met by whoever may read a version that is the schema.
func (r rights) toReadSchema(state *registry.State, id registry.ID) error {
	if r.readsAny(state, []registry.ID{id}) {
		return nil
	}
	return fmt.Errorf("%w: %s needs DESCRIBE on the topic of a subject that has the schema %d", access.ErrDenied, r.caller.Principal, id)
}

// readsAny reports whether the caller may read a subject that has one of some schemas, or one that refers to them.
func (r rights) readsAny(state *registry.State, ids []registry.ID) bool {
	seen := map[registry.ID]bool{}
	for len(ids) > 0 {
		id := ids[0]
		ids = ids[1:]
		if seen[id] {
			continue
		}
		seen[id] = true
		for subject := range state.Holders(id) {
			if r.toRead(subject) == nil {
				return true
			}
		}
		for place := range placesOf(state, id) {
			ids = slices.AppendSeq(ids, state.Referrers(place))
		}
	}
	return false
}
