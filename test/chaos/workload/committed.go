package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

func entryOf(r *kgo.Record) history.Entry {
	return history.Entry{Record: history.Record{Offset: r.Offset, Value: nameOf(unwrapped(r.Value))}, Key: string(r.Key)}
}

// startCommittedTailer starts a read_committed consumer in its own zone that is never restarted.
func (e *Env) startCommittedTailer(name string, topics []Topic) {
	var partitions []history.Partition
	for _, topic := range topics {
		partitions = append(partitions, topic.all()...)
	}
	e.expect(history.Observe, name, "", partitions)
	e.Read(func(ctx context.Context, _ *rand.Rand) {
		client := e.newClient(name, lab.Zones, append(e.consumerOptions(), fromStart(partitions),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.Rack(lab.ZoneName(lab.Zones)))...)
		defer client.Close()
		for positions := map[history.Partition]int64{}; lab.Sleep(ctx, e.Scaled(2*pollInterval)); {
			client.PollFetches(ctx).EachPartition(func(p kgo.FetchTopicPartition) {
				op := history.Op{Kind: history.Observe, Client: name, Outcome: history.OK, Partition: history.Partition{Topic: p.Topic, Index: p.Partition}}
				if isFatalToConsumers(p.Err) {
					e.History.Trouble(name, "read-error", "%s: %v", op.Partition, p.Err)
				}
				for _, r := range p.Records {
					op.Entries, op.Offset = append(op.Entries, entryOf(r)), r.Offset+1
				}
				if len(op.Entries) > 0 {
					op.From, positions[op.Partition] = positions[op.Partition], op.Offset
					e.History.Add(op)
				}
			})
		}
	})
}

// startCommittedScanner keeps reading a topic whole from some broker, and so sees what compaction,
// key cleaning and restarts have made of old transactions.
func (e *Env) startCommittedScanner(name string, topics []Topic) {
	e.Write(func(ctx context.Context, random *rand.Rand) {
		c := e.newCaller(name, 0)
		defer c.close()
		for e.Rest(ctx, 2*scanInterval) {
			if op, err := e.observe(c, pick(random, topics), 0, c.anyBroker()); err == nil {
				e.History.Add(op)
			}
		}
	})
}

func (e *Env) observe(c *caller, topic Topic, index, broker int32) (history.Op, error) {
	op := history.Op{Kind: history.Observe, Client: fmt.Sprint("node-", broker), Partition: topic.partition(index), Start: e.History.Now(), Outcome: history.OK}
	s := &scan{topic: topic, index: index, client: op.Client, committed: true, take: func(r *kgo.Record) { op.Entries = append(op.Entries, entryOf(r)) }}
	err := s.advance(e, c, broker)
	op.Offset, op.HighWatermark, op.End = s.next, s.end, e.History.Now()
	return op, err
}

var errStillOpen = errors.New("a transaction is open")

// auditCommitted reads every copy of a topic once no transaction is open in it, or patience has run
// out. It returns how many records the topic has.
func (e *Env) auditCommitted(ctx context.Context, topic Topic) (records int) {
	c := e.newCaller("audit", 0)
	defer c.close()
	for index := range topic.Partitions {
		var copies []history.Op
		var failure error
		_ = e.AwaitUpkeep(ctx, func() error {
			if copies, failure = e.observeCopies(c, topic, index); failure != nil {
				return failure
			}
			if slices.ContainsFunc(copies, func(op history.Op) bool { return op.Offset < op.HighWatermark }) {
				return errStillOpen // If it stays so, the checks say that.
			}
			return nil
		})
		if failure != nil {
			e.History.Trouble("audit", "unsettled", "%s: %v", topic.partition(index), failure)
		}
		for i, op := range copies {
			if op.Final = true; i == 0 {
				records += len(op.Entries)
			}
			e.History.Add(op)
		}
	}
	return records
}

func (e *Env) observeCopies(c *caller, topic Topic, index int32) (copies []history.Op, err error) {
	brokers, err := c.holders(topic, index)
	for _, broker := range brokers {
		op, failure := e.observe(c, topic, index, broker)
		if failure != nil {
			return copies, failure
		}
		if copies = append(copies, op); op.HighWatermark != copies[0].HighWatermark {
			err = fmt.Errorf("brokers %v end it at different offsets", brokers)
		}
	}
	return copies, err
}
