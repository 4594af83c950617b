package sharefetch

import (
	"cmp"
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/shares"
	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// firstRenewingVersion is the first version of either request that can renew locks.
const firstRenewingVersion = 2

// verdicts gathers the acknowledgements of a request, by partition.
type verdicts struct {
	version int16
	renews  bool // The request says that it has renewals.

	partitions []*partitionVerdicts // In order of first mention.
	places     map[metadata.PartitionID]*partitionVerdicts
}

type partitionVerdicts struct {
	id    metadata.PartitionID
	acks  []delivery.Ack
	fault error
}

func (v *verdicts) of(id metadata.PartitionID) *partitionVerdicts {
	if v.places == nil {
		v.places = map[metadata.PartitionID]*partitionVerdicts{}
	}
	if v.places[id] == nil {
		v.places[id] = &partitionVerdicts{id: id}
		v.partitions = append(v.partitions, v.places[id])
	}
	return v.places[id]
}

// add takes in one batch of acknowledgements. It has one type for all its offsets, or one for each.
func (v *verdicts) add(id metadata.PartitionID, first, last int64, types []int8) {
	p := v.of(id)
	p.fault = cmp.Or(p.fault, v.check(p, first, last, types))
	if p.fault != nil {
		return
	}
	for i, kind := range types {
		ack := delivery.Ack{Verdict: delivery.Verdict(kind)}
		ack.Range = delivery.Range{First: batch.Offset(first) + batch.Offset(i), End: batch.Offset(first) + batch.Offset(i) + 1}
		if len(types) == 1 {
			ack.Range.End = batch.Offset(last) + 1
		}
		if i > 0 && types[i-1] == kind {
			p.acks[len(p.acks)-1].Range.End = ack.Range.End
		} else {
			p.acks = append(p.acks, ack)
		}
	}
}

func (v *verdicts) check(p *partitionVerdicts, first, last int64, types []int8) error {
	invalid := func(fault string) error { return refusal.New(kerr.InvalidRequest, "%s", fault) }
	switch {
	case first < 0 || first > last || last == math.MaxInt64:
		return invalid("a batch of acknowledgements must run from one offset to the same or a later one")
	case len(p.acks) > 0 && batch.Offset(first) < p.acks[len(p.acks)-1].Range.End:
		return invalid("batches of acknowledgements must be in order, and must not overlap")
	case len(types) != 1 && int64(len(types)) != last-first+1:
		return invalid("a batch of acknowledgements must have one type, or one for each offset")
	}
	for _, kind := range types {
		switch verdict := delivery.Verdict(kind); {
		case verdict < delivery.Gap || verdict > delivery.Renew:
			return invalid("the type of an acknowledgement is unknown")
		case verdict == delivery.Renew && (v.version < firstRenewingVersion || !v.renews):
			return invalid("a request that renews locks must be of version 2 or later, and must say that it does")
		}
	}
	return nil
}

// acknowledge takes the verdicts to the coordinators, and notes each partition's outcome among the answers.
func (r *request) acknowledge(v verdicts) {
	view := r.server.System.View()
	var requests []delivery.Request
	var asking []*answer
	for _, p := range v.partitions {
		_, err := r.readable(view, p.id)
		a := r.answers.of(p.id)
		a.ackErr = cmp.Or(err, p.fault)
		if a.ackErr == nil {
			requests = append(requests, delivery.Request{Key: r.keyOf(p.id), Action: delivery.Acknowledge, Holder: r.holder(r.session), Acks: p.acks})
			asking = append(asking, a)
		}
	}
	if len(requests) == 0 {
		return
	}
	// The verdicts count even if the client hangs up as soon as it has sent them.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Conn.Ctx), coordinatorPatience)
	defer cancel()
	for i, outcome := range r.shares().Insist(ctx, requests...) {
		r.sessions.tell(requests[i].Key, outcome)
		asking[i].ackErr = outcome.Err
		if shares.Unavailable(outcome.Err) { // The client has no coordinator to look for. It is told that the outcome is unknown.
			asking[i].ackErr = refusal.New(kerr.RequestTimedOut, "%v", outcome.Err)
		}
	}
}
