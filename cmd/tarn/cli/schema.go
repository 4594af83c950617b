package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/sr"
)

func newSchemaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "schema",
		Aliases: []string{"schemas"},
		Short:   "List, get, register, delete and import schemas",
		Example: "  tarn schema register orders-value order.avsc\n  tarn schema list\n  tarn schema get orders-value",
	}
	needSubcommand(cmd, "list, get, register, delete or import")
	t := schemaTarget{cluster: newTarget(cmd), registry: newRegistryTarget(cmd)}
	cmd.AddCommand(
		newSchemaListCommand(t), newSchemaGetCommand(t), newSchemaRegisterCommand(t), newSchemaDeleteCommand(t), newSchemaImportCommand(t),
	)
	return cmd
}

// schemaTarget holds the flags that say which registry the schema commands work on.
type schemaTarget struct {
	cluster  *target
	registry *registryTarget
}

// with runs work on the registry that the user names, which takes no broker, or else on the built-in one.
func (t schemaTarget) with(cmd *cobra.Command, work func(context.Context, registryAPI) error) error {
	properties, err := readOptionalProperties(t.cluster.configFile)
	if err != nil {
		return fmt.Errorf("--command-config: %w", err)
	}
	if named := t.registry.named(properties); named != "" {
		link, err := linkTo(named, properties)
		if err != nil {
			return err
		}
		return work(cmd.Context(), registryAPI{link.client()})
	}
	return t.cluster.with(cmd, func(ctx context.Context, s *session) error {
		link, outside, err := s.builtinRegistry(ctx)
		if err != nil {
			return err
		}
		if outside {
			s.remark("this is the built-in registry, but the brokers' tables use the one in their tarn.schema.registry.url")
		}
		return work(ctx, registryAPI{link.client()})
	})
}

// schemaVersion is a version of a subject, as the API has it. Metadata and rules are passed on unread.
type schemaVersion struct {
	Subject    string               `json:"subject,omitempty"`
	Version    int                  `json:"version,omitempty"`
	ID         int                  `json:"id,omitempty"`
	GUID       string               `json:"guid,omitempty"`
	Type       string               `json:"schemaType,omitempty"`
	References []sr.SchemaReference `json:"references,omitempty"`
	Metadata   json.RawMessage      `json:"metadata,omitempty"`
	Rules      json.RawMessage      `json:"ruleSet,omitempty"`
	Text       string               `json:"schema"`
}

// registryAPI makes the requests that the schema commands share.
type registryAPI struct{ client *sr.Client }

// registryRefusal is a registry's answer that says no.
type registryRefusal struct{ *sr.ResponseError }

func (r registryRefusal) Error() string {
	if r.ErrorCode == 0 {
		return fmt.Sprintf("%s answered %d %s: %.200q", r.URL, r.StatusCode, http.StatusText(r.StatusCode), r.Raw)
	}
	return fmt.Sprintf("%s (error %d)", printable(r.Message), r.ErrorCode)
}

// isAbsent reports whether an error is the registry's word that there is no such thing. A 404 without one of its
// own codes comes from a wrong URL.
func isAbsent(err error) bool {
	refused, ok := errors.AsType[registryRefusal](err)
	return ok && refused.ErrorCode/100 == http.StatusNotFound
}

func (r registryAPI) do(ctx context.Context, method, path string, body, into any, params ...sr.Param) error {
	err := r.client.Do(sr.WithParams(ctx, params...), method, path, body, into)
	if refused, ok := errors.AsType[*sr.ResponseError](err); ok {
		return registryRefusal{refused}
	}
	return err
}

func subjectPath(subject string) string { return "/subjects/" + url.PathEscape(subject) }

func versionPath(subject string, version any) string {
	return subjectPath(subject) + "/versions/" + url.PathEscape(fmt.Sprint(version))
}

func showingDeleted(deleted bool) []sr.Param {
	if deleted {
		return []sr.Param{sr.ShowDeleted}
	}
	return nil
}

// subjects lists all subjects. It asks until nothing new comes, since a registry may cut a listing short unasked.
func (r registryAPI) subjects(ctx context.Context, deleted bool) (names []string, err error) {
	seen := map[string]bool{}
	for {
		var page []string
		if err := r.do(ctx, http.MethodGet, "/subjects", nil, &page, append(showingDeleted(deleted), sr.Offset(len(names)))...); err != nil {
			return nil, fmt.Errorf("list the subjects: %w", err)
		}
		before := len(names)
		for _, name := range page {
			if !seen[name] {
				seen[name] = true
				names = append(names, name)
			}
		}
		if len(names) == before {
			return names, nil
		}
	}
}

// numbers lists a subject's versions. One that does not exist has none.
func (r registryAPI) numbers(ctx context.Context, subject string, deleted bool) (numbers []int, err error) {
	err = r.do(ctx, http.MethodGet, subjectPath(subject)+"/versions", nil, &numbers, showingDeleted(deleted)...)
	if isAbsent(err) {
		return nil, nil
	}
	return numbers, err
}

// version fetches a version by its number, or "latest".
func (r registryAPI) version(ctx context.Context, subject string, number any, deleted bool) (version schemaVersion, err error) {
	err = r.do(ctx, http.MethodGet, versionPath(subject, number), nil, &version, showingDeleted(deleted)...)
	return version, err
}

// takeSubject checks that a command's arguments are a subject and some others.
func takeSubject(others int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 1+others:
			return fmt.Errorf("unexpected argument %q: %s", args[1+others], cmd.UseLine())
		case len(args) < 1+others:
			return fmt.Errorf("an argument is missing: %s", cmd.UseLine())
		case args[0] == "" || args[0] == "." || args[0] == "..": // In a URL, they would lead elsewhere.
			return fmt.Errorf("a subject cannot be named %q", args[0])
		}
		return nil
	}
}
