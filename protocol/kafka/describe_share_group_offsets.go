package kafka

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/outline"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(describeShareGroupOffsets, versions{0, 1}, perResource) }

// shareOffsetsTimeout bounds the wait for the share coordinators.
const shareOffsetsTimeout = 8 * time.Second

type (
	shareOffsetsOfTopic = kmsg.DescribeShareGroupOffsetsResponseGroupTopic
	shareOffset         = kmsg.DescribeShareGroupOffsetsResponseGroupTopicPartition
)

func describeShareGroupOffsets(c *call, request *kmsg.DescribeShareGroupOffsetsRequest) *kmsg.DescribeShareGroupOffsetsResponse {
	ctx, cancel := context.WithTimeout(c.ctx, shareOffsetsTimeout)
	defer cancel()
	response, named := kmsg.NewPtrDescribeShareGroupOffsetsResponse(), mentions[string]{}
	var requests []delivery.Request
	var offsets []*shareOffset // Where the outcome of each of the requests goes.
	for _, asked := range request.Groups {
		if named.again(asked.GroupID) {
			continue
		}
		topics, err := shareOffsetsAskedFor(ctx, c, asked)
		response.Groups = append(response.Groups, kmsg.DescribeShareGroupOffsetsResponseGroup{
			GroupID: asked.GroupID, Topics: topics, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err),
		})
		for _, topic := range topics {
			for i, p := range topic.Partitions {
				if topic.TopicID != [16]byte{} {
					requests = append(requests, delivery.Request{Key: delivery.Key{Group: asked.GroupID, Topic: topic.TopicID, Partition: p.Partition}})
					offsets = append(offsets, &topic.Partitions[i])
				}
			}
		}
	}
	outcomes := c.system.Shares.Insist(ctx, requests...)
	var ends map[metadata.PartitionID]lag.Outline
	if request.Version >= 1 {
		ends = outlinesOf(ctx, c, requests)
	}
	for i, outcome := range outcomes {
		end, known := ends[metadata.PartitionID{Topic: requests[i].Key.Topic, Index: requests[i].Key.Partition}]
		switch p := offsets[i]; {
		case errors.Is(outcome.Err, kerr.UnknownTopicOrPartition): // The group has no state there.
		case outcome.Err != nil:
			p.ErrorCode, p.ErrorMessage = refusal.Code(outcome.Err), refusal.Message(outcome.Err)
		case outcome.Start != delivery.Unset:
			start, finished := c.system.Shares.Progress(requests[i].Key, outcome.Result)
			p.StartOffset, p.LeaderEpoch = int64(start), max(int32(outcome.LeaderEpoch), 0)
			if known {
				p.Lag = max(int64(end.End-start)-finished, 0)
			}
		}
	}
	return response
}

func outlinesOf(ctx context.Context, c *call, requests []delivery.Request) map[metadata.PartitionID]lag.Outline {
	lookups := outline.Lookups{}
	for _, r := range requests {
		lookups[metadata.PartitionID{Topic: r.Key.Topic, Index: r.Key.Partition}] = nil
	}
	return c.system.Lag.Outlines(ctx, lookups)
}

// shareOffsetsAskedFor lists the partitions to describe for one group, each without an offset. Only a topic that
// exists, and that the client may describe, has an id.
func shareOffsetsAskedFor(ctx context.Context, c *call, asked kmsg.DescribeShareGroupOffsetsRequestGroup) (topics []shareOffsetsOfTopic, _ error) {
	if err := c.Authorize(acl.Describe, acl.Group(asked.GroupID)); err != nil {
		return nil, err
	}
	if asked.Topics == nil {
		return allShareOffsets(ctx, c, asked.GroupID)
	}
	view, named := c.system.View(), mentions[partitionKey]{}
	for _, wanted := range asked.Topics {
		topic, denied := shareOffsetsOfTopic{Topic: wanted.Topic}, c.Authorize(acl.Describe, acl.Topic(wanted.Topic))
		if known := view.Topic(wanted.Topic); known != nil && denied == nil {
			topic.TopicID = known.ID
		}
		for _, index := range newPartitions(named, partitionKey{topic: wanted.Topic}, wanted.Partitions) {
			topic.Partitions = append(topic.Partitions, noShareOffset(index, denied))
		}
		topics = append(topics, topic)
	}
	return topics, nil
}

func allShareOffsets(ctx context.Context, c *call, group string) (topics []shareOffsetsOfTopic, _ error) {
	read, err := c.system.Groups.ShareTopics(ctx, group)
	if errors.Is(err, kerr.GroupIDNotFound) {
		return nil, nil
	}
	view := c.system.View()
	for _, each := range read {
		known := view.TopicByID(each.ID)
		if known == nil || !c.May(acl.Describe, acl.Topic(known.Name)) {
			continue
		}
		topic := shareOffsetsOfTopic{Topic: known.Name, TopicID: known.ID}
		for index := range each.Partitions {
			topic.Partitions = append(topic.Partitions, noShareOffset(index, nil))
		}
		topics = append(topics, topic)
	}
	return topics, err
}

func noShareOffset(index int32, err error) shareOffset {
	return shareOffset{Partition: index, StartOffset: -1, Lag: -1, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
}
