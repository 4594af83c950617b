package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(changing(createTopics), versions{0, 7}, perResource) }

func createTopics(c *call, request *kmsg.CreateTopicsRequest) *kmsg.CreateTopicsResponse {
	ctx, cancel := c.within(request.TimeoutMillis)
	defer cancel()
	_, stale := c.system.Confirm(ctx)

	partitions := 0
	for _, topic := range request.Topics {
		partitions += max(int(topic.NumPartitions), len(topic.ReplicaAssignment), 1)
	}
	response := kmsg.NewPtrCreateTopicsResponse()
	for topic, err := range eachOnce(request.Topics, func(t kmsg.CreateTopicsRequestTopic) string { return t.Topic }) {
		created := kmsg.NewCreateTopicsResponseTopic()
		created.Topic, created.Configs = topic.Topic, []kmsg.CreateTopicsResponseTopicConfig{}
		switch {
		case err != nil:
			err = refusal.New(kerr.InvalidRequest, "the request names topic %q twice", topic.Topic)
		case stale != nil:
			err = stale
		case c.authorizeUnless(acl.Create, acl.Create, acl.Topic(topic.Topic)) != nil:
			err = kerr.TopicAuthorizationFailed
		case partitions > plan.MaxNewPartitions:
			err = refusal.New(kerr.PolicyViolation, "one request may create at most %d partitions, not %d", plan.MaxNewPartitions, partitions)
		default:
			err = createTopic(ctx, c, request, topic, &created)
		}
		created.ErrorCode, created.ErrorMessage = refusal.Code(err), refusal.Message(err)
		response.Topics = append(response.Topics, created)
	}
	return response
}

func createTopic(
	ctx context.Context, c *call, request *kmsg.CreateTopicsRequest, topic kmsg.CreateTopicsRequestTopic, created *kmsg.CreateTopicsResponseTopic,
) error {
	spec, err := topicSpec(topic)
	if err != nil {
		return err
	}
	limit := mutations{call: c, refusable: request.Version >= 6, free: request.ValidateOnly}
	if c.system.View().Topic(topic.Topic) == nil { // An application that makes sure of its topics is not held up.
		if err := limit.admit(); err != nil {
			return err
		}
	}
	record, err := c.system.Topics.Create(ctx, c.client, spec, request.ValidateOnly)
	if err != nil {
		return err
	}
	limit.charge(len(record.Replicas))
	created.TopicID = record.ID
	if !c.May(acl.DescribeConfigs, acl.Topic(topic.Topic)) {
		created.ConfigErrorCode = kerr.TopicAuthorizationFailed.Code
		return nil
	}
	created.NumPartitions, created.ReplicationFactor = int32(len(record.Replicas)), int16(max(len(record.Replicas[0]), 1))
	for _, config := range c.system.Settings().DescribeTopic(record.Configs) {
		created.Configs = append(created.Configs, kmsg.CreateTopicsResponseTopicConfig{
			Name: config.Name, Value: config.Value, ReadOnly: config.ReadOnly, Source: int8(config.Source), IsSensitive: config.Sensitive,
		})
	}
	return nil
}

func topicSpec(topic kmsg.CreateTopicsRequestTopic) (plan.TopicSpec, error) {
	spec := plan.TopicSpec{Name: topic.Topic, Partitions: topic.NumPartitions, Factor: topic.ReplicationFactor, Configs: map[string]string{}}
	for _, config := range topic.Configs {
		if config.Value == nil {
			return spec, refusal.New(kerr.InvalidConfig, "topic config %s has a null value", config.Name)
		}
		spec.Configs[config.Name] = *config.Value
	}
	if len(topic.ReplicaAssignment) == 0 {
		return spec, nil
	}
	if topic.NumPartitions != plan.Default || topic.ReplicationFactor != plan.Default {
		return spec, refusal.New(kerr.InvalidRequest, "with a replica assignment, the number of partitions and the replication factor must be -1")
	}
	spec.Replicas = make([]metadata.NodeSet, len(topic.ReplicaAssignment))
	for _, assigned := range topic.ReplicaAssignment {
		if i := int(assigned.Partition); i < 0 || i >= len(spec.Replicas) || spec.Replicas[i] != nil {
			return spec, refusal.New(kerr.InvalidReplicaAssignment, "a replica assignment must name each partition from 0 up once")
		}
		spec.Replicas[assigned.Partition] = metadata.NodeSetOf(assigned.Replicas)
	}
	return spec, nil
}
