package kafka

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type serverMetrics struct {
	connections                   prometheus.Gauge
	shed, failedLogins, errors    *prometheus.CounterVec
	seconds                       *prometheus.HistogramVec
	produced, fetched, replicated prometheus.Counter
	overtaken                     prometheus.Counter
}

func newServerMetrics(registerer prometheus.Registerer) serverMetrics {
	factory := promauto.With(registerer)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return serverMetrics{
		connections: factory.NewGauge(prometheus.GaugeOpts{Name: "tarn_connections", Help: "Open Kafka connections."}),
		shed: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_connections_shed_total", Help: "Kafka connections closed by a limit, by reason: max_connections, max_connections_per_ip, stalled_request or unread_replies.",
		}, []string{"reason"}),
		failedLogins: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_authentication_failures_total", Help: "Failed TLS handshakes and SASL logins of Kafka connections.",
		}, []string{"listener"}),
		errors: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_request_errors_total", Help: "Partitions of Produce and Fetch requests that were answered with an error, by its name in Kafka.",
		}, []string{"request", "error"}),
		seconds: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tarn_request_seconds", Help: "Time from reading a Kafka request to having its reply.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 9),
		}, []string{"request"}),
		produced:   counter("tarn_produced_bytes_total", "Bytes of batches acknowledged to producers."),
		fetched:    counter("tarn_fetched_bytes_total", "Bytes of batches sent to consumers."),
		replicated: counter("tarn_replicated_bytes_total", "Bytes of batches sent to followers."),
		overtaken:  counter("tarn_overtaken_fetches_total", "Times that a consumer asked a partition for an offset before its start."),
	}
}

// countError counts one partition's error code, which is not 0.
func (m serverMetrics) countError(request kmsg.Key, code int16) {
	m.errors.WithLabelValues(request.Name(), kerr.TypedErrorForCode(code).Message).Inc()
}

// route is a row of the dispatch table with its metric, which appears when first used.
type route struct {
	key                    kmsg.Key
	minVersion, maxVersion int16
	layouts                []func() layout // By version.
	seconds                func() prometheus.Observer
}

func (m serverMetrics) routes() map[kmsg.Key]*route {
	routes := map[kmsg.Key]*route{}
	for i, a := range apis {
		if key := kmsg.Key(i); a != nil {
			routes[key] = &route{
				key: key, minVersion: a.min, maxVersion: a.max, layouts: layoutsOf(key, a.max),
				seconds: sync.OnceValue(func() prometheus.Observer { return m.seconds.WithLabelValues(key.Name()) }),
			}
		}
	}
	return routes
}
