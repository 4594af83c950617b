package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(changing(alterPartitionAssignments), versions{0, 1}, onCluster(acl.Alter, refuseThroughout))
}

func alterPartitionAssignments(c *call, request *kmsg.AlterPartitionAssignmentsRequest) *kmsg.AlterPartitionAssignmentsResponse {
	ctx, cancel := c.within(request.TimeoutMillis)
	defer cancel()
	view, stale := c.system.Confirm(ctx)
	response := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	response.AllowReplicationFactorChange = request.AllowReplicationFactorChange

	var moves []metadata.Move
	var results []*kmsg.AlterPartitionAssignmentsResponseTopicPartition // One for each of moves.
	for _, topic := range request.Topics {
		partitions := make([]kmsg.AlterPartitionAssignmentsResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.AlterPartitionAssignmentsResponseTopic{Topic: topic.Topic, Partitions: partitions})
		for i, asked := range topic.Partitions {
			id, err := view.FindPartition(topic.Topic, asked.Partition)
			err = cmp.Or(stale, err)
			partitions[i].Partition, partitions[i].ErrorCode, partitions[i].ErrorMessage = asked.Partition, refusal.Code(err), refusal.Message(err)
			if err == nil {
				moves = append(moves, metadata.Move{Partition: id, Target: metadata.NodeSetOf(asked.Replicas), Cancel: asked.Replicas == nil})
				results = append(results, &partitions[i])
			}
		}
	}
	outcomes, err := c.system.Topics.Reassign(ctx, moves, !request.AllowReplicationFactorChange)
	err = cmp.Or(stale, err)
	response.ErrorCode, response.ErrorMessage = refusal.Code(err), refusal.Message(err)
	for i, result := range results {
		outcome := outcomeAt(outcomes, i, err)
		result.ErrorCode, result.ErrorMessage = refusal.Code(outcome), refusal.Message(outcome)
	}
	return response
}
