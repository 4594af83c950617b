// Package lag works out how far a group is behind, and how long it has until retention deletes what
// it has not read.
//
// It is arithmetic, with no I/O and no clock. Assess is the one copy of the rules: brokers feed it
// from their logs' outlines through a Tracker, and package probe from standard Kafka requests.
package lag

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
)

// TableGroupPrefix, and a table's name, make the name of the read-only group that stands for it.
const TableGroupPrefix = "__table."

// IsTableGroup reports whether a group's name is one of those kept for tables.
func IsTableGroup(group string) bool { return strings.HasPrefix(group, TableGroupPrefix) }

// Limits are retention.ms and retention.bytes. A negative one is no limit.
type Limits struct{ Ms, Bytes int64 }

// Policy says when the records that one group has not read may be deleted.
type Policy struct {
	Limits
	// Hold, if set, has limits that must be passed as well.
	Hold *Limits
	// HoldMs is how long the hold lasts once it has begun, however old the record is by its timestamp.
	HoldMs int64
	// Table says that the hold is a table's. Like a group's, it begins when retention would have deleted
	// the record.
	Table bool
}

// PolicyFor returns the policy of a topic towards a group.
func PolicyFor(topic *settings.Topic, group string) Policy {
	if !topic.Delete {
		return Policy{Limits: Limits{-1, -1}}
	}
	policy := Policy{Limits: Limits{topic.RetentionMs, topic.RetentionBytes}}
	if IsTableGroup(group) {
		policy.Hold, policy.HoldMs, policy.Table = &Limits{0, -1}, topic.Table.MaxHold.Milliseconds(), true
	} else if slices.Contains(topic.Hold.Groups, group) {
		held := topic.Held(topic.Hold.Max, topic.Hold.MaxBytes)
		policy.Hold, policy.HoldMs = &Limits{held.RetentionMs, held.RetentionBytes}, topic.Hold.Max.Milliseconds()
	}
	return policy
}

// WeighsSize reports whether a partition's size and write rate bear on the margin.
func (p Policy) WeighsSize() bool {
	return p.Bytes >= 0 || (p.Ms >= 0 && p.Hold != nil && p.Hold.Bytes >= 0)
}

// Position is where a group stands in a partition.
type Position struct {
	Committed, Start, End batch.Offset
	// Blank counts the offsets between Committed and Start that are known to have had no record.
	Blank int64
	// Gap counts the offsets between Next and End that a recovery passed over.
	Gap int64
}

// Next is the first offset that the group has not read and still can.
func (p Position) Next() batch.Offset { return max(p.Committed, p.Start) }

// Unread is the oldest record that a group has not read. Retention takes it with its neighbours: a
// whole segment of a classic log, or a whole batch of a diskless or tiered one.
type Unread struct {
	TimestampMs int64
	// AgesFromMs is the time from which retention.ms counts: the latest timestamp that goes with it.
	AgesFromMs int64
	// BytesAfter is what would be left without it and all before. It is negative while its segment
	// has room to fill.
	BytesAfter     int64
	BytesPerSecond float64
	// HeldSinceMs is when a hold began to keep it, or 0.
	HeldSinceMs int64
}

// Figures say how a group is doing.
type Figures struct {
	Lag, Lost  int64 // In offsets.
	LagSeconds float64
	// MarginSeconds is +Inf when nothing is at risk.
	MarginSeconds float64
}

// Assess works out a group's figures. Unread is nil if no record is left to read, which a lag made
// of transaction markers alone allows.
func Assess(nowMs int64, policy Policy, at Position, unread *Unread) Figures {
	f := Figures{Lag: int64(max(at.End-at.Next(), 0)) - at.Gap, MarginSeconds: math.Inf(1)}
	f.Lost = int64(max(at.Start-at.Committed, 0)) - at.Blank
	if f.Lag == 0 || unread == nil {
		return f
	}
	if unread.TimestampMs >= 0 {
		f.LagSeconds = float64(max(nowMs-unread.TimestampMs, 0)) / 1000
	}
	f.MarginSeconds = policy.margin(nowMs, unread, 0)
	if policy.Hold == nil {
		return f
	}
	holdBegins := f.MarginSeconds
	if unread.HeldSinceMs != 0 {
		holdBegins = float64(unread.HeldSinceMs-nowMs) / 1000
	}
	holdEnds := holdBegins + float64(policy.HoldMs)/1000
	f.MarginSeconds = max(f.MarginSeconds, policy.Hold.margin(nowMs, unread, holdEnds))
	return f
}

// margin returns the seconds until a limit is passed, that on age no sooner than ageWait. It counts in
// floats, as the limits may be as large as an int64.
func (l Limits) margin(nowMs int64, unread *Unread, ageWait float64) float64 {
	seconds := math.Inf(1)
	if l.Ms >= 0 {
		seconds = max((float64(unread.AgesFromMs)-float64(nowMs)+float64(l.Ms))/1000, ageWait)
	}
	switch {
	case l.Bytes < 0:
	case max(unread.BytesAfter, 0) >= l.Bytes:
		return 0
	case unread.BytesPerSecond > 0:
		seconds = min(seconds, (float64(l.Bytes)-float64(unread.BytesAfter))/unread.BytesPerSecond)
	}
	return max(seconds, 0)
}

// SegmentRoom returns how much more a classic log's last segment will take, given its size and age,
// before segment.bytes or segment.ms ends it.
func SegmentRoom(topic *settings.Topic, bytes, ageMs int64, bytesPerSecond float64) int64 {
	byTime := bytesPerSecond * (float64(topic.SegmentMs) - float64(topic.SegmentJitterMs) - float64(ageMs)) / 1000
	return int64(max(min(float64(topic.SegmentBytes-bytes), byTime), 0))
}

// SlackDivisor says by what part of a limit a diskless row group may be over it before retention looks
// inside, which costs a GET.
const SlackDivisor = 100

// RetentionSlackMs is how long the first batch of a diskless row group stays after it has expired,
// unless the last expires sooner.
func RetentionSlackMs(retentionMs int64) int64 {
	return min(retentionMs/SlackDivisor, time.Hour.Milliseconds())
}

// Add joins the figures of another partition: counts add up, and times take the worse.
func (f *Figures) Add(other Figures) {
	f.Lag, f.Lost = f.Lag+other.Lag, f.Lost+other.Lost
	f.LagSeconds, f.MarginSeconds = max(f.LagSeconds, other.LagSeconds), min(f.MarginSeconds, other.MarginSeconds)
}
