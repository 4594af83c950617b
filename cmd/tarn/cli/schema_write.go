package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tarnlog/tarn/cluster/state/registry"
)

func newSchemaRegisterCommand(t schemaTarget) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "register SUBJECT FILE",
		Short: "Register a schema from a file, or for - from standard input",
		Example: `  tarn schema register orders-value order.avsc
  tarn schema register orders-value order.proto --reference money.proto=money:1
  tarn schema register clicks-value click.json --type json --dry-run`,
		Args: takeSubject(1),
	}
	show := newPrinter(cmd)
	kind := cmd.Flags().String("type", "", "the schema's `type`: avro, protobuf or json; needed unless the file ends in .avsc or .proto")
	references := cmd.Flags().StringArray("reference", nil, "a schema that this one imports, as `name=subject:version`; may be repeated")
	normalize := cmd.Flags().Bool("normalize", false, "store the schema in its normal form")
	dryRun := cmd.Flags().Bool("dry-run", false, "only check that the schema is compatible")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		subject := args[0]
		draft, err := readDraft(cmd.InOrStdin(), args[1], *kind, *references)
		if err != nil {
			return err
		}
		var params []sr.Param
		if *normalize {
			params = append(params, sr.Normalize)
		}
		return t.with(cmd, func(ctx context.Context, r registryAPI) error {
			if *dryRun {
				if err := checkDraft(ctx, r, subject, draft, params); err != nil {
					return err
				}
				return show(compatibleSchema{Subject: subject, Compatible: true})
			}
			var answer schemaVersion
			err := r.do(ctx, http.MethodPost, subjectPath(subject)+"/versions", draft, &answer, params...)
			if err == nil && answer.Version == 0 { // Older registries answer with the id alone.
				err = r.do(ctx, http.MethodPost, subjectPath(subject), draft, &answer, params...)
			}
			if err != nil {
				return err
			}
			return show(registeredSchema{Subject: subject, Version: answer.Version, ID: answer.ID})
		})
	}
	return cmd
}

type registeredSchema struct {
	Subject string `json:"subject"`
	Version int    `json:"version"`
	ID      int    `json:"id"`
}

func (r registeredSchema) print(w io.Writer) {
	fmt.Fprintf(w, "The schema is version %d of %s, and has id %d.\n", r.Version, printable(r.Subject), r.ID)
}

type compatibleSchema struct {
	Subject    string `json:"subject"`
	Compatible bool   `json:"compatible"`
}

func (c compatibleSchema) print(w io.Writer) {
	fmt.Fprintf(w, "The schema is compatible with %s. Nothing was registered.\n", printable(c.Subject))
}

func checkDraft(ctx context.Context, r registryAPI, subject string, draft schemaVersion, params []sr.Param) error {
	var verdict sr.CheckCompatibilityResult
	path := "/compatibility" + subjectPath(subject) + "/versions"
	if err := r.do(ctx, http.MethodPost, path, draft, &verdict, append(params, sr.Verbose)...); err != nil {
		return err
	}
	if !verdict.Is {
		return fmt.Errorf("the schema is not compatible with %q: %s", subject, printable(strings.Join(verdict.Messages, "; ")))
	}
	return nil
}

func readDraft(stdin io.Reader, path, kind string, references []string) (draft schemaVersion, err error) {
	if kind == "" {
		// A file that ends in .json is as often Avro as JSON Schema, and some texts are valid as both.
		kind = map[string]string{".avsc": "avro", ".proto": "protobuf"}[strings.ToLower(filepath.Ext(path))]
	}
	draft.Type = strings.ToUpper(kind)
	if !slices.Contains([]string{"AVRO", "PROTOBUF", "JSON"}, draft.Type) {
		return draft, errors.New("give the schema's --type: avro, protobuf or json")
	}
	for _, text := range references {
		name, place, _ := strings.Cut(text, "=")
		colon := strings.LastIndex(place, ":")
		version, err := strconv.Atoi(place[colon+1:])
		if name == "" || colon < 1 || err != nil {
			return draft, fmt.Errorf("--reference %q does not have the form name=subject:version", text)
		}
		draft.References = append(draft.References, sr.SchemaReference{Name: name, Subject: place[:colon], Version: version})
	}
	draft.Text, err = readSchemaText(stdin, path)
	return draft, err
}

func readSchemaText(source io.Reader, path string) (string, error) {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		source = file
	}
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), registry.MaxSchemaBytes+1))
	switch {
	case err != nil:
		return "", fmt.Errorf("read the schema: %w", err)
	case len(text) > registry.MaxSchemaBytes:
		return "", fmt.Errorf("a schema has at most %d bytes", registry.MaxSchemaBytes)
	case !utf8.Valid(text):
		return "", errors.New("the schema is neither UTF-8, nor UTF-16 with a byte-order mark")
	}
	return string(text), nil
}

func newSchemaDeleteCommand(t schemaTarget) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete SUBJECT",
		Short: "Delete a subject, or one of its versions",
		Long: "Delete a subject, or one of its versions.\n\n" +
			"The deletion is soft: records with the schemas' ids can still be read. After it, --permanent removes the schemas.",
		Example: "  tarn schema delete orders-value --version 1\n  tarn schema delete orders-value\n  tarn schema delete orders-value --permanent",
		Args:    takeSubject(0),
	}
	show := newPrinter(cmd)
	number := cmd.Flags().String("version", "", "delete only the version of this `number`, or latest")
	permanent := cmd.Flags().Bool("permanent", false, "remove what is already soft-deleted, so that its records cannot be read")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		result := deletedSchemas{Subject: args[0], Permanent: *permanent}
		path, into := subjectPath(result.Subject), any(&result.Versions)
		if cmd.Flags().Changed("version") {
			if err := checkVersion(*number); err != nil {
				return err
			}
			result.Versions = make([]int, 1)
			path, into = versionPath(result.Subject, *number), &result.Versions[0]
		}
		var params []sr.Param
		if *permanent {
			params = append(params, sr.RawParams(map[string][]string{"permanent": {"true"}}))
		}
		return t.with(cmd, func(ctx context.Context, r registryAPI) error {
			if err := r.do(ctx, http.MethodDelete, path, nil, into, params...); err != nil {
				return err
			}
			return show(result)
		})
	}
	return cmd
}

func checkVersion(text string) error {
	if number, err := strconv.ParseInt(text, 10, 32); text != "latest" && (err != nil || number < 1) {
		return fmt.Errorf("--version is %q, and must be a number from 1, or latest", text)
	}
	return nil
}

type deletedSchemas struct {
	Subject   string `json:"subject"`
	Versions  []int  `json:"versions"`
	Permanent bool   `json:"permanent"`
}

func (d deletedSchemas) print(w io.Writer) {
	verb := "Soft-deleted"
	if d.Permanent {
		verb = "Permanently deleted"
	}
	fmt.Fprintf(w, "%s %s of %s.\n", verb, plural(len(d.Versions), "version"), printable(d.Subject))
}
