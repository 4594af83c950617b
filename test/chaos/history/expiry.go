package history

import "time"

// Probe looks for something of the sort Value, which Key names and which was last used at Start. It is OK
// if that was still there at End, and Failed if it had gone.
const Probe Kind = "probe"

// The sorts of things that expire.
const (
	IdleRecord, IdleProducer   = "record", "producer"
	IdleOffset, IdleTransactor = "offset", "transactional id"
)

// lifetimes are Kafka's defaults.
var lifetimes = map[string]time.Duration{
	IdleRecord: 7 * 24 * time.Hour, IdleProducer: 24 * time.Hour,
	IdleOffset: 7 * 24 * time.Hour, IdleTransactor: 7 * 24 * time.Hour,
}

// Due reports whether what a Probe looked for had been idle for long enough to expire.
func (o Op) Due() bool { return o.End-o.Start >= lifetimes[o.Value] }
