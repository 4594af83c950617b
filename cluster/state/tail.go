package state

import (
	"io"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

const (
	maxTailBytes = 32 << 20
	// entryOverheadBytes is about what keeping a record costs besides its payload.
	entryOverheadBytes = 64
)

// Entry is an applied record, be it taken or rejected.
type Entry struct {
	_       struct{} `cbor:",toarray"`
	Index   uint64
	Payload []byte
}

// tail holds every record applied after an index.
type tail struct {
	after   uint64
	entries []Entry
	bytes   int
}

// Export is Snapshot for a copy that leaves the cluster: it omits mirrors' credentials, and the broker configs
// that secret picks. It also returns the index of the last record, and keeps those that follow for Tail.
func (s *State) Export(secret func(key string) bool) (index uint64, write func(io.Writer) error) {
	s.applying.Lock()
	defer s.applying.Unlock()
	image := *s.Image()
	configs := map[metadata.NodeID]map[string]string{}
	for broker, all := range image.Configs {
		kept := maps.Clone(all)
		if maps.DeleteFunc(kept, func(key, _ string) bool { return secret(key) }); len(kept) > 0 {
			configs[broker] = kept
		}
	}
	image.Mirrors = image.MirrorsWithoutSecrets()
	image.Configs, s.tail = configs, &tail{after: s.applied}
	return s.applied, s.captureAs(&image)
}

// Tail returns the records applied after an index, and forgets those up to it. If some were not
// kept it reports false, and the caller must Export again.
func (s *State) Tail(after uint64) ([]Entry, bool) {
	s.applying.Lock()
	defer s.applying.Unlock()
	t := s.tail
	if t == nil || after < t.after {
		return nil, false
	}
	for t.after = after; len(t.entries) > 0 && t.entries[0].Index <= after; t.entries = t.entries[1:] {
		t.bytes -= len(t.entries[0].Payload) + entryOverheadBytes
	}
	entries := slices.Clip(t.entries)
	t.entries = slices.Clone(entries) // Lets go of those that were forgotten.
	return entries, true
}

// DropTail stops keeping records until the next Export.
func (s *State) DropTail() {
	s.applying.Lock()
	defer s.applying.Unlock()
	s.tail = nil
}

// remember adds a record to the tail. One that may hold secrets ends it.
func (s *State) remember(index uint64, payload []byte, record Record) {
	if s.tail == nil {
		return
	}
	s.tail.entries = append(s.tail.entries, Entry{Index: index, Payload: payload})
	s.tail.bytes += len(payload) + entryOverheadBytes
	if mayHoldSecrets(record) || s.tail.bytes > maxTailBytes {
		s.tail = nil
	}
}

// mayHoldSecrets takes nil for a record that could not be decoded.
func mayHoldSecrets(record Record) bool {
	switch record.(type) {
	case nil, *metadata.SetBrokerConfigs, *metadata.StartMirror:
		return true
	}
	return false
}
