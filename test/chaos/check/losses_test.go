package check

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/chaos/history"
)

const gap = eraOffsets

func (s *script) lose() { s.add(history.Op{Kind: history.Loss}) }

// sendTo is a plain producer's send to one broker.
func (s *script) sendTo(broker int32, value string, outcome history.Outcome, offset int64) {
	op := s.send(value, outcome, offset)
	op.Broker, op.Idempotent = broker, false
}

// auditEras is the final read of a partition, which has some values before its first gap and after each.
func (s *script) auditEras(eras ...string) {
	var end int64
	for era, values := range eras {
		s.read("audit-1", int64(era)*gap, values)
		end = int64(era)*gap + int64(len(entries(values)))
	}
	s.add(history.Op{Kind: history.End, Client: "audit-1", Offset: end + 1})
}

// observeEras is what read_committed shows of a partition before its gap, and after it.
func (s *script) observeEras(before, after string) *history.Op {
	op := s.observe(before)
	for _, entry := range entries(after) {
		entry.Offset += gap
		op.Entries = append(op.Entries, entry)
	}
	op.Offset, op.HighWatermark = gap+10, gap+10
	return op
}

func (s *script) settleEras(before, after string) { s.observeEras(before, after).Final = true }

func (s *script) produce(transaction, values string) { s.transact(transaction, values, history.OK) }

func TestWhatARecoveryMayDoIsNotFlagged(t *testing.T) {
	for name, write := range map[string]func(*script){
		"the last records move, and a consumer reads them twice": func(s *script) {
			s.acknowledge("a b c")
			s.read("consumer", 0, "a b c")
			s.lose()
			s.send("d", history.OK, gap+2)
			s.read("consumer", gap, "b c d")
			s.auditEras("a", "b c d")
		},
		"a record moves twice": func(s *script) {
			s.acknowledge("a b")
			s.lose()
			s.read("consumer", 0, "a")
			s.read("consumer", gap, "b")
			s.lose()
			s.auditEras("a", "", "b")
		},
		"a record moves that only other brokers wrote after": func(s *script) {
			s.acknowledge("a")
			s.sendTo(1, "b", history.OK, 1)
			s.sendTo(2, "c", history.OK, 2)
			s.lose()
			s.auditEras("", "a b c")
		},
		"a record whose outcome was unknown is restored": func(s *script) {
			s.sendTo(1, "a", history.Unknown, 0)
			s.lose()
			s.auditEras("", "a")
		},
		"a commit that was never answered is undone": func(s *script) {
			s.transact("x", "a b", history.Unknown)
			s.observe("a b")
			s.lose()
			s.settleEras("", "")
		},
		"a transaction moves in part": func(s *script) {
			s.produce("x", "a b")
			s.observe("a b")
			s.lose()
			s.settleEras("a", "b")
		},
	} {
		require.Empty(t, verdict(t, write), name)
	}
}

func TestEachPlantedAnomalyOfARecoveryIsFlagged(t *testing.T) {
	for name, test := range map[string]struct {
		flagged string
		plant   func(*script)
	}{
		"the tail is gone": {"lost", func(s *script) { s.acknowledge("a b"); s.lose(); s.auditEras("a", "") }},
		"a record is on both sides of the gap": {"duplicate", func(s *script) {
			s.acknowledge("a b")
			s.lose()
			s.auditEras("a b", "b")
		}},
		"a record moves without a gap":  {"moved skip", func(s *script) { s.acknowledge("a b"); s.lose(); s.auditEras("a - b") }},
		"a record moves without a loss": {"moved skip", func(s *script) { s.acknowledge("a b"); s.auditEras("a", "b") }},
		"a record moves that a later object told of": {"moved", func(s *script) {
			s.acknowledge("a")
			s.sendTo(1, "b", history.OK, 1)
			s.sendTo(1, "c", history.OK, 2)
			s.lose()
			s.auditEras("", "a b c")
		}},
		"the offset of a moved record is given out again": {"conflict", func(s *script) {
			s.send("c", history.Unknown, 0).Idempotent = false
			s.acknowledge("a b")
			s.lose()
			s.auditEras("a c", "b")
		}},
		"writing goes on without a gap": {"no-gap", func(s *script) {
			s.acknowledge("a")
			s.lose()
			s.send("b", history.OK, 1)
			s.auditEras("a b")
		}},
		"moved records change places": {"reordered", func(s *script) { s.acknowledge("a b"); s.lose(); s.auditEras("", "b a") }},
		"a consumer misses a moved record": {"skip", func(s *script) {
			s.acknowledge("a b c")
			s.read("consumer", 0, "a")
			s.lose()
			s.read("consumer", gap, "- c")
			s.auditEras("a", "b c")
		}},
		"a record is restored that had just been refused": {"aborted-read", func(s *script) {
			s.sendTo(1, "x", history.Failed, 0)
			s.lose()
			s.auditEras("", "x")
		}},
		"a record is restored that was refused long before": {"aborted-read", func(s *script) {
			s.sendTo(1, "x", history.Failed, 0)
			s.sendTo(1, "a", history.OK, 0)
			s.sendTo(1, "b", history.OK, 1)
			s.lose()
			s.auditEras("a b", "x")
		}},
		"a record is there that the recovered cluster refused": {"aborted-read", func(s *script) {
			s.lose()
			s.sendTo(1, "x", history.Failed, 0)
			s.auditEras("", "x")
		}},
		"half a transaction is left": {"torn", func(s *script) { s.produce("x", "a b"); s.lose(); s.settleEras("a", "") }},
		"a transaction is undone whose commit was acknowledged": {"torn", func(s *script) {
			s.produce("x", "a")
			s.lose()
			s.settleEras("", "")
		}},
		"half a tiered transaction is left": {"torn", func(s *script) {
			s.add(history.Op{Kind: history.Uploaded, Offset: 1})
			s.produce("x", "a b")
			s.lose()
			s.settleEras("a", "")
		}},
		"a tiered transaction outlives an earlier one of its producer": {"hole", func(s *script) {
			s.add(history.Op{Kind: history.Uploaded, Offset: 1})
			s.produce("x", "a")
			s.produce("y", "- b")
			s.lose()
			s.settleEras("- b", "")
		}},
		"a transaction is undone long after it was read": {"torn", func(s *script) {
			s.transact("x", "a", history.Unknown)
			s.observe("a")
			for _, offset := range []int64{1, 2} {
				s.add(history.Op{Kind: history.Stage, Client: "plain", Broker: 1, Value: string(rune('a' + offset)), Offset: offset})
			}
			s.lose()
			s.settleEras("- b c", "")
		}},
		"the recovered cluster acknowledges the commit of what it aborted": {"torn", func(s *script) {
			s.stage("x", "a")
			s.lose()
			s.decide("x", history.OK)
			s.settleEras("", "")
		}},
		"the recovered cluster shows what it aborts": {"aborted-read", func(s *script) {
			s.transact("x", "a", history.Unknown)
			s.lose()
			s.observeEras("a", "")
			s.settleEras("", "")
		}},
		"an open transaction is committed": {"aborted-read", func(s *script) {
			s.transact("x", "a", history.Failed)
			s.lose()
			s.settleEras("", "a")
		}},
		"an open transaction hangs": {"hanging", func(s *script) {
			s.transact("x", "a", history.Failed)
			s.lose()
			s.settle("").HighWatermark = gap
		}},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, test.flagged, verdict(t, test.plant)) })
	}
}
