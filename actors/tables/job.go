package tables

import (
	"errors"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/table"
)

// commitsPerMerge is how many commits a table makes before it is searched for small files.
const commitsPerMerge = 8

// noticeInterval is the least time between two lines in the log about a table's dead letters, or about its _rest.
const noticeInterval = time.Minute

// tableJob is the actor's record of its work on one topic's table.
type tableJob struct {
	topic metadata.TopicID
	table *table.Table
	log   zerolog.Logger

	status             status
	appending, merging bool
	unwanted           bool // The table no longer falls to this node, and the job ends with its append.
	behind             bool // The last append left records, and nothing keeps it from going on.
	began, merged      time.Time
	commits            int // Since the last merge began.
	inflow             inflow
	failure            string
	mergeFailing       bool
	warned             bool // That the hold is running out.

	lettersNotice, restNotice, unfilledNotice notice
	retry                                     tableRetry
	retryAsked                                uint64 // The last request for a retry that has started an append.
}

// dueToMerge lets a table that is behind spend its time on catching up, but for one merge in each
// interval of upkeep. Its files are not small then, and merging them costs as much as writing them did.
func (j *tableJob) dueToMerge(upkeep time.Duration) bool {
	return !j.merging && ((j.commits >= commitsPerMerge && !j.behind) || time.Since(j.merged) >= upkeep)
}

// noteAppend takes in the result of an append, and logs what is new about it.
func (j *tableJob) noteAppend(m appended) {
	j.appending, j.status = false, m.status
	j.behind = m.err == nil && m.outcome != nil && !m.outcome.Current && !m.outcome.Waits
	if m.outcome != nil {
		j.noteLetters(m.outcome, time.Now())
		j.inflow.note(j.began, m.outcome.Fill, !j.behind)
		if m.outcome.Committed {
			j.commits++
		}
	}

	var failure string
	switch {
	case errors.Is(m.err, table.ErrStopped):
		failure = "the table needs attention"
	case m.err != nil:
		failure = "writing the table is failing, and will be tried again"
	case j.failure != "":
		j.log.Info().Msg("writing the table works again")
	}
	if failure != "" && failure != j.failure {
		j.log.Error().Err(m.err).Msg(failure)
	}
	j.failure = failure

	lag, maxHold := time.Since(j.status.current), j.status.hold.most
	late := maxHold > 0 && lag > maxHold/2
	if late && !j.warned {
		j.log.Warn().Stringer("behind", lag.Round(time.Second)).Stringer("iceberg.max.hold.ms", maxHold).
			Msg("the table is far behind: records wait for it only for its hold beyond their retention or deletion")
	}
	j.warned = late
}

func (j *tableJob) noteMerge(err error) {
	if err != nil && !j.mergeFailing {
		j.log.Error().Err(err).Msg("merging the table's files is failing, and will be tried again")
	}
	j.merging, j.mergeFailing = false, err != nil
}

// noteLetters logs that records have become dead letters, or that values have gone to _rest or are missing.
func (j *tableJob) noteLetters(outcome *table.Outcome, now time.Time) {
	letters := outcome.Letters
	lettersDue := letters != nil && letters.Count > 0 && j.lettersNotice.take(outcome.DeadLetters, now)
	restDue := j.restNotice.take(outcome.RestValues, now)
	if lettersDue {
		j.log.Warn().Str("topic", outcome.Topic).Int64("dead_letters", letters.Count).Str("reason", letters.Reason).
			Msg("records have gone to the table's dead letters: mend the cause, then run `tarn table retry`, or for a table of current state produce them again")
	}
	if restDue {
		j.log.Warn().Str("topic", outcome.Topic).Int64("rest_values", outcome.RestValues).
			Msg("values that their columns cannot hold have gone to the table's _rest")
	}
	if j.unfilledNotice.take(outcome.Unfilled, now) {
		j.log.Warn().Str("topic", outcome.Topic).Int64("values", outcome.Unfilled).
			Msg("Debezium left out unchanged values that the table does not have, so those are null: rename the table's column if the database's was renamed, or take a new snapshot")
	}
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
