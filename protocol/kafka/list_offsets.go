package kafka

import (
	"errors"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/protocol/kafka/fetch"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(listOffsets, versions{0, 11}, perResource) }

// specialTimestampSince gives, for each negative timestamp, the first version that may ask for it.
var specialTimestampSince = map[int64]int16{
	msg.Latest: 0, msg.Earliest: 0, msg.MaxTimestamp: 7, msg.EarliestLocal: 8, msg.LatestTiered: 9, msg.EarliestPendingUpload: 11,
}

// listOffsets asks all partitions at once, so that the diskless ones share a read barrier.
func listOffsets(c *call, request *kmsg.ListOffsetsRequest) *kmsg.ListOffsetsResponse {
	counts, refused := map[partitionKey]int{}, mentions[partitionKey]{} // A partition that is named twice is refused once.
	for _, topic := range request.Topics {
		for _, p := range topic.Partitions {
			counts[partitionKey{topic: topic.Topic, partition: p.Partition}]++
		}
	}
	view, response := c.system.View(), kmsg.NewPtrListOffsetsResponse()
	var answers sync.WaitGroup
	for _, topic := range request.Topics {
		denied := c.Authorize(acl.Describe, acl.Topic(topic.Topic))
		topic.Partitions = slices.DeleteFunc(topic.Partitions, func(p kmsg.ListOffsetsRequestTopicPartition) bool {
			key := partitionKey{topic: topic.Topic, partition: p.Partition}
			return counts[key] > 1 && refused.again(key)
		})
		partitions := make([]kmsg.ListOffsetsResponseTopicPartition, len(topic.Partitions))
		response.Topics = append(response.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: partitions})
		for i, asked := range topic.Partitions {
			m := &msg.Locate{Timestamp: asked.Timestamp, LeaderEpoch: batch.LeaderEpoch(asked.CurrentLeaderEpoch), Committed: request.IsolationLevel == fetch.ReadCommitted}
			answers.Add(1)
			m.To = func(at msg.Located, err error) {
				partitions[i] = describeLocated(asked, at, err, request.Version)
				if err == nil {
					addRetentionNotes(c, topic.Topic, asked, &partitions[i])
				}
				answers.Done()
			}
			actor, err := view.TopicByName(topic.Topic).Partition(asked.Partition)
			since, special := specialTimestampSince[asked.Timestamp]
			switch {
			case denied != nil:
				m.Fail(denied)
			case counts[partitionKey{topic: topic.Topic, partition: asked.Partition}] > 1:
				m.Fail(kerr.InvalidRequest)
			case asked.Timestamp < 0 && (!special || request.Version < since):
				m.Fail(kerr.UnsupportedVersion)
			case err != nil:
				m.Fail(err)
			default:
				actor.Locate(m)
			}
		}
	}
	answers.Wait()
	return response
}

func describeLocated(asked kmsg.ListOffsetsRequestTopicPartition, at msg.Located, err error, version int16) kmsg.ListOffsetsResponseTopicPartition {
	p := kmsg.NewListOffsetsResponseTopicPartition()
	p.Partition = asked.Partition
	if errors.Is(err, kerr.OffsetNotAvailable) && version < 5 { // Too old to know the code.
		err = kerr.LeaderNotAvailable
	}
	if p.ErrorCode = refusal.Code(err); err == nil {
		p.Offset, p.Timestamp, p.LeaderEpoch = int64(at.Offset), at.Timestamp, int32(at.Epoch)
		if at != msg.Nowhere && asked.MaxNumOffsets > 0 {
			p.OldStyleOffsets = []int64{p.Offset}
		}
	}
	return p
}

// addRetentionNotes answers lag.NotesTag, if it was sent. The view is taken after the offset was found,
// so it has the note of whatever deletion the offset shows.
func addRetentionNotes(
	c *call, topic string, asked kmsg.ListOffsetsRequestTopicPartition, answer *kmsg.ListOffsetsResponseTopicPartition,
) {
	asked.UnknownTags.Each(func(key uint32, _ []byte) {
		view := c.system.View()
		id, err := view.FindPartition(topic, asked.Partition)
		if key == lag.NotesTag && err == nil {
			field, _ := cbor.Marshal(lag.NotesOf(view.Image, id)) // Numbers cannot fail.
			answer.UnknownTags.Set(lag.NotesTag, field)
		}
	})
}
