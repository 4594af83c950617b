package workload

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/test/chaos/history"
	"github.com/tarnlog/tarn/test/chaos/lab"
)

// statusInterval is the pause between two looks at the mirrors' status.
const statusInterval = 200 * time.Millisecond

// migrate is the operator. It watches the mirrors for 30% to 60% of the faults' time, stops the source's clients, and
// promotes both mirrors at once. Nights do not count.
func (m *migration) migrate(ctx context.Context, random *rand.Rand) {
	defer m.source.Close()
	until := m.History.Now() + time.Duration(float64(m.Faulting)*(0.3+0.3*random.Float64()))
	for m.History.Now()-m.nights() < until && m.Rest(ctx, statusInterval) {
		for _, name := range mirrorNames {
			_, _ = m.status(pick(random, m.Nodes), name) // Some brokers are down.
		}
	}
	m.source.retire()
	var promoting sync.WaitGroup
	for i := range mirrorNames {
		promoting.Go(func() { m.promote(ctx, i) })
	}
	promoting.Wait()
	if ctx.Err() == nil {
		close(m.promoted)
	}
}

// nights returns how long every node has been down so far.
func (m *migration) nights() (total time.Duration) {
	for _, night := range m.History.History().Of(history.Night) {
		total += night.End - night.Start
	}
	return total
}

// status asks a broker how a mirror stands, and records any harm that it reports.
func (m *migration) status(n *lab.Node, name string) (mirror.Status, error) {
	status, err := n.Mirror(name)
	for _, topic := range status.Topics {
		op := history.Op{Kind: history.Standing, Client: name, Offset: topic.Missed, Tombstone: topic.MayLackTombstones, Outcome: history.OK}
		op.Topic = topic.Name
		if topic.Stopped > 0 {
			op.Value = topic.Problem
		}
		if op.Offset > 0 || op.Tombstone || op.Value != "" {
			m.History.Add(op)
		}
	}
	return status, err
}

// promote asks for a promotion, and again after each refusal, until a broker shows the mirror promoted or ctx ends.
func (m *migration) promote(ctx context.Context, i int) {
	name := mirrorNames[i]
	op := history.Op{Kind: history.Promote, Client: name, Start: m.History.Now(), Outcome: history.Unknown}
	for op.Outcome != history.OK && lab.Sleep(ctx, m.Scaled(statusInterval/2)) {
		n := m.Nodes[rand.N(len(m.Nodes))]
		status, err := m.status(n, name)
		switch {
		case err != nil || status.State == metadata.MirrorPromoting.String():
		case status.State == metadata.MirrorPromoted.String():
			op.Outcome = history.OK
		default:
			op.Note = status.Refusal
			_ = m.administer(name, history.Partition{}, "promote "+status.Refusal, func() error { return n.PromoteMirror(name) })
		}
	}
	for _, topic := range m.copies.of(i) {
		op.Partition = topic.partition(0)
		m.History.Add(op)
	}
}
