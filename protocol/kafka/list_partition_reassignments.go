package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

func init() {
	register(listPartitionReassignments, versions{0, 0}, onCluster(acl.Describe, refuseThroughout))
}

func listPartitionReassignments(c *call, request *kmsg.ListPartitionReassignmentsRequest) *kmsg.ListPartitionReassignmentsResponse {
	wanted := map[string][]int32{}
	for _, topic := range request.Topics {
		wanted[topic.Topic] = append(wanted[topic.Topic], topic.Partitions...)
	}
	response := kmsg.NewPtrListPartitionReassignmentsResponse()
	for _, topic := range c.system.Refresh(c.ctx).SortedTopics() {
		listed := kmsg.ListPartitionReassignmentsResponseTopic{Topic: topic.Name}
		for id, p := range topic.Classic() {
			if p.Reassigning() && (request.Topics == nil || slices.Contains(wanted[topic.Name], id.Index)) {
				listed.Partitions = append(listed.Partitions, kmsg.ListPartitionReassignmentsResponseTopicPartition{
					Partition: id.Index, Replicas: p.Replicas.Int32s(), AddingReplicas: p.Adding().Int32s(), RemovingReplicas: p.Removing().Int32s(),
				})
			}
		}
		if len(listed.Partitions) > 0 {
			response.Topics = append(response.Topics, listed)
		}
	}
	return response
}
