package planner

import (
	"math"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

// Expiry is what retention asks of a partition.
type Expiry struct {
	// Start is the new start, as far as the index can tell: whole extents go.
	Start batch.Offset
	// Inspect, if set, is the row group at Start. Its first batches are due to go, though not its
	// last, and only reading it tells where the rest begin.
	Inspect *sequencer.Extent
	// A batch in it goes if it is older than CutoffMs, or if KeepBytes follow it there.
	CutoffMs, KeepBytes int64
	// Ceiling is as far as inspecting may move the start. Only ExpireHolding sets it.
	Ceiling batch.Offset
	// Overdue is the end of what retention would delete but for a hold, or 0. Only ExpireHolding sets it.
	Overdue batch.Offset
	// NextMs is the time before which no further record is due to go for its age.
	NextMs int64
}

// noCutoff and keepAll let no batch go for its age, or for the partition's size.
const noCutoff, keepAll = math.MinInt64, math.MaxInt64

// ByAge reports whether the inspection is for expired batches, and not for size alone.
func (e Expiry) ByAge() bool { return e.CutoffMs != noCutoff }

// Among returns the start within the inspected rows, and the latest timestamp of the batch there.
func (e Expiry) Among(rows []packed.Row) (start batch.Offset, timestampMs int64) {
	var after int64
	for _, row := range rows {
		after += int64(len(row.Batch))
	}
	start = e.Start
	for _, row := range rows {
		after -= int64(len(row.Batch))
		if row.End() > start && row.Batch.MaxTimestamp() >= e.CutoffMs && after < e.KeepBytes {
			return start, row.Batch.MaxTimestamp()
		}
		start = max(start, row.End())
	}
	return start, 0
}

// Expire applies retention.ms and retention.bytes to a partition.
func Expire(survey *sequencer.Survey, index sequencer.Index, topic *settings.Topic, nowMs int64) Expiry {
	expiry := Expiry{Start: index.Start, CutoffMs: noCutoff, KeepBytes: keepAll, NextMs: Never}
	cutoffMs := nowMs - topic.RetentionMs
	if !topic.Delete {
		return expiry
	}
	bytes := index.Bytes
	for e := range index.Extents.All() {
		if e.Object.Packed() && e.Length == packed.EmptySpanBytes { // It has no age, and goes with what follows.
			bytes -= int64(e.Length)
			continue
		}
		latest := e.MaxTimestamp
		if latest < 0 { // Records without timestamps age from when they were stored.
			latest = survey.Ledger.Get(e.Object).AddedMs
		}
		tooOld := topic.RetentionMs >= 0 && latest < cutoffMs
		tooMuch := topic.RetentionBytes >= 0 && bytes-int64(e.Length) >= topic.RetentionBytes
		if tooOld || tooMuch {
			expiry.Start, bytes = e.End, bytes-int64(e.Length)
			continue
		}
		// A merged row group can span days. Looking inside costs a GET, so some slack is allowed.
		first := e.FirstTimestamp
		if e.Base < expiry.Start {
			first = index.StartTimestamp
		}
		slackMs := lag.RetentionSlackMs(topic.RetentionMs)
		if topic.RetentionMs >= 0 {
			expiry.NextMs = later(latest, topic.RetentionMs)
		}
		if topic.RetentionMs >= 0 && e.Object.Packed() && e.MaxTimestamp >= 0 {
			expiry.NextMs = min(expiry.NextMs, later(later(first, topic.RetentionMs), slackMs))
			if first < cutoffMs-slackMs {
				expiry.Inspect, expiry.CutoffMs = &e, cutoffMs
			}
		}
		keep := topic.RetentionBytes - (bytes - int64(e.Length))
		if topic.RetentionBytes >= 0 && e.Object.Packed() && e.BytesFrom(expiry.Start)-keep > topic.RetentionBytes/lag.SlackDivisor {
			expiry.Inspect, expiry.KeepBytes = &e, keep
		}
		break
	}
	return expiry
}
