package check

import (
	"time"

	"github.com/tarnlog/tarn/test/chaos/history"
)

// Expiry checks that what is left idle stays for its lifetime, and then goes.
func Expiry(h history.History) []Anomaly {
	var f findings
	for _, probe := range h.Of(history.Probe) {
		idle := (probe.End - probe.Start).Round(time.Minute)
		switch present := probe.Outcome == history.OK; {
		case present && probe.Due():
			f.add("unexpired", ops(probe), "the %s %s was still there after %v", probe.Value, probe.Key, idle)
		case !present && !probe.Due():
			f.add("expired-early", ops(probe), "the %s %s had gone after only %v", probe.Value, probe.Key, idle)
		}
	}
	return f
}
