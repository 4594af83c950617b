package planner

import (
	"math"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

// noHold is the offset from which a partition is held when nothing holds it.
const noHold = math.MaxInt64

// HeldFrom returns the offset from which a partition's records must stay, because its table has yet to
// read them. A record stays for the table's hold after retention, or a user, would have deleted it.
func HeldFrom(image *metadata.Image, id metadata.PartitionID, topic *settings.Topic, nowMs int64) batch.Offset {
	progress, holdMs := image.Progress.Get(id.Topic), topic.Table.MaxHold.Milliseconds()
	if !topic.Table.Enable || holdMs == 0 {
		return noHold
	}
	// Format 1 has no notes of when a record was due to go, so there the hold counts from falling behind.
	if image.Format() < metadata.Format2 && isBehindSince(progress, nowMs-holdMs) {
		return noHold
	}
	return max(progress.Cursor(id.Index), image.NotesOf(id).OverdueBy(nowMs-holdMs))
}

func isBehindSince(progress metadata.TableProgress, timeMs int64) bool {
	return progress.CurrentMs != 0 && progress.CurrentMs < timeMs
}

// sparedFrom returns the offset from which log compaction must leave a partition alone, because its table
// has yet to read it. A record is spared for the table's hold after min.compaction.lag.ms has let it go.
func (p *Planner) sparedFrom(id metadata.PartitionID, topic *settings.Topic, nowMs int64) batch.Offset {
	progress, holdMs := p.Image.Progress.Get(id.Topic), topic.Table.MaxHold.Milliseconds()
	if !topic.Table.Enable || holdMs == 0 {
		return noHold
	}
	// A timestamp may be far older than the record's stay here. But a record that the table lacks came
	// after the table fell behind.
	spared, cutoffMs := progress.Cursor(id.Index), nowMs-holdMs-min(topic.MinCompactionLagMs, nowMs)
	if !isBehindSince(progress, cutoffMs) {
		return spared
	}
	for e := range p.Indexes.Get(id).Extents.From(spared).All() {
		if p.writtenMs(e) >= cutoffMs {
			break
		}
		spared = e.End
	}
	return spared
}

// writtenMs is an extent's latest timestamp, or when its object was stored if that is earlier or it has none.
func (p *Planner) writtenMs(e sequencer.Extent) int64 {
	storedMs := p.Ledger.Get(e.Object).AddedMs
	if e.MaxTimestamp < 0 {
		return storedMs
	}
	return min(e.MaxTimestamp, storedMs)
}

// TableHoldBegan returns when the hold began to count for the oldest records that a topic's table has yet
// to read, or 0 if nothing would have removed them yet. With log compaction, the time may be yet to come.
func TableHoldBegan(
	image *metadata.Image, id metadata.TopicID, progress metadata.TableProgress, topic *settings.Topic,
) (sinceMs int64) {
	stored := image.StoredTopic(id)
	if image.Format() < metadata.Format2 || stored == nil {
		return progress.CurrentMs
	}
	if deleted := image.Deleted.Get(id); deleted != nil {
		return deleted.HeldSinceMs
	}
	consider := func(timeMs int64) {
		if timeMs != 0 && (sinceMs == 0 || timeMs < sinceMs) {
			sinceMs = timeMs
		}
	}
	for i, partition := range stored.Partitions {
		consider(partition.Notes.OverdueSince(progress.Cursor(int32(i))))
	}
	if topic.Compact && progress.CurrentMs != 0 {
		consider(progress.CurrentMs + min(topic.MinCompactionLagMs, progress.CurrentMs))
	}
	return sinceMs
}
