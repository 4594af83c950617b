package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(changing(createPartitions), versions{0, 3}, perResource) }

func createPartitions(c *call, request *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	ctx, cancel := c.within(request.TimeoutMillis)
	defer cancel()
	_, stale := c.system.Confirm(ctx)
	response := kmsg.NewPtrCreatePartitionsResponse()
	for topic, err := range eachOnce(request.Topics, func(t kmsg.CreatePartitionsRequestTopic) string { return t.Topic }) {
		if err = cmp.Or(err, stale); err == nil {
			err = growTopic(ctx, c, request, topic)
		}
		response.Topics = append(response.Topics, kmsg.CreatePartitionsResponseTopic{
			Topic: topic.Topic, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err),
		})
	}
	return response
}

func growTopic(ctx context.Context, c *call, request *kmsg.CreatePartitionsRequest, topic kmsg.CreatePartitionsRequestTopic) error {
	if err := c.Authorize(acl.Alter, acl.Topic(topic.Topic)); err != nil {
		return err
	}
	var given []metadata.NodeSet
	for _, assigned := range topic.Assignment {
		given = append(given, metadata.NodeSetOf(assigned.Replicas))
	}
	limit := mutations{call: c, refusable: request.Version >= 3, free: request.ValidateOnly}
	if err := limit.admit(); err != nil {
		return err
	}
	added, err := c.system.Topics.Grow(ctx, topic.Topic, int(topic.Count), given, request.ValidateOnly)
	limit.charge(added)
	return err
}
