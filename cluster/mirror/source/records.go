package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// A fetch waits for fetchMinBytes, or for fetchWait. That keeps a trickle of writes from causing a fetch each.
	fetchWait     = 250 * time.Millisecond
	fetchMinBytes = 512 << 10

	latest, earliest               = -1, -2
	readUncommitted, readCommitted = 0, 1
)

// ErrLeaderless says that a partition has no leader at the source.
var ErrLeaderless = errors.New("the source has no leader for the partition")

// Want is a partition that the source is asked about.
type Want struct {
	Topic   string
	TopicID metadata.TopicID
	Index   int32
	Leader  Leader
	Offset  batch.Offset // For Fetch.
}

// Want returns the way to one of a topic's partitions.
func (t Topic) Want(index int32) Want {
	want := Want{Topic: t.Name, TopicID: t.ID, Index: index, Leader: Leader{Node: -1, Epoch: -1}}
	if int(index) < len(t.Leaders) {
		want.Leader = t.Leaders[index]
	}
	return want
}

// Answer is what the source has in one partition.
type Answer struct {
	// Offsets reaches from its start to its high watermark.
	Offsets metadata.Span
	Records []byte
	// Open says that a transaction is. Only Offsets finds that out.
	Open bool
	// OutOfRange says that the fetched offset is not among Offsets.
	OutOfRange bool
	Err        error
}

// place names a partition as a reply does: by its topic's name, or else by the id.
type place struct {
	topic string
	id    metadata.TopicID
	index int32
}

// unanswered returns an answer for each want, and where to find that by either name.
func unanswered(wants []Want, cause error) ([]Answer, map[place]*Answer) {
	answers, places := make([]Answer, len(wants)), make(map[place]*Answer, 2*len(wants))
	for i, want := range wants {
		answers[i].Err = cause
		places[place{topic: want.Topic, index: want.Index}] = &answers[i]
		places[place{id: want.TopicID, index: want.Index}] = &answers[i]
	}
	return answers, places
}

// Fetch reads, from the broker that leads them all, partitions' committed batches and markers, whether or not their
// transactions have ended. The first wants get the room first. There is an answer for each.
func (s *Source) Fetch(ctx context.Context, wants []Want, maxBytes int) []Answer {
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MaxBytes = int32(fetchWait.Milliseconds()), int32(maxBytes)
	request.MinBytes = int32(min(fetchMinBytes, maxBytes/2))
	for i, want := range wants {
		if i == 0 || wants[i-1].Topic != want.Topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: want.Topic, TopicID: want.TopicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch = want.Index, int32(want.Leader.Epoch)
		p.FetchOffset, p.PartitionMaxBytes = int64(want.Offset), int32(maxBytes)
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	broker := wants[0].Leader.Node
	response, err := request.RequestWith(ctx, s.client.Broker(int(broker)))
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		answers, _ := unanswered(wants, fmt.Errorf("cannot fetch from the source's broker %d: %w", broker, err))
		return answers
	}
	answers, places := unanswered(wants, ErrThrottled)
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if answer := places[place{topic.Topic, topic.TopicID, p.Partition}]; answer != nil {
				offsets := metadata.Span{Start: batch.Offset(max(p.LogStartOffset, 0)), End: batch.Offset(p.HighWatermark)}
				*answer = Answer{Offsets: offsets, Records: p.RecordBatches, Err: partitionError(p.ErrorCode)}
			}
		}
	}
	s.explainOutOfRange(ctx, wants, answers)
	explainEmptiness(wants, answers)
	return answers
}

// explainEmptiness fails the partitions that have more offsets, if the reply has no records at all. Then it was not
// for want of room that they got none.
func explainEmptiness(wants []Want, answers []Answer) {
	if slices.ContainsFunc(answers, func(answer Answer) bool { return len(answer.Records) > 0 }) {
		return
	}
	for i, answer := range answers {
		if answer.Err == nil && !answer.OutOfRange && wants[i].Offset < answer.Offsets.End {
			answers[i].Err = fmt.Errorf("the source ends at offset %d, but has no record from %d on", answer.Offsets.End, wants[i].Offset)
		}
	}
}

// ErrThrottled stands for a partition that a reply leaves out, as Kafka's does while a client is over its quota.
var ErrThrottled = errors.New("the source has throttled the fetch")

func partitionError(code int16) error {
	err := kerr.ErrorForCode(code)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return errors.New("the source's user needs Read on the topic")
	}
	return fmt.Errorf("the source answers %w", err)
}

// explainOutOfRange asks for the offsets of the partitions that did not have the fetched one.
func (s *Source) explainOutOfRange(ctx context.Context, wants []Want, answers []Answer) {
	var asked []Want
	var unexplained []*Answer
	for i := range answers {
		if errors.Is(answers[i].Err, kerr.OffsetOutOfRange) {
			asked, unexplained = append(asked, wants[i]), append(unexplained, &answers[i])
		}
	}
	for i, answer := range s.Offsets(ctx, asked) {
		answer.OutOfRange = true
		*unexplained[i] = answer
	}
}

// Offsets asks partitions' leaders where they start and end. There is an answer for each.
func (s *Source) Offsets(ctx context.Context, wants []Want) []Answer {
	answers, byLeader := make([]Answer, len(wants)), map[int32][]int{}
	for i, want := range wants {
		byLeader[want.Leader.Node] = append(byLeader[want.Leader.Node], i)
	}
	asking := parallel.Unlimited()
	for broker, positions := range byLeader {
		led := make([]Want, len(positions))
		for i, at := range positions {
			led[i] = wants[at]
		}
		asking.Run(func() {
			starts := s.list(ctx, broker, led, earliest, readUncommitted)
			stable := s.list(ctx, broker, led, latest, readCommitted)
			ends := s.list(ctx, broker, led, latest, readUncommitted)
			for i, at := range positions {
				offsets := metadata.Span{Start: starts[i].Offsets.End, End: ends[i].Offsets.End}
				answers[at] = Answer{Offsets: offsets, Open: stable[i].Offsets.End < offsets.End, Err: cmp.Or(starts[i].Err, stable[i].Err, ends[i].Err)}
			}
		})
	}
	asking.Join()
	return answers
}

// list returns, as the end of each answer's offsets, the offset for a special timestamp.
func (s *Source) list(ctx context.Context, broker int32, wants []Want, timestamp int64, isolation int8) []Answer {
	if broker < 0 {
		answers, _ := unanswered(wants, ErrLeaderless)
		return answers
	}
	request, topics := kmsg.NewPtrListOffsetsRequest(), map[string]int{}
	request.IsolationLevel = isolation
	for _, want := range wants {
		if _, listed := topics[want.Topic]; !listed {
			topics[want.Topic] = len(request.Topics)
			request.Topics = append(request.Topics, kmsg.ListOffsetsRequestTopic{Topic: want.Topic})
		}
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.Timestamp = want.Index, int32(want.Leader.Epoch), timestamp
		topic := &request.Topics[topics[want.Topic]]
		topic.Partitions = append(topic.Partitions, p)
	}
	response, err := request.RequestWith(ctx, s.client.Broker(int(broker)))
	if err != nil {
		answers, _ := unanswered(wants, fmt.Errorf("cannot ask the source's broker %d: %w", broker, err))
		return answers
	}
	answers, places := unanswered(wants, errUnanswered)
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if answer := places[place{topic: topic.Topic, index: p.Partition}]; answer != nil {
				*answer = Answer{Offsets: metadata.Span{End: batch.Offset(p.Offset)}, Err: partitionError(p.ErrorCode)}
			}
		}
	}
	return answers
}
