package actors

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/courier"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/txn"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/storage/producer"
)

// transactions is what a broker keeps for transactions, besides their coordinators.
type transactions struct {
	courier       courier.Courier
	scribe        *backup.Scribe // Nil if diskless storage is off.
	ended         *prometheus.CounterVec
	timedOut      prometheus.Counter
	markerRetries prometheus.Counter
}

func (s *System) spawnTransactor(id metadata.PartitionID, log coordinatorLog) *shell.Ref {
	config := coordinator.TransactionsConfig{
		Partition: id.Index, Epoch: log.epoch, Log: log, Settings: s.currentSettings, Logger: s.config.Log,
		AbortedMs: s.state.Summary().AbortedMs, InBucket: s.marksInBucket, Deliver: s.deliver, TimedOut: s.transactions.timedOut,
	}
	return s.stage.Spawn("transaction_coordinator", errNotCoordinator, func() shell.Behavior { return coordinator.NewTransactions(config) })
}

// The next calls go to a transactional id's coordinator, and fail with NOT_COORDINATOR if it is on
// another broker. txn.Machine has their contracts. They fill in a request's SpareID.

// InitProducer starts a transactional producer's session, and fences the earlier ones.
func (s *System) InitProducer(ctx context.Context, request txn.InitRequest) (_ txn.Producer, err error) {
	if err := txn.CheckID(request.ID); err != nil {
		return txn.NoProducer, err
	}
	if request.SpareID, err = s.NewProducerID(ctx); err != nil {
		return txn.NoProducer, err
	}
	m := &coordinator.InitProducer{Request: request}
	return askCoordinatorIn(ctx, s, metadata.TransactionsTopic, request.ID, m, &m.Reply)
}

// AddToTransaction adds partitions to a transaction or verifies them, and returns an outcome for each.
// A coordinator that has been replaced must not verify: its successor may have ended the transaction,
// and in the older flow no epoch would show that.
func (s *System) AddToTransaction(ctx context.Context, request txn.AddRequest) []error {
	c, err := s.View().coordinatorOf(metadata.TransactionsTopic, request.ID)
	if request.VerifyOnly {
		c, err = s.currentCoordinator(ctx, time.Now(), metadata.TransactionsTopic, request.ID)
	}
	if err != nil {
		return forAll(request.Partitions, err)
	}
	m := &coordinator.AddPartitions{Request: request}
	outcomes, err := askRunning(ctx, c, m, &m.Reply)
	if err != nil {
		return forAll(request.Partitions, err)
	}
	return outcomes
}

// EndTransaction commits or aborts.
func (s *System) EndTransaction(ctx context.Context, request txn.EndRequest) (_ txn.Producer, err error) {
	if request.Bumps && request.Producer.Exhausted() {
		if request.SpareID, err = s.NewProducerID(ctx); err != nil {
			return txn.NoProducer, err
		}
	}
	m := &coordinator.EndTransaction{Request: request}
	return askCoordinatorIn(ctx, s, metadata.TransactionsTopic, request.ID, m, &m.Reply)
}

// DescribeTransaction returns a transactional id's status.
func (s *System) DescribeTransaction(ctx context.Context, id string) (txn.Status, error) {
	m := &coordinator.DescribeTransaction{ID: id}
	return askCoordinatorIn(ctx, s, metadata.TransactionsTopic, id, m, &m.Reply)
}

// ListTransactions returns the ids that this broker coordinates, or an error if some are still loading.
func (s *System) ListTransactions(ctx context.Context, filter txn.Filter) ([]txn.Listing, error) {
	return listAll(ctx, s.coordinatorsIn(metadata.TransactionsTopic), func() (any, *msg.Reply[[]txn.Listing]) {
		m := &coordinator.ListTransactions{Filter: filter}
		return m, &m.Reply
	})
}

// listAll joins the answers of coordinators, but for those that have moved away.
func listAll[T any](ctx context.Context, refs []*shell.Ref, request func() (any, *msg.Reply[[]T])) (all []T, _ error) {
	for _, ref := range refs {
		m, reply := request()
		some, err := msg.Ask(ctx, ref, m, reply)
		if ctx.Err() != nil {
			return nil, kerr.CoordinatorNotAvailable
		}
		if err != nil && !errors.Is(err, kerr.NotCoordinator) {
			return nil, err
		}
		all = append(all, some...)
	}
	return all, nil
}

// Producers lists the producers that a partition remembers.
func (p *Partition) Producers(ctx context.Context) ([]producer.Description, error) {
	m := &msg.Producers{}
	return msg.Ask(ctx, p.ref, m, &m.Reply)
}

// forAll gives every item the same outcome.
func forAll[T any](items []T, err error) []error {
	outcomes := make([]error, len(items))
	for i := range outcomes {
		outcomes[i] = err
	}
	return outcomes
}

func (s *System) registerTransactionMetrics() {
	factory, t := promauto.With(s.config.Metrics), &s.transactions
	t.ended = factory.NewCounterVec(prometheus.CounterOpts{
		Name: "tarn_transactions_total", Help: "Transactions whose markers this broker has delivered, by outcome: committed or aborted.",
	}, []string{"outcome"})
	t.timedOut = factory.NewCounter(prometheus.CounterOpts{
		Name: "tarn_transactions_timed_out_total", Help: "Transactions that this broker aborted because their timeout had passed.",
	})
	t.markerRetries = factory.NewCounter(prometheus.CounterOpts{
		Name: "tarn_transaction_marker_retries_total", Help: "Markers that a partition did not take at the first attempt, once for each retry.",
	})
	gauge := func(name, help string, value func(txn.Census) float64) {
		factory.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return value(s.census()) })
	}
	gauge("tarn_transactional_ids", "Transactional ids that this broker coordinates.", func(c txn.Census) float64 { return float64(c.IDs) })
	gauge("tarn_open_transactions", "Transactions coordinated here that have begun and are not complete.", func(c txn.Census) float64 { return float64(c.Open) })
	gauge("tarn_oldest_open_transaction_seconds", "The age of the oldest of those.", func(c txn.Census) float64 { return c.Oldest.Seconds() })
}

// census leaves out the coordinators that are slow to answer, so that no scrape waits for a load.
func (s *System) census() (total txn.Census) {
	refs := s.coordinatorsIn(metadata.TransactionsTopic)
	answers, patience := make(chan txn.Census, len(refs)), time.After(250*time.Millisecond)
	for _, ref := range refs {
		m := &coordinator.CountTransactions{}
		m.To = func(c txn.Census, _ error) { answers <- c }
		ref.Send(m)
	}
	for range refs {
		select {
		case c := <-answers:
			total = txn.Census{IDs: total.IDs + c.IDs, Open: total.Open + c.Open, Oldest: max(total.Oldest, c.Oldest)}
		case <-patience:
			return total
		}
	}
	return total
}
