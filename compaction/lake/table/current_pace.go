package table

import (
	"math"
	"time"

	"github.com/tarnlog/tarn/storage/batch"
)

// movePatience is how long one half of a changed primary key waits for the other. It is the time for which Kafka's
// producers try to deliver a record by default.
const movePatience = 2 * time.Minute

// pace is what one commit of a table of current state tells the next about how to read. A writer that has lost it only
// waits longer, and remembers deletions for longer.
type pace struct {
	reached map[int32]lastRead // By partition.
	// even says that half of a changed key is waiting for the other, so every partition should get a turn.
	even bool

	// A record's age says nothing of how long its other half has had to get here, since the uploads may have been held up.
	// So the wait is counted from when the writer saw the partitions reach awaitedEnds, and begins again after a failure.
	awaitedSince time.Time
	awaitedEnds  []Span
	// overdue has the ends of the last wait that ran out.
	overdue []Span
}

// lastRead is the last record that was read of a partition.
type lastRead struct {
	offset      batch.Offset
	timestampMs int64
}

// reachedMs returns how far a partition has been read in time. That is unknown if its cursor has gone back, as when
// the table is built again.
func (p *pace) reachedMs(partition int32, cursor batch.Offset) int64 {
	if last, known := p.reached[partition]; known && last.offset <= cursor {
		return last.timestampMs
	}
	return math.MinInt64
}

func (p *pace) noteRead(partition int32, last lastRead) {
	if p.reached == nil {
		p.reached = map[int32]lastRead{}
	}
	last.timestampMs = min(last.timestampMs, time.Now().UnixMilli()) // Or its partition would always come last.
	p.reached[partition] = last
}

// overdueBefore returns the offset below which a partition's records have waited long enough.
func (p *pace) overdueBefore(partition int) batch.Offset {
	if p.awaitedEnds != nil && time.Since(p.awaitedSince) >= movePatience {
		p.overdue, p.awaitedEnds = p.awaitedEnds, nil
	}
	if partition < len(p.overdue) {
		return p.overdue[partition].End
	}
	return 0
}

// noteWaiting begins a wait, unless one is under way or no record waits.
func (p *pace) noteWaiting(waits bool, partitions []Span) {
	if !waits {
		p.awaitedEnds = nil
	} else if p.awaitedEnds == nil {
		p.awaitedSince, p.awaitedEnds = time.Now(), partitions
	}
}

func (p *pace) noteFailure() { p.awaitedEnds, p.overdue = nil, nil }
