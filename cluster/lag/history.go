package lag

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// maxMarks leaves marks about a twentieth of their age apart, from seconds to weeks.
	maxMarks = 256
	// rateRounds is how many rounds the write rate is averaged over.
	rateRounds = 6
)

// history is what a tracker knows of a partition: its last outline, and what earlier rounds add. Each
// round's end dates an offset for nothing, so few timestamps need looking up.
type history struct {
	Outline
	bytesAfter []int64 // For each unit, the size of those after it,
	latestUpTo []int64 // and the latest timestamp of those before it.

	marks []Mark // In order, and thinned out with age.
	ends  []Mark // The end in each of the last rounds, by the clock.

	bytesPerSecond float64
	startMs        int64 // The latest timestamp of the batch at Start, if the outline has it, or 0.

	// exact has the lookups that are in use, and unsure the offsets that could do with one. Each round
	// fills new maps, so they hold only offsets at which a group stands.
	exact, lastExact   map[batch.Offset]Mark
	unsure, lastUnsure map[batch.Offset]bool
}

func (h *history) beginRound() {
	h.exact, h.lastExact = map[batch.Offset]Mark{}, h.exact
	h.unsure, h.lastUnsure = map[batch.Offset]bool{}, h.unsure
}

func (h *history) observe(nowMs int64, outline Outline) {
	lastEnd := h.End
	if outline.End < lastEnd { // Its offsets will be given out again.
		h.marks, h.ends, h.lastExact = nil, nil, nil
	}
	h.Outline = outline
	h.bytesAfter, h.latestUpTo = make([]int64, len(h.Units)), make([]int64, len(h.Units))
	for i := 1; i < len(h.Units); i++ {
		h.latestUpTo[i] = max(h.latestUpTo[i-1], h.Units[i-1].LatestMs)
		back := len(h.Units) - i
		h.bytesAfter[back-1] = h.bytesAfter[back] + h.Units[back].Bytes
	}

	h.marks = h.marks[h.markAt(h.Start-1):]
	if i := h.unitAt(lastEnd); i < len(h.Units) && h.Units[i].Base == lastEnd {
		h.note(Mark{Offset: lastEnd, Ms: h.Units[i].FirstMs})
	}
	if len(h.Units) > 0 {
		last := h.Units[len(h.Units)-1]
		h.note(Mark{Offset: last.End - 1, Ms: last.LatestMs})
	}
	h.learnStart(outline)
	h.thin(nowMs)

	h.ends = append(h.ends[max(len(h.ends)-rateRounds, 0):], Mark{Offset: h.End, Ms: nowMs})
	if since := h.ends[0]; since.Offset == h.End {
		h.bytesPerSecond = 0
	} else if i := h.unitAt(since.Offset); i < len(h.Units) && nowMs > since.Ms {
		perOffset := float64(h.Units[i].Bytes+h.bytesAfter[i]) / float64(h.Units[len(h.Units)-1].End-h.Units[i].Base)
		h.bytesPerSecond = perOffset * float64(h.End-since.Offset) * 1000 / float64(nowMs-since.Ms)
	}
}

// learnStart takes the mark that an outline may have of its start. That dates the batch there, but does
// not say whether it was aborted, so where there are transactions it does not replace a lookup.
func (h *history) learnStart(outline Outline) {
	h.startMs = 0
	for _, mark := range outline.Marks {
		if mark.Offset == outline.Start {
			h.startMs = mark.Ms
		}
		h.note(mark)
	}
	if !outline.Notes.Transactions {
		h.learn(outline.Marks)
	}
}

// learn takes the answers to lookups.
func (h *history) learn(marks []Mark) {
	for _, mark := range marks {
		h.exact[mark.Offset] = mark
		h.note(mark)
	}
}

func (h *history) note(mark Mark) {
	if at, known := slices.BinarySearchFunc(h.marks, mark, func(a, b Mark) int { return cmp.Compare(a.Offset, b.Offset) }); known {
		h.marks[at] = mark
	} else if mark.Ms >= 0 {
		h.marks = slices.Insert(h.marks, at, mark)
	}
}

// thin drops the marks whose neighbours are closest in time, for their age.
func (h *history) thin(nowMs int64) {
	for len(h.marks) > maxMarks {
		spare, least := 1, math.Inf(1)
		for i := 1; i < len(h.marks)-1; i++ {
			if gap := math.Abs(float64(h.marks[i+1].Ms-h.marks[i-1].Ms)) / float64(max(nowMs-h.marks[i].Ms, 1)); gap < least {
				spare, least = i, gap
			}
		}
		h.marks = slices.Delete(h.marks, spare, spare+1)
	}
}

