package delivery

import (
	"slices"
	"sort"

	"github.com/tarnlog/tarn/storage/batch"
)

// run is some consecutive offsets that stand alike. It begins where the one before it ends.
type run struct {
	end batch.Offset
	standing
}

// standing is how one offset stands.
type standing struct {
	state      State
	deliveries int16
	// Only an acquired record has these.
	holder    Holder
	expiresMs int64
}

// window is the offsets that a group has been given and has not left behind. All before start are finished, and
// none from the end of the runs on has been delivered.
type window struct {
	start batch.Offset
	runs  []run // After tidy, no two neighbours stand alike, and the first is not finished.
}

func (w *window) end() batch.Offset {
	if len(w.runs) == 0 {
		return w.start
	}
	return w.runs[len(w.runs)-1].end
}

// rangeOf returns the offsets of the run at an index.
func (w *window) rangeOf(i int) Range {
	if i == 0 {
		return Range{First: w.start, End: w.runs[0].end}
	}
	return Range{First: w.runs[i-1].end, End: w.runs[i].end}
}

// find returns the index of the first run that ends after an offset.
func (w *window) find(offset batch.Offset) int {
	return sort.Search(len(w.runs), func(i int) bool { return w.runs[i].end > offset })
}

// extendTo adds offsets that have never been delivered, unless the window already reaches end.
func (w *window) extendTo(end batch.Offset) {
	if end > w.end() {
		w.runs = append(w.runs, run{end: end})
	}
}

// rewrite changes the offsets of some ranges, which are in order and do not overlap. It passes over what lies
// outside the window. change is told to which of the ranges the offsets belong.
func (w *window) rewrite(ranges []Range, change func(index int, old standing) standing) {
	rewritten := make([]run, 0, len(w.runs)+2*len(ranges))
	at, next := w.start, 0
	for _, old := range w.runs {
		for at < old.end {
			for next < len(ranges) && ranges[next].End <= at {
				next++
			}
			piece := old
			switch {
			case next == len(ranges):
			case at < ranges[next].First:
				piece.end = min(old.end, ranges[next].First)
			default:
				piece = run{end: min(old.end, ranges[next].End), standing: change(next, old.standing)}
			}
			rewritten = append(rewritten, piece)
			at = piece.end
		}
	}
	w.runs = rewritten
}

// tidy joins neighbours that stand alike, and moves the start past what is finished.
func (w *window) tidy() {
	kept := w.runs[:0]
	for _, r := range w.runs {
		switch last := len(kept) - 1; {
		case last < 0 && r.state.final():
			w.start = r.end
		case last >= 0 && kept[last].standing == r.standing:
			kept[last].end = r.end
		default:
			kept = append(kept, r)
		}
	}
	w.runs = kept
}

// dropBefore moves the start up to an offset, whatever stands before it.
func (w *window) dropBefore(offset batch.Offset) {
	if offset > w.start {
		w.runs = slices.Delete(w.runs, 0, w.find(offset))
		w.start = offset
	}
}

// dropFrom forgets all that is known of the offsets from one on.
func (w *window) dropFrom(offset batch.Offset) {
	if offset <= w.start {
		w.start, w.runs = offset, nil
	} else if offset < w.end() {
		last := w.find(offset - 1)
		w.runs = w.runs[:last+1]
		w.runs[last].end = offset
	}
}
