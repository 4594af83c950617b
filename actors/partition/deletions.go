package partition

import (
	"math"
	"time"

	"github.com/tarnlog/tarn/cluster/metadata"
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
func (a *classic) deletionLimit() batch.Offset {
	p := a.assigned.Partition
	switch {
	case len(p.Replicas) == 1 && a.env.State.Image().Format() < metadata.Format2:
		return math.MaxInt64 // Format 1 has no CopiedTo, and there is nobody to wait for.
	case a.leading != nil:
		return min(p.CopiedTo, a.leading.CopiedByAll(a.isCurrent))
	}
	return p.CopiedTo
}

// raiseCopiedTo tells the other replicas how far they may remove deletions. Going no further than the
// leader has cleaned makes it about one update for each run, and keeps it to what is on the leader's disk.
func (a *classic) raiseCopiedTo() {
	if a.leading == nil || a.leading.lowering || a.cleaning.raising || a.env.State.Image().Format() < metadata.Format2 {
		return
	}
	to := min(a.leading.CopiedByAll(a.isCurrent), a.log.CleanProgress().CleanedTo)
	if to > a.assigned.Partition.CopiedTo {
		a.cleaning.raising = true
		a.update(metadata.ReplicaUpdate{CopiedTo: to}, func() { a.cleaning.raising = false })
	}
}

// beginCopiedTo gives a partition that has never been cleaned the least CopiedTo there is. That tells
// a replica which returns that no deletion was removed by its age alone.
func (a *classic) beginCopiedTo() {
	p := a.assigned.Partition
	if p.CopiedTo > 0 || !a.assigned.Topic.Compact || len(p.ISR) < len(p.Replicas) {
		return
	}
	if a.cleaning.raising || a.leading.lowering {
		return
	}
	if a.env.State.Image().Format() < metadata.Format2 || a.log.CleanProgress().CleanedTo > 0 {
		return
	}
	if len(p.Replicas) > 1 && a.leading.CopiedByAll(a.isCurrent) > 0 {
		a.cleaning.raising = true
		a.update(metadata.ReplicaUpdate{CopiedTo: 1}, func() { a.cleaning.raising = false })
	}
}

// lowerCopiedTo brings CopiedTo down to where the log ended when a leadership began. It can lie beyond
// that after an unclean election.
func (a *classic) lowerCopiedTo(l *leadership, end batch.Offset) {
	p := a.assigned.Partition
	if a.leading != l || p.CopiedTo <= end {
		return
	}
	l.lowering = true
	report := &metadata.ReportLog{LeaderEpoch: p.LeaderEpoch, End: end}
	a.update(metadata.ReplicaUpdate{Report: report}, func() {
		l.lowering = false
		a.lowerCopiedTo(l, end)
	})
}

// mayHaveMissedDeletions judges a log that has just been found to be a prefix of a new leader's. One
// that reaches the leader's high watermark lacks nothing, so no replica that is in sync starts over.
func (a *classic) mayHaveMissedDeletions(leaderWatermark batch.Offset, now time.Time) bool {
	end, copiedTo := a.log.End(), a.following.copiedTo
	if end == a.log.Start() || end >= leaderWatermark {
		return false
	}
	if copiedTo > 0 {
		return end < min(copiedTo, a.assigned.Partition.CopiedTo) // The leader may have lowered it.
	}
	// Without a CopiedTo, the leader may have removed deletions by their age alone: the first release
	// does, and so does a sole replica in format 1. A candidate for leadership has missed no commit.
	topic := a.assigned.Topic
	if !topic.Compact || a.assigned.Partition.Unclean.Has(a.env.Node) {
		return false
	}
	return now.UnixMilli()-a.log.LastAppendMs() >= topic.DeleteRetentionMs
}
