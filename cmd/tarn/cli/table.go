package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/tablestate"
	"github.com/tarnlog/tarn/storage/pause"
)

// retryPoll is how often a retry's progress is asked for.
const retryPoll = 200 * time.Millisecond

func newTableCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "table",
		Aliases: []string{"tables"},
		Short:   "Work on a topic's Iceberg table",
		Example: "  tarn table retry orders",
	}
	needSubcommand(cmd, "retry")
	t := newTarget(cmd)
	cmd.AddCommand(t.completingTopics(newRetryCommand(t)))
	return cmd
}

func newRetryCommand(t *target) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "retry TOPIC",
		Short: "Decode a table's dead letters again, and move those that succeed into the table",
		Long: "Decode a table's dead letters again, and move those that succeed into the table.\n\n" +
			"The node that writes the table does the work, and finishes it even if this command is interrupted.",
		Example: "  tarn table retry orders",
	}
	show := newPrinter(cmd)
	takeTopic(cmd, 0, func(name string, _ []string) error {
		return t.with(cmd, func(ctx context.Context, s *session) error {
			result, err := s.retryTable(ctx, name)
			if err != nil {
				return err
			}
			return show(result)
		})
	})
	return cmd
}

type retryResult struct {
	Table  string `json:"table"`
	Moved  int64  `json:"moved"`
	Stay   int64  `json:"dead_letters"`
	Reason string `json:"dead_letter_reason,omitempty"`
}

func (r retryResult) print(w io.Writer) {
	fmt.Fprintf(w, "Moved %s into %s, leaving %d.\n", plural(int(r.Moved), "dead letter"), r.Table, r.Stay)
	if r.Reason != "" {
		fmt.Fprintf(w, "Latest reason: %s\n", printable(r.Reason))
	}
}

func (s *session) retryTable(ctx context.Context, topic string) (result retryResult, err error) {
	found, err := s.topic(ctx, topic, false)
	if found.ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return result, noTopicToRetry(topic)
	}
	if err != nil {
		return result, err
	}
	before, err := s.tableState(ctx, topic)
	if err != nil {
		return result, err
	}
	if before.DeadLetters == nil { // A broker of the first release would take the request for an empty edit.
		return result, errors.New("a retry needs format 2, which the cluster has once all its nodes are upgraded")
	}
	retry := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}
	retry.UnknownTags.Set(tablestate.RetryTag, nil)
	if err := alterConfigs(ctx, s.Client, retry); err != nil {
		return result, fmt.Errorf("retry the dead letters of %q: %w", topic, err)
	}
	after, err := s.awaitRetry(ctx, topic)
	if err != nil {
		return result, err
	}
	return retryResult{
		Table: after.Name, Moved: max(after.MovedLetters-before.MovedLetters, 0),
		Stay: *cmp.Or(after.DeadLetters, new(int64)), Reason: after.DeadLetterReason,
	}, nil
}

func (s *session) tableState(ctx context.Context, topic string) (*tableDescription, error) {
	configs, err := s.configs(ctx, topic)
	if err != nil {
		return nil, err
	}
	if configs[topic] == nil {
		return nil, fmt.Errorf("a retry takes AlterConfigs on %q (%w)", topic, kerr.TopicAuthorizationFailed)
	}
	if len(configs[topic]) == 0 {
		return nil, noTopicToRetry(topic)
	}
	state, err := describeTable(configs[topic])
	if err == nil && state == nil {
		err = fmt.Errorf("topic %q has no table: it needs %s=true", topic, settings.TableKey)
	}
	return state, err
}

// noTopicToRetry is the error for a topic that does not exist, or is deleted while its retry runs.
func noTopicToRetry(topic string) error {
	return fmt.Errorf("topic %q does not exist or has been deleted, and a retry decodes with its settings. "+
		"Its dead letters stay: create it again with %s=true and its other iceberg.* configs, then retry",
		topic, settings.TableKey)
}

// awaitRetry gives up on a table whose problem lasts, since the one that shows at first may just have been mended.
func (s *session) awaitRetry(ctx context.Context, topic string) (*tableDescription, error) {
	lastWell := time.Now()
	for {
		state, err := s.tableState(ctx, topic)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the retry was asked for, but may not have finished: %w", err)
		case !state.Retrying:
			return state, nil
		case state.Problem == "":
			lastWell = time.Now()
		case time.Since(lastWell) > retryTimeout:
			problem := printable(state.Problem)
			return nil, fmt.Errorf("the retry will go on once the table's problem is mended: %s", problem)
		}
		if !pause.For(ctx, retryPoll) {
			return nil, fmt.Errorf("the retry goes on, and `tarn topic describe` shows when it is done: %w", ctx.Err())
		}
	}
}
