package tables

import (
	"hash/crc32"
	"time"
)

// A node's tables commit in shifts of about tablesPerShift, spread evenly over their interval. If
// hundreds were due at once, the last would wait seconds for its turn. Those of one shift share
// the write that secures their offsets, so a few tables have a single shift.
const tablesPerShift, maxShifts = 20, 10

// appendIsDue reports whether a table's shift has come since its last append began. That is never
// more than an interval later, even if the node's number of tables changes.
func appendIsDue(table string, tables int, every time.Duration, began, now time.Time) bool {
	shifts := min(1+(tables-1)/tablesPerShift, maxShifts)
	shift := crc32.ChecksumIEEE([]byte(table)) % uint32(shifts)
	offset := every / time.Duration(shifts) * time.Duration(shift)
	return !now.Add(-offset).Truncate(every).Equal(began.Add(-offset).Truncate(every))
}
