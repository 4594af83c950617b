package tables

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/table"
)

const maxProblemBytes = 1000

// status is how a table stood after its last append.
type status struct {
	name    string
	cursor  table.Cursor
	letters int64 // In the dead-letter table.
	current time.Time
	hold    tableHold
	stopped bool
}

func (s *status) update(progress metadata.TableProgress, outcome *table.Outcome, hold tableHold, err error) {
	if s.name == "" { // With the catalog down, totals that began at 0 would seem to jump when it is back.
		s.letters, s.cursor.RestValues = progress.DeadLetters, progress.RestValues
	}
	s.name, s.hold, s.stopped = progress.Table, hold, errors.Is(err, table.ErrStopped)
	if current := time.UnixMilli(progress.CurrentMs); current.After(s.current) {
		s.current = current
	}
	if outcome != nil {
		s.cursor = outcome.Cursor
	}
	if outcome != nil && outcome.Letters != nil {
		s.letters = outcome.Letters.Count
	}
}

// tableHold is how long records stay for a table after they would have been removed.
type tableHold struct {
	most  time.Duration
	began time.Time // Zero while none that the table lacks would have been.
}

func (h tableHold) remaining() time.Duration {
	if h.began.IsZero() {
		return h.most
	}
	return max(h.most-max(time.Since(h.began), 0), 0)
}

// noteOutcome adds to a table's progress what an append has found.
func noteOutcome(progress *metadata.TableProgress, outcome *table.Outcome, retry *tableRetry, format metadata.Format) {
	progress.Cursors, progress.Lost = outcome.Offsets, outcome.Lost
	progress.Problem = cmp.Or(progress.Problem, shorten(outcome.Unpartitioned))
	w := outcome.Widening
	if format < metadata.Format2 {
		if w != nil && progress.Problem == "" { // Format 1 has no other place for it.
			progress.Problem = fmt.Sprintf("new rows wait while columns are widened: %d of %d files are done", w.Done, w.Files)
		}
		return
	}
	progress.Widening, progress.WidenedFiles, progress.FilesToWiden = "", 0, 0
	if w != nil {
		progress.Widening = shorten(strings.Join(w.Columns, ", "))
		progress.WidenedFiles, progress.FilesToWiden = int64(w.Done), int64(w.Files)
	}
	progress.Displaced, progress.HasRows = outcome.Displaced, outcome.Rows > 0
	progress.RestValues, progress.Moved = outcome.RestValues, outcome.Moved
	if outcome.Letters != nil {
		progress.DeadLetters, progress.Reason = outcome.Letters.Count, shorten(outcome.Letters.Reason)
		if retry.finished {
			progress.RetryDone = retry.asked
		}
	}
}

// isNews reports whether progress differs in more than its time.
func isNews(before, next metadata.TableProgress) bool {
	next.CurrentMs, next.Rewind, next.Final = before.CurrentMs, before.Rewind, before.Final
	return !reflect.DeepEqual(before, next)
}

// shorten makes a text fit for the metadata.
func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxProblemBytes)], "")
}

// isFinished reports whether a table has all that it will ever get of a deleted topic.
func isFinished(source table.Source, outcome *table.Outcome, err error) bool {
	switch {
	case !source.Deleted:
		return false
	case err != nil: // A stopped table may be mended for as long as there are records to read.
		return errors.Is(err, table.ErrStopped) && source.Read == nil
	}
	return outcome.Current && !source.Undecided
}

func unreadOffsets(source table.Source, progress metadata.TableProgress) (offsets int64) {
	for p, span := range source.Partitions {
		offsets += int64(max(span.End-progress.Cursor(int32(p)), 0))
	}
	return offsets
}
