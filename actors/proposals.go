package actors

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/storage/refusal"
)

// proposalTimeout applies where a request has no timeout of its own.
const proposalTimeout = 8 * time.Second

var errNoQuorum = refusal.New(kerr.RequestTimedOut, "the metadata quorum did not answer in time")

// Propose commits a record and returns its result, or its rejection. When it returns, View shows
// the record's effect. If the quorum does not answer by ctx's deadline, it fails with
// REQUEST_TIMED_OUT and the record may still apply.
func (s *System) Propose(ctx context.Context, record state.Record) (any, error) {
	if s.View().isUnguarded(record) {
		return s.proposeInTurn(ctx, record)
	}
	return s.propose(ctx, record)
}

func (s *System) propose(ctx context.Context, record state.Record) (any, error) {
	m := &msg.Propose{Record: record, Timeout: proposalTimeout}
	if deadline, ok := ctx.Deadline(); ok {
		m.Timeout = time.Until(deadline)
	}
	result, err := msg.Ask(ctx, s.controller, m, &m.Reply)
	if err != nil && ctx.Err() != nil {
		err = errNoQuorum
	}
	return result, err
}

// Confirm returns a view that holds every change acknowledged, by any node, before the call, or
// REQUEST_TIMED_OUT with what the node has. A request that changes metadata must be judged by such a
// view: a client takes "no such topic" to mean that its deletion is done.
func (s *System) Confirm(ctx context.Context) (*View, error) {
	if s.quorum.Barrier(ctx) != nil {
		return s.View(), errNoQuorum
	}
	return s.View(), nil
}

// Refresh is Confirm for requests that only read. Without a quorum it soon gives up and returns what
// the node has.
func (s *System) Refresh(ctx context.Context) *View {
	if _, inTouch := s.quorum.Leader(); inTouch && len(s.View().Nodes) > 1 {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = s.quorum.Barrier(ctx)
	}
	return s.View()
}

// NewProducerID returns a producer id that was never issued.
func (s *System) NewProducerID(ctx context.Context) (int64, error) {
	m := &msg.NewProducerID{}
	return msg.Ask(context.WithoutCancel(ctx), s.controller, m, &m.Reply)
}
