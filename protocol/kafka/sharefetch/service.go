// Package sharefetch answers ShareFetch and ShareAcknowledge requests (KIP-932).
//
// The broker that is asked keeps the member's session, and reads the records. It offers what it has read to the share
// coordinator, which locks some of it for the member, and only that is sent.
package sharefetch

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/protocol/kafka/fetch"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// coordinatorPatience bounds a wait for a share coordinator. It outlasts most of their failovers, and leaves a
	// request that waits twice within the 30 s after which clients give up.
	coordinatorPatience = 8 * time.Second
	// abandonPatience bounds the release of a closed session's locks, which otherwise run out.
	abandonPatience = 2 * time.Second
)

// Service is what the share consumers of one broker have in common.
type Service struct {
	server   *conn.Server
	sessions *sessions
}

// NewService returns a service that has no session yet.
func NewService(server *conn.Server) *Service {
	s := &Service{server: server}
	s.sessions = newSessions(server.Metrics, s.abandon)
	return s
}

// Close waits until the sessions, whose connections must have closed, have released their locks.
func (s *Service) Close() { s.sessions.close() }

func (s *Service) shares() *shares.Shares { return s.server.System.Shares }

// abandon releases what a member holds through this broker in the partitions of a session. What it has taken in a
// later session stays.
func (s *Service) abandon(of *session, entries []*entry) {
	ctx, cancel := context.WithTimeout(context.Background(), abandonPatience)
	defer cancel()
	var requests []delivery.Request
	for _, e := range entries {
		if e.arrived.Load() {
			requests = append(requests, delivery.Request{Key: e.feed.key, Action: delivery.Abandon, Holder: s.holder(of)})
		}
	}
	for i, outcome := range s.shares().Insist(ctx, requests...) {
		s.sessions.tell(requests[i].Key, outcome)
	}
}

func (s *Service) holder(in *session) delivery.Holder { return s.shares().Holder(in.member, in.number) }

// request is what the two kinds of request have in common, while one is being answered.
type request struct {
	*Service
	*conn.Call
	fetch.Caller
	sessionKey
	session *session // Nil until it has been found.
	answers answers
}

func (s *Service) newRequest(c *conn.Call, caller fetch.Caller, group, member *string) *request {
	r := &request{Service: s, Call: c, Caller: caller, answers: answers{places: map[metadata.PartitionID]*answer{}}}
	r.group, r.member = *group, *member
	return r
}

func (r *request) keyOf(id metadata.PartitionID) delivery.Key {
	return delivery.Key{Group: r.group, Topic: id.Topic, Partition: id.Index}
}

// readable returns the topic of a partition that exists, and that the client may read.
func (r *request) readable(view *supervisor.View, id metadata.PartitionID) (*supervisor.Topic, error) {
	topic := view.TopicByID(id.Topic)
	if topic == nil {
		return nil, kerr.UnknownTopicID
	}
	if err := r.Authorize(acl.Read, acl.Topic(topic.Name)); err != nil {
		return nil, err
	}
	if !topic.Has(id.Index) {
		return nil, refusal.New(kerr.UnknownTopicOrPartition, "topic %q has no partition %d", topic.Name, id.Index)
	}
	return topic, nil
}

// complain logs a failure that the client is not told of, as it only waits longer.
func (r *request) complain(key delivery.Key, err error) {
	r.server.Complaint.Warn().Err(err).Str("group", fmt.Sprintf("%.200s", key.Group)).
		Stringer("topic_id", metadata.TopicID(key.Topic)).Int32("partition", key.Partition).Msg("cannot reach a share coordinator")
}

// Acknowledge applies a member's verdicts, and closes its session if it says so.
func (s *Service) Acknowledge(c *conn.Call, caller fetch.Caller, asked *kmsg.ShareAcknowledgeRequest) *kmsg.ShareAcknowledgeResponse {
	r := s.newRequest(c, caller, asked.GroupID, asked.MemberID)
	err := refusal.New(kerr.InvalidShareSessionEpoch, "only a ShareFetch opens a session")
	if asked.ShareSessionEpoch != openingEpoch {
		r.session, err = s.sessions.advance(r.sessionKey, asked.ShareSessionEpoch)
	}
	if err != nil {
		return &kmsg.ShareAcknowledgeResponse{ErrorCode: refusal.Code(err), ErrorMessage: refusal.Message(err)}
	}

	verdicts := verdicts{version: asked.Version, renews: asked.IsRenewAck}
	for _, topic := range asked.Topics {
		for _, p := range topic.Partitions {
			id := metadata.PartitionID{Topic: topic.TopicID, Index: p.Partition}
			for _, b := range p.AcknowledgementBatches {
				verdicts.add(id, b.FirstOffset, b.LastOffset, b.AcknowledgeTypes)
			}
		}
	}
	r.acknowledge(verdicts)
	if asked.ShareSessionEpoch == closingEpoch {
		s.sessions.end(r.session)
	}
	return r.acknowledgeResponse()
}
