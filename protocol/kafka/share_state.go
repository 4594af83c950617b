package kafka

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/storage/refusal"
)

// This file helps the five requests by which Kafka's brokers keep their state in a share coordinator. They are for
// nodes alone, and go to the coordinator itself.

// shareStateCall is one such request on its way to this broker's share coordinators.
type shareStateCall struct {
	group    string
	requests []delivery.Request
	answers  []func(shares.Outcome)
}

// add notes a request for one partition, and where its outcome goes.
func (s *shareStateCall) add(r delivery.Request, answer func(shares.Outcome)) {
	s.requests, s.answers = append(s.requests, r), append(s.answers, answer)
}

// addShareTopic notes a request for each of a topic's partitions. It returns their answers, which the call fills in
// when it is run.
func addShareTopic[Asked, Answer any](
	s *shareStateCall, topic [16]byte, partitions []Asked,
	ask func(Asked) (partition int32, r delivery.Request), answer func(partition int32, outcome shares.Outcome) Answer,
) []Answer {
	answers := make([]Answer, len(partitions))
	for i, asked := range partitions {
		partition, r := ask(asked)
		r.Key = delivery.Key{Group: s.group, Topic: topic, Partition: partition}
		s.add(r, func(outcome shares.Outcome) { answers[i] = answer(partition, outcome) })
	}
	return answers
}

// run asks the coordinators. A request that names a partition twice is refused there the second time.
func (s *shareStateCall) run(c *call) {
	ctx, cancel := context.WithTimeout(c.ctx, shareOffsetsTimeout)
	defer cancel()
	var first shareStateCall
	named := mentions[delivery.Key]{}
	for i, r := range s.requests {
		switch {
		case r.Key.Group == "" || r.Key.Partition < 0:
			s.answers[i](shares.Outcome{Err: refusal.New(kerr.InvalidRequest, "the group is empty, or the partition is negative")})
		case named.again(r.Key):
			s.answers[i](shares.Outcome{Err: refusal.New(kerr.InvalidRequest, "the request names the partition more than once")})
		default:
			first.add(r, s.answers[i])
		}
	}
	for i, outcome := range c.system.Shares.AskHere(ctx, first.requests) {
		first.answers[i](outcome)
	}
}

// whenInitialized gives the refusal of a share-partition that does not exist the code that Kafka's coordinator has for it.
func whenInitialized(err error) error {
	if errors.Is(err, delivery.ErrUninitialized) {
		return refusal.New(kerr.InvalidRequest, "%v", err)
	}
	return err
}
