package conn

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Stats is the metrics of the Kafka protocol. The handlers count the exported ones.
type Stats struct {
	connections                   prometheus.Gauge
	shed, failedLogins, errors    *prometheus.CounterVec
	seconds                       *prometheus.HistogramVec
	Produced, Fetched, Replicated prometheus.Counter
	Overtaken                     prometheus.Counter
}

func newStats(registerer prometheus.Registerer) Stats {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return Stats{
		connections: factory.NewGauge(prometheus.GaugeOpts{Name: "tarn_connections", Help: "Open Kafka connections."}),
		shed: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_connections_shed_total",
			Help: "Kafka connections closed by a limit, by reason: max_connections, max_connections_per_ip, connection_creation_rate, stalled_request or unread_replies.",
		}, []string{"reason"}),
		failedLogins: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_authentication_failures_total", Help: "Failed TLS handshakes and SASL logins of Kafka connections.",
		}, []string{"listener"}),
		errors: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_request_errors_total",
			Help: "Partitions of Produce, Fetch and ShareFetch requests that were answered with an error, by its name in Kafka.",
		}, []string{"request", "error"}),
		seconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tarn_request_seconds", Help: "Time from reading a Kafka request to having its reply.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}, []string{"request"}),
		Produced:   counter("tarn_produced_bytes_total", "Bytes of batches acknowledged to producers."),
		Fetched:    counter("tarn_fetched_bytes_total", "Bytes of batches sent to consumers."),
		Replicated: counter("tarn_replicated_bytes_total", "Bytes of batches sent to followers."),
		Overtaken:  counter("tarn_overtaken_fetches_total", "Times that a consumer asked a partition for an offset before its start."),
	}
}

// CountError counts one partition's error code, which is not 0.
func (m Stats) CountError(request kmsg.Key, code int16) {
	m.errors.WithLabelValues(request.Name(), kerr.TypedErrorForCode(code).Message).Inc()
}
