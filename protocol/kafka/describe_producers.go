package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(describeProducers, versions{0, 0}, perResource) }

const parallelDescriptions = 256

// describeProducers asks a topic's partitions at once, so that diskless ones share a read barrier.
func describeProducers(c *call, request *kmsg.DescribeProducersRequest) *kmsg.DescribeProducersResponse {
	view, response := c.system.View(), kmsg.NewPtrDescribeProducersResponse()
	named := mentions[partitionKey]{}
	for _, asked := range request.Topics {
		asked.Partitions = newPartitions(named, partitionKey{topic: asked.Topic}, asked.Partitions)
		topic, partitions := view.TopicByName(asked.Topic), make([]kmsg.DescribeProducersResponseTopicPartition, len(asked.Partitions))
		denied := c.Authorize(acl.Read, acl.Topic(asked.Topic))
		described, _ := parallel.New(c.ctx, parallelDescriptions)
		for i, index := range asked.Partitions {
			described.Run(func() { partitions[i] = producersOf(c, topic, index, denied) })
		}
		described.Join()
		response.Topics = append(response.Topics, kmsg.DescribeProducersResponseTopic{Topic: asked.Topic, Partitions: partitions})
	}
	return response
}

func producersOf(c *call, topic *supervisor.Topic, index int32, denied error) kmsg.DescribeProducersResponseTopicPartition {
	var producers []producer.Description
	actor, err := topic.Partition(index)
	if err = cmp.Or(denied, err); err == nil {
		producers, err = actor.Producers(c.ctx)
	}
	p := kmsg.DescribeProducersResponseTopicPartition{Partition: index, ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
	for _, d := range producers {
		p.ActiveProducers = append(p.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: d.ID, ProducerEpoch: int32(d.Epoch), LastSequence: d.LastSequence, LastTimestamp: d.LastWriteMs,
			CoordinatorEpoch: d.CoordinatorEpoch, CurrentTxnStartOffset: int64(d.TransactionStart),
		})
	}
	return p
}
