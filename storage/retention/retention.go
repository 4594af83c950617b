// Package retention has the rule for which of a partition's oldest records are deleted. It does no I/O,
// and is the same for a log on disk and for objects in the bucket.
package retention

import (
	"iter"

	"github.com/tarnlog/tarn/storage/batch"
)

// Unit is records that age together: a segment of a log, or an extent of an object.
type Unit struct {
	End        batch.Offset
	LatestMs   int64 // The time from which it ages.
	BytesAfter int64 // The size of all that follows it in the partition.
	// Divisible says that a hold which ends inside the unit lets the offsets before that point go.
	Divisible bool
}

// Limits are retention.ms and retention.bytes. A negative one is no limit.
type Limits struct{ Ms, Bytes int64 }

// Unlimited keeps every record.
var Unlimited = Limits{Ms: -1, Bytes: -1}

// Exceeded reports whether a unit is past either limit.
func (l Limits) Exceeded(u Unit, nowMs int64) bool { return l.tooMuch(u) || l.tooOld(u, nowMs) }

func (l Limits) tooMuch(u Unit) bool { return l.Bytes >= 0 && u.BytesAfter >= l.Bytes }

func (l Limits) tooOld(u Unit, nowMs int64) bool { return l.Ms >= 0 && nowMs-u.LatestMs > l.Ms }

// Hold keeps the offsets at or after From, unless they are past its caps too.
type Hold struct {
	From batch.Offset
	Caps Limits
	// ServedTo is the end of the offsets that have been held for as long as the hold allows. The cap on age
	// lets only those go, since a record's timestamp may be far older than its stay in the partition. The
	// cap on size needs no such wait.
	ServedTo batch.Offset
	// Yield lets one more unit go.
	Yield bool
}

// keepsFrom returns the offset from which the hold, which may be nil, keeps a unit's records.
func (h *Hold) keepsFrom(u Unit, nowMs int64) batch.Offset {
	switch {
	case h == nil || h.Caps.tooMuch(u):
		return u.End
	case h.Caps.tooOld(u, nowMs):
		return max(h.From, h.ServedTo)
	}
	return h.From
}

// Floor returns the offset below which a partition's records are deleted, or 0 if none is. The units come
// oldest first, and none goes before those that precede it. The hold may be nil.
func Floor(units iter.Seq[Unit], limits Limits, hold *Hold, nowMs int64) (floor batch.Offset) {
	yield := hold != nil && hold.Yield
	for u := range units {
		if !limits.Exceeded(u, nowMs) {
			break
		}
		switch kept := hold.keepsFrom(u, nowMs); {
		case kept >= u.End:
		case yield:
			yield = false
		case u.Divisible:
			return max(floor, kept)
		default:
			return floor
		}
		floor = u.End
	}
	return floor
}
