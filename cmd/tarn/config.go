package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cmd/tarn/cli"
)

func newConfigCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "config", Short: "Check a node's settings, and show or change those of a running cluster", Example: "  tarn config check server.properties"}
	cmd.Args, cmd.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	cmd.AddCommand(newConfigCheckCommand())
	cmd.AddCommand(cli.ConfigCommands()...)
	return cmd
}

func newConfigCheckCommand() *cobra.Command {
	sources := settings.Sources{Env: os.Environ()}
	cmd := &cobra.Command{
		Use:   "check [FILE]",
		Short: "Say which settings are applied, ignored or wrong",
		Long: `Read a server.properties file as "tarn broker" would, with KAFKA_* variables and --set, and say what
becomes of each key. Without a file, check only those. It starts nothing and prints no secret.
With --store it then writes a small object to the object store, reads a part of it, lists it and
deletes it. It exits 1 if anything is wrong.`,
		Example: "  tarn config check server.properties\n  tarn config check server.properties --set node.id=2 --json\n" +
			"  tarn config check server.properties --store",
		Args: cobra.MaximumNArgs(1),
	}
	cmd.Flags().StringArrayVar(&sources.Flags, "set", nil, "a setting, as `key=value`; may be repeated")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	withStore := cmd.Flags().Bool("store", false, "also try a write, a ranged read, a listing and a delete in the object store")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			sources.File = args[0]
		}
		verdicts, err := settings.Check(sources)
		if err != nil {
			return err
		}
		counts := map[string]int{}
		for _, v := range verdicts {
			counts[v.Status]++
		}
		trials := []storeTrial{}
		var fault error
		if counts[settings.Wrong] > 0 {
			fault = fmt.Errorf("a node would not start with %s", cmp.Or(sources.File, "these settings"))
		} else if *withStore {
			trials, fault = tryStore(cmd.Context(), sources)
		}
		switch out := cmd.OutOrStdout(); {
		case *asJSON && *withStore:
			err = cli.PrintJSON(out, map[string]any{"settings": verdicts, "store": trials})
		case *asJSON:
			err = cli.PrintJSON(out, verdicts)
		default:
			err = errors.Join(printVerdicts(out, verdicts, counts), printTrials(out, trials))
		}
		return cmp.Or(err, fault)
	}
	return cmd
}

func printVerdicts(w io.Writer, verdicts []settings.Verdict, counts map[string]int) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "STATUS\tKEY\tVALUE OR REASON")
	for _, v := range verdicts {
		detail := cmp.Or(strings.TrimPrefix(v.Note, v.Key+" "), v.Value, "-")
		fmt.Fprintf(table, "%s\t%s\t%s\n", v.Status, cmp.Or(v.Key, "-"), strings.Join(strings.Fields(detail), " "))
	}
	fmt.Fprintf(table, "\n%d applied, %d ignored, %d wrong\n", counts[settings.Applied], counts[settings.Ignored], counts[settings.Wrong])
	return table.Flush()
}
