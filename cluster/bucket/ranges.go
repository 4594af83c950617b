package bucket

import (
	"cmp"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
)

// One GET is cut in two where that saves a gap of at least firstCutBytes, if it would otherwise fetch over twice what is
// wanted. Further cuts must each save more, and are made only until the GETs fetch eight times what is wanted.
const (
	firstCutBytes, firstCutShare = 16 << 10, 2
	laterCutBytes, laterCutShare = 256 << 10, 8
)

func rangeOf(e sequencer.Extent) object.Range {
	return object.Range{Offset: int64(e.Position), Length: int64(e.Length)}
}

// hull returns the shortest range that covers two others.
func hull(a, b object.Range) object.Range {
	offset := min(a.Offset, b.Offset)
	return object.Range{Offset: offset, Length: max(a.End(), b.End()) - offset}
}

func totalLength(ranges []object.Range) (total int64) {
	for _, each := range ranges {
		total += each.Length
	}
	return total
}

// merged sorts ranges, in place, and joins those that overlap.
func merged(ranges []object.Range) []object.Range {
	slices.SortFunc(ranges, func(a, b object.Range) int { return cmp.Compare(a.Offset, b.Offset) })
	apart := ranges[:0]
	for _, next := range ranges {
		if last := len(apart) - 1; last >= 0 && next.Offset < apart[last].End() {
			apart[last] = hull(apart[last], next)
		} else {
			apart = append(apart, next)
		}
	}
	return apart
}

// joined is merged, and also joins ranges that touch, up to maxBytes. A partition's batches in a WAL object are opened
// together, so no GET should end between them.
func joined(ranges []object.Range, maxBytes int64) []object.Range {
	apart := merged(ranges)
	together := apart[:0]
	for _, next := range apart {
		last := len(together) - 1
		if last >= 0 && next.Offset == together[last].End() && together[last].Length+next.Length <= maxBytes {
			together[last] = hull(together[last], next)
		} else {
			together = append(together, next)
		}
	}
	return together
}

// aligned stretches ranges, in place, to multiples of a unit within an object of some size.
func aligned(ranges []object.Range, unit, size int64) []object.Range {
	if unit <= 0 {
		return ranges
	}
	for i, each := range ranges {
		from, to := each.Offset/unit*unit, min((each.End()+unit-1)/unit*unit, size)
		ranges[i] = hull(each, object.Range{Offset: from, Length: to - from})
	}
	return merged(ranges)
}

// cover returns few GETs for ranges that are in order and do not overlap. Each range lies within one GET, and a GET
// of several is no longer than maxBytes.
func cover(wanted []object.Range, maxBytes int64) (gets []object.Range) {
	gapBefore := func(i int) int64 { return wanted[i].Offset - wanted[i-1].End() }
	var byGap []int
	for i := 1; i < len(wanted); i++ {
		if gapBefore(i) >= firstCutBytes {
			byGap = append(byGap, i)
		}
	}
	slices.SortFunc(byGap, func(i, j int) int { return cmp.Compare(gapBefore(j), gapBefore(i)) })

	cutBefore := map[int]bool{0: true}
	needed, fetched := totalLength(wanted), hull(wanted[0], wanted[len(wanted)-1]).Length
	leastGap, share := int64(firstCutBytes), int64(firstCutShare)
	for _, i := range byGap {
		if fetched <= share*needed || gapBefore(i) < leastGap {
			break
		}
		cutBefore[i] = true
		fetched -= gapBefore(i)
		leastGap, share = laterCutBytes, laterCutShare
	}

	for i, next := range wanted {
		last := len(gets) - 1
		if cutBefore[i] || hull(gets[last], next).Length > maxBytes {
			gets = append(gets, next)
		} else {
			gets[last] = hull(gets[last], next)
		}
	}
	return gets
}

// hullOf returns the range from the first to the last byte of some extents of one object.
func hullOf(extents []sequencer.Extent) object.Range {
	all := rangeOf(extents[0])
	for _, e := range extents[1:] {
		all = hull(all, rangeOf(e))
	}
	return all
}
