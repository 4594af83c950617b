package tables

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Metrics reports on the tables that this node writes. Their totals are those in their cursors,
// so they survive restarts and lost replies. It outlives the actor's incarnations, which only write to it.
type Metrics struct {
	errors       *prometheus.CounterVec
	merged, lost prometheus.Counter
	series       []tableSeries

	mu     sync.Mutex
	tables map[metadata.TopicID]status
}

type tableSeries struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(status) float64
}

// NewMetrics registers the tables' metrics.
func NewMetrics(registerer prometheus.Registerer) *Metrics {
	factory := promauto.With(registerer)
	series := func(name, help string, kind prometheus.ValueType, value func(status) float64) tableSeries {
		return tableSeries{prometheus.NewDesc(name, help, []string{"table", "topic_id"}, nil), kind, value}
	}
	m := &Metrics{
		errors: factory.NewCounterVec(prometheus.CounterOpts{Name: "tarn_table_errors_total", Help: "Failed attempts at tables, by step: append, merge or tidy."}, []string{"step"}),
		merged: factory.NewCounter(prometheus.CounterOpts{Name: "tarn_table_merged_files_total", Help: "Small data files that this node has merged."}),
		lost: factory.NewCounter(prometheus.CounterOpts{
			Name: "tarn_table_lost_offsets_total", Help: "Offsets that this node found deleted before their table had read them, those of deleted topics included.",
		}),
		tables: map[metadata.TopicID]status{},
		series: []tableSeries{
			series("tarn_table_lag_seconds", "Time since the table last held the whole topic.", prometheus.GaugeValue,
				func(s status) float64 { return time.Since(s.current).Seconds() }),
			series("tarn_table_hold_remaining_seconds", "What is left of the hold on the oldest records that the table lacks.", prometheus.GaugeValue,
				func(s status) float64 { return s.hold.remaining().Seconds() }),
			series("tarn_table_stopped", "1 if the table cannot be written to until someone acts.", prometheus.GaugeValue,
				func(s status) float64 { return map[bool]float64{true: 1}[s.stopped] }),
			series("tarn_table_rows_total", "Rows that the table has taken from the topic.", prometheus.CounterValue,
				func(s status) float64 { return float64(s.cursor.Rows) }),
			series("tarn_table_dead_letters_total", "Records of the topic that became dead letters.", prometheus.CounterValue,
				func(s status) float64 { return float64(s.cursor.DeadLetters) }),
			series("tarn_table_waiting_dead_letters", "Rows of the dead-letter table: those not yet retried with success, or deleted.", prometheus.GaugeValue,
				func(s status) float64 { return float64(s.letters) }),
			series("tarn_table_rest_values_total", "Values of the topic that went to _rest, as no column holds them.", prometheus.CounterValue,
				func(s status) float64 { return float64(s.cursor.RestValues) }),
		},
	}
	for _, step := range []string{"append", "merge", "tidy"} {
		m.errors.WithLabelValues(step)
	}
	registerer.MustRegister(m)
	return m
}

func (m *Metrics) show(id metadata.TopicID, s status) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tables[id] = s
}

func (m *Metrics) forget(id metadata.TopicID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tables, id)
}

func (m *Metrics) forgetAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.tables)
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(descs chan<- *prometheus.Desc) {
	for _, series := range m.series {
		descs <- series.desc
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(metrics chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, state := range m.tables {
		for _, series := range m.series {
			metrics <- prometheus.MustNewConstMetric(series.desc, series.kind, series.value(state), state.name, id.String())
		}
	}
}
