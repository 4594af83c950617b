package transactions

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
)

// censusTimeout is how long a scrape waits for the coordinators, so that none waits for a load.
const censusTimeout = 250 * time.Millisecond

func (t *Transactions) registerMetrics(factory promauto.Factory) {
	t.ended = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "tarn_transactions_total", Help: "Transactions whose markers this broker has delivered, by outcome: committed or aborted.",
	}, []string{"outcome"})
	t.timedOut = factory.NewCounter(prometheus.CounterOpts{
		Name: "tarn_transactions_timed_out_total", Help: "Transactions that this broker aborted because their timeout had passed.",
	})
	t.retries = factory.NewCounter(prometheus.CounterOpts{
		Name: "tarn_transaction_marker_retries_total", Help: "Markers that a partition did not take at the first attempt, once for each retry.",
	})
	gauge := func(name, help string, value func(txn.Census) float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return value(t.census()) })
	}
	gauge("tarn_transactional_ids", "Transactional ids that this broker coordinates.", func(c txn.Census) float64 { return float64(c.IDs) })
	gauge("tarn_open_transactions", "Transactions coordinated here that have begun and are not complete.", func(c txn.Census) float64 { return float64(c.Open) })
	gauge("tarn_oldest_open_transaction_seconds", "The age of the oldest of those.", func(c txn.Census) float64 { return c.Oldest.Seconds() })
}

func (t *Transactions) census() (total txn.Census) {
	ctx, cancel := context.WithTimeout(context.Background(), censusTimeout)
	defer cancel()
	count := func(m *txn.Machine) (txn.Census, error) { return m.Census(time.Now()), nil }
	for _, seen := range coordinator.LookAll(ctx, t.coordinators().All(), count) {
		total.IDs += seen.Value.IDs
		total.Open += seen.Value.Open
		total.Oldest = max(total.Oldest, seen.Value.Oldest)
	}
	return total
}
