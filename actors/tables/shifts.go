package tables

import (
	"hash/crc32"
	"time"
)

// A node's tables commit in shifts of about tablesPerShift, spread evenly over their interval. If
// hundreds were due at once, the last would wait seconds for its turn. Those of one shift share
// the write that secures their offsets, so a few tables have a single shift.
const tablesPerShift, maxShifts = 20, 10

// shift is the interval in which some tables last began an append. They are due again when it is over,
// as the zero value always is.
type shift struct {
	start  time.Time
	length time.Duration
}

// shiftOf returns the shift of a table whose last append began then. It is over no more than an interval
// later, even if the node's number of tables changes.
func shiftOf(table string, tables int, every time.Duration, began time.Time) shift {
	shifts := min(1+(tables-1)/tablesPerShift, maxShifts)
	index := crc32.ChecksumIEEE([]byte(table)) % uint32(shifts)
	offset := every / time.Duration(shifts) * time.Duration(index)
	return shift{start: began.Add(-offset).Truncate(every).Add(offset), length: every}
}

// isOver also holds if the wall clock has been set back to before the shift.
func (s shift) isOver(now time.Time) bool { return now.Before(s.start) || now.Sub(s.start) >= s.length }
