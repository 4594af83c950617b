package quorum

import (
	"sync"

	"github.com/hashicorp/raft"
)

// At most 4 MiB of entries are kept.
const recentEntries, maxRecentBytes = 64, 64 << 10

// recent holds the last few entries that were stored. Raft reads each again at once, to send it and to
// apply it, and reads the last one for every append. Raft's own cache would not do: it has no limit on
// bytes, and would not know of the store's trimming.
type recent struct {
	mu    sync.Mutex
	slots [recentEntries]raft.Log // By index, modulo their number. No entry has index 0.
}

func (r *recent) add(entries []*raft.Log) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range entries {
		var kept raft.Log
		if len(e.Data) <= maxRecentBytes {
			kept = raft.Log{Index: e.Index, Term: e.Term, Type: e.Type, Data: e.Data}
		}
		r.slots[e.Index%recentEntries] = kept
	}
}

// get fills entry in, and reports false if it cannot.
func (r *recent) get(index uint64, entry *raft.Log) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	kept := &r.slots[index%recentEntries]
	if kept.Index != index {
		return false
	}
	*entry = *kept
	return true
}

func (r *recent) clear() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.slots[:])
}
