package partition

import (
	"math"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// A deletion is a tombstone or a transaction's marker. A replica that copied a record, and never its
// deletion, would keep the key or leave the transaction open. Three rules prevent that:
//
//   - No replica removes a deletion at or after the partition's CopiedTo, which the leader raises only
//     to what every replica has copied. So one that is away, for however long, finds all that it lacks.
//   - The leader also keeps those that a follower has yet to fetch. That serves one which began after
//     CopiedTo was raised: a new replica, or a wiped one.
//   - Such a follower is safe only with that leader. One that begins to follow with a log that ends
//     before CopiedTo starts over. So does one that has lost its tail, or came back with old files.

// deletionLimit returns the offset from which this replica must keep deletions.
func (c *logCleaner) deletionLimit() batch.Offset {
	return min(c.limitForReplicas(), c.limitForBody())
}

// limitForBody keeps a deletion until it has been uploaded. Where consumers may come to read the body, it stays
// until log compaction has carried it out there, or they could read the value in the body and miss it in the log.
func (c *logCleaner) limitForBody() batch.Offset {
	switch {
	case !c.isCopied():
		return math.MaxInt64
	case metadata.IsInternal(c.slot.Topic):
		return c.body.end
	}
	return c.body.cleanedTo
}

func (c *logCleaner) limitForReplicas() batch.Offset {
	p := c.assigned.Partition
	switch {
	case len(p.Replicas) == 1 && !c.hasFormat2():
		return math.MaxInt64 // Format 1 has no CopiedTo, and there is nobody to wait for.
	case c.head.leading != nil:
		return min(p.CopiedTo, c.head.leading.CopiedByAll(c.isCurrent))
	}
	return p.CopiedTo
}

// raiseCopiedTo tells the other replicas how far they may remove deletions. Going no further than the
// leader has cleaned makes it about one update for each run, and keeps it to what is on the leader's disk.
func (c *logCleaner) raiseCopiedTo() {
	if !c.mayRaise() {
		return
	}
	to := min(c.head.leading.CopiedByAll(c.isCurrent), c.log.CleanProgress().CleanedTo)
	if to > c.assigned.Partition.CopiedTo {
		c.updateWhile(&c.raising, metadata.ReplicaUpdate{CopiedTo: to}, func() {})
	}
}

func (c *logCleaner) mayRaise() bool {
	return c.head.leading != nil && !c.head.leading.lowering && !c.raising && c.hasFormat2()
}

// beginCopiedTo gives a partition that has never been cleaned the least CopiedTo there is. That tells
// a replica which returns that no deletion was removed by its age alone.
func (c *logCleaner) beginCopiedTo() {
	p := c.assigned.Partition
	if p.CopiedTo > 0 || !c.assigned.Topic.Compact || len(p.ISR) < len(p.Replicas) || !c.mayRaise() {
		return
	}
	if c.log.CleanProgress().CleanedTo == 0 && len(p.Replicas) > 1 && c.head.leading.CopiedByAll(c.isCurrent) > 0 {
		c.updateWhile(&c.raising, metadata.ReplicaUpdate{CopiedTo: 1}, func() {})
	}
}

// lowerCopiedTo brings CopiedTo down to where the log ended when a leadership began. It can lie beyond
// that after an unclean election.
func (l *leadership) lowerCopiedTo(end batch.Offset) {
	p := l.assigned.Partition
	if l.ended() || p.CopiedTo <= end {
		return
	}
	report := &metadata.ReportLog{LeaderEpoch: p.LeaderEpoch, End: end}
	l.updateWhile(&l.lowering, metadata.ReplicaUpdate{Report: report}, func() { l.lowerCopiedTo(end) })
}

// mayHaveMissedDeletions judges a log that has just been found to be a prefix of a new leader's. One
// that reaches the leader's high watermark lacks nothing, so no replica that is in sync starts over.
func (f *followership) mayHaveMissedDeletions(leaderWatermark batch.Offset, now time.Time) bool {
	end, copiedTo := f.log.End(), f.copiedTo
	if end == f.log.Start() || end >= leaderWatermark {
		return false
	}
	if f.isOffloaded() { // Its logs lose no deletion.
		return end < min(copiedTo, f.assigned.Partition.CopiedTo)
	}
	if metadata.IsInternal(f.slot.Topic) && end < f.lookAtBody().Cleaned.To { // The leader may have been filled from the body.
		return true
	}
	if copiedTo > 0 {
		return end < min(copiedTo, f.assigned.Partition.CopiedTo) // The leader may have lowered it.
	}
	// Without a CopiedTo, the leader may have removed deletions by their age alone: the first release
	// does, and so does a sole replica in format 1. A candidate for leadership has missed no commit.
	topic := f.assigned.Topic
	if !topic.Compact || f.assigned.Partition.Unclean.Has(f.env.Node) {
		return false
	}
	return now.UnixMilli()-f.log.LastAppendMs() >= topic.DeleteRetentionMs
}
