package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/pause"
)

// takeTopic makes a command take a topic's name, as its first argument or as --topic, and then up
// to extra more arguments.
func takeTopic(cmd *cobra.Command, extra int, run func(topic string, rest []string) error) {
	flag := cmd.Flags().String("topic", "", "the topic's `name`, in place of the argument")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("topic") {
			args = append([]string{*flag}, args...)
		}
		if len(args) == 0 {
			return fmt.Errorf("name a topic: %s", cmd.UseLine())
		}
		if len(args) > 1+extra {
			return fmt.Errorf("unexpected argument %q: %s", args[1+extra], cmd.UseLine())
		}
		if err := metadata.CheckTopicName(args[0]); err != nil {
			return err
		}
		return run(args[0], args[1:])
	}
}

func (s *session) admin() *kadm.Client { return kadm.NewClient(s.Client) }

// topic looks a topic up, and may let the broker create it. Its partitions are in order.
func (s *session) topic(ctx context.Context, name string, create bool) (kmsg.MetadataResponseTopic, error) {
	request := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}, AllowAutoTopicCreation: create}
	response, err := request.RequestWith(ctx, s.seed)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, fmt.Errorf("look up topic %q: %w", name, err)
	}
	if len(response.Topics) != 1 {
		return kmsg.MetadataResponseTopic{}, fmt.Errorf("look up topic %q: the broker described %d topics", name, len(response.Topics))
	}
	topic := response.Topics[0]
	slices.SortFunc(topic.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	switch err := kerr.ErrorForCode(topic.ErrorCode); {
	case err == nil:
		return topic, nil
	case errors.Is(err, kerr.UnknownTopicOrPartition) && create:
		return topic, fmt.Errorf("topic %q does not exist, and the broker does not create topics unasked: run `tarn topic create %s`", name, name)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return topic, fmt.Errorf("topic %q does not exist", name)
	default:
		return topic, fmt.Errorf("topic %q: %w", name, err)
	}
}

func checkPartition(topic kmsg.MetadataResponseTopic, partition int32) error {
	if partition < 0 || int(partition) >= len(topic.Partitions) {
		return fmt.Errorf("topic %q has no partition %d: its last is %d", *topic.Topic, partition, len(topic.Partitions)-1)
	}
	return nil
}

// configs returns each topic's configs by key. A topic that has just been deleted has none, and one
// whose configs the ACLs hide is left out: Kafka's usual grants to producers and consumers do that.
func (s *session) configs(ctx context.Context, topics ...string) (map[string]map[string]kadm.Config, error) {
	return s.namedConfigs(ctx, nil, topics...)
}

// namedConfigs is configs for some keys only, or with nil for all that a broker gives unasked.
func (s *session) namedConfigs(ctx context.Context, keys []string, topics ...string) (map[string]map[string]kadm.Config, error) {
	if len(topics) == 0 {
		return nil, nil
	}
	request := kmsg.NewPtrDescribeConfigsRequest()
	for _, name := range topics {
		request.Resources = append(request.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name, ConfigNames: keys,
		})
	}
	response, err := request.RequestWith(ctx, s.Client)
	if err != nil {
		return nil, fmt.Errorf("describe configs: %w", err)
	}
	byTopic := map[string]map[string]kadm.Config{}
	for _, resource := range response.Resources {
		switch err := kerr.ErrorForCode(resource.ErrorCode); {
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			continue
		case err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition):
			return nil, fmt.Errorf("describe the configs of %q: %w", resource.ResourceName, refused(err, *cmp.Or(resource.ErrorMessage, new(""))))
		}
		byTopic[resource.ResourceName] = map[string]kadm.Config{}
		for _, config := range resource.Configs {
			byTopic[resource.ResourceName][config.Name] = kadm.Config{Key: config.Name, Value: config.Value, Source: config.Source}
		}
	}
	return byTopic, nil
}

// alterConfigs sends the edit of one resource.
func alterConfigs(ctx context.Context, to kmsg.Requestor, edit kmsg.IncrementalAlterConfigsRequestResource) error {
	request := &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{edit}}
	response, err := request.RequestWith(ctx, to)
	if err != nil {
		return err
	}
	for _, answer := range response.Resources {
		if err := answerError(answer.ErrorCode, answer.ErrorMessage); err != nil {
			return err
		}
	}
	return nil
}

// groupOffsets waits up to retryTimeout for the group to have a coordinator, which the client does not:
// Kafka makes its offsets topic only when the first coordinator is asked for.
func (s *session) groupOffsets(ctx context.Context, group string) (kadm.OffsetResponses, error) {
	for began := time.Now(); ; {
		fetched, err := s.admin().FetchOffsets(ctx, group)
		if !kerr.IsRetriable(err) || time.Since(began) > retryTimeout {
			return fetched, err
		}
		if !pause.For(ctx, retryPause) {
			return nil, ctx.Err()
		}
	}
}

// refused prefers the broker's own sentence to the stock description of its error code.
func refused(err error, message string) error {
	if code, ok := errors.AsType[*kerr.Error](err); ok && message != "" {
		return fmt.Errorf("%s (%s)", message, code.Message)
	}
	return err
}

// answerError turns the code and the message of an answer into an error, or nil.
func answerError(code int16, message *string) error {
	return refused(kerr.ErrorForCode(code), *cmp.Or(message, new("")))
}
