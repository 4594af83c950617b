package check

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// script writes a history of one partition, in which each operation ends before the next begins.
type script struct{ h history.History }

func (s *script) add(op history.Op) *history.Op {
	op.Start = time.Duration(len(s.h)+1) * time.Second
	op.End, op.Partition = op.Start+time.Second/2, history.Partition{Topic: "t"}
	if op.Outcome == "" {
		op.Outcome = history.OK
	}
	s.h = append(s.h, op)
	return &s.h[len(s.h)-1]
}

func (s *script) send(value string, outcome history.Outcome, offset int64) *history.Op {
	return s.add(history.Op{Kind: history.Send, Client: "producer", Value: value, Sequence: int64(len(s.h)), Idempotent: true, Outcome: outcome, Offset: offset})
}

// acknowledge sends values that land at offsets from 0.
func (s *script) acknowledge(values string) {
	for i, value := range strings.Fields(values) {
		s.send(value, history.OK, int64(i))
	}
}

// read hands a client values at offsets from first. A dash is an offset that it is not handed.
func (s *script) read(client string, first int64, values string) *history.Op {
	op := history.Op{Kind: history.Read, Client: client}
	for i, value := range strings.Fields(values) {
		if value != "-" {
			op.Records = append(op.Records, history.Record{Offset: first + int64(i), Value: value})
		}
	}
	return s.add(op)
}

// audit is the final read of the whole partition from a broker.
func (s *script) audit(broker int, values string) *history.Op {
	client := fmt.Sprint("audit-", broker)
	s.read(client, 0, values)
	return s.add(history.Op{Kind: history.End, Client: client, Offset: int64(len(strings.Fields(values)))})
}

func (s *script) commit(offset int64, outcome history.Outcome) *history.Op {
	return s.add(history.Op{Kind: history.Commit, Client: "member", Group: "g", Offset: offset, Outcome: outcome})
}

func (s *script) resume(offset int64) *history.Op {
	return s.add(history.Op{Kind: history.Resume, Client: "member", Group: "g", Offset: offset})
}

func (s *script) heal(deadline time.Duration) {
	op := s.add(history.Op{Kind: history.Heal})
	op.End = op.Start + deadline
}

func (s *script) state(node string, index int64, hash string) {
	s.add(history.Op{Kind: history.State, Client: node, Offset: index, Value: hash})
}

// verdict checks a script as it comes back from the history's file.
func verdict(t *testing.T, write func(*script)) string {
	var s script
	write(&s)
	var file bytes.Buffer
	for _, op := range s.h {
		require.NoError(t, json.NewEncoder(&file).Encode(op))
	}
	h, err := history.Parse(&file)
	require.NoError(t, err)
	var names []string
	for _, a := range All(h) {
		require.NotEmpty(t, a.Evidence, a.Summary)
		names = append(names, a.Name)
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), " ")
}

