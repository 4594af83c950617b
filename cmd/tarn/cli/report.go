package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

// report is something that can be printed for people. Its fields make its JSON.
type report interface {
	// print writes lines whose columns are separated by tabs.
	print(w io.Writer)
}

// newPrinter adds --json to a command, and returns the function that prints its report.
func newPrinter(cmd *cobra.Command) func(report) error {
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	return func(r report) error {
		if *asJSON {
			return PrintJSON(cmd.OutOrStdout(), r)
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		r.print(table)
		return table.Flush()
	}
}

// PrintJSON prints a result as --json shows it.
func PrintJSON(w io.Writer, result any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

// row prints cells, with a dash for one that is empty or unknown.
func row(w io.Writer, cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		switch cell := cell.(type) {
		case []int32:
			texts[i] = strings.ReplaceAll(strings.Trim(fmt.Sprint(cell), "[]"), " ", ",")
		case *int64:
			if cell != nil {
				texts[i] = fmt.Sprint(*cell)
			}
		default:
			texts[i] = fmt.Sprint(cell)
		}
		if texts[i] == "" {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(w, strings.Join(texts, "\t"))
}

// known returns nil for the negative numbers by which Kafka says "none" or "unknown".
func known[Number int32 | int64](number Number) *int64 {
	if number < 0 {
		return nil
	}
	return new(int64(number))
}

func plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

// reporting makes a command connect, and print the report that run returns.
func (t *target) reporting(cmd *cobra.Command, run func(ctx context.Context, s *session, args []string) (report, error)) {
	show := newPrinter(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return t.with(cmd, func(ctx context.Context, s *session) error {
			result, err := run(ctx, s, args)
			if err != nil {
				return err
			}
			return show(result)
		})
	}
}

// takeName is reporting for a command whose one argument names something, such as a group.
func (t *target) takeName(cmd *cobra.Command, noun string, run func(ctx context.Context, s *session, name string) (report, error)) {
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 || args[0] == "" {
			return fmt.Errorf("name a %s: %s", noun, cmd.UseLine())
		}
		if len(args) > 1 {
			return fmt.Errorf("unexpected argument %q: %s", args[1], cmd.UseLine())
		}
		return nil
	}
	t.reporting(cmd, func(ctx context.Context, s *session, args []string) (report, error) { return run(ctx, s, args[0]) })
}

// done is the report of a command that has changed one thing.
type done struct {
	Action string `json:"action"` // Such as "Deleted".
	Kind   string `json:"kind"`
	Name   string `json:"name"`
}

func (d done) print(w io.Writer) { fmt.Fprintf(w, "%s %s %s.\n", d.Action, d.Kind, printable(d.Name)) }
