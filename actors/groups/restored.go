package groups

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	// survivorsTimeout is how long groups wait, after a recovery, for their classic partitions to have leaders.
	survivorsTimeout = 20 * time.Second
	survivorsPause   = 200 * time.Millisecond
)

// renewOffsets keeps the offsets of a log that was filled from the bucket. Its groups' members join again.
//
// After a recovery, a partition with no body gives out again the offsets that it has lost. An offset past what
// survived of it goes back to there, or its consumer would skip the new records.
func (g *Groups) renewOffsets(ctx context.Context, log metadata.PartitionID, restored *group.Machine) []journal.Record {
	limits := map[group.TopicPartition]int64{}
	if body, _ := g.node.State.Index(log); body.Copying.Recovered {
		limits = g.survivingEnds(ctx, restored.CommittedPartitions())
	}
	return restored.RenewOffsets(time.Now(), limits)
}

// survivingEnds returns where the records from before the recovery end, for those of the partitions that have no body.
// One whose leader does not say is taken to have lost them all.
func (g *Groups) survivingEnds(ctx context.Context, partitions map[group.TopicPartition]bool) map[group.TopicPartition]int64 {
	ctx, cancel := context.WithTimeout(ctx, survivorsTimeout)
	defer cancel()
	ends, unknown := map[group.TopicPartition]int64{}, map[group.TopicPartition]metadata.PartitionID{}
	image := g.node.State.Image()
	for p := range partitions {
		id, err := image.FindPartition(p.Topic, p.Partition)
		if err == nil && !image.Partition(id).HasBody() {
			ends[p], unknown[p] = 0, id
		}
	}
	for {
		for leader, request := range askingForSurvivors(g.node.State.Image(), unknown) {
			response, err := g.node.AskBroker(ctx, leader, request)
			if err != nil {
				continue
			}
			for _, topic := range response.(*kmsg.OffsetForLeaderEpochResponse).Topics {
				for _, answer := range topic.Partitions {
					if p := (group.TopicPartition{Topic: topic.Topic, Partition: answer.Partition}); answer.ErrorCode == 0 {
						ends[p] = max(answer.EndOffset, 0)
						delete(unknown, p)
					}
				}
			}
		}
		if len(unknown) == 0 || !pause.For(ctx, survivorsPause) {
			return ends
		}
	}
}

// askingForSurvivors returns, for each leader of some of the partitions, the request for where their last epoch before the
// recovery ends.
func askingForSurvivors(
	image *metadata.Image, partitions map[group.TopicPartition]metadata.PartitionID,
) map[metadata.NodeID]*kmsg.OffsetForLeaderEpochRequest {
	requests := map[metadata.NodeID]*kmsg.OffsetForLeaderEpochRequest{}
	for name, id := range partitions {
		p := image.Partition(id)
		if p == nil || p.Leader == metadata.NoNode {
			continue
		}
		if requests[p.Leader] == nil {
			requests[p.Leader] = &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: -1}
		}
		requests[p.Leader].Topics = append(requests[p.Leader].Topics, kmsg.OffsetForLeaderEpochRequestTopic{
			Topic: name.Topic,
			Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{
				Partition: name.Partition, CurrentLeaderEpoch: int32(p.LeaderEpoch), LeaderEpoch: int32(p.LastEpochBeforeRecovery()),
			}},
		})
	}
	return requests
}
