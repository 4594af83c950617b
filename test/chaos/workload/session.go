package workload

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// sessionTries is how often a session sends a request before it gives the transaction up.
const sessionTries = 5

// session is a transactional producer from one InitProducerId on. It speaks the protocol itself, so
// that it can go on where a client library would stop. Its id is also its group's.
type session struct {
	*caller
	env   *Env
	id    string
	bumps bool // It follows KIP-890's flow.
	// brokers has where each kind of request last succeeded. It goes there until that fails, deposed or not.
	brokers map[string]int32

	producer  batch.Producer
	sequences map[history.Partition]int32
	// stray says that a request went unanswered. In the older flow it could yet land in a later
	// transaction of the same epoch, which is a stated limit.
	stray bool
	// losses is how often every disk had been lost when it started.
	losses int64
}

// ask repeats a request while its error is one that clients retry. find names the broker for a role.
func (s *session) ask(role string, find func() (int32, error), attempt func(broker int32) error) (err error) {
	for range sessionTries {
		broker, known := s.brokers[role]
		if delete(s.brokers, role); !known {
			broker, err = find()
		}
		if known || err == nil {
			if err = attempt(broker); err == nil {
				s.brokers[role] = broker
			}
			_, answered := errors.AsType[*kerr.Error](err)
			s.stray = s.stray || err != nil && !answered
		}
		if code, coded := errors.AsType[*kerr.Error](err); coded && !code.Retriable && code != kerr.ConcurrentTransactions {
			// A transaction may have timed out, or have been ended by a successor.
			ended := []*kerr.Error{kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.TransactionAbortable}
			if s.env.Losses() > s.losses { // The coordinators' logs were on the disks.
				ended = append(ended, kerr.InvalidProducerIDMapping)
			}
			if !slices.Contains(ended, code) {
				s.env.History.Trouble(s.id, "send-error", "producer %d at epoch %d got %s, which no fault excuses", s.producer.ID, s.producer.Epoch, code.Message)
			}
			return err
		}
		if err == nil || !lab.Sleep(s.env.running, retryPause) {
			break
		}
	}
	return err
}

func (s *session) coordinator() (int32, error) { return s.findCoordinator(ofTransactions, s.id) }

func (s *session) version(older, bumping int16) int16 {
	if s.bumps {
		return bumping
	}
	return older
}

func (s *session) become(id int64, epoch int16) {
	s.producer, s.sequences = batch.Producer{ID: id, Epoch: epoch, Transactional: true}, map[history.Partition]int32{}
}

// start fences every earlier session of the id.
func (s *session) start(ctx context.Context, timeout time.Duration) error {
	request := &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: &s.id, TransactionTimeoutMillis: millis(timeout), ProducerID: -1, ProducerEpoch: -1}
	return s.env.persist(ctx, func() error {
		return s.ask("transactions", s.coordinator, func(broker int32) error {
			s.losses = s.env.Losses()
			response, err := call[*kmsg.InitProducerIDResponse](s.caller, broker, request)
			if err != nil {
				return err
			}
			s.become(response.ProducerID, response.ProducerEpoch)
			s.stray = false
			return kerr.ErrorForCode(response.ErrorCode)
		})
	})
}

// write adds a topic's first partition to the transaction, and returns where a record was stored in it.
func (s *session) write(topic Topic, record batch.Record) (offset int64, err error) {
	if !s.bumps {
		if err := s.addPartition(topic); err != nil {
			return 0, err
		}
	}
	stamp := s.producer
	stamp.BaseSequence = s.sequences[topic.partition(0)]
	records, err := batch.Build([]batch.Record{record}, batch.Options{Producer: &stamp})
	if err != nil {
		return 0, err
	}
	request := &kmsg.ProduceRequest{Version: s.version(9, 12), TransactionID: &s.id, Acks: allReplicas, TimeoutMillis: millis(requestTimeout),
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic.Name, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}}
	err = s.ask(topic.Name, func() (int32, error) {
		if topic.Diskless {
			return s.anyBroker(), nil
		}
		located, err := s.locate(topic, 0)
		return located.Leader, err
	}, func(broker int32) error {
		response, err := call[*kmsg.ProduceResponse](s.caller, broker, request)
		if err != nil {
			return err
		}
		offset = response.Topics[0].Partitions[0].BaseOffset
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	})
	if err == nil {
		s.sequences[topic.partition(0)]++
	}
	if topic.Diskless { // Any broker must take the next.
		delete(s.brokers, topic.Name)
	}
	return offset, err
}

func (s *session) addPartition(topic Topic) error {
	request := &kmsg.AddPartitionsToTxnRequest{Version: 3, TransactionalID: s.id, ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic.Name, Partitions: []int32{0}}}}
	return s.ask("transactions", s.coordinator, func(broker int32) error {
		response, err := call[*kmsg.AddPartitionsToTxnResponse](s.caller, broker, request)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	})
}

func (s *session) addOffsets() error {
	request := &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: s.id, ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch, Group: s.id}
	return s.ask("transactions", s.coordinator, func(broker int32) error {
		response, err := call[*kmsg.AddOffsetsToTxnResponse](s.caller, broker, request)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

func (s *session) commitOffset(p history.Partition, offset int64) error {
	if !s.bumps {
		if err := s.addOffsets(); err != nil {
			return err
		}
	}
	request := &kmsg.TxnOffsetCommitRequest{Version: s.version(3, 5), TransactionalID: s.id, Group: s.id, ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: p.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: p.Index, Offset: offset, LeaderEpoch: -1}}}}}
	return s.ask("group", func() (int32, error) { return s.findCoordinator(ofGroup, s.id) }, func(broker int32) error {
		response, err := call[*kmsg.TxnOffsetCommitResponse](s.caller, broker, request)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.Topics[0].Partitions[0].ErrorCode)
	})
}

func (s *session) end(commit bool) error {
	request := &kmsg.EndTxnRequest{Version: s.version(3, 5), TransactionalID: s.id, ProducerID: s.producer.ID, ProducerEpoch: s.producer.Epoch, Commit: commit}
	return s.ask("transactions", s.coordinator, func(broker int32) error {
		response, err := call[*kmsg.EndTxnResponse](s.caller, broker, request)
		if err != nil {
			return err
		}
		if response.ErrorCode == 0 && s.bumps {
			s.become(response.ProducerID, response.ProducerEpoch)
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}
