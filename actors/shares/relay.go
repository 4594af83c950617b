package shares

import (
	"context"
	"errors"
	"fmt"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/delivery"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	// relayTag is a tagged field of WriteShareGroupState, far above Kafka's own. In a request it has a list of
	// delivery.Request, and in the reply an outcome for each; both in CBOR.
	relayTag = 10_000
	// fullRelayBytes is the size at which a message takes no further request.
	fullRelayBytes = 32 << 10
)

// relayed reads the names that clients choose, which need not be UTF-8.
var relayed, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()

type relayedOutcome struct {
	Result delivery.Result `cbor:"1,keyasint"`
	Code   int16           `cbor:"2,keyasint,omitempty"`
	Cause  string          `cbor:"3,keyasint,omitempty"`
}

// relay has another broker ask its coordinators.
func (s *Shares) relay(ctx context.Context, broker metadata.NodeID, requests []delivery.Request) (outcomes []Outcome) {
	for len(outcomes) < len(requests) {
		var some []cbor.RawMessage
		for bytes := 0; bytes < fullRelayBytes && len(outcomes)+len(some) < len(requests); {
			encoded, _ := cbor.Marshal(requests[len(outcomes)+len(some)]) // Numbers and strings cannot fail.
			some = append(some, encoded)
			bytes += len(encoded)
		}
		answers, err := s.exchange(ctx, broker, some)
		for i := range some {
			if err != nil {
				outcomes = append(outcomes, Outcome{Err: refusal.New(kerr.CoordinatorNotAvailable, "ask the share coordinator on broker %d: %v", broker, err)})
			} else {
				outcomes = append(outcomes, answers[i].outcome())
			}
		}
	}
	return outcomes
}

func (r relayedOutcome) outcome() Outcome {
	if r.Code != 0 {
		return Outcome{Err: refusal.New(kerr.TypedErrorForCode(r.Code), "%s", r.Cause)}
	}
	return Outcome{Result: r.Result}
}

func (s *Shares) exchange(ctx context.Context, broker metadata.NodeID, requests []cbor.RawMessage) (answers []relayedOutcome, _ error) {
	request := &kmsg.WriteShareGroupStateRequest{Version: 1}
	field, _ := cbor.Marshal(requests) // They are encoded already.
	request.UnknownTags.Set(relayTag, field)
	response, err := s.node.AskBroker(ctx, broker, request)
	if err != nil {
		return nil, err
	}
	field = relayField(&response.(*kmsg.WriteShareGroupStateResponse).UnknownTags)
	if field == nil {
		return nil, errors.New("it does not take this broker for a node of its cluster")
	}
	if err := relayed.Unmarshal(field, &answers); err != nil {
		return nil, err
	}
	if len(answers) != len(requests) {
		return nil, fmt.Errorf("it answered %d of %d requests", len(answers), len(requests))
	}
	return answers, nil
}

func relayField(tags *kmsg.Tags) (field []byte) {
	tags.Each(func(key uint32, value []byte) {
		if key == relayTag {
			field = value
		}
	})
	return field
}

// AnswerRelayed serves the requests that another broker has put among a request's tags, if there are any.
func (s *Shares) AnswerRelayed(ctx context.Context, asked, answer *kmsg.Tags) {
	var requests []delivery.Request
	if relayed.Unmarshal(relayField(asked), &requests) != nil {
		return
	}
	answers := make([]relayedOutcome, len(requests))
	for i, outcome := range s.AskHere(ctx, requests) {
		answers[i] = relayedOutcome{Result: outcome.Result, Code: refusal.Code(outcome.Err)}
		if outcome.Err != nil {
			answers[i].Cause = outcome.Err.Error()
		}
	}
	field, _ := cbor.Marshal(answers) // Numbers and strings cannot fail.
	answer.Set(relayTag, field)
}
