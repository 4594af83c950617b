package quorum

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	commitSeconds prometheus.Histogram
	failures      *prometheus.CounterVec
	leaderChanges prometheus.Counter
	snapshots     prometheus.Counter
}

// newMetrics is for a quorum whose raft has started, since the gauges read it.
func newMetrics(q *Quorum) *metrics {
	factory := promauto.With(q.config.Metrics)
	gauge := func(name, help string, read func() uint64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
	}
	gauge("tarn_raft_term", "This node's raft term.", q.raft.CurrentTerm)
	gauge("tarn_raft_commit_index", "The last log index that this node knows to be committed.", q.raft.CommitIndex)
	gauge("tarn_raft_applied_index", "The last log index that this node has applied.", q.Applied)
	gauge("tarn_raft_pending_proposals", "This node's proposals that await their outcome.", func() (pending uint64) {
		q.proposals.with(func(p *proposer) { pending = uint64(len(p.queue)) })
		return pending
	})
	factory.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "tarn_raft_leader", Help: "The id of the leader that this node is in touch with, or -1.",
	}, func() float64 {
		leader, _ := q.Leader()
		return float64(leader)
	})
	return &metrics{
		commitSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "tarn_raft_proposal_seconds", Help: "Time from proposing a record to applying it on this node.",
			Buckets: prometheus.ExponentialBuckets(0.001, 2, 14),
		}),
		failures: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "tarn_raft_proposal_failures_total", Help: "Proposals that failed, by outcome: not_stored or unknown.",
		}, []string{"outcome"}),
		leaderChanges: factory.NewCounter(prometheus.CounterOpts{
			Name: "tarn_raft_leader_changes_total", Help: "Times that this node has found a leader.",
		}),
		snapshots: factory.NewCounter(prometheus.CounterOpts{
			Name: "tarn_raft_snapshots_total", Help: "Snapshots that this node has taken.",
		}),
	}
}

func (m *metrics) proposed(took time.Duration, err error) {
	switch {
	case err == nil:
		m.commitSeconds.Observe(took.Seconds())
	case errors.Is(err, ErrUnknown):
		m.failures.WithLabelValues("unknown").Inc()
	default:
		m.failures.WithLabelValues("not_stored").Inc()
	}
}
