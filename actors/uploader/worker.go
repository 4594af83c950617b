package uploader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
)

const (
	// partitionPatience is how long a round waits for a partition's actor. One that is busy with its files waits for the next.
	partitionPatience = time.Second
	// hurriedBytes is the least that a partition must have for a crowded disk to be worth a round out of turn.
	hurriedBytes = 1 << 20
	maxPerRecord = 10_000
)

// worker does one round, on a goroutine. It has no way to the actor's state.
type worker struct {
	Config
	// forCommits says that the round uploads only what transactions' commits await.
	forCommits bool
	// commitWaits, unless nil, is set while a round for commits is wanted. A backlog then gives way, which sets gaveWay.
	commitWaits *atomic.Bool
	gaveWay     bool
	// These are lent by the actor, for as long as the round takes.
	stopwatch *stopwatch
	bookmark  *bookmark
}

// outcome is how a round went.
type outcome struct {
	behind    bool // Some partition has committed records that the round did not get to.
	unchanged bool // Some partition has yet to be handed over.
	gaveWay   bool // It was cut short for a commit. What is in the bookmark does not count as behind.
	bytes     int  // Of a round for commits.
	err       error
}

// round uploads what a wish covers. A backlog takes it until the given time, and the next round goes on from there.
func (w *worker) round(ctx context.Context, wanted wish, until time.Time) (result outcome) {
	result.err = w.unsealAll(ctx) // A seal whose proposal timed out may have applied since.
	sources := w.Sources()
	switch {
	case result.err != nil:
	case wanted.all:
		awaited := w.State.Awaited()
		sent, err := w.uploadFrom(ctx, w.bookmark, sources, 0, until)
		result.behind = len(sent.caughtUp)+len(w.bookmark.unfinished) < len(sources)
		result.err = errors.Join(err, w.excuse(ctx, awaited, sent, w.overdue(ctx, awaited, sent)))
	case wanted.rest:
		unfinished := where(sources, func(s Source) bool { return w.bookmark.unfinished[s.ID] })
		sent, err := w.uploadFrom(ctx, w.bookmark, unfinished, 0, until)
		result.behind, result.err = len(sent.caughtUp)+len(w.bookmark.unfinished) < len(unfinished), err
	case wanted.crowded:
		_, result.err = w.upload(ctx, where(sources, func(s Source) bool { return s.Copy == metadata.Offloaded }), hurriedBytes, until)
	}
	if changing := where(sources, func(s Source) bool { return s.ToDiskless }); len(changing) > 0 {
		result.err = errors.Join(result.err, w.changeModes(ctx, changing, until))
		result.unchanged = slices.ContainsFunc(w.Sources(), func(s Source) bool { return s.ToDiskless })
	}
	result.gaveWay = w.gaveWay
	return result
}

func where(sources []Source, keep func(Source) bool) []Source {
	return slices.DeleteFunc(slices.Clone(sources), func(s Source) bool { return !keep(s) })
}

// progress is what an upload has achieved.
type progress struct {
	// caughtUp has the partitions whose bodies now reach at least to where their high watermarks were when it began.
	caughtUp []Source
	bytes    int
	// failed says that the store or raft has failed it, as opposed to a partition that could not be read.
	failed bool
	logs   map[metadata.PartitionID]uploadedLog
}

// uploadedLog is how the body of a partition whose leader has answered stands after an upload.
type uploadedLog struct {
	epoch batch.LeaderEpoch
	// whole says that it has all that was committed when the upload began.
	whole bool
	// firstBacklog says that it is being filled, and has yet to catch up for the first time.
	firstBacklog bool
}

// givesWay reports whether an upload that has had some time should end, for the sake of a commit.
func (w *worker) givesWay(began time.Time) bool {
	gives := w.commitWaits != nil && w.commitWaits.Load() && time.Since(began) >= w.Pace()
	w.gaveWay = w.gaveWay || gives
	return gives
}

// upload takes one row group from each partition in turn, so that a backlog in one holds up no other. It passes over
// those with fewer than minBytes, and begins no further turn after the given time. A partition that cannot be read
// fails no other.
func (w *worker) upload(ctx context.Context, sources []Source, minBytes int, until time.Time) (progress, error) {
	return w.uploadFrom(ctx, nil, sources, minBytes, until)
}

