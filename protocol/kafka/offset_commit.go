package kafka

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	register(offsetCommit, versions{0, 10}, onGroup[*kmsg.OffsetCommitRequest](acl.Read, refuseThroughout))
}

// brokersRetention is the retention time of a commit that does not choose its own.
const brokersRetention = -1

func offsetCommit(c *call, request *kmsg.OffsetCommitRequest) *kmsg.OffsetCommitResponse {
	commit := group.CommitRequest{
		Group: request.Group, Identity: group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Generation: request.Generation, PredatesEpochs: request.Version < 9,
	}
	if request.RetentionTimeMillis != brokersRetention {
		commit.RetentionMs = &request.RetentionTimeMillis
	}
	view, response := c.system.View(), kmsg.NewPtrOffsetCommitResponse()
	var codes []*int16 // Where the outcome of each of commit.Offsets goes.
	for _, asked := range request.Topics {
		var topic *metadata.Topic
		unknown := kerr.UnknownTopicID
		if request.Version < 10 {
			topic, unknown = consumedTopic(c, view, asked.Topic)
		} else if known := view.Topics.Get(asked.TopicID); known != nil {
			topic, unknown = consumedTopic(c, view, known.Name)
		}
		partitions := make([]kmsg.OffsetCommitResponseTopicPartition, len(asked.Partitions))
		response.Topics = append(response.Topics, kmsg.OffsetCommitResponseTopic{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: partitions})
		for i, p := range asked.Partitions {
			partitions[i] = kmsg.OffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: unknown.Code}
			if topic != nil && topic.Has(p.Partition) {
				commit.Offsets, codes = append(commit.Offsets, offsetToCommit(topic, p)), append(codes, &partitions[i].ErrorCode)
			}
		}
	}
	if len(commit.Offsets) == 0 {
		return response
	}

	outcomes, err := coordinator.Ask[[]error](c.ctx, c.system.Groups.ToChange(commit.Group), (*group.Machine).Commit, commit)
	if errors.Is(err, kerr.GroupIDNotFound) && !errors.Is(err, group.ErrOffsetless) && request.Version < 9 {
		err = kerr.IllegalGeneration
	}
	for i, code := range codes {
		*code = refusal.Code(outcomeAt(outcomes, i, err))
	}
	return response
}

// consumedTopic returns a topic whose offsets the client may change, or nil, and the error for each
// partition that it then does not find.
func consumedTopic(c *call, view *supervisor.View, name string) (*metadata.Topic, *kerr.Error) {
	if c.Authorize(acl.Read, acl.Topic(name)) != nil {
		return nil, kerr.TopicAuthorizationFailed
	}
	return view.Topic(name), kerr.UnknownTopicOrPartition
}

func offsetToCommit(topic *metadata.Topic, p kmsg.OffsetCommitRequestTopicPartition) group.Offset {
	offset := group.Offset{
		TopicPartition: group.TopicPartition{Topic: topic.Name, Partition: p.Partition},
		TopicID:        topic.ID,
		Position:       group.Position{Offset: p.Offset, LeaderEpoch: p.LeaderEpoch},
	}
	if p.Metadata != nil {
		offset.Metadata = *p.Metadata
	}
	return offset
}
