package tables

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/compaction/table"
)

// noticeInterval is the least time between two lines in the log about a table's dead letters, or about its _rest.
const noticeInterval = time.Minute

// tableRetry is a writer's work on the last request to retry a table's dead letters. Only the goroutine of
// the table's running append touches it.
type tableRetry struct {
	asked    uint64 // The raft index of the request.
	steps    table.Retry
	finished bool
}

// follow takes up the request that an image has for a topic, and reports whether a step is to be made now.
// A later request begins again, as the topic's settings may have changed.
func (r *tableRetry) follow(image *metadata.Image, id metadata.TopicID, t *table.Table) bool {
	progress := image.Progress.Get(id)
	if !progress.Retrying() || image.Topics.Get(id) == nil {
		*r = tableRetry{}
		return false
	}
	if r.asked != progress.RetryAsked {
		*r = tableRetry{asked: progress.RetryAsked, steps: table.Retry{Table: t}}
	}
	// A rebuilt table may have yet to read the records of a deleted topic whose letters are there.
	for deleted := range image.Deleted.Values() {
		if deleted.Topic.Table == t.Name {
			return false
		}
	}
	return !r.finished
}

func (r *tableRetry) step(ctx context.Context, source table.Source) (err error) {
	r.finished, err = r.steps.Step(ctx, source)
	if err != nil {
		return fmt.Errorf("retry the dead letters: %w", err)
	}
	return nil
}

// withLetters returns progress with what an append found of the dead letters and of _rest. It needs format 2.
func withLetters(progress metadata.TableProgress, outcome *table.Outcome, retry *tableRetry) metadata.TableProgress {
	progress.RestValues, progress.Moved = outcome.RestValues, outcome.Moved
	if outcome.Letters == nil {
		return progress
	}
	progress.DeadLetters, progress.Reason = outcome.Letters.Count, shorten(outcome.Letters.Reason)
	if retry.finished {
		progress.RetryDone = retry.asked
	}
	return progress
}

// notice keeps the log from hearing of a growing total at every commit.
type notice struct {
	total int64
	at    time.Time
}

// take reports whether a total is to be logged, and if so takes it that it will be.
func (n *notice) take(total int64, now time.Time) bool {
	n.total = min(n.total, total) // A table that is built again counts from 0.
	if total == n.total || now.Sub(n.at) < noticeInterval {
		return false
	}
	n.total, n.at = total, now
	return true
}

// noteLetters logs that records have become dead letters, or that values have gone to _rest.
func (j *tableJob) noteLetters(log zerolog.Logger, outcome *table.Outcome, now time.Time) {
	letters := outcome.Letters
	lettersDue := letters != nil && letters.Count > 0 && j.lettersNotice.take(outcome.DeadLetters, now)
	restDue := j.restNotice.take(outcome.RestValues, now)
	if lettersDue {
		log.Warn().Str("topic", outcome.Topic).Int64("dead_letters", letters.Count).Str("reason", letters.Reason).
			Msg("records have gone to the table's dead letters: mend the cause, then run `tarn table retry`")
	}
	if restDue {
		log.Warn().Str("topic", outcome.Topic).Int64("rest_values", outcome.RestValues).
			Msg("values that their columns cannot hold have gone to the table's _rest")
	}
}
