package cli

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/tierstate"
)

type topicList []topicSummary

type topicSummary struct {
	Name              string         `json:"name"`
	Mode              tierstate.Mode `json:"mode"`
	Partitions        int            `json:"partitions"`
	ReplicationFactor int            `json:"replication_factor"`
	// Changing counts the partitions that have yet to take the mode.
	Changing int `json:"changing_partitions,omitempty"`
}

func newListCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the topics", Example: "  tarn topic list --json", Args: cobra.NoArgs}
	internal := cmd.Flags().Bool("internal", false, "include internal topics")
	show := newPrinter(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return t.with(cmd, func(ctx context.Context, s *session) error {
			list, err := s.listTopics(ctx, *internal)
			if err != nil {
				return err
			}
			return show(list)
		})
	}
	return cmd
}

func (s *session) listTopics(ctx context.Context, internal bool) (topicList, error) {
	topics, err := s.admin().ListTopicsWithInternal(ctx)
	if err != nil {
		return nil, fmt.Errorf("list topics: %w", err)
	}
	if !internal {
		topics.FilterInternal()
	}
	configs, err := s.configs(ctx, topics.Names()...)
	if err != nil {
		return nil, err
	}
	storage, err := s.storage(ctx, topics.Names()...)
	list := topicList{}
	for _, topic := range topics.Sorted() {
		list = append(list, topicSummary{
			Name: topic.Topic, Mode: modeOf(configs[topic.Topic]), Changing: storage[topic.Topic].Changing(),
			Partitions: len(topic.Partitions), ReplicationFactor: len(topic.Partitions[0].Replicas),
		})
	}
	return list, err
}

func (l topicList) print(w io.Writer) {
	row(w, "TOPIC", "MODE", "PARTITIONS", "REPLICAS")
	for _, topic := range l {
		row(w, topic.Name, modeText(topic.Mode, topic.Changing), topic.Partitions, topic.ReplicationFactor)
	}
}

type topicDescription struct {
	Name string         `json:"name"`
	ID   string         `json:"id"`
	Mode tierstate.Mode `json:"mode"`
	// Changing counts the partitions that have yet to take the mode.
	Changing int `json:"changing_partitions,omitempty"`
	// Configs has those that the topic sets itself.
	Configs    map[string]string      `json:"configs"`
	Partitions []partitionDescription `json:"partitions"`
	Table      *tableDescription      `json:"table,omitempty"`
}

func newDescribeCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "describe TOPIC", Short: "Show a topic's mode, configs, replicas, offsets and table", Example: "  tarn topic describe orders"}
	show := newPrinter(cmd)
	takeTopic(cmd, 0, func(name string, _ []string) error {
		return t.with(cmd, func(ctx context.Context, s *session) error {
			description, err := s.describeTopic(ctx, name)
			if err != nil {
				return err
			}
			return show(description)
		})
	})
	return cmd
}

func (s *session) describeTopic(ctx context.Context, name string) (*topicDescription, error) {
	topic, err := s.topic(ctx, name, false)
	if err != nil {
		return nil, err
	}
	// Before the table's state, so that a record which is uploaded meanwhile is not missing from what is pending.
	storage, err := s.storage(ctx, name)
	if err != nil {
		return nil, err
	}
	configs, err := s.configs(ctx, name)
	if err != nil {
		return nil, err
	}
	if configs[name] == nil {
		s.remark("the mode, configs and table of %s are left out: seeing them takes DescribeConfigs on the topic", name)
	}
	d := &topicDescription{Name: name, ID: metadata.TopicID(topic.TopicID).String(), Mode: modeOf(configs[name]), Configs: map[string]string{}}
	d.Changing = storage[name].Changing()
	for key, config := range configs[name] {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			d.Configs[key] = config.MaybeValue()
		}
	}
	if d.Table, err = describeTable(configs[name]); err != nil {
		return nil, err
	}
	d.Partitions = s.describePartitions(ctx, topic, d.Mode, storage[name])
	for _, p := range d.Partitions {
		if d.Table != nil && p.OffsetsToUpload != nil { // The broker counts only what the bucket has.
			d.Table.Pending += *p.OffsetsToUpload
		}
	}
	return d, nil
}

type offsetLister func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error)

// offsetsAtHand leaves out the partitions that do not answer soon: a topic in trouble is the one
// that most needs describing.
func offsetsAtHand(ctx context.Context, list offsetLister, topic string) map[int32]*int64 {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout/2)
	defer cancel()
	listed, _ := list(ctx, topic)
	offsets := map[int32]*int64{}
	for partition, found := range listed[topic] {
		if found.Err == nil {
			offsets[partition] = known(found.Offset)
		}
	}
	return offsets
}

func (d *topicDescription) print(w io.Writer) {
	var configs []string
	for _, key := range slices.Sorted(maps.Keys(d.Configs)) {
		configs = append(configs, key+"="+d.Configs[key])
	}
	row(w, "Topic", d.Name)
	row(w, "Id", d.ID)
	mode := modeText(d.Mode, d.Changing)
	if d.Changing > 0 {
		mode += fmt.Sprintf(", with %d of %s left", d.Changing, plural(len(d.Partitions), "partition"))
	}
	row(w, "Mode", mode)
	row(w, "Configs", strings.Join(configs, "\n\t"))
	row(w)
	printPartitionTable(w, d.Partitions)
	if d.Table != nil {
		d.Table.print(w)
	}
}
