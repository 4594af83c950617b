package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ConfigCommands returns the sub-commands of `tarn config` that talk to a cluster.
func ConfigCommands() []*cobra.Command {
	return []*cobra.Command{newConfigGetCommand(), newConfigSetCommand()}
}

// configured is something that has configs. With the type of a broker and no name, it is all the brokers.
type configured struct {
	kind kmsg.ConfigResourceType
	name string
	// to is whom to ask about it.
	to kmsg.Requestor
}

func (c configured) String() string {
	switch {
	case c.kind == kmsg.ConfigResourceTypeTopic:
		return "topic " + c.name
	case c.kind == kmsg.ConfigResourceTypeGroupConfig:
		return "group " + c.name
	case c.kind == kmsg.ConfigResourceTypeBrokerLogger:
		return "the log of broker " + c.name
	case c.name == "":
		return "all brokers"
	}
	return "broker " + c.name
}

// newConfiguredFlags returns the function that reads them.
func newConfiguredFlags(t *target, cmd *cobra.Command) func(context.Context, *session) (configured, error) {
	flags := cmd.Flags()
	topic := flags.String("topic", "", "of the topic of this `name`")
	group := flags.String("group", "", "of the group of this `name`")
	broker := flags.Int32("broker", 0, "of the broker with this `id`")
	logger := flags.Int32("logger", 0, "the log levels of the broker with this `id`")
	cmd.MarkFlagsMutuallyExclusive("topic", "group", "broker", "logger")
	t.completingFlag(cmd, "topic", topicNames)
	t.completingFlag(cmd, "group", groupNames)
	return func(ctx context.Context, s *session) (configured, error) {
		switch {
		case flags.Changed("topic"):
			return configured{kmsg.ConfigResourceTypeTopic, *topic, s.Client}, nil
		case flags.Changed("group"):
			return configured{kmsg.ConfigResourceTypeGroupConfig, *group, s.Client}, nil
		case flags.Changed("broker"):
			return s.configuredBroker(ctx, kmsg.ConfigResourceTypeBroker, broker)
		case flags.Changed("logger"):
			return s.configuredBroker(ctx, kmsg.ConfigResourceTypeBrokerLogger, logger)
		}
		return configured{kmsg.ConfigResourceTypeBroker, "", s.Client}, nil
	}
}

// configuredBroker returns the broker with an id, or with nil the first.
func (s *session) configuredBroker(ctx context.Context, kind kmsg.ConfigResourceType, id *int32) (configured, error) {
	brokers, err := s.admin().ListBrokers(ctx)
	if err != nil {
		return configured{}, fmt.Errorf("list the brokers: %w", err)
	}
	for _, live := range brokers.NodeIDs() {
		if id == nil || *id == live {
			return configured{kind, strconv.Itoa(int(live)), s.Broker(int(live))}, nil
		}
	}
	return configured{}, fmt.Errorf("no such broker is up: those that are have the ids %v", brokers.NodeIDs())
}

type shownConfig struct {
	Key string `json:"key"`
	// Value is nil for a secret, and for a key that has none.
	Value  *string `json:"value"`
	Source string  `json:"source"`
}

type configList []shownConfig

func (l configList) print(w io.Writer) {
	row(w, "KEY", "SET BY", "VALUE")
	for _, config := range l {
		row(w, printable(config.Key), config.Source, printable(*cmp.Or(config.Value, new(""))))
	}
}

const defaultSource = "default"

var sourceNames = map[kmsg.ConfigSource]string{
	kmsg.ConfigSourceDynamicTopicConfig: "topic", kmsg.ConfigSourceDynamicBrokerConfig: "broker", kmsg.ConfigSourceGroupConfig: "group",
	kmsg.ConfigSourceDynamicDefaultBrokerConfig: "cluster", kmsg.ConfigSourceStaticBrokerConfig: "file",
	kmsg.ConfigSourceDynamicBrokerLoggerConfig: "logger",
}

// describeConfigs lists every key by name. All the brokers are described by the first of them.
func (s *session) describeConfigs(ctx context.Context, of configured) (configs configList, err error) {
	if of.kind == kmsg.ConfigResourceTypeBroker && of.name == "" {
		of, err = s.configuredBroker(ctx, of.kind, nil)
	}
	if err != nil {
		return nil, err
	}
	request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: of.kind, ResourceName: of.name}}}
	response, err := request.RequestWith(ctx, of.to)
	if err == nil && len(response.Resources) != 1 {
		err = errors.New("the broker's answer leaves it out")
	}
	if err == nil {
		err = answerError(response.Resources[0].ErrorCode, response.Resources[0].ErrorMessage)
	}
	if err != nil {
		return nil, fmt.Errorf("describe the configs of %s: %w", of, err)
	}
	for _, config := range response.Resources[0].Configs {
		configs = append(configs, shownConfig{Key: config.Name, Value: config.Value, Source: cmp.Or(sourceNames[config.Source], defaultSource)})
	}
	slices.SortFunc(configs, func(a, b shownConfig) int { return cmp.Compare(a.Key, b.Key) })
	return configs, nil
}

