package planner

import (
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/cleaner"
	"github.com/tarnlog/tarn/storage/batch"
)

// MaxCleanBytes is how much a job that cleans keys holds at a time. It runs beside the others.
const MaxCleanBytes = 32 << 20

// Clean returns a job for partitions whose keys are due for cleaning, or nil. It holds either small
// ones that fit in memory together, or a single large one. Each run begins at its partition's
// start. Partitions up to and including after are passed over, so that each gets its turn.
func (p *Planner) Clean(after *metadata.PartitionID, settingsOf func(*metadata.Topic) *settings.Topic, nowMs int64) *Job {
	job := &Job{Kind: Clean, AsOf: p.Applied}
	var bytes int64
	for id, index := range p.Indexes.All() {
		topic := p.Image.Topics.Get(id.Topic)
		if topic == nil { // It is deleted, and kept only for its table.
			continue
		}
		if (after != nil && sequencer.ComparePartitions(id, *after) <= 0) || !settingsOf(topic).Compact {
			continue
		}
		held := p.sparedFrom(id, settingsOf(topic), nowMs)
		if held < index.End { // The table's hold is running out.
			p.IdleUntilMs = 0
		}
		run := Run{Partition: id, Topic: topic.Name, Start: index.Start, Epochs: index.Epochs}
		run.Extents = p.dueForCleaning(index, settingsOf(topic), held, nowMs)
		if len(run.Extents) == 0 {
			continue
		}
		bytes += run.Bytes()
		if bytes > min(MaxCleanBytes, p.JobBytes) && len(job.Runs) > 0 {
			break
		}
		job.Runs = append(job.Runs, run)
	}
	if len(job.Runs) == 0 {
		return nil
	}
	return job
}

// dueForCleaning looks at the compacted extents before the first that is in the WAL, not free, not
// stable, or held for a table.
func (p *Planner) dueForCleaning(index sequencer.Index, topic *settings.Topic, held batch.Offset, nowMs int64) []sequencer.Extent {
	if index.Backfilling() { // It may begin again, from records that count as uncleaned.
		return nil
	}
	var pieces []cleaner.Piece
	stable := index.Settled().Stable()
	for e := range index.Extents.All() {
		if !e.Object.Packed() || p.avoided[e.Object] || e.End > min(stable, held) {
			if e.Base < index.Cleaned.To {
				return nil // A run that stopped short of this extent would forget its tombstones.
			}
			break
		}
		if e.End > index.Cleaned.To {
			p.noteDeadline(later(e.MaxTimestamp, topic.MinCompactionLagMs), nowMs)
			p.noteDeadline(later(e.FirstTimestamp, topic.MaxCompactionLagMs), nowMs)
		}
		pieces = append(pieces, cleaner.Piece{Base: e.Base, End: e.End, Bytes: int64(e.Length), FirstTimestamp: e.FirstTimestamp, MaxTimestamp: e.MaxTimestamp})
	}
	p.noteDeadline(index.Cleaned.TombstonesDueMs, nowMs)
	upTo, due := cleaner.Due(topic, cleaner.Progress{CleanedTo: index.Cleaned.To, TombstonesDueMs: index.Cleaned.TombstonesDueMs}, pieces, nowMs)
	if !due {
		return nil
	}
	return index.Extents.Between(0, upTo)
}

// noteDeadline takes a time at which cleaner.Due may change its answer. One that is past has had its effect.
func (p *Planner) noteDeadline(atMs, nowMs int64) {
	if atMs > nowMs {
		p.IdleUntilMs = min(p.IdleUntilMs, atMs)
	}
}
