package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarnlog/tarn/cluster/settings"
)

const brokerDefault = -1

func newTopicCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "topic",
		Aliases: []string{"topics"},
		Short:   "Create, list, describe, alter, trim and delete topics",
		Example: "  tarn topic create clicks --diskless --partitions 6\n  tarn topic list",
	}
	needSubcommand(cmd, "create, list, describe, alter, trim or delete")
	t := newTarget(cmd)
	cmd.AddCommand(newCreateCommand(t), newListCommand(t), t.completingTopics(newTrimCommand(t)))
	cmd.AddCommand(t.completingTopics(newDescribeCommand(t)), t.completingTopics(newAlterCommand(t)), t.completingTopics(newDeleteCommand(t)))
	return cmd
}

// needSubcommand makes a command refuse to run by itself. Left alone, cobra answers a misspelt sub-command
// with help and success, or blames its flags.
func needSubcommand(cmd *cobra.Command, choices string) {
	cmd.FParseErrWhitelist = cobra.FParseErrWhitelist{UnknownFlags: true}
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("%q needs a command: %s", cmd.CommandPath(), choices)
		}
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return fmt.Errorf("unknown command %q for %q: did you mean %q?", args[0], cmd.CommandPath(), near[0])
		}
		return fmt.Errorf("unknown command %q for %q: use %s", args[0], cmd.CommandPath(), choices)
	}
}

func newCreateCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create TOPIC",
		Short: "Create a topic",
		Example: `  tarn topic create orders --partitions 6 --replication-factor 3 --config retention.ms=86400000
  tarn topic create clicks --diskless
  tarn topic create events --tiered --config local.retention.ms=3600000`,
	}
	mode := newModeFlags(cmd)
	partitions := cmd.Flags().Int32("partitions", brokerDefault, "the `number` of partitions; -1 is the broker's default")
	factor := cmd.Flags().Int16("replication-factor", brokerDefault, "the `number` of replicas; -1 is the broker's default")
	pairs := cmd.Flags().StringArray("config", nil, "a topic config, as `key=value`; may be repeated")
	takeTopic(cmd, 0, func(name string, _ []string) error {
		configs, err := parseConfigs(*pairs)
		if err != nil {
			return err
		}
		if err := mode.addTo(configs); err != nil {
			return err
		}
		return t.with(cmd, func(ctx context.Context, s *session) error {
			if *mode.tiered { // The brokers' default may be diskless. Whatever they refuse here, they refuse below too.
				trial, _ := s.admin().ValidateCreateTopics(ctx, *partitions, *factor, configs, name)
				mode.overrule(configs, modeOf(trial[name].Configs))
			}
			created, err := s.admin().CreateTopic(ctx, *partitions, *factor, configs, name)
			if err != nil {
				return refused(err, created.ErrMessage)
			}
			if len(created.Configs) == 0 { // The ACLs hide them, and the count of partitions.
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Created topic %s.\n", name)
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Created %s topic %s with %s.\n", modeOf(created.Configs), name, plural(int(created.NumPartitions), "partition"))
			return err
		})
	})
	return cmd
}

func newAlterCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "alter TOPIC",
		Short: "Change a topic's configs or mode, or add partitions",
		Example: `  tarn topic alter orders --partitions 12
  tarn topic alter orders --config cleanup.policy=compact,delete --delete-config retention.ms
  tarn topic alter orders --diskless`,
	}
	mode := newModeFlags(cmd)
	partitions := cmd.Flags().Int32("partitions", 0, "the `number` of partitions to grow to")
	pairs := cmd.Flags().StringArray("config", nil, "a topic config to set, as `key=value`; may be repeated")
	deletions := cmd.Flags().StringSlice("delete-config", nil, "a `key` to return to the broker's value; may be repeated")
	takeTopic(cmd, 0, func(name string, _ []string) error {
		configs, err := parseConfigs(*pairs)
		if err != nil {
			return err
		}
		if err := mode.addTo(configs); err != nil {
			return err
		}
		change := alteration{topic: name, set: configs, deleted: *deletions, grow: cmd.Flags().Changed("partitions"), partitions: int(*partitions)}
		if !change.grow && len(change.edits()) == 0 {
			return errors.New("nothing to alter: give --partitions, --config, --delete-config, --diskless or --tiered")
		}
		return t.with(cmd, func(ctx context.Context, s *session) error {
			if *mode.tiered {
				before, err := s.configs(ctx, name)
				if err != nil {
					return err
				}
				mode.overrule(change.set, modeOf(before[name]))
			}
			if err := change.apply(ctx, s.admin()); err != nil {
				return err
			}
			news := fmt.Sprintf("Altered topic %s.", name)
			if change.set[settings.DisklessKey] != nil {
				news += fmt.Sprintf(" A change of mode goes on while clients run, and `tarn topic describe %s` shows its progress.", name)
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), news)
			return err
		})
	})
	return cmd
}

type alteration struct {
	topic      string
	set        map[string]*string
	deleted    []string
	grow       bool
	partitions int
}

func (a alteration) edits() (edits []kadm.AlterConfig) {
	for key, value := range a.set {
		edits = append(edits, kadm.AlterConfig{Op: kadm.SetConfig, Name: key, Value: value})
	}
	for _, key := range a.deleted {
		edits = append(edits, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: key})
	}
	return edits
}

// apply checks the growth first and makes it last, so that a refusal of either part changes nothing.
func (a alteration) apply(ctx context.Context, admin *kadm.Client) error {
	if err := a.growWith(ctx, admin.ValidateUpdatePartitions); err != nil {
		return err
	}
	if edits := a.edits(); len(edits) > 0 {
		altered, err := admin.AlterTopicConfigs(ctx, edits, a.topic)
		if err != nil {
			return err
		}
		for _, topic := range altered {
			if topic.Err != nil {
				return refused(topic.Err, topic.ErrMessage)
			}
		}
	}
	return a.growWith(ctx, admin.UpdatePartitions)
}

func (a alteration) growWith(ctx context.Context, request func(context.Context, int, ...string) (kadm.CreatePartitionsResponses, error)) error {
	if !a.grow {
		return nil
	}
	grown, err := request(ctx, a.partitions, a.topic)
	if err != nil {
		return err
	}
	return refused(grown[a.topic].Err, grown[a.topic].ErrMessage)
}

func newDeleteCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "delete TOPIC", Short: "Delete a topic and its records", Example: "  tarn topic delete orders"}
	takeTopic(cmd, 0, func(name string, _ []string) error {
		return t.with(cmd, func(ctx context.Context, s *session) error {
			deleted, err := s.admin().DeleteTopic(ctx, name)
			if err != nil {
				return refused(err, deleted.ErrMessage)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Deleted topic %s.\n", name)
			return err
		})
	})
	return cmd
}

func parseConfigs(pairs []string) (map[string]*string, error) {
	configs := map[string]*string{}
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || key == "" {
			return nil, fmt.Errorf("--config takes key=value, not %q", pair)
		}
		configs[key] = &value
	}
	return configs, nil
}
