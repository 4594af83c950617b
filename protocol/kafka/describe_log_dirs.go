package kafka

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/disks"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(describeLogDirs, versions{0, 5}, onCluster(acl.Describe, refuseAtTop)) }

func describeLogDirs(c *call, request *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	ctx, cancel := c.within(adminTimeoutMillis)
	defer cancel()
	wanted := map[partitionKey]bool{}
	for _, topic := range request.Topics {
		for _, partition := range topic.Partitions {
			wanted[partitionKey{topic: topic.Topic, partition: partition}] = true
		}
	}
	view, wantsFindings := c.system.View(), hasTag(&request.UnknownTags, findings.Tag)
	if !wantsFindings { // Those are the broker's own, and are wanted most when there is no quorum.
		view = c.system.Refresh(ctx)
	}
	stored, err := disks.StoredReplicas(ctx, view, func(topic string, partition int32) bool {
		return request.Topics == nil || wanted[partitionKey{topic: topic, partition: partition}]
	})
	response := kmsg.NewPtrDescribeLogDirsResponse()
	if response.ErrorCode = refusal.Code(err); err != nil {
		return response
	}
	for _, status := range c.system.Disks.LogDirs() {
		dir := kmsg.DescribeLogDirsResponseDir{Dir: status.Path, TotalBytes: status.TotalBytes, UsableBytes: status.UsableBytes}
		if status.Failure != nil {
			dir.ErrorCode = kerr.KafkaStorageError.Code
		} else {
			dir.Topics = replicasIn(status.Path, stored)
		}
		response.Dirs = append(response.Dirs, dir)
	}
	if wantsFindings {
		encoded, _ := json.Marshal(c.system.Disks.Findings.List()) // They hold only text and times.
		response.UnknownTags.Set(findings.Tag, encoded)
	}
	return response
}

func hasTag(tags *kmsg.Tags, wanted uint32) (found bool) {
	tags.Each(func(tag uint32, _ []byte) { found = found || tag == wanted })
	return found
}

// replicasIn picks one directory's replicas from a list that is in order of topic.
func replicasIn(dir string, stored []disks.StoredReplica) (topics []kmsg.DescribeLogDirsResponseDirTopic) {
	for _, replica := range stored {
		if replica.Dir != dir {
			continue
		}
		if len(topics) == 0 || topics[len(topics)-1].Topic != replica.Topic {
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: replica.Topic})
		}
		topic := &topics[len(topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{
			Partition: replica.Partition, Size: replica.Bytes, OffsetLag: replica.Lag, IsFuture: replica.Future,
		})
	}
	return topics
}
