package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/refusal"
)

func alterReplicaLogDirs(c *call, request *kmsg.AlterReplicaLogDirsRequest) *kmsg.AlterReplicaLogDirsResponse {
	ctx, cancel := c.within(adminTimeoutMillis)
	defer cancel()
	c.system.Refresh(ctx)
	response := kmsg.NewPtrAlterReplicaLogDirsResponse()
	for _, dir := range request.Dirs {
		for _, topic := range dir.Topics {
			moved := kmsg.AlterReplicaLogDirsResponseTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				err := c.system.MoveReplica(ctx, topic.Topic, index, dir.Dir)
				moved.Partitions = append(moved.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: refusal.Code(err)})
			}
			response.Topics = append(response.Topics, moved)
		}
	}
	return response
}
