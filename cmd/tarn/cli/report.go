package cli

import (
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
