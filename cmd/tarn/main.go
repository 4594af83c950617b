// Tarn is a Kafka-compatible broker, and the commands for everyday work with one.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tarnlog/tarn/cmd/tarn/cli"
	"github.com/tarnlog/tarn/cmd/tarn/slack"
)

func main() {
	slack.Loosen()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := newRootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "tarn:", err)
		os.Exit(cli.ExitStatus(err))
	}
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "tarn",
		Short:         "A Kafka-compatible broker with classic and diskless topics",
		Example:       "  tarn dev\n  echo hello | tarn produce greetings\n  tarn consume greetings --from-beginning",
		Version:       thisBuild().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newDevCommand(), newBrokerCommand(), newCompactorCommand(), newRecoverCommand(), newConfigCommand(), newVersionCommand())
	root.AddCommand(cli.Commands()...)
	addCompletion(root)
	root.InitDefaultHelpCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Example = "  tarn help topic create"
	return root
}

// addCompletion adds cobra's own commands for that, which come without examples.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"})
	completion.Short, completion.Example = "Print a script that makes a shell complete commands and topics", "  source <(tarn completion bash)"
	for _, shell := range completion.Commands() {
		shell.Example = fmt.Sprintf("  %s > tarn.%s", shell.CommandPath(), shell.Name())
	}
}
