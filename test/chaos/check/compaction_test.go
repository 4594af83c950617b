package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// entry reads "a1" as a value of the key a, and "a1!" as a tombstone for it.
func entry(value string, offset int) history.Entry {
	return history.Entry{Record: history.Record{Offset: int64(offset), Value: value}, Key: value[:1], Tombstone: strings.HasSuffix(value, "!")}
}

func (s *script) put(value string, outcome history.Outcome, offset int) *history.Op {
	e := entry(value, offset)
	return s.add(history.Op{Kind: history.Put, Key: e.Key, Value: value, Tombstone: e.Tombstone, Outcome: outcome, Offset: e.Offset})
}

// puts acknowledges values at offsets from 0, and returns the last.
func (s *script) puts(values string) (last *history.Op) {
	for i, value := range strings.Fields(values) {
		last = s.put(value, history.OK, i)
	}
	return last
}

// scan reads values at offsets from 0. A dash is an offset that is gone.
func (s *script) scan(values string) *history.Op {
	op := history.Op{Kind: history.Scan, Client: "node-1", Offset: int64(len(strings.Fields(values)))}
	for i, value := range strings.Fields(values) {
		if value != "-" {
			op.Entries = append(op.Entries, entry(value, i))
		}
	}
	return s.add(op)
}

func (s *script) final(values string) { s.scan(values).Final = true }

func (s *script) trim(offset int64, outcome history.Outcome) {
	s.add(history.Op{Kind: history.Trim, Offset: offset, Outcome: outcome})
}

func (s *script) inventory(cluster, indexed, stored string) {
	s.add(history.Op{Kind: history.Inventory, Client: cluster, Indexed: strings.Fields(indexed), Stored: strings.Fields(stored)})
}

func TestEachPlantedAnomalyOfCompactionIsFlagged(t *testing.T) {
	for name, test := range map[string]struct {
		flagged string
		plant   func(*script)
	}{
		"a key is gone":                     {"lost-key", func(s *script) { s.puts("a1 b1"); s.final("- b1") }},
		"an older value wins":               {"lost-key", func(s *script) { s.puts("a1 a2"); s.final("a1 -") }},
		"the last key is cut off":           {"lost-key", func(s *script) { s.puts("a1 b1"); s.final("a1") }},
		"a key is gone for a moment":        {"lost-key", func(s *script) { s.puts("a1 b1"); s.scan("- b1"); s.final("a1 b1") }},
		"an unknown value excuses nothing":  {"lost-key", func(s *script) { s.puts("a1"); s.put("a2", history.Unknown, 0); s.final("-") }},
		"a value that was read is gone":     {"lost-key", func(s *script) { s.put("a1", history.Unknown, 0); s.scan("a1"); s.final("-") }},
		"a trim takes too much":             {"lost-key", func(s *script) { s.puts("a1 b1"); s.trim(1, history.OK); s.final("- -") }},
		"a deleted key comes back":          {"resurrected", func(s *script) { s.puts("a1 a2!"); s.final("a1 -") }},
		"a replica undoes a copied delete":  {"resurrected", func(s *script) { s.puts("a1 a2!"); s.scan("a1 a2!"); s.final("a1 -") }},
		"a replica is late for a tombstone": {"resurrected", func(s *script) { s.puts("a1 a2!"); s.scan("a1"); s.final("a1 -") }},
		"a trimmed record comes back":       {"untrimmed", func(s *script) { s.puts("a1 b1"); s.trim(1, history.OK); s.final("a1 b1") }},
		"the cleaner closes a gap":          {"conflict lost-key moved", func(s *script) { s.puts("a1 a2"); s.final("a2 -") }},
		"a record was never put":            {"phantom", func(s *script) { s.final("a1") }},
		"a refused put is there":            {"aborted-read", func(s *script) { s.put("a1", history.Failed, 0); s.final("a1") }},
		"nobody serves the keys":            {"unread", func(s *script) { s.puts("a1"); s.scan("a1") }},
		"an indexed object is missing":      {"missing-object", func(s *script) { s.inventory("cluster", "x y", "x") }},
		"a missing object leaves the index": {"missing-object", func(s *script) { s.inventory("cluster", "x", ""); s.inventory("cluster", "", "") }},
		"an object remains":                 {"leaked-object", func(s *script) { s.inventory("cluster", "x", "x y"); s.inventory("neighbour", "z", "z") }},
		"a scan goes back": {"rewind", func(s *script) {
			s.puts("a1 b1")
			s.final("a1 b1")
			s.scan("").Entries = []history.Entry{entry("b1", 1), entry("a1", 0)}
		}},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, test.flagged, verdict(t, test.plant)) })
	}
}

func TestWhatCompactionMayDoIsNotFlagged(t *testing.T) {
	for name, write := range map[string]func(*script){
		"old values and tombstones go":     func(s *script) { s.puts("a1 b1 a2 b2!"); s.scan("- - a2 b2!"); s.final("- - a2 -") },
		"a later unknown value wins":       func(s *script) { s.puts("a1"); s.put("a2", history.Unknown, 0); s.final("- a2") },
		"an unknown tombstone has expired": func(s *script) { s.puts("a1"); s.put("a2!", history.Unknown, 0); s.final("- -") },
		"a broker is behind for a while":   func(s *script) { s.puts("a1 b1"); s.scan("a1"); s.final("a1 b1") },
		"an unanswered trim takes effect":  func(s *script) { s.puts("a1 b1"); s.trim(1, history.Unknown); s.final("- b1") },
		"an orphan is swept in the end":    func(s *script) { s.inventory("cluster", "x", "x y"); s.inventory("cluster", "x", "x") },
	} {
		t.Run(name, func(t *testing.T) { require.Empty(t, verdict(t, write)) })
	}
}
