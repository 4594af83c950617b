package schemas

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const (
	maxSchemaBytes = 16 << 20 // With its references.
	maxReferences  = 1000

	// The registry's error codes.
	subjectNotFound = 40401
	versionNotFound = 40402
	schemaNotFound  = 40403
)

// source is a schema as the registry gives it.
type source struct {
	ID         uint32      `json:"id"` // Given with a subject's version.
	Text       string      `json:"schema"`
	Type       string      `json:"schemaType"`
	Subject    string      `json:"subject"` // Not every registry says.
	References []reference `json:"references"`
	name       string      // What its referrer calls it.
}

type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// fetch gathers one schema's sources.
type fetch struct {
	client      *client
	budgetBytes int64
	asked       []reference
	references  []source // Each comes after those that it needs.
	missing     error    // Names a reference that the registry does not have.
}

// schema fetches a schema and its references.
func (f *fetch) schema(ctx context.Context, id ID, topic string) (source, error) {
	path, query, denies := "/schemas/ids/"+id.String(), url.Values{}, isNotFound
	if id.isGUID {
		// A registry that has no GUIDs answers as it does a wrong URL, and garbage may well start with a one.
		path, denies = "/schemas/guids/"+id.String(), isLastingRefusal
	} else if topic != "" {
		// The registry looks for the id in whichever context has this subject.
		query.Set("subject", topic+"-"+id.part.String())
	}
	root, err := f.get(ctx, withQuery(path, query), denies)
	if errors.Is(err, errDenied) && len(query) > 0 {
		// Subjects may be named for their records, and not every registry then looks further by itself.
		clear(query)
		root, err = f.get(ctx, path, denies)
	}
	switch {
	case errors.Is(err, errDenied):
		return root, ErrUnknown
	case err != nil || len(root.References) == 0:
		return root, err
	}
	prefix := contextPrefix(root.Subject)
	if root.Subject == "" {
		prefix, err = f.findContext(ctx, id, path, query)
		if err != nil {
			return root, err
		}
	}
	return root, f.addReferences(ctx, root, prefix)
}

// findContext asks where a schema is registered, and returns the prefix of subjects there.
func (f *fetch) findContext(ctx context.Context, id ID, path string, query url.Values) (string, error) {
	if id.isGUID {
		path += "/ids"
	} else {
		query.Set("deleted", "true")
		path = withQuery(path+"/versions", query)
	}
	var places []struct {
		Subject string `json:"subject"` // Of an id.
		Context string `json:"context"` // Of a GUID.
	}
	accept := func(body []byte) error {
		_ = json.Unmarshal(body, &places) // A registry that cannot list them has no contexts.
		return nil
	}
	err := f.client.ask(ctx, request{path: path, maxBytes: maxSchemaBytes, denies: isLastingRefusal, accept: accept})
	if err != nil && !errors.Is(err, errDenied) {
		return "", err
	}
	var prefixes []string
	for _, place := range places {
		prefix := contextPrefix(place.Subject)
		if name := strings.Trim(place.Context, ":."); name != "" {
			prefix = ":." + name + ":"
		}
		prefixes = append(prefixes, prefix)
	}
	if len(prefixes) == 0 || slices.Contains(prefixes, "") { // The registry prefers the default context.
		return "", nil
	}
	return prefixes[0], nil
}

// contextPrefix returns the ":.name:" that a subject starts with, or nothing if it names no context.
func contextPrefix(subject string) string {
	rest, qualified := strings.CutPrefix(subject, ":.")
	if !qualified {
		return ""
	}
	name, _, _ := strings.Cut(rest, ":")
	return ":." + name + ":"
}

// addReferences fetches what a schema refers to. A subject that names no context is in the referrer's.
func (f *fetch) addReferences(ctx context.Context, referrer source, prefix string) error {
	for _, ref := range referrer.References {
		if contextPrefix(ref.Subject) == "" {
			ref.Subject = prefix + ref.Subject
		}
		if slices.Contains(f.asked, ref) {
			continue
		}
		f.asked = append(f.asked, ref)
		if len(f.asked) > maxReferences {
			return fmt.Errorf("%w: it has more than %d references", ErrUnusable, maxReferences)
		}
		// Records outlive the soft deletion of their schemas.
		path := fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(ref.Subject), ref.Version)
		referred, err := f.get(ctx, path, isNotFound)
		if errors.Is(err, errDenied) {
			f.missing = fmt.Errorf("it refers to version %d of %q, which the registry does not have",
				ref.Version, ref.Subject)
			continue
		}
		if err != nil {
			return fmt.Errorf("refers to version %d of %q, which %w", ref.Version, ref.Subject, err)
		}
		if err := f.addReferences(ctx, referred, contextPrefix(ref.Subject)); err != nil {
			return err
		}
		referred.name = ref.Name
		f.references = append(f.references, referred)
	}
	return nil
}

func (f *fetch) get(ctx context.Context, path string, denies func(*refusal) bool) (s source, err error) {
	var size int64
	err = f.client.ask(ctx, request{path: path, maxBytes: f.budgetBytes, denies: denies, accept: func(body []byte) error {
		s, size = source{}, int64(len(body))
		if size <= f.budgetBytes && (json.Unmarshal(body, &s) != nil || s.Text == "") {
			return fmt.Errorf("the registry's answer is not a schema: %.200q", body)
		}
		return nil
	}})
	if err != nil {
		return s, err
	}
	f.budgetBytes -= size
	if f.budgetBytes < 0 {
		return s, fmt.Errorf("%w: with its references it takes over %d MiB", ErrUnusable, maxSchemaBytes>>20)
	}
	return s, nil
}

func withQuery(path string, query url.Values) string {
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

// isNotFound is false for a 404 without the registry's code, which comes from a wrong URL or a proxy.
func isNotFound(r *refusal) bool {
	codes := []int{subjectNotFound, versionNotFound, schemaNotFound}
	return r.status == http.StatusNotFound && slices.Contains(codes, r.code)
}

// isLastingRefusal is also true of the ways in which a registry answers a request that it does not implement.
func isLastingRefusal(r *refusal) bool {
	statuses := []int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented}
	return slices.Contains(statuses, r.status)
}
