package check

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// log is a read of values at offsets from first. A dash is an offset without a record.
func (s *script) log(kind history.Kind, first int64, values string) *history.Op {
	op := history.Op{Kind: kind, Client: "reader", From: first, Offset: first}
	for _, value := range strings.Fields(values) {
		if value != "-" {
			op.Entries = append(op.Entries, history.Entry{Record: history.Record{Offset: op.Offset, Value: value}})
		}
		op.Offset++
	}
	return s.add(op)
}

func TestAMirrorIsHeldToItsSource(t *testing.T) {
	// The source had "a b c d e". It deleted "a" before the mirror began, "b" once that was copied, and "c" before it was.
	type doctoring struct {
		early, final string
		start        int64
		standing     history.Op
		intrusion    history.Outcome
		promotion    history.Outcome
	}
	for name, test := range map[string]struct {
		flagged string
		doctor  func(*doctoring)
	}{
		"all is well":                           {"", func(*doctoring) {}},
		"a record is replaced for a while":      {"miscopied", func(d *doctoring) { d.early = "x" }},
		"records are shifted":                   {"miscopied uncopied", func(d *doctoring) { d.final = "- d e" }},
		"the last record is not copied":         {"uncopied", func(d *doctoring) { d.final = "d" }},
		"a write takes an offset of the source": {"miscopied", func(d *doctoring) { d.final = "d own" }},
		"a deleted record stays":                {"untrimmed", func(d *doctoring) { d.start, d.final = 2, "c d e" }},
		"a partition stops":                     {"halted", func(d *doctoring) { d.standing.Value = "diverged" }},
		"a copied record is said to be missed":  {"false-gap", func(d *doctoring) { d.standing.Offset = 2 }},
		"tombstones are said to be missed":      {"false-gap", func(d *doctoring) { d.standing.Tombstone = true }},
		"a copy takes a write":                  {"unread unrefused", func(d *doctoring) { d.intrusion = history.OK }},
		"the promotion never ends":              {"unpromoted", func(d *doctoring) { d.promotion = history.Unknown }},
	} {
		d := doctoring{
			early: "b", final: "d e own", start: 3, standing: history.Op{Kind: history.Standing, Offset: 1},
			intrusion: history.Failed, promotion: history.OK,
		}
		test.doctor(&d)
		assert.Equal(t, test.flagged, verdict(t, func(s *script) {
			s.log(history.Original, 0, "a b c")
			s.add(history.Op{Kind: history.Trim, Offset: 1})
			s.add(history.Op{Kind: history.Mirror})
			s.log(history.Copy, 1, d.early)
			s.send("intruder", d.intrusion, 9).Intrudes = true
			s.add(history.Op{Kind: history.Trim, Offset: 3})
			s.add(d.standing)
			s.log(history.Original, 3, "d e").Final = true
			s.add(history.Op{Kind: history.Promote, Outcome: d.promotion})
			s.log(history.Copy, d.start, d.final).Final = true
		}), name)
	}
}
