package planner

import (
	"math"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/retention"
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
	return expire(survey, index, topic.Retention(), nil, nowMs)
}

// expire finds the floor, and whether the row group there is worth a look inside: by the limits, or with a
// hold by its caps.
func expire(
	survey *sequencer.Survey, index sequencer.Index, limits retention.Limits, hold *retention.Hold, nowMs int64,
) Expiry {
	var last sequencer.Extent // The one at which the search for the floor ended.
	var unit retention.Unit
	units := func(yield func(retention.Unit) bool) {
		unit.BytesAfter, unit.Divisible = index.Bytes, true
		for last = range index.Extents.All() {
			unit.BytesAfter -= int64(last.Length)
			if last.Object.Packed() && last.Length == packed.EmptySpanBytes { // It has no age, and goes with what follows.
				continue
			}
			unit.End, unit.LatestMs = last.End, last.MaxTimestamp
			if unit.LatestMs < 0 { // Records without timestamps age from when they were stored.
				unit.LatestMs = survey.Ledger.Get(last.Object).AddedMs
			}
			if !yield(unit) {
				return
			}
		}
		last = sequencer.Extent{}
	}
	floor := retention.Floor(units, limits, hold, nowMs)
	expiry := Expiry{Start: max(floor, index.Start), CutoffMs: noCutoff, KeepBytes: keepAll, NextMs: Never}
	if last.End == 0 { // Nothing is left.
		return expiry
	}
	overdue := limits.Exceeded(unit, nowMs)
	if hold != nil {
		limits = hold.Caps
	}
	if limits.Exceeded(unit, nowMs) {
		if overdue { // It waits for its hold to run out, which may be at any moment.
			expiry.NextMs = 0
		}
		return expiry
	}
	if limits.Ms >= 0 {
		expiry.NextMs = later(unit.LatestMs, limits.Ms)
	}
	if !last.Object.Packed() {
		return expiry
	}

	// A merged row group can span days. Looking inside costs a GET, so some slack is allowed.
	first, cutoffMs := last.FirstTimestamp, nowMs-limits.Ms
	if last.Base < index.Start {
		first = index.StartTimestamp
	}
	if limits.Ms >= 0 && last.MaxTimestamp >= 0 {
		slackMs := lag.RetentionSlackMs(limits.Ms)
		expiry.NextMs = min(expiry.NextMs, later(later(first, limits.Ms), slackMs))
		if first < cutoffMs-slackMs {
			expiry.Inspect, expiry.CutoffMs = &last, cutoffMs
		}
	}
	keep := limits.Bytes - unit.BytesAfter
	if limits.Bytes >= 0 && last.BytesFrom(expiry.Start)-keep > limits.Bytes/lag.SlackDivisor {
		expiry.Inspect, expiry.KeepBytes = &last, keep
	}
	return expiry
}