func TestEachPlantedAnomalyIsFlagged(t *testing.T) {
	for name, test := range map[string]struct {
		flagged string
		plant   func(*script)
	}{
		"an acknowledged record is gone":        {"lost skip", func(s *script) { s.acknowledge("a b c"); s.audit(1, "a - c") }},
		"the acknowledged tail is gone":         {"lost stale-end", func(s *script) { s.acknowledge("a b"); s.audit(1, "a") }},
		"one replica lacks a record":            {"lost skip", func(s *script) { s.acknowledge("a b c"); s.audit(1, "a b c"); s.audit(2, "a - c") }},
		"nobody serves the partition":           {"unread", func(s *script) { s.acknowledge("a") }},
		"a record is there twice":               {"duplicate", func(s *script) { s.acknowledge("a b"); s.audit(1, "a b a") }},
		"a record is not where it was promised": {"moved skip", func(s *script) { s.acknowledge("a b"); s.audit(1, "a - b") }},
		"a record was never sent":               {"phantom", func(s *script) { s.audit(1, "x") }},
		"a refused record is there":             {"aborted-read", func(s *script) { s.send("a", history.Failed, 0); s.audit(1, "a") }},
		"a later send comes first":              {"reordered", func(s *script) { s.send("a", history.OK, 1); s.send("b", history.OK, 0); s.audit(1, "b a") }},
		"a record that was read is replaced": {"conflict lost", func(s *script) {
			s.send("a", history.Unknown, 0)
			s.read("consumer", 0, "a")
			s.send("b", history.OK, 0)
			s.audit(1, "b")
		}},
		"a consumer skips":       {"skip", func(s *script) { s.acknowledge("a b c"); s.read("consumer", 0, "a - c"); s.audit(1, "a b c") }},
		"a consumer starts late": {"skip", func(s *script) { s.acknowledge("a b"); s.read("consumer", 1, "b"); s.audit(1, "a b") }},
		"a consumer rewinds": {"rewind", func(s *script) {
			s.acknowledge("a b")
			s.read("consumer", 0, "a b")
			s.read("consumer", 1, "b")
			s.audit(1, "a b")
		}},
		"a commit is undone":                      {"lost-commit", func(s *script) { s.commit(1, history.OK); s.commit(2, history.OK); s.resume(1) }},
		"every commit is forgotten":               {"lost-commit", func(s *script) { s.commit(1, history.OK); s.resume(-1) }},
		"an answered commit replaces a later one": {"lost-commit", func(s *script) { s.commit(1, history.Unknown); s.commit(2, history.OK); s.resume(1) }},
		"an offset was never committed":           {"phantom-commit", func(s *script) { s.commit(1, history.Failed); s.resume(1) }},
		"brokers disagree on the end":             {"stale-end", func(s *script) { s.acknowledge("a"); s.audit(1, "a"); s.audit(2, "a").Offset++ }},
		"a producer never recovers": {"stalled", func(s *script) {
			s.add(history.Op{Kind: history.Expect, Of: history.Send, Client: "producer"})
			s.acknowledge("a")
			s.heal(time.Minute)
			s.send("b", history.Unknown, 0)
			s.audit(1, "a")
		}},
		"a producer recovers too late": {"stalled", func(s *script) {
			s.add(history.Op{Kind: history.Expect, Of: history.Send, Client: "producer"})
			s.heal(time.Second)
			s.acknowledge("a")
			s.audit(1, "a")
		}},
		"a consumer stops short": {"behind", func(s *script) {
			s.add(history.Op{Kind: history.Expect, Of: history.Read, Client: "consumer"})
			s.acknowledge("a b")
			s.read("consumer", 0, "a")
			s.audit(1, "a b")
		}},
		"nodes hold different metadata": {"diverged", func(s *script) { s.state("1", 7, "aa"); s.state("2", 7, "bb") }},
		"a node panics":                 {"panic", func(s *script) { s.add(history.Op{Kind: history.Trouble, Value: "panic"}) }},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, test.flagged, verdict(t, test.plant)) })
	}
}

func TestWhatIsAllowedIsNotFlagged(t *testing.T) {
	for name, write := range map[string]func(*script){
		"an unknown send lands or does not": func(s *script) {
			s.send("a", history.Unknown, 0)
			s.send("b", history.Unknown, 0)
			s.send("c", history.Failed, 0)
			s.audit(1, "b")
		},
		"sends without idempotence swap places": func(s *script) {
			s.send("a", history.Unknown, 0).Idempotent = false
			s.send("b", history.OK, 0).Idempotent = false
			s.audit(1, "b a")
		},
		"a member goes back to its group's offset": func(s *script) {
			s.acknowledge("a b c")
			s.resume(-1)
			s.read("member", 0, "a b c")
			s.commit(1, history.OK)
			s.resume(1)
			s.read("member", 1, "b c")
			s.audit(1, "a b c")
		},
		"an unanswered commit lands late":  func(s *script) { s.commit(1, history.Unknown).Stray = true; s.commit(2, history.OK); s.resume(1) },
		"a doubtful commit lands or not":   func(s *script) { s.commit(1, history.OK); s.commit(2, history.Unknown); s.resume(1); s.resume(2) },
		"a commit overlaps the question":   func(s *script) { s.commit(1, history.OK); s.commit(2, history.OK).End += time.Second; s.resume(1) },
		"nodes are at different positions": func(s *script) { s.state("1", 7, "aa"); s.state("2", 8, "bb"); s.state("3", 7, "aa") },
		"any member reads for its group": func(s *script) {
			s.add(history.Op{Kind: history.Expect, Of: history.Read, Group: "g"})
			s.acknowledge("a")
			s.heal(time.Minute)
			s.read("newcomer", 0, "a").Group = "g"
			s.audit(1, "a")
		},
	} {
		t.Run(name, func(t *testing.T) { require.Empty(t, verdict(t, write)) })
	}
}
