package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	churnClient       = "churn"
	sendsPerPartition = 3
	churnPause        = 500 * time.Millisecond
)

func topicsWorkload() Workload {
	return Workload{Name: "topics", Summary: "one topic name is created, written, grown, reassigned, switched, read and deleted, over and over", Start: startChurn}
}

// churn takes one topic after another through its whole life. They share a name, so a record or a
// replica that outlives its topic turns up in the next one.
type churn struct {
	*plainProducer
	random  *rand.Rand
	deleted [][16]byte
}

func startChurn(e *Env) error {
	e.Write(func(writing context.Context, random *rand.Rand) {
		c := &churn{plainProducer: e.newPlainProducer(churnClient, 2, allReplicas), random: random}
		defer c.close()
		// The life under way when the writers stop must still end, in a cluster that has healed.
		ctx, cancel := context.WithCancel(e.running)
		defer cancel()
		defer context.AfterFunc(writing, func() { time.AfterFunc(e.UpkeepPatience(), cancel) })()
		for count := 1; e.Rest(writing, churnPause); count++ {
			topic := Topic{Name: "churn", Partitions: 1, Diskless: random.IntN(2) == 0, alias: fmt.Sprint("churn#", count)}
			topic.Tiered = !topic.Diskless && !e.BeginsOnRelease() && random.IntN(2) == 0
			if err := c.live(ctx, topic); err != nil {
				e.History.Trouble(churnClient, "stalled", "%s: %v", topic.alias, err)
			}
		}
	})
	return nil
}

func (c *churn) live(ctx context.Context, topic Topic) error {
	step := func(what string, change func() error) error {
		return c.env.persist(ctx, func() error { return c.env.administer(churnClient, topic.partition(0), what, change) })
	}
	// A stray CreateTopics may make this topic instead, so it need not be of the mode asked for.
	if err := step("create", func() error { return c.create(&topic, c.deleted) }); err != nil {
		return err
	}
	if err := c.env.persist(ctx, func() error { return c.learnMode(&topic) }); err != nil {
		return err
	}
	c.write(ctx, topic)
	c.maybeSwitch(&topic)
	topic.Partitions++
	if err := step("grow", func() error { return c.grow(topic) }); err != nil {
		return err
	}
	if !topic.Diskless {
		c.env.move(c.caller, churnClient, c.random, topic)
	}
	c.write(ctx, topic)
	for index := range topic.Partitions {
		if err := c.readAll(ctx, topic, index); err != nil {
			return err
		}
	}
	c.maybeSwitch(&topic)
	c.deleted = append(c.deleted, topic.id)
	return step("delete", func() error { return c.delete(topic) })
}

// maybeSwitch asks, one time in three, for the other mode, and does not wait for it. So the topic grows or is
// deleted in the middle of the change.
func (c *churn) maybeSwitch(topic *Topic) {
	if c.env.BeginsOnRelease() || c.random.IntN(3) > 0 {
		return
	}
	_ = pick(c.random, c.env.Nodes).ChangeMode(topic.Name, !topic.Diskless) // It has been recorded.
	topic.Diskless = false
}

func (c *churn) learnMode(topic *Topic) error {
	p, err := c.locate(*topic, 0)
	topic.Diskless = lab.IsDiskless(p)
	return err
}

func (c *churn) write(ctx context.Context, topic Topic) {
	for i := int32(0); i < sendsPerPartition*topic.Partitions && c.env.Pace(ctx, plainInterval); i++ {
		_ = c.send(topic, i%topic.Partitions) // It has been recorded.
	}
}

// readAll reads a partition up to the end offset that its leader gives.
func (c *churn) readAll(ctx context.Context, topic Topic, index int32) error {
	// A broker that is cut off may not know that the end has moved. But one that acknowledges a
	// write is current, so the end is asked of that one.
	s := &scan{topic: topic, index: index, client: churnClient}
	err := c.env.persist(ctx, func() error {
		if err := c.send(topic, index); err != nil {
			return err
		}
		leader := c.leaders[topic.partition(index)]
		end, err := c.listOffset(leader, topic, index, latest)
		if err != nil {
			return err
		}
		if err := s.advance(c.env, c.caller, leader); err != nil {
			return err
		}
		if s.end < end {
			return fmt.Errorf("broker %d served it only up to %d of %d", leader, s.end, end)
		}
		return nil
	})
	if err == nil {
		s.recordEnd(c.env)
	}
	return err
}
