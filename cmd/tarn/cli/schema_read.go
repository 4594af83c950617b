package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/sr"
)

func newSchemaListCommand(t schemaTarget) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [SUBJECT]",
		Short:   "List the subjects with their latest versions, or all versions of one",
		Example: "  tarn schema list\n  tarn schema list orders-value --deleted",
		Args:    takeSubjectOrNone,
	}
	show := newPrinter(cmd)
	deleted := cmd.Flags().Bool("deleted", false, "also list what is soft-deleted")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return t.with(cmd, func(ctx context.Context, r registryAPI) (err error) {
			var listing schemaListing
			if len(args) == 0 {
				listing, err = listSubjects(ctx, r, *deleted)
			} else {
				listing, err = listVersions(ctx, r, args[0], *deleted, false)
			}
			if err != nil {
				return err
			}
			if len(args) > 0 && len(listing) == 0 {
				return fmt.Errorf("the subject %q does not exist", args[0])
			}
			return show(listing)
		})
	}
	return cmd
}

func takeSubjectOrNone(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	return takeSubject(0)(cmd, args)
}

type schemaListing []listedSchema

type listedSchema struct {
	Subject string `json:"subject"`
	Version int    `json:"version"`
	ID      int    `json:"id"`
	Type    string `json:"type"`
	Deleted bool   `json:"deleted"`
}

func (l schemaListing) print(w io.Writer) {
	row(w, "SUBJECT", "VERSION", "ID", "TYPE", "STATE")
	for _, s := range l {
		state := "live"
		if s.Deleted {
			state = "deleted"
		}
		row(w, printable(s.Subject), s.Version, s.ID, printable(s.Type), state)
	}
}

func listSubjects(ctx context.Context, r registryAPI, deleted bool) (schemaListing, error) {
	names, err := r.subjects(ctx, deleted)
	if err != nil {
		return nil, err
	}
	slices.Sort(names)
	listing := schemaListing{}
	for _, name := range names {
		latest, err := listVersions(ctx, r, name, deleted, true)
		if err != nil {
			return nil, fmt.Errorf("subject %q: %w", name, err)
		}
		listing = append(listing, latest...)
	}
	return listing, nil
}

// listVersions describes a subject's versions, or only its latest. That is a deleted one only if all are.
func listVersions(ctx context.Context, r registryAPI, subject string, deleted, latestOnly bool) (schemaListing, error) {
	live, err := r.numbers(ctx, subject, false)
	numbers := live
	if err == nil && deleted && (!latestOnly || len(live) == 0) {
		numbers, err = r.numbers(ctx, subject, true)
	}
	if err != nil {
		return nil, err
	}
	if latestOnly && len(numbers) > 0 {
		numbers = []int{slices.Max(numbers)}
	}
	var listing schemaListing
	for _, number := range numbers {
		version, err := r.version(ctx, subject, number, true)
		if err != nil {
			return nil, err
		}
		listing = append(listing, listedSchema{
			Subject: subject, Version: number, ID: version.ID, Type: cmp.Or(version.Type, "AVRO"), Deleted: !slices.Contains(live, number),
		})
	}
	return listing, nil
}

func newSchemaGetCommand(t schemaTarget) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "get [SUBJECT]",
		Short:   "Print a subject's schema, or the one with an id",
		Example: "  tarn schema get orders-value\n  tarn schema get orders-value --version 2 --json\n  tarn schema get --id 7",
		Args:    takeSubjectOrNone,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON, with the id and the references")
	number := cmd.Flags().String("version", "latest", "the version's `number`; it may be a soft-deleted one")
	id := cmd.Flags().Int32("id", 0, "the schema's `id`, in place of a subject")
	cmd.MarkFlagsMutuallyExclusive("id", "version")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		byID := cmd.Flags().Changed("id")
		if byID == (len(args) > 0) {
			return errors.New("name either a subject or an --id")
		}
		if err := checkVersion(*number); err != nil {
			return err
		}
		return t.with(cmd, func(ctx context.Context, r registryAPI) (err error) {
			found := schemaVersion{ID: int(*id)}
			if byID {
				err = r.do(ctx, http.MethodGet, fmt.Sprintf("/schemas/ids/%d", *id), nil, &found)
			} else {
				found, err = r.version(ctx, args[0], *number, *number != "latest")
			}
			if err != nil {
				return err
			}
			if *asJSON {
				return PrintJSON(cmd.OutOrStdout(), shownSchema{
					Subject: found.Subject, Version: found.Version, ID: found.ID, GUID: found.GUID, Type: cmp.Or(found.Type, "AVRO"),
					References: append([]sr.SchemaReference{}, found.References...), Schema: found.Text,
				})
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.TrimRight(found.Text, "\n"))
			return err
		})
	}
	return cmd
}

type shownSchema struct {
	Subject    string               `json:"subject,omitempty"`
	Version    int                  `json:"version,omitempty"`
	ID         int                  `json:"id"`
	GUID       string               `json:"guid,omitempty"`
	Type       string               `json:"type"`
	References []sr.SchemaReference `json:"references"`
	Schema     string               `json:"schema"`
}
