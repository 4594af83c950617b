package uploader

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/compaction/rewriter"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/producer"
)

// maxRows bounds the producers that one row group can bring into a raft record.
const maxRows = 20_000

var errBusy = errors.New("the replica did not answer in time")

// cursor is how far one round has got in a partition. It runs ahead of the body, by the objects that are on their way.
type cursor struct {
	Source
	state         *state.State
	leader        sequencer.Leader
	highWatermark batch.Offset // When the round began.
	start         batch.Offset // The body's.
	awaits        uint64       // As in sequencer.Copying.
	filled        bool         // Likewise.
	unsure        bool         // As in msg.Committed.

	// The next extent begins at base, and its batches are read from next on. They differ only after a loss.
	base, next batch.Offset
	producers  *producer.Table            // As of base. Nil until the first row group.
	pending    []sequencer.PendingOffsets // As of base.
}

func newCursor(s *state.State, source Source, log msg.Committed, index sequencer.Index) *cursor {
	return &cursor{
		Source: source, state: s, leader: sequencer.Leader{Partition: source.ID, Epoch: log.LeaderEpoch},
		highWatermark: log.HighWatermark, start: index.Start, awaits: index.Copying.Awaits, filled: index.Copying.Filled, unsure: log.Unsure,
		base: index.End, next: max(index.End, log.LogStart), pending: slices.Clone(index.Pending),
	}
}

func (c *cursor) done() bool { return c.next >= c.highWatermark }

// sendNext adds the partition's next row group to a shipment, and reports whether the round should come back for more.
func (c *cursor) sendNext(ctx context.Context, out *shipment, minBytes int) (more bool, err error) {
	var read run
	defer read.release()
	if err := c.read(ctx, &read); err != nil || len(read.rows) == 0 {
		return false, err
	}
	first := c.producers == nil
	if first && !read.more && read.bytes < minBytes {
		return false, nil
	}
	uploaded, err := c.describe(&read, time.Now().Add(-out.ProducerExpiration()).UnixMilli())
	if err != nil {
		return false, err
	}
	if err := c.noteDecisions(out.Config, read.rows, &uploaded); err != nil {
		return false, err
	}
	rows := rewriter.FromStart(read.rows, c.base)
	uploaded.Extent, _ = rewriter.ExtentOf(c.base, rows)
	group := packed.Group{Topic: c.Topic, TopicID: c.ID.Topic.String(), Partition: c.ID.Index, Rows: rows, EpochAt: uploaded.Epochs.At}

	// All of a partition's row groups go to one series of objects, since they must be committed in order.
	small := first && !read.more && read.bytes < planner.SettledBytes
	out.add(group, uploaded, small, c.awaits)
	c.base, c.next = uploaded.Extent.End, uploaded.Extent.End
	return read.more && !c.done(), nil
}

// run is the batches of one row group, and the reads that hold them.
type run struct {
	rows  []packed.Row
	bytes int
	more  bool // Further batches are committed.
	reads []msg.Records
	// appendedMs is a time by which the leader had them all.
	appendedMs int64
}

func (r *run) release() {
	for _, records := range r.reads {
		records.Release()
	}
}

// read takes batches from the leader, with their checksums verified, until they make a row group.
func (c *cursor) read(ctx context.Context, into *run) error {
	for from := c.next; ; {
		log, err := c.ask(ctx, from, planner.RowGroupBytes-into.bytes)
		into.more = false
		if err != nil || log.Records == nil {
			return err
		}
		into.reads, into.appendedMs = append(into.reads, log.Records), log.AppendedMs
		if log.LeaderEpoch != c.leader.Epoch || log.LogStart > from {
			return sequencer.ErrDeposed // Or records have been deleted. The next round goes on from there.
		}
		if err := log.Records.Load(ctx); err != nil {
			return err
		}
		rest := log.Records.Bytes()
		for len(rest) > 0 && len(into.rows) < maxRows {
			var b batch.Batch
			if b, rest, err = batch.Next(rest); err != nil {
				return err
			}
			into.rows = append(into.rows, packed.Row{Batch: b, Base: b.BaseOffset()})
			into.bytes += len(b)
			from = b.EndOffset()
		}
		into.more = from < log.HighWatermark
		if !into.more || len(into.rows) == maxRows || into.bytes >= planner.RowGroupBytes-planner.RowGroupBytes/8 {
			return nil
		}
	}
}

