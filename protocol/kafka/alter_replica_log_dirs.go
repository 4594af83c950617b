package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(alterReplicaLogDirs, versions{0, 2}, onCluster(acl.Alter, refuseAlterReplicaLogDirs))
}

func alterReplicaLogDirs(c *call, request *kmsg.AlterReplicaLogDirsRequest) kmsg.Response {
	ctx, cancel := c.within(adminTimeoutMillis)
	defer cancel()
	c.system.Refresh(ctx)
	return answerMoves(request, func(topic string, index int32, dir string) error {
		return c.system.Disks.MoveReplica(ctx, topic, index, dir)
	})
}

func refuseAlterReplicaLogDirs(request *kmsg.AlterReplicaLogDirsRequest, err error) kmsg.Response {
	return answerMoves(request, func(string, int32, string) error { return err })
}

// answerMoves calls move for each partition that the request names, and replies with the outcomes.
func answerMoves(request *kmsg.AlterReplicaLogDirsRequest, move func(string, int32, string) error) kmsg.Response {
	response := kmsg.NewPtrAlterReplicaLogDirsResponse()
	for _, dir := range request.Dirs {
		for _, topic := range dir.Topics {
			moved := kmsg.AlterReplicaLogDirsResponseTopic{Topic: topic.Topic}
			for _, index := range topic.Partitions {
				err := move(topic.Topic, index, dir.Dir)
				moved.Partitions = append(moved.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: refusal.Code(err)})
			}
			response.Topics = append(response.Topics, moved)
		}
	}
	return response
}