// unitAt returns the place of the first unit that ends after an offset.
func (h *history) unitAt(offset batch.Offset) int {
	return sort.Search(len(h.Units), func(i int) bool { return h.Units[i].End > offset })
}

// markAt returns the place of the first mark at or after an offset.
func (h *history) markAt(offset batch.Offset) int {
	return sort.Search(len(h.marks), func(i int) bool { return h.marks[i].Offset >= offset })
}

// dating is when the record at an offset was written: for certain, or between two others.
type dating struct {
	offset                      batch.Offset
	unit                        int
	earliestMs, likelyMs, gapMs int64
	lookedUp                    bool
}

// date dates the first record from an offset on, if there is one.
func (h *history) date(offset batch.Offset) (d dating, exists bool) {
	offset = h.Notes.pastGaps(offset)
	mark, known := h.lookup(offset)
	for known && mark.SkipTo > offset {
		offset = h.Notes.pastGaps(mark.SkipTo)
		mark, known = h.lookup(offset)
	}
	if d = (dating{offset: offset, unit: h.unitAt(offset)}); offset >= h.End || d.unit == len(h.Units) {
		return d, false
	}
	unit := &h.Units[d.unit]
	if d.lookedUp = known; known {
		if d.earliestMs = mark.Ms; mark.Ms < 0 {
			d.earliestMs = unit.FirstMs
		}
		d.likelyMs = d.earliestMs
		return d, true
	}
	before, after := Mark{Offset: unit.Base, Ms: unit.FirstMs}, Mark{Offset: unit.End - 1, Ms: unit.LatestMs}
	at := h.markAt(offset)
	if at > 0 && h.marks[at-1].Offset > before.Offset {
		before = h.marks[at-1]
	}
	if at < len(h.marks) && h.marks[at].Offset < after.Offset {
		after = h.marks[at]
	}
	switch {
	case offset <= before.Offset:
		after = before
	case offset == after.Offset:
		before = after
	}
	d.earliestMs, d.gapMs = min(before.Ms, after.Ms), max(after.Ms-before.Ms, before.Ms-after.Ms)
	d.likelyMs = before.Ms + int64(float64(after.Ms-before.Ms)*float64(offset-before.Offset)/float64(max(after.Offset-before.Offset, 1)))
	return d, true
}

func (h *history) lookup(offset batch.Offset) (Mark, bool) {
	mark, known := h.exact[offset]
	if !known {
		if mark, known = h.lastExact[offset]; known {
			h.exact[offset] = mark
		}
	}
	return mark, known
}

// unread describes a dated record as if it had a timestamp. Retention goes from the oldest unit on,
// so no record goes before those that precede it.
func (h *history) unread(nowMs int64, topic *settings.Topic, d dating, timestampMs int64) Unread {
	unit := &h.Units[d.unit]
	unread := Unread{TimestampMs: d.likelyMs, AgesFromMs: unit.LatestMs, BytesAfter: h.bytesAfter[d.unit], BytesPerSecond: h.bytesPerSecond}
	if unit.Divisible {
		unread.BytesAfter += int64(float64(unit.Bytes) * float64(unit.End-max(d.offset, unit.Base)-1) / float64(unit.End-unit.Base))
	}
	switch {
	case unit.LatestMs < 0:
		unread.AgesFromMs = nowMs
	case h.inBody(d.unit): // Retention looks inside a row group, once what is left of it has a long expired head.
		headMs := unit.FirstMs
		if unit.Base < h.Start {
			headMs = cmp.Or(h.startMs, h.exact[h.Start].Ms)
		}
		unread.AgesFromMs = max(timestampMs, min(headMs+RetentionSlackMs(topic.RetentionMs), unit.LatestMs))
	case d.unit == len(h.Units)-1 && h.BodyEnd == 0: // After a body, a segment may be ended before it is full.
		unread.BytesAfter = -SegmentRoom(topic, unit.Bytes, nowMs-unit.FirstMs, h.bytesPerSecond)
	}
	unread.AgesFromMs = max(unread.AgesFromMs, h.latestUpTo[d.unit])
	return unread
}
