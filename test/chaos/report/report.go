// Package report turns the history of a chaos run into one HTML page that needs no other file.
package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/check"
	"github.com/tarnlog/tarn/test/chaos/history"
)

const (
	// One cause can show as thousands of anomalies. The history has the rest.
	maxShownPerName = 10
	neighbours      = 4
	faultMemory     = 10 * time.Second
)

//go:embed report.html
var page string

// Run is what a report is made from.
type Run struct {
	Seed      uint64
	Command   string
	History   history.History
	Anomalies []check.Anomaly
}

// Counts sums up a history.
type Counts struct{ Acknowledged, Failed, Unknown, Commits, Transactions, Changes, Faults int }

// Count counts the sends by outcome, the acknowledged commits of offsets and of transactions, the changes of mode
// that were seen to finish, and the faults injected.
func Count(h history.History) (c Counts) {
	sends := map[history.Outcome]*int{history.OK: &c.Acknowledged, history.Failed: &c.Failed, history.Unknown: &c.Unknown}
	for _, op := range h {
		switch {
		case op.Kind == history.Send, op.Kind == history.Put, op.Kind == history.Stage:
			*sends[op.Outcome]++
		case op.Kind == history.Commit && op.Outcome == history.OK:
			c.Commits++
		case op.Kind == history.Decide && op.Outcome == history.OK:
			c.Transactions++
		case op.Kind == history.Changed:
			c.Changes++
		case op.Kind == history.Fault && op.Outcome == history.OK:
			c.Faults++
		}
	}
	return c
}

// Plus adds the counts of another run.
func (c Counts) Plus(d Counts) Counts {
	return Counts{
		c.Acknowledged + d.Acknowledged, c.Failed + d.Failed, c.Unknown + d.Unknown, c.Commits + d.Commits,
		c.Transactions + d.Transactions, c.Changes + d.Changes, c.Faults + d.Faults,
	}
}

func (c Counts) String() string {
	return fmt.Sprintf("%d sends acknowledged, %d failed, %d unknown, %d offset commits, %d transactions, %d changes of mode, %d faults",
		c.Acknowledged, c.Failed, c.Unknown, c.Commits, c.Transactions, c.Changes, c.Faults)
}

type shownAnomaly struct {
	check.Anomaly
	Rows []row
}

type row struct {
	history.Op
	Evidence bool
}

// Write writes the page.
func (r Run) Write(w io.Writer) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"seconds": func(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) },
	}).Parse(page)
	if err != nil {
		return err
	}
	var shown []shownAnomaly
	perName := map[string]int{}
	for _, a := range r.Anomalies {
		if perName[a.Name]++; perName[a.Name] <= maxShownPerName {
			shown = append(shown, shownAnomaly{a, surroundings(r.History, a.Evidence)})
		}
	}
	faults := r.History.Of(history.Fault)
	slices.SortFunc(faults, func(a, b history.Op) int { return cmp.Compare(a.Start, b.Start) })
	return t.Execute(w, map[string]any{
		"Run": r, "Counts": Count(r.History), "Tally": check.Tally(r.Anomalies),
		"Shown": shown, "Faults": faults, "Timeline": draw(r.History, r.Anomalies),
	})
}

// surroundings returns the evidence, the operations on its partition just before and after, and the
// faults that led up to it.
func surroundings(h history.History, evidence []history.Op) (rows []row) {
	cited, near := map[int]bool{}, map[int]bool{} // By index in h.
	for _, e := range evidence {
		var related []int
		at := 0
		for i, op := range h {
			switch {
			case op.Kind == e.Kind && op.Client == e.Client && op.End == e.End && op.Partition == e.Partition:
				cited[i], at = true, len(related)
			case op.Kind == history.Fault && op.Start <= e.End && op.End >= e.Start-faultMemory:
				near[i] = true
			case e.Topic != "" && op.Partition == e.Partition:
				related = append(related, i)
			}
		}
		for _, i := range related[max(at-neighbours, 0):min(at+neighbours, len(related))] {
			near[i] = true
		}
	}
	for i, op := range h {
		if cited[i] || near[i] {
			rows = append(rows, row{op, cited[i]})
		}
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.Start, b.Start) })
	return rows
}
