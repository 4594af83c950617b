package planner

import "github.com/tarnlog/tarn/cluster/state/sequencer"

const (
	// MaxObjectBytes limits a compacted object, unless a single batch is larger.
	MaxObjectBytes = 64 << 20
	// RowGroupBytes is the size that row groups aim for. They come to less than about twice as much.
	RowGroupBytes = 4 << 20
	// SettledBytes is the size from which a row group is not worth merging.
	SettledBytes = 2 << 20
)

// Settled reports whether the run is large enough to be left out of later merges.
func (r Run) Settled() bool { return r.Bytes() >= SettledBytes }

// RowGroups cuts the run, between extents, into pieces of about equal size. Each becomes a row
// group, and so replaces whole extents.
func (r Run) RowGroups() (groups [][]sequencer.Extent) {
	left, from := r.Bytes(), 0
	var bytes int64
	for i, e := range r.Extents {
		bytes += int64(e.Length)
		pieces := left / RowGroupBytes
		if last := i == len(r.Extents)-1; last || (pieces > 1 && bytes+int64(r.Extents[i+1].Length)/2 > left/pieces) {
			groups = append(groups, r.Extents[from:i+1])
			left, from, bytes = left-bytes, i+1, 0
		}
	}
	return groups
}
