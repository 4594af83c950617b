package workload

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// traces are what idle clients have left in the cluster, and ways to ask whether each is still there.
type traces struct {
	*caller
	env    *Env
	byName map[string]trace
}

type trace struct {
	sort    string
	used    time.Duration
	present func() (bool, error)
}

func newTraces(e *Env, c *caller) *traces {
	return &traces{caller: c, env: e, byName: map[string]trace{}}
}

// leave notes that something has just been used.
func (t *traces) leave(sort, name string, present func() (bool, error)) {
	t.byName[name] = trace{sort: sort, used: t.env.History.Now(), present: present}
}

// probe records which traces are there, once those that are due have gone or patience has run out.
func (t *traces) probe(ctx context.Context) {
	var probes []history.Op
	var failure error
	_ = t.env.AwaitUpkeep(ctx, func() error {
		probes, failure = t.look()
		if slices.ContainsFunc(probes, func(op history.Op) bool { return op.Due() && op.Outcome == history.OK }) {
			return errors.New("something has yet to expire") // If it stays so, the checks say what.
		}
		return failure
	})
	if failure != nil {
		t.env.History.Trouble(Idle, "unsettled", "%v", failure)
	}
	for _, op := range probes {
		t.env.History.Add(op)
	}
}

func (t *traces) look() (probes []history.Op, failure error) {
	for _, name := range slices.Sorted(maps.Keys(t.byName)) {
		left := t.byName[name]
		present, err := left.present()
		if err != nil {
			failure = errors.Join(failure, fmt.Errorf("the %s %s: %w", left.sort, name, err))
			continue
		}
		op := history.Op{Kind: history.Probe, Client: Idle, Value: left.sort, Key: name, Outcome: history.Failed}
		op.Start, op.End = left.used, t.env.History.Now()
		if present {
			op.Outcome = history.OK
		}
		probes = append(probes, op)
	}
	return probes, failure
}

// record leaves the last record of a partition. Earlier ones may rightly stay with it, in its segment.
func (t *traces) record(topic Topic, send history.Op) {
	t.leave(history.IdleRecord, fmt.Sprint("at the end of ", send.Partition), func() (bool, error) {
		brokers, err := t.holders(topic, send.Index)
		if err != nil {
			return false, err
		}
		copies, outOfRange := 0, false
		for _, broker := range brokers {
			s := &scan{topic: topic, index: send.Index, client: Idle, next: send.Offset, take: func(r *kgo.Record) {
				if r.Offset == send.Offset && nameOf(r.Value) == send.Value {
					copies++
				}
			}}
			// A follower that lacks an offset sends its reader to the leader.
			err := s.advance(t.env, t.caller, broker)
			if errors.Is(err, kerr.OffsetOutOfRange) {
				outOfRange = true
			} else if err != nil && !errors.Is(err, kerr.NotLeaderForPartition) {
				return false, err
			}
		}
		if gone := copies == 0 && outOfRange; !gone && copies < len(brokers) {
			return false, fmt.Errorf("only %d of the brokers %v have it", copies, brokers)
		}
		return copies > 0, nil
	})
}

func (t *traces) producer(topic Topic, index int32, id int64) {
	request := &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic.Name, Partitions: []int32{index}}},
	}
	t.leave(history.IdleProducer, fmt.Sprint("of ", topic.partition(index)), func() (bool, error) {
		located, err := t.locate(topic, index)
		if err != nil {
			return false, err
		}
		response, err := call[*kmsg.DescribeProducersResponse](t.caller, located.Leader, request)
		if err != nil {
			return false, err
		}
		answer := response.Topics[0].Partitions[0]
		isOurs := func(p kmsg.DescribeProducersResponseTopicPartitionActiveProducer) bool { return p.ProducerID == id }
		return slices.ContainsFunc(answer.ActiveProducers, isOurs), kerr.ErrorForCode(answer.ErrorCode)
	})
}

func (t *traces) transactor(id string) {
	request := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}}
	t.leave(history.IdleTransactor, id, func() (bool, error) {
		coordinator, err := t.findCoordinator(ofTransactions, id)
		if err != nil {
			return false, err
		}
		response, err := call[*kmsg.DescribeTransactionsResponse](t.caller, coordinator, request)
		if err != nil {
			return false, err
		}
		code := response.TransactionStates[0].ErrorCode
		if code == kerr.TransactionalIDNotFound.Code {
			return false, nil
		}
		return true, kerr.ErrorForCode(code)
	})
}

// offset leaves a group's offset. While it is there, it is also checked as any that is read back.
func (t *traces) offset(k *keeper) {
	t.leave(history.IdleOffset, "of "+k.group, func() (bool, error) {
		op, err := k.fetch()
		present := err == nil && op.Offset >= 0
		if present {
			t.env.History.Add(op)
		}
		return present, err
	})
}
