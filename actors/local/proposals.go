package local

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/state"
)

// ProposalTimeout applies where a request has no timeout of its own.
const ProposalTimeout = 8 * time.Second

// Propose commits a record and returns its result, or its rejection. When it returns, View shows
// the record's effect. If the quorum does not answer by ctx's deadline, it fails with
// REQUEST_TIMED_OUT and the record may still apply.
func (n *Node) Propose(ctx context.Context, record state.Record) (any, error) {
	m := &msg.Propose{Record: record, Timeout: time.Until(deadlineOf(ctx))}
	return n.askController(ctx, m, &m.Reply)
}

// Change has the controller plan a record and, unless that is only to be validated, commit it as Propose does.
func (n *Node) Change(ctx context.Context, validateOnly bool, planner func(plan.Cluster) (state.Record, error)) error {
	m := &controller.Change{Plan: planner, ValidateOnly: validateOnly, Deadline: deadlineOf(ctx)}
	_, err := n.askController(ctx, m, &m.Reply)
	return err
}

// PatienceOf returns how long a request may take from now.
func PatienceOf(ctx context.Context) time.Duration { return time.Until(deadlineOf(ctx)) }

func deadlineOf(ctx context.Context) time.Time {
	if deadline, ok := ctx.Deadline(); ok {
		return deadline
	}
	return time.Now().Add(ProposalTimeout)
}

func (n *Node) askController(ctx context.Context, request any, reply *msg.Reply[any]) (any, error) {
	result, err := msg.Ask(ctx, &n.Controller, request, reply)
	if err != nil && ctx.Err() != nil {
		err = controller.ErrNoQuorum
	}
	return result, err
}

// AutoCreateTopic creates a topic with the broker's defaults, unless it exists by then.
func (n *Node) AutoCreateTopic(ctx context.Context, name string) error {
	err := n.Change(ctx, false, func(c plan.Cluster) (state.Record, error) { return c.AutoTopic(name, n.Dev) })
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	return err
}

// NewProducerID returns a producer id that was never issued.
func (n *Node) NewProducerID(ctx context.Context) (int64, error) {
	m := &msg.NewProducerID{}
	return msg.Ask(context.WithoutCancel(ctx), &n.Controller, m, &m.Reply)
}
