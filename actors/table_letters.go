package actors

import (
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/refusal"
)

// describeLetters adds to a table's state what is known of its dead letters and its _rest. The reason may
// quote a record, so it is only for those who may read the topic.
func (v *View) describeLetters(state *settings.TableState, topic *Topic, mayRead bool) {
	if v.Format() < metadata.Format2 {
		return
	}
	progress := v.Progress.Get(topic.ID)
	state.DeadLetters, state.RestValues = &progress.DeadLetters, &progress.RestValues
	state.MovedLetters, state.Retrying = progress.Moved, progress.Retrying()
	if mayRead {
		state.DeadLetterReason = progress.Reason
	}
}

// retryTable asks the writer of a topic's table to decode its dead letters again. It takes the right to
// alter the topic's configs, which also decide how records are decoded.
func (s *System) retryTable(ctx context.Context, edit ConfigEdit) error {
	if edit.Type != kmsg.ConfigResourceTypeTopic || len(edit.Changes) > 0 {
		return refusal.New(kerr.InvalidRequest, "a retry of dead letters names a topic, and changes no config")
	}
	view := s.View()
	topic, err := view.configuredTopic(edit.Name)
	if err != nil {
		return err
	}
	if err := view.Require(metadata.Format2, "retrying dead letters"); err != nil {
		return err
	}
	record := &metadata.RetryTable{Topic: topic.ID}
	if edit.ValidateOnly {
		_, _, err = view.Apply(0, record)
	} else {
		_, err = s.Propose(ctx, record)
	}
	return err
}
