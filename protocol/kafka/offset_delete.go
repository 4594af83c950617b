package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(offsetDelete, versions{0, 0}, onGroup[*kmsg.OffsetDeleteRequest](acl.Delete, refuseAtTop))
}

func offsetDelete(c *call, request *kmsg.OffsetDeleteRequest) *kmsg.OffsetDeleteResponse {
	view, response := c.system.View(), kmsg.NewPtrOffsetDeleteResponse()
	deletion := group.DeleteOffsetsRequest{Group: request.Group}
	var codes []*int16 // Where the outcome of each of deletion.Partitions goes.
	for _, asked := range request.Topics {
		topic, unknown := consumedTopic(c, view, asked.Topic)
		partitions := make([]kmsg.OffsetDeleteResponseTopicPartition, len(asked.Partitions))
		response.Topics = append(response.Topics, kmsg.OffsetDeleteResponseTopic{Topic: asked.Topic, Partitions: partitions})
		for i, p := range asked.Partitions {
			partitions[i] = kmsg.OffsetDeleteResponseTopicPartition{Partition: p.Partition, ErrorCode: unknown.Code}
			if topic != nil && topic.Has(p.Partition) {
				deletion.Partitions = append(deletion.Partitions, group.TopicPartition{Topic: asked.Topic, Partition: p.Partition})
				codes = append(codes, &partitions[i].ErrorCode)
			}
		}
	}
	outcomes, err := coordinator.Ask[[]error](c.ctx, c.system.Groups.ToChange(deletion.Group), (*group.Machine).DeleteOffsets, deletion)
	if err != nil {
		return &kmsg.OffsetDeleteResponse{ErrorCode: refusal.Code(err)}
	}
	for i, code := range codes {
		*code = refusal.Code(outcomes[i])
	}
	return response
}
