package workload

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	sharerWait = 500 * time.Millisecond
	// A record whose offset is a multiple of poisonEvery is always released.
	poisonEvery = 97

	accepted, released, rejected int8 = 1, 2, 3
)

// sharer is a member of a share group that reads one partition. It speaks the protocol itself, so that it knows
// which of its verdicts were confirmed. It keeps to a broker until that fails it, deposed or not.
type sharer struct {
	*caller
	env    *Env
	name   string
	topic  Topic
	random *rand.Rand
	broker int32
	epoch  int32 // Of its session.
}

func (e *Env) startSharer(name string, zone int, topic Topic) {
	e.Read(func(ctx context.Context, random *rand.Rand) {
		s := &sharer{caller: e.newCaller(name, zone), env: e, name: name, topic: topic, random: random}
		defer s.close()
		for ctx.Err() == nil {
			locks, err := s.fetch()
			if err == nil && len(locks) > 0 && random.IntN(200) > 0 { // Now and then it forgets what it holds.
				err = s.judge(locks)
			}
			if err != nil {
				s.broker, s.epoch = 0, 0
			}
			if err != nil || len(locks) == 0 {
				lab.Sleep(ctx, e.Scaled(2*pollInterval))
			}
		}
	})
}

// begin joins the group, and finds a broker. Any must serve a diskless partition.
func (s *sharer) begin() error {
	if coordinator, err := s.findCoordinator(ofGroup, queueGroup); err == nil {
		join := &kmsg.ShareGroupHeartbeatRequest{Version: 1, GroupID: queueGroup, MemberID: s.name, SubscribedTopicNames: []string{s.topic.Name}}
		_, _ = call[*kmsg.ShareGroupHeartbeatResponse](s.caller, coordinator, join) // It can fetch whatever the answer.
	}
	located, err := s.locate(s.topic, 0)
	s.broker = located.Leader
	if err == nil && lab.IsDiskless(located) {
		s.broker = s.anyBroker()
	}
	return err
}

func (s *sharer) op(kind history.Kind) history.Op {
	return history.Op{Kind: kind, Client: s.name, Group: queueGroup, Partition: s.topic.partition(0), Broker: s.broker, Start: s.env.History.Now()}
}

func (s *sharer) fetch() ([]history.Lock, error) {
	if s.broker < 1 {
		if err := s.begin(); err != nil {
			return nil, err
		}
	}
	op := s.op(history.Deliver)
	response, err := call[*kmsg.ShareFetchResponse](s.caller, s.broker, &kmsg.ShareFetchRequest{
		Version: 2, GroupID: new(queueGroup), MemberID: &s.name, ShareSessionEpoch: s.epoch, ShareAcquireMode: int8(s.random.IntN(2)),
		MaxWaitMillis: millis(sharerWait), MinBytes: 1, MaxBytes: 1 << 20, MaxRecords: 1 + s.random.Int32N(50), BatchSize: 50,
		Topics: []kmsg.ShareFetchRequestTopic{{TopicID: s.topic.id, Partitions: make([]kmsg.ShareFetchRequestTopicPartition, 1)}},
	})
	s.epoch++
	// A broker that answers late has waited for the coordinator, and may never have heard of the locks that it got.
	late := s.env.History.Now()-op.Start > 2*sharerWait
	if err != nil && !errors.Is(err, errNotSent) || late {
		doubt := op
		doubt.Outcome = history.Unknown
		s.env.History.Add(doubt)
	}
	if err != nil {
		return nil, err
	}
	err = kerr.ErrorForCode(response.ErrorCode)
	for _, topic := range response.Topics {
		var unreadable error
		op.Locks, unreadable = locksIn(topic.Partitions[0])
		if unreadable != nil {
			s.env.History.Trouble(s.name, "read-error", "%s: %v", op.Partition, unreadable)
		}
		err = cmp.Or(err, kerr.ErrorForCode(topic.Partitions[0].ErrorCode))
	}
	if len(op.Locks) > 0 {
		op.Outcome = history.OK
		s.env.History.Add(op)
	}
	return op.Locks, err
}

// locksIn returns the records of a reply that its member has acquired.
func locksIn(p kmsg.ShareFetchResponseTopicPartition) (locks []history.Lock, err error) {
	for rest := p.Records; len(rest) > 0 && err == nil; {
		var b batch.Batch
		b, rest, err = batch.Next(rest)
		if err != nil {
			return nil, err
		}
		err = cmp.Or(b.Verify(), b.Each(func(r batch.Record) bool {
			offset := int64(r.Offset)
			at := slices.IndexFunc(p.AcquiredRecords, func(a kmsg.ShareFetchResponseTopicPartitionAcquiredRecord) bool {
				return a.FirstOffset <= offset && offset <= a.LastOffset
			})
			if at >= 0 {
				locks = append(locks, history.Lock{Record: history.Record{Offset: offset, Value: nameOf(r.Value)}, Deliveries: p.AcquiredRecords[at].DeliveryCount})
			}
			return true
		}))
	}
	return locks, err
}

func (s *sharer) judge(locks []history.Lock) error {
	op := s.op(history.Settle)
	var verdicts kmsg.ShareAcknowledgeRequestTopicPartition
	for _, lock := range locks {
		verdict := pick(s.random, []int8{accepted, accepted, accepted, accepted, accepted, accepted, rejected, released})
		if lock.Offset%poisonEvery == 0 {
			verdict = released
		}
		if verdict != released {
			op.Locks = append(op.Locks, lock)
		}
		verdicts.AcknowledgementBatches = append(verdicts.AcknowledgementBatches, kmsg.ShareAcknowledgeRequestTopicPartitionAcknowledgementBatch{
			FirstOffset: lock.Offset, LastOffset: lock.Offset, AcknowledgeTypes: []int8{verdict},
		})
	}
	response, err := call[*kmsg.ShareAcknowledgeResponse](s.caller, s.broker, &kmsg.ShareAcknowledgeRequest{
		Version: 2, GroupID: new(queueGroup), MemberID: &s.name, ShareSessionEpoch: s.epoch,
		Topics: []kmsg.ShareAcknowledgeRequestTopic{{TopicID: s.topic.id, Partitions: []kmsg.ShareAcknowledgeRequestTopicPartition{verdicts}}},
	})
	s.epoch++
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	refused := err
	if err == nil {
		refused = kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	}
	op.Outcome = history.OK
	if refused != nil {
		op.Outcome, op.Note = history.Unknown, brief(refused)
	}
	s.env.History.Add(op)
	return err
}
