package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(describeTopicPartitions, versions{0, 0}, perResource) }

func describeTopicPartitions(c *call, request *kmsg.DescribeTopicPartitionsRequest) *kmsg.DescribeTopicPartitionsResponse {
	view, response := c.system.Refresh(c.ctx), kmsg.NewPtrDescribeTopicPartitionsResponse()
	names, from := topicsToDescribe(c, view, request), kmsg.DescribeTopicPartitionsRequestCursor{}
	if request.Cursor != nil {
		from = *request.Cursor
		if from.Partition < 0 || (len(request.Topics) > 0 && !slices.Contains(names, from.Topic)) {
			for _, name := range names {
				response.Topics = append(response.Topics, undescribedTopic(name, kerr.InvalidRequest))
			}
			return response
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		err := c.Authorize(acl.Describe, acl.Topic(name))
		if err != nil && name >= from.Topic {
			response.Topics = append(response.Topics, undescribedTopic(name, err))
		}
		return err != nil
	})
	room := max(min(request.ResponsePartitionLimit, settings.MaxRequestPartitionSizeLimit.Of(view.Settings)), 1)
	owners := ownersFor(c, view)
	start, _ := slices.BinarySearch(names, from.Topic)
	for _, name := range names[start:] {
		if room == 0 {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name}
			break
		}
		topic := view.TopicByName(name)
		if topic == nil {
			unknown := undescribedTopic(name, cmp.Or[error](metadata.CheckTopicName(name), kerr.UnknownTopicOrPartition))
			unknown.AuthorizedOperations = operationsOn(c, acl.Topic(name))
			response.Topics = append(response.Topics, unknown)
			continue
		}
		described := kmsg.DescribeTopicPartitionsResponseTopic{
			Topic: &topic.Name, TopicID: topic.ID, IsInternal: metadata.IsInternal(name), AuthorizedOperations: operationsOn(c, acl.Topic(name)),
		}
		var index int32
		if name == from.Topic {
			index = from.Partition
		}
		for ; topic.Has(index) && room > 0; index, room = index+1, room-1 {
			described.Partitions = append(described.Partitions, describePartition(c, view, index, topic.Leadership(index, owners)))
		}
		if response.Topics = append(response.Topics, described); topic.Has(index) {
			response.NextCursor = &kmsg.DescribeTopicPartitionsResponseNextCursor{Topic: name, Partition: index}
			break
		}
	}
	return response
}

// topicsToDescribe returns the names in order, each once. A request that has none means all that
// the client may describe.
func topicsToDescribe(c *call, view *supervisor.View, request *kmsg.DescribeTopicPartitionsRequest) (names []string) {
	for _, asked := range request.Topics {
		names = append(names, asked.Topic)
	}
	if len(names) == 0 {
		for topic := range view.Topics.Values() {
			if c.May(acl.Describe, acl.Topic(topic.Name)) {
				names = append(names, topic.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func undescribedTopic(name string, cause error) kmsg.DescribeTopicPartitionsResponseTopic {
	topic := kmsg.NewDescribeTopicPartitionsResponseTopic()
	topic.Topic, topic.ErrorCode = &name, refusal.Code(cause)
	return topic
}

func describePartition(c *call, view *supervisor.View, index int32, p *metadata.Partition) kmsg.DescribeTopicPartitionsResponseTopicPartition {
	leader, _ := reachableLeader(c, view, p) // Unlike in Metadata, having no leader is not an error.
	return kmsg.DescribeTopicPartitionsResponseTopicPartition{
		Partition: index, LeaderID: leader, LeaderEpoch: int32(p.LeaderEpoch),
		Replicas: p.Replicas.Int32s(), ISR: p.ISR.Int32s(), OfflineReplicas: offlineReplicas(view, p),
		EligibleLeaderReplicas: p.Eligible.Int32s(), LastKnownELR: p.Unclean.Int32s(),
	}
}
