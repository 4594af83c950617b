package compactor

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/compaction/rewriter"
)

// Metrics outlive the compactor's incarnations.
type Metrics struct {
	jobs, read, written, deleted *prometheus.CounterVec
}

// NewMetrics registers the metrics of this node's compaction, and of the cluster's index.
func NewMetrics(registerer prometheus.Registerer, s *state.State) Metrics {
	factory := promauto.With(registerer)
	gauge := func(name, help string, value func(sequencer.Summary) int) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value(s.Summary())) })
	}
	gauge("tarn_wal_backlog_batches", "Diskless batches in the cluster that await compaction.", func(s sequencer.Summary) int { return s.WALExtents })
	gauge("tarn_compacted_ranges", "Row groups in the cluster's index.", func(s sequencer.Summary) int { return s.PackedExtents })
	gauge("tarn_ledger_objects", "WAL and compacted objects in the cluster's ledger.", func(s sequencer.Summary) int { return s.Objects })
	gauge("tarn_ledger_dead_objects", "Objects in the ledger that await deletion.", func(s sequencer.Summary) int { return s.DeadObjects })

	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	return Metrics{
		jobs:    counter("tarn_compaction_jobs_total", "Jobs run here, by kind (consolidate, merge, purge or clean) and result.", "kind", "result"),
		read:    counter("tarn_compaction_read_bytes_total", "Bytes of batches that finished jobs took in.", "kind"),
		written: counter("tarn_compaction_written_bytes_total", "Bytes of compacted objects uploaded.", "kind"),
		deleted: counter("tarn_objects_deleted_total", "Objects deleted by this node, by reason: dead or orphan.", "reason"),
	}
}

func (m Metrics) count(kind planner.Kind, report rewriter.Report, err error) {
	m.written.WithLabelValues(string(kind)).Add(float64(report.WrittenBytes))
	if err != nil {
		m.jobs.WithLabelValues(string(kind), "error").Inc()
		return
	}
	m.jobs.WithLabelValues(string(kind), "ok").Inc()
	m.read.WithLabelValues(string(kind)).Add(float64(report.ReadBytes))
}
