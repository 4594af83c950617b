package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(deleteShareGroupOffsets, versions{0, 0}, whole(mayDeleteShareOffsets, refuseAtTop))
}

func mayDeleteShareOffsets(c *call, r *kmsg.DeleteShareGroupOffsetsRequest) error {
	return mayEditShareOffsets(c, acl.Delete, r.GroupID)
}

func deleteShareGroupOffsets(c *call, request *kmsg.DeleteShareGroupOffsetsRequest) *kmsg.DeleteShareGroupOffsetsResponse {
	view, response, named := c.system.View(), kmsg.NewPtrDeleteShareGroupOffsetsResponse(), mentions[string]{}
	var doomed []metadata.TopicID
	var places []int // Of each of those in the reply.
	for _, asked := range request.Topics {
		if named.again(asked.Topic) {
			continue
		}
		answer := kmsg.DeleteShareGroupOffsetsResponseTopic{Topic: asked.Topic}
		err := c.Authorize(acl.Read, acl.Topic(asked.Topic))
		switch topic := view.Topic(asked.Topic); {
		case err != nil:
		case topic == nil:
			err = refusal.New(kerr.UnknownTopicOrPartition, "no such topic")
		default:
			doomed, places = append(doomed, topic.ID), append(places, len(response.Topics))
		}
		answer.ErrorCode, answer.ErrorMessage = refusal.Code(err), refusal.Message(err)
		response.Topics = append(response.Topics, answer)
	}
	outcomes, err := c.system.Groups.DeleteShareOffsets(c.ctx, request.GroupID, doomed)
	if err != nil {
		return &kmsg.DeleteShareGroupOffsetsResponse{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
	}
	for i, place := range places {
		response.Topics[place].ErrorCode, response.Topics[place].ErrorMessage = refusal.Code(outcomes[i]), refusal.Message(outcomes[i])
		if outcomes[i] == nil {
			response.Topics[place].TopicID = doomed[i]
		}
	}
	return response
}
