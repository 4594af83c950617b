package main

import (
	"errors"
	"io"
	"os"

	"github.com/mattn/go-isatty"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cmd/tarn/node"
)

func newBrokerCommand() *cobra.Command {
	return runsNode(&cobra.Command{
		Use:   "broker",
		Short: "Run one node of a cluster",
		Long: `Run one node of a cluster, from the same settings that Kafka takes. There is no format step.
--set beats KAFKA_* environment variables, which beat the file.`,
		Example: "  tarn broker --config server.properties --set node.id=2",
	})
}

func newCompactorCommand() *cobra.Command {
	return runsNode(&cobra.Command{
		Use:   "compactor",
		Short: "Run a node that only compacts diskless topics",
		Long: `Run a node with the compactor role alone. While one is alive, the brokers leave the bucket to it,
and several share the work. It can take a broker's file, given a node.id and a directory of its own.`,
		Example: "  tarn compactor --config server.properties --set node.id=101 --set log.dirs=/var/lib/tarn-compactor",
	}, "process.roles=compactor")
}

// runsNode makes cmd run a node, with some settings forced.
func runsNode(cmd *cobra.Command, forced ...string) *cobra.Command {
	sources := settings.Sources{Env: os.Environ()}
	cmd.Args = cobra.NoArgs
	cmd.Flags().StringVar(&sources.File, "config", "", "a server.properties `file`")
	cmd.Flags().StringArrayVar(&sources.Flags, "set", nil, "a setting, as `key=value`; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		terminal := isTerminal(cmd.ErrOrStderr())
		log := node.NewLog(cmd.ErrOrStderr(), terminal, terminal)
		sources.Flags = append(sources.Flags, forced...)
		sources.Defaults = presetMemory(map[string]string{}, 1)
		values, err := node.LoadSettings(sources, log)
		if err != nil {
			return err
		}
		limitMemory(values, 1, log)
		return runRepairing(cmd, values, log)
	}
	return cmd
}

// runRepairing runs a node, and starts it again if it runs into damage to its metadata log, which a start
// repairs. Damage that stops two starts in a row is beyond that.
func runRepairing(cmd *cobra.Command, values *settings.Values, log zerolog.Logger) error {
	for startedBefore := true; ; {
		started, err := runNode(cmd, values, log)
		_, damaged := errors.AsType[quorum.DamageError](err)
		if !damaged || cmd.Context().Err() != nil || !started && !startedBefore {
			return err
		}
		startedBefore = started
		log.Error().Err(err).Msg("the metadata log is damaged; the node starts again, to copy it afresh")
	}
}

// runNode runs a node until it is stopped or fails.
func runNode(cmd *cobra.Command, values *settings.Values, log zerolog.Logger) (started bool, err error) {
	n, err := node.Start(cmd.Context(), values, node.Options{Log: log})
	if err != nil {
		return false, unlessInterrupted(cmd, err)
	}
	select {
	case <-cmd.Context().Done():
		return true, n.Stop()
	case cause := <-n.Failed():
		return true, errors.Join(cause, n.Close())
	}
}

// unlessInterrupted makes a signal during start-up an ordinary stop.
func unlessInterrupted(cmd *cobra.Command, err error) error {
	if cause := cmd.Context().Err(); cause != nil && errors.Is(err, cause) {
		return nil
	}
	return err
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}