func (l configList) index(key string) int {
	return slices.IndexFunc(l, func(config shownConfig) bool { return config.Key == key })
}

// keyLike returns a listed key that another is a slip for, or "".
func (l configList) keyLike(key string) string {
	for _, config := range l {
		if len(key) < 2*len(config.Key) && levenshtein.ComputeDistance(strings.ToLower(key), config.Key) <= 2 {
			return config.Key
		}
	}
	return ""
}

func (l configList) errUnknown(key string, of configured) error {
	if meant := l.keyLike(key); meant != "" {
		return fmt.Errorf("%q is not a config of %s: did you mean %s?", key, of, meant)
	}
	return fmt.Errorf("%q is not a config of %s", key, of)
}

func newConfigGetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get [KEY...]",
		Short: "Show the configs of a running broker, a topic or a group",
		Long: "Show the configs of a running broker, a topic or a group, and what has set each. Without keys, it shows those that " +
			"are not at their defaults. Without a flag, it asks the broker with the lowest id.",
		Example: "  tarn config get log.retention.ms\n  tarn config get --topic orders --all",
	}
	t := newTarget(cmd)
	configuredOf := newConfiguredFlags(t, cmd)
	all := cmd.Flags().Bool("all", false, "also show those at their defaults")
	t.reporting(cmd, func(ctx context.Context, s *session, keys []string) (report, error) {
		of, err := configuredOf(ctx, s)
		if err != nil {
			return nil, err
		}
		configs, err := s.describeConfigs(ctx, of)
		if err != nil {
			return nil, err
		}
		for _, key := range keys {
			if configs.index(key) < 0 {
				return nil, configs.errUnknown(key, of)
			}
		}
		return append(configList{}, slices.DeleteFunc(configs, func(config shownConfig) bool {
			if len(keys) > 0 {
				return !slices.Contains(keys, config.Key)
			}
			return !*all && config.Source == defaultSource
		})...), nil
	})
	return cmd
}

// secretKey matches the keys whose values must not be seen on a command line.
var secretKey = regexp.MustCompile(`(password|secret|jaas\.config|keystore\.key)$`)

func newConfigSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set [KEY=VALUE...]",
		Short: "Change the configs of running brokers, a topic or a group",
		Long:  "Change the configs of running brokers, a topic or a group. Without a flag, it changes the value for all brokers.",
		Example: `  tarn config set log.retention.ms=3600000
  tarn config set --broker 2 --delete log.retention.ms
  tarn config set --group workers share.auto.offset.reset=earliest
  tarn config set --logger 1 root=DEBUG`,
	}
	t := newTarget(cmd)
	configuredOf := newConfiguredFlags(t, cmd)
	deletions := cmd.Flags().StringSlice("delete", nil, "a `key` to return to the value that it inherits; may be repeated")
	t.reporting(cmd, func(ctx context.Context, s *session, pairs []string) (report, error) {
		edits, err := configEdits(pairs, *deletions)
		if err != nil {
			return nil, err
		}
		of, err := configuredOf(ctx, s)
		if err == nil && of.kind == kmsg.ConfigResourceTypeBroker {
			err = s.checkBrokerKeys(ctx, of, edits)
		}
		if err == nil {
			err = alterConfigs(ctx, of.to, kmsg.IncrementalAlterConfigsRequestResource{ResourceType: of.kind, ResourceName: of.name, Configs: edits})
		}
		return done{"Changed", "the configs of", of.String()}, err
	})
	return cmd
}

func configEdits(pairs, deletions []string) (edits []kmsg.IncrementalAlterConfigsRequestResourceConfig, _ error) {
	for _, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		switch {
		case !ok || key == "":
			return nil, fmt.Errorf("a config is set as key=value, not as %q", key)
		case secretKey.MatchString(key):
			return nil, fmt.Errorf("%s is a secret, which is never taken from the command line: put it in the nodes' files", key)
		}
		edits = append(edits, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpSet, Value: &value})
	}
	for _, key := range deletions {
		edits = append(edits, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	if len(edits) == 0 {
		return nil, errors.New("nothing to change: give key=value, or --delete")
	}
	return edits, nil
}

// checkBrokerKeys catches a misspelt key, which a broker would store and ignore.
func (s *session) checkBrokerKeys(ctx context.Context, of configured, edits []kmsg.IncrementalAlterConfigsRequestResourceConfig) error {
	known, err := s.describeConfigs(ctx, of)
	if err != nil {
		return err
	}
	for _, edit := range edits {
		switch {
		case known.index(edit.Name) >= 0:
		case known.keyLike(edit.Name) != "":
			return known.errUnknown(edit.Name, of)
		default:
			s.remark("the brokers do not list %q, so it may have no effect", edit.Name)
		}
	}
	return nil
}