// uploadFrom is upload with a bookmark, unless that is nil. It begins there, and may then give way even in its first turn.
func (w *worker) uploadFrom(ctx context.Context, mark *bookmark, sources []Source, minBytes int, until time.Time) (progress, error) {
	cursors, err := w.prepare(ctx, sources)
	if err != nil {
		return progress{failed: true}, err
	}
	out, began := newShipment(ctx, w), time.Now()
	var unreadable error
	waiting := slices.DeleteFunc(slices.Clone(cursors), (*cursor).done)
	if mark != nil {
		waiting = mark.take(waiting)
	}
	stopped := false
	for first := true; len(waiting) > 0 && !stopped && !out.failed() && (first || time.Now().Before(until)); first = false {
		var again []*cursor
		for i, c := range waiting {
			stopped = (!first || mark != nil && i > 0) && w.givesWay(began)
			if stopped {
				again = slices.Concat(waiting[i:], again)
				break
			}
			if out.failed() || out.hasRefused(c.ID) {
				continue
			}
			more, err := c.sendNext(ctx, out, minBytes)
			if err != nil && !isMoved(err) {
				unreadable = fmt.Errorf("read %s-%d: %w", c.Topic, c.ID.Index, err)
			}
			if err == nil && more {
				again = append(again, c)
			}
		}
		waiting = again
		out.finishSmall()
	}
	if stopped && mark != nil {
		mark.leave(waiting)
	}
	err = out.finish()

	sent := progress{bytes: out.bytes, failed: err != nil, logs: map[metadata.PartitionID]uploadedLog{}}
	for _, c := range cursors {
		index, _ := w.State.StoredIndex(c.ID)
		caughtUp := index.End >= c.highWatermark
		if caughtUp {
			sent.caughtUp = append(sent.caughtUp, c.Source)
		}
		sent.logs[c.ID] = uploadedLog{
			epoch: c.leader.Epoch, whole: caughtUp && !c.unsure,
			firstBacklog: !caughtUp && !index.Copying.Filled && index.Copying.UploadedMs != 0 && err == nil,
		}
	}
	return sent, cmp.Or(err, unreadable)
}

// isMoved reports whether an error only says that the partition is busy, or no longer as the round found it.
func isMoved(err error) bool {
	return errors.Is(err, kerr.NotLeaderForPartition) || errors.Is(err, locallog.ErrTruncated) || errors.Is(err, errBusy)
}

// prepare asks the leaders how their logs stand, has the bodies follow their starts, and returns a cursor for
// each that has answered.
func (w *worker) prepare(ctx context.Context, sources []Source) (cursors []*cursor, err error) {
	logs := askAll(ctx, sources, partitionPatience, func() (any, *msg.Reply[msg.Committed]) {
		m := new(msg.Unsent)
		return m, &m.Reply
	})
	var starts []sequencer.NewStart
	for _, log := range logs {
		if index, _ := w.State.StoredIndex(log.ID); w.mustAdvance(log.ID, index, log.value.LogStart) {
			leader := sequencer.Leader{Partition: log.ID, Epoch: log.value.LeaderEpoch}
			starts = append(starts, sequencer.NewStart{Leader: leader, Start: log.value.LogStart, LogStart: log.value.LogStart})
		}
	}
	for some := range slices.Chunk(starts, maxPerRecord) {
		if _, err := w.Propose(ctx, &sequencer.Advance{TimeMs: time.Now().UnixMilli(), Starts: some}); err != nil {
			return nil, err
		}
	}
	for _, log := range logs {
		if index, _ := w.State.StoredIndex(log.ID); index.TakesFrom(w.Node) {
			cursors = append(cursors, newCursor(w.State, log.Source, log.value, index))
		}
	}
	return cursors, nil
}

// mustAdvance reports whether a body is to start where its leader's log does.
//
// It goes by the state as it is after the leader has answered, and not as the round found it. A partition may have
// become offloaded since, and its log's start then says nothing of the partition's.
func (w *worker) mustAdvance(id metadata.PartitionID, index sequencer.Index, logStart batch.Offset) bool {
	described := w.State.Image().Partition(id)
	switch {
	case described == nil || described.Copy == metadata.NotCopied:
		return false
	case !index.TakesFrom(w.Node):
		return true
	case described.Copy == metadata.Backed:
		return logStart > max(index.Start, index.Hidden) || logStart > index.End
	}
	// This replica's retention had deleted more than the last leader's when the copying began. After a recovery the
	// cause is rather a lost object, and what comes before that stays.
	return logStart > index.End && index.Copying.GapEnd == 0
}

// answer is what one partition has said.
type answer[T any] struct {
	Source
	value T
}

// askAll sends each partition a request, and returns the answers that come in time and without an error. Those must
// not need releasing.
func askAll[T any](ctx context.Context, sources []Source, patience time.Duration, request func() (any, *msg.Reply[T])) (answers []answer[T]) {
	arrived := make(chan *answer[T], len(sources))
	for _, source := range sources {
		m, reply := request()
		reply.To = func(value T, err error) {
			if err != nil {
				arrived <- nil
			} else {
				arrived <- &answer[T]{source, value}
			}
		}
		source.Partition.Send(m)
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for left := len(sources); left > 0 && ctx.Err() == nil; left-- {
		select {
		case a := <-arrived:
			if a != nil {
				answers = append(answers, *a)
			}
		case <-ctx.Done():
		}
	}
	slices.SortFunc(answers, func(a, b answer[T]) int { return metadata.ComparePartitions(a.ID, b.ID) })
	return answers
}
