package current

import "math"

// Reach is how far a batch has read one partition.
type Reach struct {
	// End is the offset after the last record that it took.
	End int64
	// Exhausted says that the partition has no more for now.
	Exhausted bool
	// Overdue is the offset below which records have waited long enough for those that were written with them.
	Overdue int64
}

// Settle keeps the two halves of a changed primary key in one commit. They may lie in two partitions, and the new row needs
// values from the old. It lowers the ends, which are by partition, to leave out each half whose other may yet come, and
// reports whether it did.
func Settle(changes []Change, reaches []Reach) (lowered bool) {
	halves := map[uint64][]*Change{}
	for i, c := range changes {
		if c.Move != 0 {
			halves[c.Move] = append(halves[c.Move], &changes[i])
		}
	}
	if len(halves) == 0 {
		return false
	}
	unread, unwritten := horizons(changes, reaches)
	isAlone := func(half *Change) bool {
		overdue := half.Offset < reaches[half.Partition].Overdue
		return half.Version < unread && (half.Version < unwritten || overdue)
	}
	// Leaving one half out leaves out all that follows it, and so may part another pair.
	for again := true; again; {
		again = false
		for i := range changes {
			half := &changes[i]
			if half.Move == 0 || half.Offset >= reaches[half.Partition].End {
				continue
			}
			read, taken := findOther(half, halves[half.Move], reaches)
			if !taken && (read || !isAlone(half)) {
				reaches[half.Partition].End = half.Offset
				again, lowered = true, true
			}
		}
	}
	return lowered
}

// horizons returns the versions below which no change can still come from a partition that has more to read, and from one
// that has not.
func horizons(changes []Change, reaches []Reach) (unread, unwritten int64) {
	latest := make([]int64, len(reaches))
	for p := range latest {
		latest[p] = math.MinInt64
	}
	for _, c := range changes {
		latest[c.Partition] = max(latest[c.Partition], c.Version)
	}
	unread, unwritten = math.MaxInt64, math.MaxInt64
	for p, reach := range reaches {
		if reach.Exhausted {
			unwritten = min(unwritten, latest[p])
		} else {
			unread = min(unread, latest[p])
		}
	}
	return unread, unwritten
}

// findOther reports whether the batch has read the other half of a move, and whether it still takes it.
func findOther(half *Change, halves []*Change, reaches []Reach) (read, taken bool) {
	for _, other := range halves {
		if other.Op != half.Op {
			read = true
			taken = taken || other.Offset < reaches[other.Partition].End
		}
	}
	return read, taken
}
