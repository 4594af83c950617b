package registrar

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/registry"
)

// Found is a version with its schema, and the state that has them.
type Found struct {
	registry.Version
	Schema *registry.Schema
	State  *registry.State
}

// verdict is what is to become of a draft: it is there already, or else the record adds it.
type verdict struct {
	existing Found
	record   *metadata.RegisterSchema
}

// Register returns the version of a subject that is a draft's schema, and makes one if there is none.
func (r *Registrar) Register(ctx context.Context, draft *Draft) (Found, error) {
	if err := registry.CheckSubjectName(draft.Subject); err != nil {
		return Found{}, err
	}
	for {
		judged, err := Find(ctx, r, func(state *registry.State) (verdict, error) { return r.judge(ctx, state, draft) })
		if err != nil {
			return Found{}, err
		}
		if judged.record == nil {
			return judged.existing, r.Secure(ctx, judged.existing.Version)
		}
		version, err := propose[registry.Version](ctx, r, judged.record)
		if errors.Is(err, registry.ErrStale) {
			continue
		}
		if err != nil {
			return Found{}, err
		}
		// An equal schema may have been there, with a GUID of its own. It may also have been deleted by now.
		state := r.Known()
		stored := cmp.Or(state.Schema(version.ID), &judged.record.Schema)
		return Found{Version: version, Schema: stored, State: state}, r.Secure(ctx, version)
	}
}

func (r *Registrar) judge(ctx context.Context, state *registry.State, draft *Draft) (verdict, error) {
	if err := r.beginParsing(ctx); err != nil {
		return verdict{}, err
	}
	defer r.parsing.Release(1)
	isImport := draft.ID != 0
	c, err := prepare(state, draft, isImport)
	if err != nil {
		return verdict{}, err
	}
	subject := state.Subject(draft.Subject)
	for _, version := range slices.Backward(subject.Versions) {
		if stored := state.Schema(version.ID); draft.mayBe(version) && c.matches(stored) {
			return verdict{existing: Found{Version: version, Schema: stored, State: state}}, nil
		}
	}
	if err := state.CheckMode(draft.Subject, draft.ID); err != nil {
		return verdict{}, err
	}
	if !isImport {
		reasons, err := c.incompatibilities(ctx, state, draft.Subject, versionsToCheck(state, draft.Subject))
		if err != nil {
			return verdict{}, err
		}
		if len(reasons) > 0 {
			return verdict{}, registry.Refuse(registry.Incompatible,
				"Schema being registered is incompatible with an earlier schema for subject %q, under %s: %s",
				draft.Subject, state.SettingsOf(draft.Subject).Level, strings.Join(reasons, "; "))
		}
		c.inherit(state, subject)
	}
	c.Digest = state.Sum(&c.Schema)
	c.GUID = cmp.Or(draft.GUID, registry.GUID(c.Digest[:len(c.GUID)]))
	record := &metadata.RegisterSchema{Subject: draft.Subject, Schema: c.Schema, Version: draft.Version, Basis: state.BasisOf(draft.Subject)}
	return verdict{record: record}, nil
}

// mayBe reports whether a version would do for the draft, if it had the same schema. Importing a version again
// changes nothing, even if it has been soft-deleted.
func (d *Draft) mayBe(version registry.Version) bool {
	switch {
	case d.ID == 0:
		return !version.Deleted
	case d.Version == 0:
		return version.ID == d.ID && !version.Deleted
	}
	return version.ID == d.ID && version.Number == d.Version
}

// inherit keeps the latest version's metadata and rules in force, unless the draft has its own.
func (c *candidate) inherit(state *registry.State, subject *registry.Subject) {
	latest, err := subject.Find(registry.Latest, false)
	if err != nil {
		return
	}
	previous := state.Schema(latest.ID)
	if !c.hasMetadata {
		c.Metadata = previous.Metadata
	}
	if !c.hasRules {
		c.Rules = previous.Rules
	}
}

// Lookup returns the highest version of a subject that is a draft's schema. It may be a soft-deleted one only if
// deleted is set.
func (r *Registrar) Lookup(ctx context.Context, draft *Draft, deleted bool) (Found, error) {
	found, err := Find(ctx, r, func(state *registry.State) (Found, error) {
		subject := state.Subject(draft.Subject)
		if !subject.Exists(deleted) {
			return Found{}, registry.NoSubject(draft.Subject)
		}
		if err := r.beginParsing(ctx); err != nil {
			return Found{}, err
		}
		defer r.parsing.Release(1)
		c, err := prepare(state, draft, true)
		if err != nil {
			return Found{}, err
		}
		for _, version := range slices.Backward(subject.Versions) {
			if stored := state.Schema(version.ID); (deleted || !version.Deleted) && c.matches(stored) {
				return Found{Version: version, Schema: stored, State: state}, nil
			}
		}
		return Found{}, registry.Refuse(registry.SchemaNotFound, "Schema not found")
	})
	if err != nil {
		return Found{}, err
	}
	return found, r.Secure(ctx, found.Version)
}

// Serialize returns a Protobuf schema as a FileDescriptorProto in base64.
func (r *Registrar) Serialize(ctx context.Context, state *registry.State, stored *registry.Schema) (string, error) {
	if err := r.beginParsing(ctx); err != nil {
		return "", err
	}
	defer r.parsing.Release(1)
	parsed, err := Parse(state, stored)
	if err != nil {
		return "", err
	}
	return parsed.Serialized()
}

var errTooSlow = registry.Refuse(registry.TimedOut, "the request's time ran out while schemas were being checked")

func (r *Registrar) beginParsing(ctx context.Context) error {
	if r.parsing.Acquire(ctx, 1) != nil {
		return errTooSlow
	}
	return nil
}
