package registrar

import (
	"context"
	"fmt"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/compaction/lake/schema"
)

// Check returns why a draft is not compatible with one version of its subject, or for 0 why it could not be
// registered. It returns no reason if it is compatible, as it is with a subject that has no versions.
func (r *Registrar) Check(ctx context.Context, draft *Draft, number int32) (reasons []string, err error) {
	state, err := r.Current(ctx)
	if err != nil {
		return nil, err
	}
	versions := versionsToCheck(state, draft.Subject)
	if subject := state.Subject(draft.Subject); number > 0 || (number == registry.Latest && subject.Exists(false)) {
		version, err := subject.Find(number, false)
		if err != nil {
			return nil, err
		}
		versions = []registry.Version{version}
	}
	if err := r.beginParsing(ctx); err != nil {
		return nil, err
	}
	defer r.parsing.Release(1)
	c, err := prepare(state, draft, false)
	if err != nil {
		return nil, err
	}
	return c.incompatibilities(ctx, state, draft.Subject, versions)
}

// versionsToCheck returns the versions that a subject's level holds a new one to, newest first.
func versionsToCheck(state *registry.State, subject string) (versions []registry.Version) {
	level := schema.Level(state.SettingsOf(subject).Level)
	for _, version := range slices.Backward(state.Subject(subject).Versions) {
		if version.Deleted {
			continue
		}
		versions = append(versions, version)
		if !level.Transitive() {
			break
		}
	}
	return versions
}

// incompatibilities returns the reasons about the first version that stands in the candidate's way. It parses
// one version at a time, so that a long history takes no more memory than a short one.
func (c *candidate) incompatibilities(ctx context.Context, state *registry.State, subject string, versions []registry.Version) ([]string, error) {
	level := schema.Level(state.SettingsOf(subject).Level)
	if level == schema.None {
		return nil, nil
	}
	for _, version := range versions {
		if ctx.Err() != nil {
			return nil, errTooSlow
		}
		earlier, err := Parse(state, state.Schema(version.ID))
		if err != nil {
			return nil, fmt.Errorf("parse version %d of %s: %w", version.Number, subject, err)
		}
		reasons := level.Check(c.parsed, []*schema.Schema{earlier})
		for i, reason := range reasons {
			reasons[i] = fmt.Sprintf("against version %d, %s", version.Number, reason)
		}
		if len(reasons) > 0 {
			return reasons, nil
		}
	}
	return nil, nil
}
