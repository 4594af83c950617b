package window

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/rs/zerolog"
)

const (
	// The log has a line for each connection once in repeatAfter, and at most linesPerMinute for them all.
	repeatAfter    = 10 * time.Minute
	linesPerMinute = 5
	// maxClientIDBytes keeps a line short, whatever a client calls itself.
	maxClientIDBytes = 200
)

// Producer is what a report says of a connection. It belongs to the connection's reader.
type Producer struct {
	Library           Library
	ClientID, Address string
	// Topic is one of those that it writes to.
	Topic string

	lastLogged time.Time
}

// Reporter tells a broker's operator of the producers that their windows limit. It is safe for concurrent use.
type Reporter struct {
	log     zerolog.Logger
	seconds *prometheus.CounterVec
}

// NewReporter registers the metric.
func NewReporter(log zerolog.Logger, registerer prometheus.Registerer) *Reporter {
	return &Reporter{
		log: log.Sample(&zerolog.BurstSampler{Burst: linesPerMinute, Period: time.Minute}),
		seconds: promauto.With(registerer).NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_producer_window_wait_seconds_total",
			Help: "Time for which diskless producers had more to send but their own windows were full, by library and by the change that would help most.",
		}, []string{"library", "change"}),
	}
}

// Report counts a wait, and logs it if a line is due.
func (r *Reporter) Report(now time.Time, p *Producer, wait Wait) {
	change, advice := p.Library.advise(wait.After)
	r.seconds.WithLabelValues(p.Library.String(), change).Add(wait.Lasted.Seconds())
	if now.Sub(p.lastLogged) < repeatAfter {
		return
	}
	line := r.log.Warn()
	if !line.Enabled() { // Other connections have had this minute's lines. This one tries again at its next wait.
		return
	}
	p.lastLogged = now
	// What the client chose goes in fields, which the log escapes, and never in the message.
	line.Str("client_id", p.ClientID[:min(len(p.ClientID), maxClientIDBytes)]).Str("client", p.Address).
		Stringer("library", p.Library).Str("topic", p.Topic).
		Int("window_requests", wait.After.Requests).Int("window_records", wait.After.Records).Int("window_bytes", wait.After.Bytes).
		Msg("a diskless producer is limited by its own window, which it sends once in each flush: " + advice)
}
