package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/groups"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(alterShareGroupOffsets, versions{0, 0}, whole(mayAlterShareOffsets, refuseAtTop))
}

func mayAlterShareOffsets(c *call, r *kmsg.AlterShareGroupOffsetsRequest) error {
	return mayEditShareOffsets(c, acl.Read, r.GroupID)
}

func mayEditShareOffsets(c *call, operation acl.Operation, group string) error {
	err := c.Authorize(operation, acl.Group(group))
	if err == nil && group == "" {
		return kerr.InvalidGroupID
	}
	return err
}

func alterShareGroupOffsets(c *call, request *kmsg.AlterShareGroupOffsetsRequest) *kmsg.AlterShareGroupOffsetsResponse {
	view, response := c.system.View(), kmsg.NewPtrAlterShareGroupOffsetsResponse()
	var starts []groups.ShareStart
	var answers []*kmsg.AlterShareGroupOffsetsResponseTopicPartition // Where the outcome of each of the starts goes.
	for _, asked := range request.Topics {
		answer := kmsg.AlterShareGroupOffsetsResponseTopic{Topic: asked.Topic}
		answer.Partitions = make([]kmsg.AlterShareGroupOffsetsResponseTopicPartition, len(asked.Partitions))
		topic, denied := view.Topic(asked.Topic), c.Authorize(acl.Read, acl.Topic(asked.Topic))
		if topic != nil && denied == nil {
			answer.TopicID = topic.ID
		}
		for i, p := range asked.Partitions {
			err := denied
			switch {
			case err != nil:
			case topic == nil || !topic.Has(p.Partition):
				err = refusal.New(kerr.UnknownTopicOrPartition, "no such topic or partition")
			default:
				starts = append(starts, groups.ShareStart{Partition: topic.PartitionID(p.Partition), Offset: batch.Offset(p.StartOffset)})
				answers = append(answers, &answer.Partitions[i])
			}
			answer.Partitions[i] = kmsg.AlterShareGroupOffsetsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err),
			}
		}
		response.Topics = append(response.Topics, answer)
	}
	outcomes, err := c.system.Groups.AlterShareOffsets(c.ctx, request.GroupID, starts)
	if err != nil {
		return &kmsg.AlterShareGroupOffsetsResponse{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
	}
	for i, answer := range answers {
		answer.ErrorCode, answer.ErrorMessage = refusal.Code(outcomes[i]), refusal.Message(outcomes[i])
	}
	return response
}
