package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// scan reads one partition from its start, from one broker.
type scan struct {
	topic     Topic
	index     int32
	client    string
	next, end int64 // The end is the high watermark last reported.
	// take, if set, gets the records in place of the history.
	take func(*kgo.Record)
	// committed makes it read with read_committed, and so only up to the last stable offset.
	committed bool
}

// advance reads up to the broker's high watermark. A fetch from the end would wait, and this does not.
//
// Only the leader serves what has left the replicas' disks. So the scan of a follower goes there for those
// records, as a consumer would, and then comes back.
func (s *scan) advance(e *Env, c *caller, broker int32) error {
	for {
		before := s.next
		done, err := s.fetch(e, c, broker)
		if errors.Is(err, kerr.NotLeaderForPartition) && (s.topic.Tiered || s.topic.Changing) {
			p, failure := c.locate(s.topic, s.index)
			if failure == nil && p.Leader != broker && slices.Contains(p.ISR, broker) {
				_, err = s.fetch(e, c, p.Leader)
			}
		}
		if done || err != nil {
			return err
		}
		if s.next == before {
			return fmt.Errorf("broker %d gave nothing at offset %d, where the end is %d", broker, s.next, s.end)
		}
	}
}

// fetch asks a broker once for the next records, and reports whether it has no more.
func (s *scan) fetch(e *Env, c *caller, broker int32) (done bool, err error) {
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = s.index, s.next, 256<<10
	request := kmsg.NewPtrFetchRequest()
	request.Version, request.MaxWaitMillis = 13, 0
	options := kgo.ProcessFetchPartitionOpts{Offset: s.next}
	if s.committed {
		request.IsolationLevel, options.IsolationLevel = 1, kgo.ReadCommitted()
	}
	request.Topics = []kmsg.FetchRequestTopic{{TopicID: s.topic.id, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	op := history.Op{Kind: history.Read, Client: s.client, Partition: s.topic.partition(s.index), Start: e.History.Now(), Outcome: history.OK}
	response, err := call[*kmsg.FetchResponse](c, broker, request)
	if err != nil {
		return false, err
	}
	if response.ErrorCode != 0 {
		return false, kerr.ErrorForCode(response.ErrorCode)
	}
	fetched, next := kgo.ProcessFetchPartition(options, &response.Topics[0].Partitions[0], kgo.DefaultDecompressor(), nil)
	if isDamage(fetched.Err) {
		e.History.Trouble(s.client, "read-error", "%s from broker %d: %v", op.Partition, broker, fetched.Err)
	}
	if fetched.Err != nil {
		return false, fmt.Errorf("broker %d: %w", broker, fetched.Err)
	}
	for _, r := range fetched.Records {
		if s.take != nil {
			s.take(r)
			continue
		}
		op.Records = append(op.Records, history.Record{Offset: r.Offset, Value: nameOf(r.Value)})
	}
	if len(op.Records) > 0 {
		e.History.Add(op)
	}
	s.next, s.end = next, fetched.HighWatermark
	return s.next >= s.end || s.committed && s.next >= fetched.LastStableOffset, nil
}

func (s *scan) recordEnd(e *Env) {
	e.History.Add(history.Op{Kind: history.End, Client: s.client, Partition: s.topic.partition(s.index), Offset: s.end, Outcome: history.OK})
}

// audit reads a topic whole from each of its replicas, or from every broker if it is diskless.
func (e *Env) audit(ctx context.Context, topic Topic) {
	c := e.newCaller("audit", 0)
	defer c.close()
	for index := range topic.Partitions {
		scans, ends := map[int32]*scan{}, []int64(nil)
		err := lab.Await(ctx, func() error {
			brokers, err := c.holders(topic, index)
			before := ends
			ends = nil
			for _, broker := range brokers {
				if scans[broker] == nil {
					scans[broker] = &scan{topic: topic, index: index, client: fmt.Sprint("audit-of-node-", broker)}
				}
				err = errors.Join(err, scans[broker].advance(e, c, broker))
				ends = append(ends, scans[broker].end)
			}
			// Followers learn of the end a moment after their leader, so look twice.
			if err == nil && (slices.Min(ends) != slices.Max(ends) || !slices.Equal(before, ends)) {
				return fmt.Errorf("brokers %v end it at %v", brokers, ends)
			}
			return err
		})
		if err != nil {
			e.History.Trouble("audit", "unsettled", "%s: %v", topic.partition(index), err)
		}
		for _, s := range scans {
			s.recordEnd(e)
		}
	}
}

// holders returns the brokers that must be able to serve a partition.
func (c *caller) holders(topic Topic, index int32) (brokers []int32, err error) {
	for id := range int32(lab.Brokers) {
		brokers = append(brokers, id+1)
	}
	if topic.Diskless {
		return brokers, nil
	}
	p, err := c.locate(topic, index)
	if err == nil && topic.Changing && lab.IsDiskless(p) {
		return brokers, nil
	}
	if err == nil && len(p.Replicas) != replicationFactor {
		return nil, fmt.Errorf("it is still moving, and has replicas %v", p.Replicas)
	}
	return slices.Sorted(slices.Values(p.Replicas)), err
}
