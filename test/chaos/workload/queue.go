package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	queueGroup   = "queue"
	queueMembers = 3
)

func queueWorkload() Workload {
	return Workload{
		Name: "queue", Summary: "a share group accepts, releases and rejects records of classic, diskless and changing topics", Start: startQueue,
		Timers: map[string]string{"group.share.record.lock.duration.ms": "2000", "group.share.min.record.lock.duration.ms": "2000"},
	}
}

func startQueue(e *Env) error {
	if e.BeginsOnRelease() {
		return errors.New("the last release has no share groups")
	}
	topics := []Topic{{Name: "classic.queue"}, {Name: "diskless.queue", Diskless: true}, {Name: "changing.queue", Changing: true}}
	for i := range topics {
		topics[i].Partitions = 1
		if err := e.CreateTopic(&topics[i]); err != nil {
			return err
		}
	}
	if err := e.beginAtZero(topics); err != nil {
		return err
	}
	e.startPlainProducer("queue.plain", 1, allReplicas, topics)
	var partitions []history.Partition
	for _, topic := range topics {
		partitions = append(partitions, topic.all()...)
		e.expect(history.Deliver, "", queueGroup, topic.all())
		for zone := 1; zone <= queueMembers; zone++ {
			e.startSharer(fmt.Sprintf("%s.%d", topic.Name, zone), zone, topic)
		}
		e.Read(func(ctx context.Context, _ *rand.Rand) {
			c := e.newCaller("queue.watcher", 3)
			defer c.close()
			for lab.Sleep(ctx, e.Scaled(time.Second)) {
				_, _ = e.notePassed(c, topic, false) // It has been recorded, if it is known.
			}
		})
		e.AtEnd(func(ctx context.Context) { e.awaitDrained(ctx, topic) })
	}
	e.startIdempotentProducer("queue.idempotent", 2, partitions)
	return nil
}

func (e *Env) beginAtZero(topics []Topic) error {
	ctx, cancel := context.WithTimeout(e.running, lab.Patience)
	defer cancel()
	c := e.newCaller("queue.admin", 1)
	defer c.close()
	request := &kmsg.AlterShareGroupOffsetsRequest{GroupID: queueGroup}
	for _, topic := range topics {
		request.Topics = append(request.Topics, kmsg.AlterShareGroupOffsetsRequestTopic{
			Topic: topic.Name, Partitions: make([]kmsg.AlterShareGroupOffsetsRequestTopicPartition, 1),
		})
	}
	return e.persist(ctx, func() error {
		coordinator, err := c.findCoordinator(ofGroup, queueGroup)
		if err != nil {
			return err
		}
		response, err := call[*kmsg.AlterShareGroupOffsetsResponse](c, coordinator, request)
		if err != nil {
			return err
		}
		err = kerr.ErrorForCode(response.ErrorCode)
		for _, topic := range response.Topics {
			err = errors.Join(err, kerr.ErrorForCode(topic.Partitions[0].ErrorCode))
		}
		return err
	})
}

// notePassed records the group's start offset in a topic, and returns its lag.
func (e *Env) notePassed(c *caller, topic Topic, final bool) (lag int64, _ error) {
	op := history.Op{Kind: history.Passed, Client: "queue.watcher", Group: queueGroup, Partition: topic.partition(0), Final: final, Start: e.History.Now()}
	response, err := call[*kmsg.DescribeShareGroupOffsetsResponse](c, c.anyBroker(), &kmsg.DescribeShareGroupOffsetsRequest{
		Version: 1, Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{
			GroupID: queueGroup, Topics: []kmsg.DescribeShareGroupOffsetsRequestGroupTopic{{Topic: topic.Name, Partitions: []int32{0}}},
		}},
	})
	if err != nil {
		return 0, err
	}
	if err := kerr.ErrorForCode(response.Groups[0].ErrorCode); err != nil {
		return 0, err
	}
	p := response.Groups[0].Topics[0].Partitions[0]
	if p.ErrorCode == 0 {
		op.Outcome, op.Offset = history.OK, p.StartOffset
		e.History.Add(op)
	}
	return p.Lag, kerr.ErrorForCode(p.ErrorCode)
}

// awaitDrained gives the group time to finish every record, and then records where it is.
func (e *Env) awaitDrained(ctx context.Context, topic Topic) {
	c := e.newCaller("queue.watcher", 3)
	defer c.close()
	for lab.Sleep(ctx, e.Scaled(time.Second)) {
		if lag, err := e.notePassed(c, topic, false); err == nil && lag == 0 {
			break
		}
	}
	if _, err := e.notePassed(c, topic, true); err != nil {
		e.History.Trouble("queue.watcher", "stalled", "the offsets of group %s in %s cannot be described: %v", queueGroup, topic.Name, err)
	}
}
