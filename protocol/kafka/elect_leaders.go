package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(changing(electLeaders), versions{0, 2}, onCluster(acl.Alter, refuseThroughout)) }

const preferredElection, uncleanElection = 0, 1

func electLeaders(c *call, request *kmsg.ElectLeadersRequest) kmsg.Response {
	ctx, cancel := c.within(request.TimeoutMillis)
	defer cancel()
	response := kmsg.NewPtrElectLeadersResponse()
	if request.ElectionType != preferredElection && request.ElectionType != uncleanElection {
		return refuseAtTop(request, kerr.InvalidRequest)
	}
	view, stale := c.system.Confirm(ctx)
	wanted := request.Topics
	if wanted == nil {
		wanted = everyClassicPartition(view)
	}

	var ids []metadata.PartitionID
	var results []*kmsg.ElectLeadersResponseTopicPartition // One for each of ids.
	for _, topic := range wanted {
		partitions := make([]kmsg.ElectLeadersResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.ElectLeadersResponseTopic{Topic: topic.Topic, Partitions: partitions})
		for i, index := range topic.Partitions {
			id, err := view.FindPartition(topic.Topic, index)
			err = cmp.Or(stale, err)
			partitions[i] = kmsg.ElectLeadersResponseTopicPartition{Partition: index, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
			if err == nil {
				ids, results = append(ids, id), append(results, &partitions[i])
			}
		}
	}
	outcomes, err := c.system.Topics.ElectLeaders(ctx, ids, request.ElectionType == uncleanElection)
	response.ErrorCode = refusal.Code(cmp.Or(stale, err))
	for i, result := range results {
		outcome := outcomeAt(outcomes, i, err)
		result.ErrorCode, result.ErrorMessage = refusal.Code(outcome), refusal.Message(outcome)
	}

	if request.Topics == nil { // Who asks for all hears only of those that needed an election.
		for i, topic := range response.Topics {
			response.Topics[i].Partitions = slices.DeleteFunc(topic.Partitions, func(p kmsg.ElectLeadersResponseTopicPartition) bool {
				return p.ErrorCode == kerr.ElectionNotNeeded.Code
			})
		}
	}
	return response
}

func everyClassicPartition(view *supervisor.View) (topics []kmsg.ElectLeadersRequestTopic) {
	for _, topic := range view.SortedTopics() {
		all := kmsg.ElectLeadersRequestTopic{Topic: topic.Name}
		for id := range topic.Classic() {
			all.Partitions = append(all.Partitions, id.Index)
		}
		topics = append(topics, all)
	}
	return topics
}
