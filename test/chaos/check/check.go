// Package check finds anomalies in the history of a chaos run.
//
// Every check is a pure function of the history. To add one, write it in a file of its own, list it
// in All, and plant its anomaly in a test.
package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// Anomaly is a broken promise.
type Anomaly struct {
	// Name is the same for all anomalies of a sort, such as "lost".
	Name    string
	Summary string
	// Evidence has the operations that show it, the most telling first.
	Evidence []history.Op
}

// All runs every check on the history of a finished run.
func All(h history.History) []Anomaly {
	h, found := AcrossLosses(h)
	for _, check := range []func(history.History) []Anomaly{
		Troubles, Records, Order, Positions, Commits, Ends, Progress, Backlog, States, Keys, Objects, Transactions, Tables,
		Upserts, Expiry, Fences, Unplaced, Queues, Mirrors,
	} {
		found = append(found, check(h)...)
	}
	return found
}

// Tally counts anomalies by name, as in "lost ×3".
func Tally(anomalies []Anomaly) (tally []string) {
	counts := map[string]int{}
	for _, a := range anomalies {
		counts[a.Name]++
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		tally = append(tally, fmt.Sprintf("%s ×%d", name, counts[name]))
	}
	return tally
}

type findings []Anomaly

func (f *findings) add(name string, evidence []history.Op, format string, args ...any) {
	*f = append(*f, Anomaly{Name: name, Summary: fmt.Sprintf(format, args...), Evidence: evidence})
}

func ops(evidence ...history.Op) []history.Op { return evidence }

// byPartition splits the operations that concern a partition, in order of topic and index.
func byPartition(h history.History) (split []history.History) {
	groups := map[history.Partition]history.History{}
	for _, op := range h {
		if op.Topic != "" {
			groups[op.Partition] = append(groups[op.Partition], op)
		}
	}
	return slices.SortedFunc(maps.Values(groups), func(a, b history.History) int {
		return cmp.Or(cmp.Compare(a[0].Topic, b[0].Topic), cmp.Compare(a[0].Index, b[0].Index))
	})
}

// sighting is a claim that a record lies at an offset: an acknowledgement or a read.
type sighting struct {
	history.Record
	by *history.Op
}

func compareOffset(s sighting, offset int64) int { return cmp.Compare(s.Offset, offset) }

// sightings returns each distinct claim about one partition once, in order of offset.
func sightings(h history.History) (all []sighting) {
	seen := map[history.Record]bool{}
	note := func(record history.Record, by *history.Op) {
		if !seen[record] {
			seen[record] = true
			all = append(all, sighting{record, by})
		}
	}
	for i, op := range h { // An acknowledgement is the better witness, so these come first.
		if op.Kind == history.Send && op.Outcome == history.OK {
			note(history.Record{Offset: op.Offset, Value: op.Value}, &h[i])
		}
	}
	for i, op := range h {
		for _, record := range op.Records {
			note(record, &h[i])
		}
	}
	slices.SortStableFunc(all, func(a, b sighting) int { return cmp.Compare(a.Offset, b.Offset) })
	return all
}
