package kafka

import (
	"cmp"
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(changing(deleteTopics), versions{0, 6}, perResource) }

func deleteTopics(c *call, request *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	ctx, cancel := c.within(request.TimeoutMillis)
	defer cancel()
	view, stale := c.system.Confirm(ctx)
	response := kmsg.NewPtrDeleteTopicsResponse()
	disabled := view.Cluster().CheckDeletionEnabled()
	if disabled != nil && request.Version < 3 { // The code for it came later.
		disabled = kerr.InvalidRequest
	}
	wanted := request.Topics
	for _, name := range request.TopicNames {
		wanted = append(wanted, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	keyOf := func(asked kmsg.DeleteTopicsRequestTopic) partitionKey {
		if asked.Topic != nil {
			return partitionKey{topic: *asked.Topic, id: asked.TopicID}
		}
		return partitionKey{id: asked.TopicID}
	}
	for asked, err := range eachOnce(wanted, keyOf) {
		deleted := kmsg.DeleteTopicsResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID}
		if err = cmp.Or(disabled, err, stale); err == nil {
			err = deleteTopic(ctx, c, view, mutations{call: c, refusable: request.Version >= 5}, &deleted)
		}
		deleted.ErrorCode, deleted.ErrorMessage = refusal.Code(err), refusal.Message(err)
		response.Topics = append(response.Topics, deleted)
	}
	return response
}

// deleteTopic deletes the topic that has the given name or id, and fills in the other.
func deleteTopic(ctx context.Context, c *call, view *supervisor.View, limit mutations, deleted *kmsg.DeleteTopicsResponseTopic) (err error) {
	byID := deleted.TopicID != [16]byte{}
	topic := view.Topics.Get(deleted.TopicID)
	switch {
	case byID == (deleted.Topic != nil):
		return refusal.New(kerr.InvalidRequest, "give either a topic's name or its id")
	case !byID:
		if err := c.authorizeUnless(acl.Delete, acl.Describe, acl.Topic(*deleted.Topic)); err != nil {
			return err
		}
		if topic, err = view.FindTopic(*deleted.Topic); err != nil {
			return err
		}
	case topic == nil:
		return errUnknownTopicID
	}
	if err := c.authorizeUnless(acl.Delete, acl.Delete, acl.Topic(topic.Name)); err != nil {
		if c.May(acl.Describe, acl.Topic(topic.Name)) {
			deleted.Topic = &topic.Name
		}
		return err
	}
	deleted.Topic, deleted.TopicID = &topic.Name, topic.ID
	if err := limit.admit(); err != nil {
		return err
	}
	err = c.system.Topics.Delete(ctx, topic)
	if err == nil {
		limit.charge(len(topic.Partitions))
	}
	if byID && errors.Is(err, kerr.UnknownTopicOrPartition) {
		return errUnknownTopicID
	}
	return err
}
