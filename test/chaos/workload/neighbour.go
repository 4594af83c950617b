package workload

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

const neighbourClient = "neighbour"

func neighbourWorkload() Workload {
	return Workload{Name: "neighbour", Summary: "a second cluster writes, compacts and sweeps in the same bucket, under the same prefixes", Start: startNeighbour}
}

// startNeighbour records ordinary sends and reads, so every check of records applies to them.
func startNeighbour(e *Env) error {
	if err := e.StartNeighbour(e.running); err != nil {
		return err
	}
	p := e.newPlainProducer(neighbourClient, 0, allReplicas)
	p.lab = e.Neighbour
	topic := Topic{Name: "neighbour", Partitions: 1, Diskless: true, alias: "neighbour"}
	if err := lab.Await(e.running, func() error { return p.create(&topic, nil) }); err != nil {
		p.close()
		return fmt.Errorf("create the topic %s: %w", topic.Name, err)
	}
	e.expect(history.Send, neighbourClient, "", topic.all())
	e.Write(func(ctx context.Context, _ *rand.Rand) {
		defer p.close()
		for e.Pace(ctx, 2*plainInterval) {
			_ = p.send(topic, 0) // It has been recorded.
		}
	})
	e.AtEnd(func(ctx context.Context) {
		defer p.close()
		s := &scan{topic: topic, client: "audit-of-neighbour"}
		if err := lab.Await(ctx, func() error { return s.advance(e, p.caller, 1) }); err != nil {
			e.History.Trouble("audit", "unsettled", "%s: %v", topic.partition(0), err)
		}
		s.recordEnd(e)
	})
	return nil
}