// ask is msg.Ask for an answer that must be released, even if it comes too late.
func (c *cursor) ask(ctx context.Context, from batch.Offset, maxBytes int) (msg.Committed, error) {
	type reply struct {
		log msg.Committed
		err error
	}
	replies := make(chan reply, 1)
	var claimed atomic.Bool // By whichever comes first: the answer, or the end of the wait.
	m := &msg.Unsent{From: from, MaxBytes: maxBytes}
	m.To = func(log msg.Committed, err error) {
		if !claimed.Swap(true) {
			replies <- reply{log, err}
		} else if log.Records != nil {
			log.Records.Release()
		}
	}
	c.Partition.Send(m)

	ctx, cancel := context.WithTimeout(ctx, partitionPatience)
	defer cancel()
	select {
	case r := <-replies:
		return r.log, r.err
	case <-ctx.Done():
	}
	if !claimed.Swap(true) {
		return msg.Committed{}, errBusy
	}
	r := <-replies
	return r.log, r.err
}

// describe works out what some batches do to the body's epochs, producers and transactions. It leaves out the producers
// that have come and expired since, or a backfill would bring all that the partition has ever had into every node's memory.
func (c *cursor) describe(read *run, expiredBeforeMs int64) (sequencer.Uploaded, error) {
	uploaded := sequencer.Uploaded{Leader: c.leader, AfterLoss: c.next > c.base, Start: c.start, HighWatermark: c.highWatermark}
	if uploaded.AfterLoss {
		c.producers = new(producer.Table)
	} else if c.producers == nil {
		c.state.WithProducers(c.ID, func(_ sequencer.Index, table *producer.Table) { c.producers = table.Clone() })
	}
	knownBefore := map[int64]bool{} // Has each producer that wrote a batch.
	for _, row := range read.rows {
		uploaded.Epochs = uploaded.Epochs.With(row.Batch.LeaderEpoch(), row.Base)
		id := row.Batch.ProducerID()
		if id < 0 {
			continue
		}
		if _, seen := knownBefore[id]; !seen {
			knownBefore[id] = c.producers.Knows(id)
		}
		t, ended, aborted := c.producers.Replay(row.Batch, read.appendedMs)
		if aborted && t.First < c.base { // A transaction that lies within the row group shows there by itself.
			uploaded.Aborted = append(uploaded.Aborted, sequencer.Aborted(t))
		}
		if err := c.noteGroups(row.Batch); err != nil {
			return uploaded, err
		}
		marker, isMarker := row.Batch.Marker()
		if !isMarker {
			continue
		}
		part := sequencer.PartOf(marker, t, ended)
		part.Groups = c.takeGroups(id)
		if marker.Commit && marker.Serial != 0 && !c.isOld(marker.Serial) && !c.isMirrored(row) {
			uploaded.Parts = append(uploaded.Parts, part)
		}
	}
	uploaded.Pending = c.stillPending()

	expired := read.appendedMs < expiredBeforeMs
	var writers []int64
	for id, known := range knownBefore {
		if described, _ := c.producers.DescribeOne(id); known || !expired || described.TransactionStart >= 0 {
			writers = append(writers, id)
		}
	}
	if len(writers) > 0 {
		uploaded.Producers = c.producers.Select(writers)
	}
	if expired {
		c.producers.Expire(expiredBeforeMs)
	}
	return uploaded, nil
}
