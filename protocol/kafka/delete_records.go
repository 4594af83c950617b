package kafka

import (
	"cmp"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(deleteRecords, versions{0, 2}, perResource) }

func deleteRecords(c *call, request *kmsg.DeleteRecordsRequest) *kmsg.DeleteRecordsResponse {
	ctx, cancel := c.within(request.TimeoutMillis)
	defer cancel()
	deadline, _ := ctx.Deadline()
	view, response := c.system.View(), kmsg.NewPtrDeleteRecordsResponse()
	var answers sync.WaitGroup
	for _, topic := range request.Topics {
		partitions := make([]kmsg.DeleteRecordsResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.DeleteRecordsResponseTopic{Topic: topic.Topic, Partitions: partitions})
		denied := c.Authorize(acl.Delete, acl.Topic(topic.Topic))
		for i, asked := range topic.Partitions {
			m := &msg.Trim{Start: batch.Offset(asked.Offset), Deadline: deadline}
			answers.Add(1)
			m.To = func(start batch.Offset, err error) {
				if err != nil {
					start = -1
				}
				partitions[i] = kmsg.DeleteRecordsResponseTopicPartition{Partition: asked.Partition, LowWatermark: int64(start), ErrorCode: refusal.Code(err)}
				answers.Done()
			}
			if actor, err := view.TopicByName(topic.Topic).Partition(asked.Partition); denied != nil || err != nil {
				m.Fail(cmp.Or(denied, err))
			} else if metadata.IsInternal(topic.Topic) {
				m.Fail(kerr.InvalidTopicException)
			} else {
				actor.Trim(m)
			}
		}
	}
	answers.Wait()
	return response
}
