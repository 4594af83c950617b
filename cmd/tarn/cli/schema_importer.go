package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/twmb/franz-go/pkg/sr"
)

const importMode = "IMPORT"

// importer writes one registry's content to another. A subject is in import mode only if it lacks a version, so
// that running it again does not disturb producers.
type importer struct {
	source *registryContent
	target registryAPI
	result importResult

	// had and live have each subject's versions in the target before the import: all, and those not deleted.
	had, live map[string][]int
	// formerModes has the subjects that are in import mode, with the modes that they had of their own, or nil.
	formerModes map[string]any
	// copied has the versions that the target now has as the source does.
	copied map[versionName]bool
}

// importSchemas goes on after a version that the target refuses, and lists it among the problems.
func importSchemas(ctx context.Context, source *registryContent, target registryAPI) (importResult, error) {
	im := &importer{
		source: source, target: target, result: importResult{Subjects: len(source.subjects), Problems: []string{}},
		had: map[string][]int{}, live: map[string][]int{}, formerModes: map[string]any{}, copied: map[versionName]bool{},
	}
	// Records may name ids that are not copied, and no new schema must get one of those. Only Tarn has this route.
	err := target.do(ctx, http.MethodPost, "/schemas/reserved", map[string]int{"maxId": source.lastID}, nil)
	if err != nil && !isAbsent(err) {
		return im.result, fmt.Errorf("reserve the ids up to %d: %w", source.lastID, err)
	}
	err = im.copyVersions(ctx)
	// Even after an interruption, no subject should be left unable to take producers' schemas.
	if failure := im.restoreModes(context.WithoutCancel(ctx)); err == nil {
		err = failure
	}
	if err != nil {
		return im.result, err
	}
	for _, subject := range append([]string{""}, source.subjects...) {
		if err := im.copyConfig(ctx, subject); err != nil {
			return im.result, fmt.Errorf("%s: %w", configName(subject), err)
		}
	}
	return im.result, nil
}

// note keeps a refusal that concerns one thing as a problem. It returns any other error, which ends the import.
func (im *importer) note(what any, err error) error {
	refused, ok := errors.AsType[registryRefusal](err)
	if ok && (refused.StatusCode == http.StatusUnprocessableEntity || refused.StatusCode == http.StatusConflict) {
		im.result.Problems = append(im.result.Problems, fmt.Sprintf("%s: %v", what, err))
		return nil
	}
	return err
}

func (im *importer) copyVersions(ctx context.Context) error {
	for _, subject := range im.source.subjects {
		if err := im.survey(ctx, subject); err != nil {
			return fmt.Errorf("subject %q: %w", subject, err)
		}
	}
	for _, name := range im.source.order {
		if err := im.note(name, im.copyVersion(ctx, name)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	for _, name := range slices.Backward(im.source.order) { // What refers to another goes first.
		wasDeleted := slices.Contains(im.had[name.subject], name.number) && !slices.Contains(im.live[name.subject], name.number)
		if !im.source.versions[name].deleted || !im.copied[name] || wasDeleted {
			continue
		}
		err := im.target.do(ctx, http.MethodDelete, versionPath(name.subject, name.number), nil, nil)
		if err := im.note(fmt.Sprint("the deletion of ", name), err); err != nil {
			return fmt.Errorf("delete %s: %w", name, err)
		}
	}
	return nil
}

// survey finds what the target has of a subject, and whether an import that was killed has left it in import mode.
func (im *importer) survey(ctx context.Context, subject string) (err error) {
	im.had[subject], err = im.target.numbers(ctx, subject, true)
	if err != nil {
		return err
	}
	im.live[subject], err = im.target.numbers(ctx, subject, false)
	if err != nil {
		return err
	}
	mode, err := im.target.setting(ctx, "/mode", subject)
	if mode["mode"] == importMode {
		im.formerModes[subject] = nil
	}
	return err
}

// copyVersion also sends a version that the target has, which the target refuses unless it is the same.
func (im *importer) copyVersion(ctx context.Context, name versionName) error {
	version := im.source.versions[name].schemaVersion
	for _, ref := range version.References {
		// The target may have another schema under that name, which would change what this one means.
		if referred := (versionName{ref.Subject, ref.Version}); !im.copied[referred] {
			im.result.Problems = append(im.result.Problems, fmt.Sprintf("%s: it refers to %s, which was not imported", name, referred))
			return nil
		}
	}
	isPresent := slices.Contains(im.had[name.subject], name.number)
	if !isPresent {
		if err := im.enterImportMode(ctx, name.subject); err != nil {
			return err
		}
	}
	version.Subject = ""
	err := im.target.do(ctx, http.MethodPost, subjectPath(name.subject)+"/versions", version, nil)
	if refused, ok := errors.AsType[registryRefusal](err); ok && isPresent && refused.ErrorCode == sr.ErrOperationNotPermitted.Code {
		refused.Message = "that version is already another schema here, or has another id"
	}
	if err != nil {
		return err
	}
	im.copied[name] = true
	if isPresent {
		im.result.Present++
	} else {
		im.result.Imported++
	}
	return nil
}

func (im *importer) enterImportMode(ctx context.Context, subject string) error {
	if _, entered := im.formerModes[subject]; entered {
		return nil
	}
	former, err := im.target.setting(ctx, "/mode", subject)
	if err != nil {
		return err
	}
	err = im.setMode(ctx, subject, importMode)
	if refused, ok := errors.AsType[registryRefusal](err); !ok || refused.StatusCode >= http.StatusInternalServerError {
		im.formerModes[subject] = former["mode"] // Unless it was plainly refused, the mode may have changed.
	}
	return err
}

func (im *importer) setMode(ctx context.Context, subject string, mode any) error {
	return im.target.do(ctx, http.MethodPut, settingPath("/mode", subject), map[string]any{"mode": mode}, nil, sr.Force)
}

func (im *importer) restoreModes(ctx context.Context) error {
	for _, subject := range slices.Sorted(maps.Keys(im.formerModes)) {
		var err error
		if former := im.formerModes[subject]; former != nil {
			err = im.setMode(ctx, subject, former)
		} else {
			err = im.target.do(ctx, http.MethodDelete, settingPath("/mode", subject), nil, nil)
		}
		if err != nil && !isAbsent(err) { // Deleting a subject's last version takes its mode away.
			return fmt.Errorf("take %q out of import mode: %w", subject, err)
		}
	}
	return nil
}

// copyConfig sets each field apart, so that one which the target lacks does not keep the others out.
func (im *importer) copyConfig(ctx context.Context, subject string) error {
	wanted := im.source.configs[subject]
	if len(wanted) == 0 {
		return nil
	}
	present, err := im.target.setting(ctx, "/config", subject)
	if err != nil {
		return err
	}
	for _, field := range slices.Sorted(maps.Keys(wanted)) {
		if fmt.Sprint(present[field]) == fmt.Sprint(wanted[field]) {
			continue
		}
		name := field
		if field == "compatibilityLevel" { // The API reads it under one name, and sets it under another.
			name = "compatibility"
		}
		err := im.target.do(ctx, http.MethodPut, settingPath("/config", subject), map[string]any{name: wanted[field]}, nil)
		if err := im.note(configName(subject), err); err != nil {
			return err
		}
	}
	return nil
}

func configName(subject string) string {
	if subject == "" {
		return "the registry's config"
	}
	return fmt.Sprintf("the config of %q", subject)
}
