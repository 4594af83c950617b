package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// A fetch brings its first batch whatever its size, and others if they are small. One that was
	// too large comes first in a later fetch.
	partitionFetchBytes, fetchBytes = 32 << 10, 4 << 20
	partitionsPerFetch              = 128

	readUncommitted, readCommitted int8 = 0, 1
)

// record is the oldest that some group has not read.
type record struct {
	timestampMs int64
	// The latest timestamp in its batch, and where that ends. No retention splits a batch.
	batchMs  int64
	batchEnd batch.Offset
}

// reading is the search of one partition.
type reading struct {
	*partition
	wanted []batch.Offset // In order.
	from   batch.Offset   // There is no record between the first of them and here.
	limit  batch.Offset   // How far fetches of the current isolation level can go.
}

func (r *reading) done() bool { return r.dropped || len(r.wanted) == 0 || r.from >= r.limit }

// readUnread finds the record at which each group would go on. Groups that stand near each other
// share a fetch.
func (m *measurement) readUnread(ctx context.Context) {
	byLeader := map[int32][]*reading{}
	for _, p := range m.partitions(nil) {
		r := &reading{partition: p}
		for _, c := range p.commits {
			r.wanted = append(r.wanted, p.position(c).Next())
		}
		slices.Sort(r.wanted)
		r.wanted, r.from = slices.Compact(r.wanted), r.wanted[0]
		byLeader[p.leader] = append(byLeader[p.leader], r)
	}
	var leaders sync.WaitGroup
	for leader, readings := range byLeader {
		leaders.Go(func() {
			// Only a read_committed fetch says what was aborted, and only the other kind passes an open transaction.
			m.search(ctx, leader, slices.Clone(readings), readCommitted)
			m.search(ctx, leader, readings, readUncommitted)
		})
	}
	leaders.Wait()
}

// search takes the readings as far as an isolation level goes.
func (m *measurement) search(ctx context.Context, leader int32, readings []*reading, isolation int8) {
	for _, r := range readings {
		r.limit = r.end
	}
	for {
		readings = slices.DeleteFunc(readings, (*reading).done)
		if len(readings) == 0 {
			return
		}
		if err := m.fetch(ctx, leader, readings[:min(len(readings), partitionsPerFetch)], isolation); err != nil {
			for _, r := range readings {
				m.drop(r.partition, "read", err)
			}
		}
	}
}

// fetch moves at least one of the readings on, or fails.
func (m *measurement) fetch(ctx context.Context, leader int32, readings []*reading, isolation int8) error {
	request := kmsg.NewPtrFetchRequest()
	request.MaxBytes, request.SessionEpoch, request.IsolationLevel = fetchBytes, -1, isolation
	for i, r := range readings {
		if i == 0 || r.topic != readings[i-1].topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: r.topic.name, TopicID: r.topic.id})
		}
		asked, last := kmsg.NewFetchRequestTopicPartition(), &request.Topics[len(request.Topics)-1]
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = r.index, int64(r.from), partitionFetchBytes
		last.Partitions = append(last.Partitions, asked)
	}
	response, err := request.RequestWith(ctx, m.client.Broker(int(leader)))
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(response.ErrorCode); err != nil {
		return err
	}
	var moved bool
	for _, t := range response.Topics {
		for _, answer := range t.Partitions {
			at := slices.IndexFunc(readings, func(r *reading) bool {
				return r.index == answer.Partition && (r.topic.name == t.Topic || (t.Topic == "" && r.topic.id == t.TopicID))
			})
			if at < 0 {
				continue
			}
			r, before := readings[at], readings[at].from
			err := r.take(answer.RecordBatches, answer.AbortedTransactions)
			err = errors.Join(kerr.ErrorForCode(answer.ErrorCode), err)
			if err != nil {
				m.drop(r.partition, "read", err)
			}
			if isolation == readCommitted {
				r.limit = min(r.limit, batch.Offset(answer.LastStableOffset))
			}
			moved = moved || r.done() || r.from > before
		}
	}
	if !moved {
		return fmt.Errorf("broker %d sent no records: %w", leader, kerr.OffsetNotAvailable)
	}
	return nil
}

// take goes through fetched batches. It passes over markers, aborted records, and the gaps that log
// compaction leaves.
func (r *reading) take(batches []byte, aborted abortedTransactions) error {
	for !r.done() {
		b, rest, err := batch.Next(batches)
		if errors.Is(err, batch.ErrPartial) {
			return nil
		}
		if err != nil {
			return err
		}
		batches = rest
		if b.Control() {
			aborted = aborted.without(b)
		}
		if b.EndOffset() <= r.from {
			continue
		}
		if !b.Control() && b.Count() > 0 && !aborted.has(b) {
			r.sampledBytes, r.sampledOffsets = r.sampledBytes+int64(b.Size()), r.sampledOffsets+int64(b.EndOffset()-b.BaseOffset())
			err = b.Each(func(each batch.Record) bool {
				for ; len(r.wanted) > 0 && r.wanted[0] <= each.Offset && each.Offset < r.end; r.wanted = r.wanted[1:] {
					r.found[r.wanted[0]] = record{each.Timestamp, b.MaxTimestamp(), b.EndOffset()}
				}
				return len(r.wanted) > 0 && r.wanted[0] < b.EndOffset()
			})
		}
		if err != nil {
			return fmt.Errorf("the batch at offset %d: %w", b.BaseOffset(), err)
		}
		if r.from = b.EndOffset(); len(r.wanted) > 0 {
			r.from = max(r.from, r.wanted[0])
		}
	}
	return nil
}

// abortedTransactions are those that a fetch lists, less those whose markers have been passed.
type abortedTransactions []kmsg.FetchResponseTopicPartitionAbortedTransaction

func (a abortedTransactions) has(b batch.Batch) bool {
	return b.Transactional() && slices.ContainsFunc(a, begunBy(b))
}

func (a abortedTransactions) without(marker batch.Batch) abortedTransactions {
	return slices.DeleteFunc(a, begunBy(marker))
}

// begunBy matches the transactions of a batch's producer that began no later than the batch.
func begunBy(b batch.Batch) func(kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
	return func(t kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
		return t.ProducerID == b.ProducerID() && batch.Offset(t.FirstOffset) < b.EndOffset()
	}
}
