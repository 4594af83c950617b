package partition

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// crowdingLasts is how long a directory counts as crowded after the replica was last told so.
const crowdingLasts = time.Minute

var errReserved = errors.New("the batch must be uploaded before it is cleaned")

// reserve keeps log compaction from what a recovery needs of an internal topic, until that is uploaded or the disk is crowded.
// A recovery may void a transaction's offsets, and then needs those that they replaced. It also needs the record that lists a
// commit's partitions, which the next record of the same transactional id replaces.
type reserve struct {
	// first is the offset of the first such batch that a run has found past the body's end, if found is set.
	first        batch.Offset
	found        bool
	crowdedUntil time.Time
}

// limit returns the offset up to which the log may be cleaned, as far as is known.
func (r *reserve) limit(now time.Time, uploadedTo batch.Offset) batch.Offset {
	if r.found && r.first >= r.searchFrom(now, uploadedTo) {
		return r.first
	}
	return math.MaxInt64
}

func (r *reserve) searchFrom(now time.Time, uploadedTo batch.Offset) batch.Offset {
	if now.Before(r.crowdedUntil) {
		return math.MaxInt64
	}
	return uploadedTo
}

// crowded lets the replica clean all that it can for a while.
func (c *logCleaner) crowded(now time.Time) {
	c.reserve.crowdedUntil = now.Add(crowdingLasts)
	c.consider()
}

// spareReserved is for a run's goroutine. If the plan covers a reserved batch it returns errNotDue, and the next plan ends before that.
func (c *logCleaner) spareReserved(ctx context.Context, p cleaningPlan) error {
	topic := c.slot.Topic
	if topic != metadata.OffsetsTopic && topic != metadata.TransactionsTopic {
		return nil
	}
	var first batch.Offset
	err := p.segments.Scan(ctx, p.searchFrom, p.upTo, func(b batch.Batch) error {
		first = b.BaseOffset()
		if topic == metadata.TransactionsTopic {
			return journal.EachRecord(b, refuseDecision)
		}
		if b.Transactional() {
			return errReserved
		}
		return nil
	})
	if !errors.Is(err, errReserved) {
		return err
	}
	return c.inActor(ctx, func() error {
		c.reserve.first, c.reserve.found = first, true
		return errNotDue
	})
}

func refuseDecision(record journal.Record) error {
	if commit, tracked := txn.CommitIn(record); tracked && !commit.Delivered {
		return errReserved
	}
	return nil
}
