package fetcher

import (
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// fetchVersion is the first that names the follower's run (KIP-903).
const fetchVersion = 15

// session is our side of an incremental fetch session, which spares repeating quiet partitions.
type session struct {
	id, epoch int32
	sent      map[metadata.PartitionID]*msg.Follow // What the leader has been told.
	changed   map[metadata.PartitionID]struct{}
}

// reset makes the next request a full one. It keeps the id, so that the leader can free the session.
func (s *session) reset(wanted map[metadata.PartitionID]*msg.Follow) {
	s.epoch, s.sent, s.changed = 0, map[metadata.PartitionID]*msg.Follow{}, map[metadata.PartitionID]struct{}{}
	for id := range wanted {
		s.changed[id] = struct{}{}
	}
}

func (s *session) answered(id int32, wanted map[metadata.PartitionID]*msg.Follow) {
	if s.id = id; id == 0 {
		s.reset(wanted) // The leader has no room for a session.
	} else {
		s.epoch = s.epoch%math.MaxInt32 + 1
	}
}

// next builds the request that brings the leader up to date.
func (s *session) next(node metadata.NodeID, values *settings.Values, wanted map[metadata.PartitionID]*msg.Follow) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.SessionID, request.SessionEpoch = fetchVersion, s.id, s.epoch
	request.MinBytes, request.MaxBytes = 1, settings.ReplicaFetchResponseMaxBytes.Of(values)
	request.MaxWaitMillis = int32(settings.ReplicaFetchWaitMax.Of(values).Milliseconds())
	request.ReplicaState.ID = int32(node)
	for _, follow := range wanted {
		request.ReplicaState.Epoch = int64(follow.NodeEpoch)
		break
	}

	topics := map[metadata.TopicID]int{}
	for id := range s.changed {
		follow := wanted[id]
		if follow == nil {
			if s.sent[id] != nil {
				request.ForgottenTopics = append(request.ForgottenTopics, kmsg.FetchRequestForgottenTopic{TopicID: id.Topic, Partitions: []int32{id.Index}})
				delete(s.sent, id)
			}
			continue
		}
		at, listed := topics[id.Topic]
		if !listed {
			at, topics[id.Topic] = len(request.Topics), len(request.Topics)
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{TopicID: id.Topic})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.LogStartOffset = id.Index, int64(follow.End), int64(follow.Start)
		p.CurrentLeaderEpoch, p.LastFetchedEpoch = int32(follow.LeaderEpoch), int32(follow.LastEpoch)
		p.PartitionMaxBytes = settings.ReplicaFetchMaxBytes.Of(values)
		request.Topics[at].Partitions = append(request.Topics[at].Partitions, p)
		s.sent[id] = follow
	}
	clear(s.changed)
	return request
}
