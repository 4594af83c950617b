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
)

type topicList []topicSummary

type topicSummary struct {
	Name              string `json:"name"`
	Mode              string `json:"mode"`
	Partitions        int    `json:"partitions"`
	ReplicationFactor int    `json:"replication_factor"`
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
	list := topicList{}
	for _, topic := range topics.Sorted() {
		list = append(list, topicSummary{topic.Topic, modeOf(configs[topic.Topic]), len(topic.Partitions), len(topic.Partitions[0].Replicas)})
	}
	return list, err
}

func (l topicList) print(w io.Writer) {
	row(w, "TOPIC", "MODE", "PARTITIONS", "REPLICAS")
	for _, topic := range l {
		row(w, topic.Name, topic.Mode, topic.Partitions, topic.ReplicationFactor)
	}
}

type topicDescription struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	Mode string `json:"mode"`
	// Configs has those that the topic sets itself.
	Configs    map[string]string      `json:"configs"`
	Partitions []partitionDescription `json:"partitions"`
	Table      *tableDescription      `json:"table,omitempty"`
}

type partitionDescription struct {
	Partition   int32   `json:"partition"`
	Leader      *int64  `json:"leader"`
	Replicas    []int32 `json:"replicas"`
	ISR         []int32 `json:"isr"`
	StartOffset *int64  `json:"start_offset"`
	EndOffset   *int64  `json:"end_offset"`
}

func newDescribeCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{Use: "describe TOPIC", Short: "Show a topic's configs, replicas, offsets and table", Example: "  tarn topic describe orders"}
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
	configs, err := s.configs(ctx, name)
	if err != nil {
		return nil, err
	}
	if configs[name] == nil {
		s.remark("the mode, configs and table of %s are left out: seeing them takes DescribeConfigs on the topic", name)
	}
	d := &topicDescription{Name: name, ID: metadata.TopicID(topic.TopicID).String(), Mode: modeOf(configs[name]), Configs: map[string]string{}}
	for key, config := range configs[name] {
		if config.Source == kmsg.ConfigSourceDynamicTopicConfig {
			d.Configs[key] = config.MaybeValue()
		}
	}
	if d.Table, err = describeTable(configs[name]); err != nil {
		return nil, err
	}
	starts, ends := offsetsAtHand(ctx, s.admin().ListStartOffsets, name), offsetsAtHand(ctx, s.admin().ListEndOffsets, name)
	for _, p := range topic.Partitions {
		d.Partitions = append(d.Partitions, partitionDescription{
			Partition: p.Partition, Leader: known(p.Leader), Replicas: append([]int32{}, p.Replicas...), ISR: append([]int32{}, p.ISR...),
			StartOffset: starts[p.Partition], EndOffset: ends[p.Partition],
		})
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
	row(w, "Mode", d.Mode)
	row(w, "Configs", strings.Join(configs, "\n\t"))
	row(w)
	row(w, "PARTITION", "LEADER", "REPLICAS", "ISR", "START", "END")
	for _, p := range d.Partitions {
		row(w, p.Partition, p.Leader, p.Replicas, p.ISR, p.StartOffset, p.EndOffset)
	}
	if d.Table != nil {
		d.Table.print(w)
	}
}
