package planner

import (
	"math"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
)

// ExpireHolding is Expire, but leaves what the groups of the topic's hold have not read, until that is
// past the hold's caps too. It asks for no inspection of what is held anyway.
func ExpireHolding(
	survey *sequencer.Survey, id metadata.PartitionID, index sequencer.Index, topic *settings.Topic, nowMs int64,
) Expiry {
	held := survey.Image.Topics.Get(id.Topic).HeldFrom(id.Index, topic.Hold.Groups)
	expiry := Expire(survey, index, topic, nowMs)
	expiry.Ceiling = held
	if expiry.Start < held {
		return expiry
	}
	capped := expireToCaps(survey, index, topic, expiry, held, nowMs)
	capped.Overdue, capped.NextMs = expiry.reach(), min(capped.NextMs, expiry.NextMs)
	if capped.Overdue <= held {
		capped.Overdue = 0
	}

	// A timestamp may be far older than the record's stay here, so the cap on age lets go only what
	// has also been held for that long. The cap on size needs no such wait.
	bySize := topic.Held(topic.Hold.Max, topic.Hold.MaxBytes)
	bySize.RetentionMs = -1
	served := survey.Image.NotesOf(id).OverdueBy(nowMs - topic.Hold.Max.Milliseconds())
	limit := max(held, served, Expire(survey, index, bySize, nowMs).Start)
	capped.Start, capped.Ceiling = min(capped.Start, limit), min(capped.Ceiling, limit)
	if capped.Start == limit {
		capped.Inspect = nil
	}
	return capped
}

// expireToCaps returns what is past both the topic's own expiry and the hold's caps, going by timestamps.
func expireToCaps(
	survey *sequencer.Survey, index sequencer.Index, topic *settings.Topic,
	expiry Expiry, held batch.Offset, nowMs int64,
) Expiry {
	capped := Expire(survey, index, topic.Held(topic.Hold.Max, topic.Hold.MaxBytes), nowMs)
	capped.Start, capped.Ceiling = min(max(capped.Start, held), expiry.Start), expiry.Start
	capped.KeepBytes = keepAll // What is past the cap's size need not be past any limit of the topic's.
	if capped.Inspect != nil && (capped.Inspect.End <= capped.Start || !capped.ByAge()) {
		capped.Inspect = nil
	}
	if capped.Inspect != nil && topic.RetentionMs >= 0 { // What is past the cap's age is past the topic's.
		capped.Ceiling = math.MaxInt64
	} else if capped.Start == capped.Ceiling {
		capped.Inspect = nil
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
