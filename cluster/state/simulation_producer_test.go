package state_test

import (
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

const maxInFlight = 5

// producer is an idempotent client of one partition.
type producer struct {
	*simulation
	id        int64
	partition metadata.PartitionID
	broker    *broker
	last      *sent
	window    []*sent // From the oldest that is not acknowledged.
}

// sent is a batch, however many copies of it are on their way.
type sent struct {
	from         *producer
	previous     *sent
	stamp        sequencer.Producer
	records      int32
	base         batch.Offset // -1 until it is stored.
	acknowledged bool
}

func newProducer(s *simulation, id int64, partition metadata.PartitionID) *producer {
	return &producer{simulation: s, id: id, partition: partition, broker: s.someBroker()}
}

func (p *producer) isWaiting() bool {
	for len(p.window) > 0 && p.window[0].acknowledged {
		p.window = p.window[1:]
	}
	return len(p.window) > 0
}

func (p *producer) produce() {
	next := &sent{from: p, previous: p.last, stamp: sequencer.Producer{ID: p.id}, records: 1 + p.random.Int32N(3), base: -1}
	if waiting := p.isWaiting(); len(p.window) == maxInFlight {
		return
	} else if p.last != nil && !waiting && p.oneIn(3) {
		next.stamp.Epoch = p.last.stamp.Epoch + 1
	} else if p.last != nil {
		next.stamp.Epoch, next.stamp.FirstSequence = p.last.stamp.Epoch, p.last.stamp.LastSequence+1
	}
	next.stamp.LastSequence = next.stamp.FirstSequence + next.records - 1
	p.last, p.window = next, append(p.window, next)
	p.request(next)
}

// retry gives up on the broker, which may still commit what it has, and sends the window to another.
func (p *producer) retry() {
	if p.broker = p.someBroker(); p.isWaiting() {
		for _, one := range p.window {
			p.request(one)
		}
	}
}

func (p *producer) request(one *sent) {
	b := p.broker
	if !p.stormy {
		b.waiting = append(b.waiting, one)
		return
	}
	p.send(func() { b.waiting = append(b.waiting, one) })
}
