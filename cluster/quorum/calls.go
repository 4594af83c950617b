package quorum

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/hashicorp/raft"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/quorum/peer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The kinds of call between nodes. Requests and replies are CBOR.
const (
	callAppend uint16 = iota + 1
	callSnapshot
	callPreVote
	callVote
	callTimeoutNow
	callStanding
	callForward
	callJoin
	callAsk
	callDescribe
	callAddVoter
	callRemoveVoter
	callForget
	callProcess
)

// maxAnswerTime limits how long the leader works on a call whose sender may have given up.
const maxAnswerTime = 30 * time.Second

type nothing struct{}

// Ask sends a question to the leader's Config.Answer, outside the log, and returns the reply. It
// waits for a leader until ctx ends. A question is delivered at most once.
func (q *Quorum) Ask(ctx context.Context, question []byte) (answer []byte, err error) {
	err = q.callLeader(ctx, callAsk, question, &answer)
	return answer, err
}

// ProcessOf asks a node for its Config.Process. The answer waits for neither raft nor a disk, so it shows
// only that the process runs and that its link works both ways.
func (q *Quorum) ProcessOf(ctx context.Context, node NodeID) (process uint64, err error) {
	err = q.call(ctx, node, callProcess, nothing{}, &process)
	return process, err
}

func (q *Quorum) answer(ctx context.Context, from NodeID, question []byte) ([]byte, error) {
	if q.config.Answer == nil {
		return nil, refusal.New(kerr.InvalidRequest, "node %d answers no questions", q.config.Node)
	}
	replies := make(chan []byte, 1)
	q.config.Answer(from, question, func(reply []byte) {
		select {
		case replies <- reply:
		default:
		}
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case reply := <-replies:
		if !q.IsLeader() {
			return nil, refusal.New(kerr.RequestTimedOut, "node %d stopped leading the quorum while it was answering", q.config.Node)
		}
		return reply, nil
	}
}

// callLeader makes a call on the leader, which may be this node. It tries again if no leader can
// have acted on the call, or if acting twice does no harm.
func (q *Quorum) callLeader(ctx context.Context, kind uint16, request, reply any) error {
	for {
		changed, delay := q.changed.next(), never
		if current := q.reign(); current != nil {
			err := q.callDuring(ctx, current, kind, request, reply)
			untouched := errors.Is(err, kerr.NotController) || errors.Is(err, peer.ErrNoLink)
			repeatable := (kind == callDescribe || kind == callForget) && errors.Is(err, kerr.RequestTimedOut)
			if !untouched && !repeatable {
				return err
			}
			delay = retryDelay
		}
		select {
		case <-changed:
		case <-time.After(delay):
		case <-q.ctx.Done():
			return errClosed
		case <-ctx.Done():
			return timedOut("the metadata quorum has no leader", ctx.Err())
		}
	}
}

func (q *Quorum) callDuring(ctx context.Context, current *reign, kind uint16, request, reply any) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if kind != callRemoveVoter { // Removing the leader ends its reign on the way.
		defer context.AfterFunc(current.ctx, cancel)()
	}
	err := q.call(ctx, current.leader, kind, request, reply)
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return refused
	}
	if err == nil || errors.Is(err, peer.ErrNoLink) {
		return err
	}
	return timedOut("the metadata quorum's leader did not answer", err)
}

// timedOut returns a refusal that also matches its cause.
func timedOut(what string, cause error) error {
	return fmt.Errorf("%w: %w", refusal.New(kerr.RequestTimedOut, "%s", what), cause)
}

func (q *Quorum) notLeader() error {
	return refusal.New(kerr.NotController, "node %d does not lead the metadata quorum", q.config.Node)
}

func (q *Quorum) call(ctx context.Context, node NodeID, kind uint16, request, reply any) error {
	return q.upload(ctx, node, peer.Request{Kind: kind}, request, reply)
}

// upload is call for a frame that may have a body.
func (q *Quorum) upload(ctx context.Context, node NodeID, frame peer.Request, request, reply any) (err error) {
	if frame.Payload, err = cbor.Marshal(request); err != nil {
		return err
	}
	var encoded []byte
	if node == q.config.Node {
		encoded, err = q.handle(ctx, node, frame)
	} else {
		encoded, err = q.mesh.Call(ctx, node, frame)
	}
	if err != nil {
		return err
	}
	return cbor.Unmarshal(encoded, reply)
}

// handle answers a call, from another node or from this one.
func (q *Quorum) handle(ctx context.Context, from NodeID, frame peer.Request) ([]byte, error) {
	t := q.transport
	switch frame.Kind {
	case callAppend:
		return serve(frame, func(r raft.AppendEntriesRequest) (any, error) { return t.receiveAppend(ctx, from, &r) })
	case callSnapshot:
		return serve(frame, func(r raft.InstallSnapshotRequest) (any, error) { return t.receiveSnapshot(ctx, &r, frame.Body) })
	case callPreVote:
		return serve(frame, func(r raft.RequestPreVoteRequest) (any, error) { return t.receiveBallot(ctx, &r) })
	case callVote:
		return serve(frame, func(r raft.RequestVoteRequest) (any, error) { return t.receiveBallot(ctx, &r) })
	case callTimeoutNow:
		return serve(frame, func(r raft.TimeoutNowRequest) (any, error) { return t.receiveBallot(ctx, &r) })
	case callStanding:
		return cbor.Marshal(q.standing(from))
	case callProcess:
		return cbor.Marshal(q.config.Process)
	case callForward:
		return serve(frame, func(records [][]byte) (any, error) { return nothing{}, q.acceptForward(from, records) })
	}
	return q.handleAsLeader(ctx, from, frame)
}

func (q *Quorum) handleAsLeader(ctx context.Context, from NodeID, frame peer.Request) ([]byte, error) {
	if !q.Answering() {
		return nil, q.notLeader()
	}
	ctx, cancel := context.WithTimeout(ctx, maxAnswerTime)
	defer cancel()
	switch frame.Kind {
	case callAsk:
		return serve(frame, func(question []byte) (any, error) { return q.answer(ctx, from, question) })
	case callDescribe:
		return encodeStatus(q.describe())
	case callJoin:
		return serve(frame, func(nothing) (any, error) { return nothing{}, q.addObserver(ctx, from) })
	case callAddVoter:
		return serve(frame, func(v newVoter) (any, error) { return nothing{}, q.addVoter(ctx, v) })
	case callRemoveVoter:
		return serve(frame, func(id NodeID) (any, error) { return nothing{}, q.removeVoter(ctx, id) })
	case callForget:
		return serve(frame, func(id NodeID) (any, error) { return nothing{}, q.forget(ctx, id) })
	}
	return nil, refusal.New(kerr.UnsupportedVersion, "node %d does not know calls of kind %d", q.config.Node, frame.Kind)
}

func serve[Request any](frame peer.Request, answer func(Request) (any, error)) ([]byte, error) {
	var request Request
	if err := cbor.Unmarshal(frame.Payload, &request); err != nil {
		return nil, refusal.New(kerr.InvalidRequest, "a call of kind %d is malformed: %v", frame.Kind, err)
	}
	reply, err := answer(request)
	if err != nil {
		return nil, err
	}
	return cbor.Marshal(reply)
}
