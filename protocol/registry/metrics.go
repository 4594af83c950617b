package registry

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/cluster/state/registry"
)

// Metrics counts requests. Nil counts nothing.
type Metrics struct{ requests *prometheus.CounterVec }

// NewMetrics registers the registry's series. size says how much it holds.
func NewMetrics(registerer prometheus.Registerer, size func() registry.Size) *Metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string, pick func(registry.Size) int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(pick(size())) })
	}
	gauge("tarn_registry_schemas", "Schemas in the built-in registry.",
		func(s registry.Size) int { return s.Schemas })
	gauge("tarn_registry_subjects", "Subjects in the built-in registry, soft-deleted ones included.",
		func(s registry.Size) int { return s.Subjects })
	gauge("tarn_registry_versions", "Versions in the built-in registry, soft-deleted ones included.",
		func(s registry.Size) int { return s.Versions })
	gauge("tarn_registry_bytes", "The size of the built-in registry's schemas and names.",
		func(s registry.Size) int { return s.Bytes })
	return &Metrics{requests: factory.NewCounterVec(prometheus.CounterOpts{
		Name: "tarn_registry_requests_total", Help: "Requests to the built-in registry, by operation and HTTP status.",
	}, []string{"operation", "status"})}
}

func (m *Metrics) count(operation string, status int) {
	if m != nil {
		m.requests.WithLabelValues(operation, strconv.Itoa(status)).Inc()
	}
}
