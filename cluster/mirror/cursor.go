package mirror

import (
	"fmt"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	shortestPause, longestPause = 100 * time.Millisecond, 5 * time.Second
	// failurePatience is how long a partition may fail before that is reported. A change of leader takes less.
	failurePatience = 5 * time.Second
	// WrittenMemory is how long a partition counts as being written to, once its source has grown.
	WrittenMemory = 10 * time.Second
	// leastTombstoneLife keeps a topic that drops its tombstones at once from being suspected at every fetch.
	leastTombstoneLife = time.Minute
)

// Cursor is where the copy of one partition stands against its source.
//
// It keeps nothing that a restart would miss. Whenever it begins, and whenever the source's leader changes, it fetches
// the last copied batch again. Only if that is still the same is it *joined*, and takes what follows.
type Cursor struct {
	// Copy and Source are the offsets of the two partitions. Each is valid only if it is known.
	Copy, Source           metadata.Span
	copyKnown, sourceKnown bool
	sourceEpoch            batch.LeaderEpoch

	joined bool
	// shortened says that the source has been seen to end before the copy.
	shortened bool

	// currentAt is the latest time as of which the copy is known to have had every record.
	currentAt time.Time
	// hasBeenCurrent says that the cursor has seen that itself. Until then the records' own times say more.
	hasBeenCurrent bool
	// shippedAt is when the last batches that were stored had been fetched.
	shippedAt time.Time
	// newestMs is the timestamp of the last batch copied, or 0.
	newestMs  int64
	writtenAt time.Time

	failure      string
	failingSince time.Time
	retryAt      time.Time
	backoff      pause.Backoff
}

// NewCursor returns a cursor that knows only a time as of which the copy had every record.
func NewCursor(currentAt time.Time) Cursor {
	return Cursor{currentAt: currentAt, sourceEpoch: -1, backoff: pause.Backoff{Shortest: shortestPause, Longest: longestPause}}
}

// IsPlaced reports whether the cursor knows where the copy ends.
func (c *Cursor) IsPlaced() bool { return c.copyKnown }

// Place tells it that.
func (c *Cursor) Place(copied metadata.Span) {
	c.Copy, c.copyKnown, c.joined = copied, true, false
}

// IsDue reports whether the pause after a failure is over.
func (c *Cursor) IsDue(now time.Time) bool { return !now.Before(c.retryAt) }

// SourceEpoch is the latest leader epoch of the source, or -1.
func (c *Cursor) SourceEpoch() batch.LeaderEpoch { return c.sourceEpoch }

// Route notes the epoch of the leader that is about to be asked.
func (c *Cursor) Route(epoch batch.LeaderEpoch) {
	if epoch != c.sourceEpoch {
		c.sourceEpoch, c.joined = epoch, false
	}
}

// Next is the offset to fetch.
func (c *Cursor) Next() batch.Offset {
	next := c.Copy.End
	if c.overlaps() {
		next--
	}
	if c.sourceKnown {
		next = max(next, c.Source.Start)
	}
	return next
}

// overlaps reports whether the last copied batch is to be compared with the source's.
func (c *Cursor) overlaps() bool {
	return !c.joined && c.Copy.Start < c.Copy.End && (!c.sourceKnown || c.Source.Start < c.Copy.End)
}

// Observe notes the source's offsets.
func (c *Cursor) Observe(now time.Time, source metadata.Span) {
	if c.sourceKnown && source.End > c.Source.End {
		c.writtenAt = now
	}
	c.Source, c.sourceKnown = source, true
	if c.copyKnown && c.Copy.End == source.End {
		c.currentAt, c.hasBeenCurrent = now, true
	}
}

// OutOfRange notes the offsets of a source that did not have the one which was fetched.
func (c *Cursor) OutOfRange(now time.Time, source metadata.Span) {
	asked := c.Next()
	c.Observe(now, source)
	if source.End < c.Copy.End {
		c.shortened = true
		c.Fail(now, c.errShort())
	} else if c.Next() == asked {
		c.Fail(now, fmt.Errorf("the source refuses offset %d, although it has %d to %d", asked, source.Start, source.End))
	}
}

func (c *Cursor) errShort() error {
	return fmt.Errorf("the source has lost records: it ends at offset %d, and the copy at %d", c.Source.End, c.Copy.End)
}

// Fail notes that the source could not be read. It may have another leader by the next try.
func (c *Cursor) Fail(now time.Time, cause error) {
	if c.failure == "" {
		c.failingSince = now
	}
	c.failure, c.retryAt, c.joined = cause.Error(), now.Add(c.backoff.Next()), false
}

// Lose notes that the copy could not be read or written, and so may end anywhere.
func (c *Cursor) Lose(now time.Time, cause error) {
	c.Fail(now, cause)
	c.copyKnown = false
}

// Succeed ends a run of failures.
func (c *Cursor) Succeed() {
	c.failure = ""
	c.backoff.Reset()
}

// Shipped notes that a shipment has been stored.
func (c *Cursor) Shipped(s *Shipment) {
	c.Copy, c.joined, c.shortened = s.Result, true, false
	c.newestMs, c.shippedAt = max(c.newestMs, s.newestMs), s.fetchedAt
	if c.Copy.End >= s.sourceEnd {
		c.currentAt, c.hasBeenCurrent = s.fetchedAt, true
	}
	c.Succeed()
}

// IsCaughtUp reports whether the copy was the same as the source when that last answered.
func (c *Cursor) IsCaughtUp() bool {
	return c.copyKnown && c.sourceKnown && c.joined && c.Copy.End == c.Source.End && c.Copy.Start >= c.Source.Start
}

// AddTo adds the partition to its topic's lag.
func (c *Cursor) AddTo(lag *metadata.MirrorLag, now time.Time, index int32) {
	failing := c.failure != "" && now.Sub(c.failingSince) >= failurePatience
	if failing && lag.Problem == "" {
		lag.Problem = fmt.Sprintf("partition %d: %.500s", index, c.failure)
	}
	if failing || !c.copyKnown || !c.sourceKnown {
		lag.Unknown = true
		return
	}
	lag.Written = lag.Written || now.Sub(c.writtenAt) < WrittenMemory
	behind := c.Source.End - max(c.Copy.End, c.Source.Start)
	if behind <= 0 {
		return
	}
	lag.Offsets += int64(behind)
	sinceMs := c.currentAt.UnixMilli()
	if c.newestMs > 0 && !c.hasBeenCurrent {
		sinceMs = c.newestMs
	}
	sinceMs = min(max(sinceMs, c.newestMs), now.UnixMilli())
	if lag.SinceMs == 0 || sinceMs < lag.SinceMs {
		lag.SinceMs = sinceMs
	}
}
