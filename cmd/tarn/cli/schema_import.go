package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tarnlog/tarn/cluster/settings"
)

func newSchemaImportCommand(t schemaTarget) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "import --from URL",
		Short: "Copy another registry's schemas, with their ids and versions",
		Long: "Copy another registry's subjects, with their ids, versions, references, soft deletions and configs.\n\n" +
			"It only reads the other registry. Run it again to copy what has been registered there since.",
		Example: "  tarn schema import --from http://registry:8081\n  tarn schema import --from https://registry:8081 --from-config old.properties",
		Args:    cobra.NoArgs,
	}
	show := newPrinter(cmd)
	from := cmd.Flags().String("from", "", "the `URL` of the registry to copy")
	fromConfig := cmd.Flags().String("from-config", "", "a properties `file` with its basic.auth.user.info and schema.registry.ssl.* keys")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *from == "" {
			return errors.New("name the registry to copy with --from")
		}
		properties, err := readOptionalProperties(*fromConfig)
		if err != nil {
			return fmt.Errorf("--from-config: %w", err)
		}
		link, err := linkTo(*from, properties)
		if err != nil {
			return fmt.Errorf("--from: %w", err)
		}
		return t.with(cmd, func(ctx context.Context, target registryAPI) error {
			source, err := readRegistry(ctx, registryAPI{link.client()})
			if err != nil {
				return fmt.Errorf("read the registry to copy: %w", err)
			}
			result, err := importSchemas(ctx, source, target)
			if err != nil {
				return fmt.Errorf("the import stopped, and goes on from there if it is run again: %w", err)
			}
			if err := show(result); err != nil || len(result.Problems) == 0 {
				return err
			}
			return fmt.Errorf("the import is not complete: it had %s", plural(len(result.Problems), "problem"))
		})
	}
	return cmd
}

func readOptionalProperties(path string) (map[string]string, error) {
	if path == "" {
		return nil, nil
	}
	return settings.ReadClientProperties(path)
}

type importResult struct {
	Subjects int `json:"subjects"`
	Imported int `json:"imported"`
	// Present counts the versions that were there already.
	Present  int      `json:"present"`
	Problems []string `json:"problems"`
}

func (r importResult) print(w io.Writer) {
	fmt.Fprintf(w, "Imported %s of %s, and found %d there already.\n", plural(r.Imported, "version"), plural(r.Subjects, "subject"), r.Present)
	for _, problem := range r.Problems {
		fmt.Fprintln(w, "Not imported:", problem)
	}
}

// registryContent is all that is copied of a registry.
type registryContent struct {
	subjects []string
	versions map[versionName]sourceVersion
	// order has every version, each after those that it refers to.
	order []versionName
	// configs has those of the subjects that have one, and under "" the registry's own.
	configs map[string]map[string]any
	// lastID is the highest id that it has given out, as far as it tells.
	lastID int
}

type versionName struct {
	subject string
	number  int
}

func (n versionName) String() string { return fmt.Sprintf("version %d of %q", n.number, n.subject) }

type sourceVersion struct {
	schemaVersion
	deleted bool
}

func readRegistry(ctx context.Context, r registryAPI) (*registryContent, error) {
	subjects, err := r.subjects(ctx, true)
	if err != nil {
		return nil, err
	}
	content := &registryContent{subjects: subjects, versions: map[versionName]sourceVersion{}, configs: map[string]map[string]any{}}
	content.configs[""], err = r.setting(ctx, "/config", "")
	if err != nil {
		return nil, fmt.Errorf("its config: %w", err)
	}
	var names []versionName
	for _, subject := range subjects {
		found, err := content.readSubject(ctx, r, subject)
		if err != nil {
			return nil, fmt.Errorf("subject %q: %w", subject, err)
		}
		names = append(names, found...)
	}
	placed := map[versionName]bool{}
	for _, name := range names {
		content.place(name, placed)
	}
	return content, content.readLastID(ctx, r)
}

// readLastID asks for more than the versions show, since the last schema may have been deleted for good.
func (c *registryContent) readLastID(ctx context.Context, r registryAPI) error {
	for _, version := range c.versions {
		c.lastID = max(c.lastID, version.ID)
	}
	if c.lastID == 0 {
		return nil
	}
	var answer struct{ MaxID int }
	err := r.do(ctx, http.MethodGet, fmt.Sprint("/schemas/ids/", c.lastID), nil, &answer, sr.FetchMaxID)
	if err != nil && !isAbsent(err) {
		return fmt.Errorf("its highest id: %w", err)
	}
	c.lastID = max(c.lastID, answer.MaxID)
	return nil
}

func (c *registryContent) readSubject(ctx context.Context, r registryAPI, subject string) (names []versionName, err error) {
	// In this order, a version that is registered meanwhile is not taken for a deleted one.
	all, err := r.numbers(ctx, subject, true)
	if err != nil {
		return nil, err
	}
	live, err := r.numbers(ctx, subject, false)
	if err != nil {
		return nil, err
	}
	for _, number := range all {
		version, err := r.version(ctx, subject, number, true)
		if err != nil {
			return nil, err
		}
		name := versionName{subject, number}
		c.versions[name] = sourceVersion{schemaVersion: version, deleted: !slices.Contains(live, number)}
		names = append(names, name)
	}
	c.configs[subject], err = r.setting(ctx, "/config", subject)
	return names, err
}

// place adds a version to the order, after those that it refers to.
func (c *registryContent) place(name versionName, placed map[versionName]bool) {
	version, exists := c.versions[name]
	if placed[name] || !exists {
		return
	}
	placed[name] = true
	for _, ref := range version.References {
		c.place(versionName{ref.Subject, ref.Version}, placed)
	}
	c.order = append(c.order, name)
}

// setting returns the config or the mode that a subject has of its own, or nil. For "" it is the registry's.
func (r registryAPI) setting(ctx context.Context, root, subject string) (fields map[string]any, err error) {
	err = r.do(ctx, http.MethodGet, settingPath(root, subject), nil, &fields)
	if isAbsent(err) {
		return nil, nil
	}
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	return fields, err
}

func settingPath(root, subject string) string {
	if subject == "" {
		return root
	}
	return root + "/" + url.PathEscape(subject)
}
