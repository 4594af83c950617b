package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	// changeInterval is the mean pause between two changes of one topic's mode.
	changeInterval = 5 * time.Second
	// changePatience is how long a change is watched, at intervals of watchInterval. Faults may hold it up for longer.
	changePatience, watchInterval = 2 * time.Second, 100 * time.Millisecond
	// maxSecondThought is about as long as a change takes.
	maxSecondThought = 60 * time.Millisecond
	// pokeTimeout is how long a broker may hold back the record that finds out whether it is sealed.
	pokeTimeout = 100 * time.Millisecond
)

// keepChanging starts an operator who changes a topic's mode again and again, and one time in four changes it
// back at once. It goes with the writers' bursts, so that a change finds records and transactions on their way.
func (e *Env) keepChanging(topic Topic) {
	e.Write(func(ctx context.Context, random *rand.Rand) {
		for e.Pace(ctx, e.Scaled(changeInterval/2+time.Duration(random.Int64N(int64(changeInterval))))) {
			n := pick(random, e.Nodes)
			partitions, err := n.Partitions(topic.Name)
			if err != nil {
				continue
			}
			toDiskless, asked := !lab.IsDiskless(partitions[0]), e.History.Now()
			if n.ChangeMode(topic.Name, toDiskless) != nil {
				continue
			}
			if random.IntN(4) == 0 {
				lab.Sleep(ctx, time.Duration(random.Int64N(int64(maxSecondThought))))
				_ = n.ChangeMode(topic.Name, !toDiskless) // It has been recorded.
			} else if e.awaitMode(ctx, n, topic, toDiskless) {
				e.History.Add(history.Op{
					Kind: history.Changed, Client: n.String(), Partition: topic.partition(0),
					Value: history.ModeName(toDiskless), Start: asked, Outcome: history.OK,
				})
			}
		}
	})
}

// awaitMode reports whether a broker soon shows every partition of a topic in a mode.
func (e *Env) awaitMode(ctx context.Context, n *lab.Node, topic Topic, diskless bool) bool {
	ctx, cancel := context.WithTimeout(ctx, e.Scaled(changePatience))
	defer cancel()
	lags := func(p kmsg.MetadataResponseTopicPartition) bool { return lab.IsDiskless(p) != diskless }
	for lab.Sleep(ctx, e.Scaled(watchInterval)) {
		if partitions, err := n.Partitions(topic.Name); err == nil && !slices.ContainsFunc(partitions, lags) {
			return true
		}
	}
	return false
}

// offerToFaults lets faults change a topic's mode. What they write to it is recorded and checked as any send.
func (e *Env) offerToFaults(topic Topic) {
	p := e.newPlainProducer(topic.Name+".poker", 0, allReplicas)
	p.timeout = pokeTimeout
	e.Switchable = &lab.Switchable{Name: topic.Name, Poke: func(n *lab.Node) bool {
		defer p.close()
		p.leaders[topic.partition(0)] = int32(n.ID)
		sent := time.Now()
		err := p.send(topic, 0)
		return errors.Is(err, kerr.NotLeaderForPartition) && time.Since(sent) >= pokeTimeout
	}}
}

// auditTiers requires that the bucket comes to have all of a tiered topic, and that its leaders have let go of
// most of it. The last segments may stay until retention is next checked.
func (e *Env) auditTiers(ctx context.Context, topic Topic) {
	c := e.newCaller("audit", 0)
	defer c.close()
	for index := range topic.Partitions {
		if err := e.AwaitUpkeep(ctx, func() error { return c.offloaded(topic, index) }); err != nil {
			e.History.Trouble("audit", "not-offloaded", "%s: %v", topic.partition(index), err)
		}
	}
}

func (c *caller) offloaded(topic Topic, index int32) error {
	located, err := c.locate(topic, index)
	if err != nil {
		return err
	}
	offsets := map[int64]int64{}
	for _, bound := range []int64{latest, earliestPendingUpload, earliestLocal} {
		if offsets[bound], err = c.listOffset(located.Leader, topic, index, bound); err != nil {
			return err
		}
	}
	if end := offsets[latest]; offsets[earliestPendingUpload] < end || offsets[earliestLocal] < end/2 {
		return fmt.Errorf("it ends at offset %d, is uploaded up to %d, and is on broker %d from %d on",
			end, offsets[earliestPendingUpload], located.Leader, offsets[earliestLocal])
	}
	return nil
}
