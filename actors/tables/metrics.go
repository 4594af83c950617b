package tables

import (
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/compaction/table"
)

// tableMetrics reports on the tables that this node writes. Their totals are those in their cursors,
// so they survive restarts and lost replies.
type tableMetrics struct {
	errors       *prometheus.CounterVec
	merged, lost prometheus.Counter
	series       []tableSeries

	mu     sync.Mutex
	tables map[metadata.TopicID]tableState
}

type tableState struct {
	name    string
	cursor  table.Cursor
	letters int64 // In the dead-letter table.
	current time.Time
	hold    tableHold
	stopped bool
}

// tableHold is how long records stay for a table after they would have been removed.
type tableHold struct {
	most  time.Duration
	began time.Time // Zero while none that the table lacks would have been.
}

func (h tableHold) remaining() time.Duration {
	if h.began.IsZero() {
		return h.most
	}
	return max(h.most-max(time.Since(h.began), 0), 0)
}

type tableSeries struct {
	desc  *prometheus.Desc
	kind  prometheus.ValueType
	value func(tableState) float64
}

func newTableMetrics(registerer prometheus.Registerer) *tableMetrics {
	factory := promauto.With(registerer)
	series := func(name, help string, kind prometheus.ValueType, value func(tableState) float64) tableSeries {
		return tableSeries{prometheus.NewDesc(name, help, []string{"table", "topic_id"}, nil), kind, value}
	}
	m := &tableMetrics{
		errors: factory.NewCounterVec(prometheus.CounterOpts{Name: "tarn_table_errors_total", Help: "Failed attempts at tables, by step: append, merge or tidy."}, []string{"step"}),
		merged: factory.NewCounter(prometheus.CounterOpts{Name: "tarn_table_merged_files_total", Help: "Small data files that this node has merged."}),
		lost: factory.NewCounter(prometheus.CounterOpts{
			Name: "tarn_table_lost_offsets_total", Help: "Offsets that this node found deleted before their table had read them, those of deleted topics included.",
		}),
		tables: map[metadata.TopicID]tableState{},
		series: []tableSeries{
			series("tarn_table_lag_seconds", "Time since the table last held the whole topic.", prometheus.GaugeValue,
				func(s tableState) float64 { return time.Since(s.current).Seconds() }),
			series("tarn_table_hold_remaining_seconds", "What is left of the hold on the oldest records that the table lacks.", prometheus.GaugeValue,
				func(s tableState) float64 { return s.hold.remaining().Seconds() }),
			series("tarn_table_stopped", "1 if the table cannot be written to until someone acts.", prometheus.GaugeValue,
				func(s tableState) float64 { return map[bool]float64{true: 1}[s.stopped] }),
			series("tarn_table_rows_total", "Rows that the table has taken from the topic.", prometheus.CounterValue,
				func(s tableState) float64 { return float64(s.cursor.Rows) }),
			series("tarn_table_dead_letters_total", "Records of the topic that became dead letters.", prometheus.CounterValue,
				func(s tableState) float64 { return float64(s.cursor.DeadLetters) }),
			series("tarn_table_waiting_dead_letters", "Rows of the dead-letter table: those not yet retried with success, or deleted.", prometheus.GaugeValue,
				func(s tableState) float64 { return float64(s.letters) }),
			series("tarn_table_rest_values_total", "Values of the topic that went to _rest, as no column holds them.", prometheus.CounterValue,
				func(s tableState) float64 { return float64(s.cursor.RestValues) }),
		},
	}
	for _, step := range []string{"append", "merge", "tidy"} {
		m.errors.WithLabelValues(step)
	}
	registerer.MustRegister(m)
	return m
}

func (m *tableMetrics) note(id metadata.TopicID, progress metadata.TableProgress, outcome *table.Outcome, hold tableHold, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s, known := m.tables[id]
	if !known { // With the catalog down, totals that began at 0 would seem to jump when it is back.
		s.letters, s.cursor.RestValues = progress.DeadLetters, progress.RestValues
	}
	s.name, s.hold, s.stopped = progress.Table, hold, errors.Is(err, table.ErrStopped)
	if current := time.UnixMilli(progress.CurrentMs); current.After(s.current) {
		s.current = current
	}
	if outcome != nil {
		s.cursor = outcome.Cursor
	}
	if outcome != nil && outcome.Letters != nil {
		s.letters = outcome.Letters.Count
	}
	if m.tables[id] = s; err != nil {
		m.errors.WithLabelValues("append").Inc()
	}
}

func (m *tableMetrics) lagOf(id metadata.TopicID) (lag, maxHold time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.tables[id].current), m.tables[id].hold.most
}

func (m *tableMetrics) forget(id metadata.TopicID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tables, id)
}

func (m *tableMetrics) forgetAll() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.tables)
}

func (m *tableMetrics) Describe(descs chan<- *prometheus.Desc) {
	for _, series := range m.series {
		descs <- series.desc
	}
}

func (m *tableMetrics) Collect(metrics chan<- prometheus.Metric) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, state := range m.tables {
		for _, series := range m.series {
			metrics <- prometheus.MustNewConstMetric(series.desc, series.kind, series.value(state), state.name, id.String())
		}
	}
}
