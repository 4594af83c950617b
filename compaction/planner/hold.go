package planner

import (
	"math"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

// ExpireHolding is Expire, but leaves what the groups of the topic's hold have not read, until that is
// past the hold's caps too. It asks for no inspection of what is held anyway.
func ExpireHolding(
	survey *sequencer.Survey, id metadata.PartitionID, index sequencer.Index, topic *settings.Topic, nowMs int64,
) Expiry {
	expiry := Expire(survey, index, topic, nowMs)
	expiry.Ceiling = noHold
	hold := lag.HoldOn(survey.Image, id, topic, nowMs)
	if hold != nil {
		expiry.Ceiling = hold.From
	}
	if expiry.Start < expiry.Ceiling {
		return expiry
	}
	capped := expire(survey, index, topic.Retention(), hold, nowMs)
	capped.NextMs = min(capped.NextMs, expiry.NextMs)
	if overdue := expiry.reach(); overdue > hold.From {
		capped.Overdue = overdue
	}

	// Exceeding the hold's cap on size only ends the hold. Whether a record is then deleted is for the
	// topic's own limits to decide, so an inspection goes by age alone.
	capped.KeepBytes, capped.Ceiling = keepAll, hold.ServedTo
	if topic.RetentionMs < 0 { // Otherwise what is past the cap's age is past the topic's.
		capped.Ceiling = min(capped.Ceiling, expiry.Start)
	}
	if !capped.ByAge() || capped.Ceiling <= capped.Start {
		capped.Inspect, capped.Ceiling = nil, capped.Start
	}
	return capped
}

// reach estimates how far an expiry goes, without reading the row group that it would inspect. By age
// it takes all of that row group, as the cap checks each batch's own timestamp too.
func (e Expiry) reach() batch.Offset {
	switch {
	case e.Inspect == nil:
		return e.Start
	case e.ByAge():
		return e.Inspect.End
	}
	kept := float64(e.Inspect.End-e.Inspect.Base) * float64(e.KeepBytes) / float64(e.Inspect.Length)
	return max(e.Inspect.End-batch.Offset(math.Ceil(kept)), e.Start)
}
