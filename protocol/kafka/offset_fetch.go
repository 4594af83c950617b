package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(offsetFetch, versions{0, 10}, perResource) }

func offsetFetch(c *call, request *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	if request.Version < 8 {
		return offsetFetchOfOneGroup(c, request)
	}
	response := kmsg.NewPtrOffsetFetchResponse()
	type question struct {
		group string
		all   bool
	}
	groups := merged(request.Groups,
		func(asked kmsg.OffsetFetchRequestGroup) question { return question{asked.Group, asked.Topics == nil} },
		func(first *kmsg.OffsetFetchRequestGroup, later kmsg.OffsetFetchRequestGroup) {
			first.Topics = append(first.Topics, later.Topics...)
		})
	for _, asked := range groups {
		topics, err := groupOffsets(c, asked, request.Version >= 10)
		response.Groups = append(response.Groups, kmsg.OffsetFetchResponseGroup{Group: asked.Group, Topics: topics, ErrorCode: refusal.Code(err)})
	}
	return response
}

// offsetFetchOfOneGroup serves the older layout, by way of the newer.
func offsetFetchOfOneGroup(c *call, request *kmsg.OffsetFetchRequest) *kmsg.OffsetFetchResponse {
	asked := kmsg.OffsetFetchRequestGroup{Group: request.Group, MemberEpoch: -1}
	if all := request.Topics == nil && request.Version >= 2; !all {
		asked.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(request.Topics))
	}
	for i, topic := range request.Topics {
		asked.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: topic.Topic, Partitions: topic.Partitions}
	}
	topics, err := groupOffsets(c, asked, false)
	if err != nil && request.Version < 2 { // There is no field for the group's error.
		for _, topic := range asked.Topics {
			topics = append(topics, withoutOffsets(topic, err))
		}
	}
	response := &kmsg.OffsetFetchResponse{ErrorCode: refusal.Code(err)}
	for _, topic := range topics {
		older := kmsg.OffsetFetchResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			older.Partitions = append(older.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, older)
	}
	return response
}

// groupOffsets looks up the offsets of one group. A null list of topics asks for all of them.
func groupOffsets(c *call, asked kmsg.OffsetFetchRequestGroup, byTopicID bool) ([]kmsg.OffsetFetchResponseGroupTopic, error) {
	if err := c.Authorize(acl.Describe, acl.Group(asked.Group)); err != nil {
		return nil, err
	}
	if asked.Topics == nil {
		return allGroupOffsets(c, asked)
	}
	named := mentions[partitionKey]{}
	for i, topic := range asked.Topics {
		asked.Topics[i].Partitions = newPartitions(named, partitionKey{topic: topic.Topic, id: topic.TopicID}, topic.Partitions)
	}
	view, fetch := c.system.View(), group.FetchRequest{Group: asked.Group, Reader: offsetsReader(asked), RequireStable: requiresStable(c)}
	var topics []kmsg.OffsetFetchResponseGroupTopic
	var slots []*kmsg.OffsetFetchResponseGroupTopicPartition // Where the offset in each of fetch.Partitions goes.
	for i, topic := range asked.Topics {
		// Every partition of a topic that is known is overwritten below.
		topics = append(topics, withoutOffsets(topic, kerr.UnknownTopicID))
		if byTopicID {
			known := view.Topics.Get(topic.TopicID)
			if known == nil {
				continue
			}
			topic.Topic = known.Name
		}
		if err := c.Authorize(acl.Describe, acl.Topic(topic.Topic)); err != nil {
			topics[i] = withoutOffsets(asked.Topics[i], err)
			continue
		}
		for j, partition := range topic.Partitions {
			fetch.Partitions = append(fetch.Partitions, group.TopicPartition{Topic: topic.Topic, Partition: partition})
			slots = append(slots, &topics[i].Partitions[j])
		}
	}
	offsets, err := c.system.Groups.FetchOffsets(c.ctx, c.wire.Received, fetch)
	if err != nil {
		return nil, err
	}
	for i, offset := range offsets {
		*slots[i] = describeOffset(offset)
	}
	return topics, nil
}

func allGroupOffsets(c *call, asked kmsg.OffsetFetchRequestGroup) (topics []kmsg.OffsetFetchResponseGroupTopic, err error) {
	offsets, err := c.system.Groups.FetchOffsets(c.ctx, c.wire.Received, group.FetchRequest{Group: asked.Group, Reader: offsetsReader(asked), All: true, RequireStable: requiresStable(c)})
	for _, offset := range offsets {
		if !c.May(acl.Describe, acl.Topic(offset.Topic)) {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != offset.Topic {
			topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: offset.Topic, TopicID: offset.TopicID})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, describeOffset(offset))
	}
	return topics, err
}

func requiresStable(c *call) bool { return c.wire.Request.(*kmsg.OffsetFetchRequest).RequireStable }

// offsetsReader returns the member that asks, or nil for an administrator or a client that does not say.
func offsetsReader(asked kmsg.OffsetFetchRequestGroup) *group.Reader {
	if asked.MemberID == nil && asked.MemberEpoch < 0 {
		return nil
	}
	return &group.Reader{MemberID: *cmp.Or(asked.MemberID, new("")), Epoch: asked.MemberEpoch}
}

func describeOffset(offset group.Offset) kmsg.OffsetFetchResponseGroupTopicPartition {
	p := kmsg.OffsetFetchResponseGroupTopicPartition{
		Partition: offset.Partition, Offset: offset.Offset, LeaderEpoch: offset.LeaderEpoch, Metadata: new(offset.Metadata),
	}
	if offset.Unstable {
		p.ErrorCode = kerr.UnstableOffsetCommit.Code
	}
	return p
}

func withoutOffsets(asked kmsg.OffsetFetchRequestGroupTopic, err error) kmsg.OffsetFetchResponseGroupTopic {
	topic := kmsg.OffsetFetchResponseGroupTopic{Topic: asked.Topic, TopicID: asked.TopicID}
	for _, partition := range asked.Partitions {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: partition, Offset: -1, LeaderEpoch: -1, Metadata: new(""), ErrorCode: refusal.Code(err),
		})
	}
	return topic
}
