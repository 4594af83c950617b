// Package transactions is a broker's side of transactions, round their coordinators: it finds those for
// requests, verifies producers' writes with them, and delivers their markers.
package transactions

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/groups"
	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/backup"
)

// Transactions calls the coordinators on this broker. Its calls fail with NOT_COORDINATOR if an id's is on another.
// txn.Machine has their contracts. It is safe for concurrent use.
type Transactions struct {
	node    *local.Node
	groups  *groups.Groups
	scribe  *backup.Scribe    // Nil if diskless storage is off.
	overdue chan txn.Delivery // For DeliverOverdue.

	ended             *prometheus.CounterVec
	timedOut, retries prometheus.Counter
}

// New returns the transactions of a node. scribe is nil if it has no object store.
func New(node *local.Node, ofGroups *groups.Groups, scribe *backup.Scribe, metrics prometheus.Registerer) *Transactions {
	t := &Transactions{node: node, groups: ofGroups, scribe: scribe, overdue: make(chan txn.Delivery)}
	t.registerMetrics(promauto.With(metrics))
	return t
}

// Kind tells the supervisor how to start the coordinators.
func (t *Transactions) Kind() supervisor.CoordinatorKind {
	return supervisor.CoordinatorKind{Name: "transaction_coordinator", New: t.newCoordinator}
}

func (t *Transactions) newCoordinator(log coordinator.PartitionLog) shell.Behavior {
	logger := t.node.Log.With().Int32("transactions_partition", log.ID.Index).Logger()
	abortedMs := t.node.State.Summary().AbortedMs
	newMachine := func() *txn.Machine { return t.newMachine(log, abortedMs) }
	return coordinator.New(coordinator.Config[*txn.Machine]{
		Log: coordinator.RestoringLog[*txn.Machine]{
			PartitionLog: log, GapEnd: t.node.GapEndOf(log.ID), NewMachine: newMachine, Renew: t.endUnfinished,
		},
		Settings: t.node.Settings(), Logger: logger, NewMachine: newMachine,
		Errand: func(ctx context.Context, errand any) coordinator.Notice[*txn.Machine] {
			switch e := errand.(type) {
			case txn.Delivery:
				t.deliver(ctx, e)
				return func(m *txn.Machine, now time.Time) journal.Effects { return m.Delivered(now, e.ID) }
			case txn.TimedOut:
				t.timedOut.Inc()
				logger.Info().Str("transactional_id", e.ID).Dur("timeout", e.Timeout).Msg("aborting a transaction that has timed out")
			}
			return nil
		},
	})
}

func (t *Transactions) newMachine(log coordinator.PartitionLog, abortedMs int64) *txn.Machine {
	values := t.node.Settings()
	return txn.New(txn.Config{
		Epoch:               int32(log.Epoch),
		Partition:           log.ID.Index,
		Tracks:              t.tracks,
		AbortedMs:           abortedMs,
		InBucket:            t.inBucket,
		MaxTimeout:          settings.TransactionMaxTimeout.Of(values),
		MaxIDs:              int(settings.TarnCoordinatorMaxTransactionalIDs.Of(values)),
		IDExpiration:        func() time.Duration { return settings.TransactionalIDExpiration.Of(t.node.Settings()) },
		ExpiryCheckInterval: settings.TransactionalIDExpirationCheckInterval.Of(values),
		FirstExpiryCheck:    settings.FirstCheck(settings.TransactionalIDExpirationCheckInterval.Of(values)),
	})
}

func (t *Transactions) coordinators() supervisor.Coordinators[*txn.Machine] {
	return supervisor.Coordinators[*txn.Machine]{View: t.node.View(), Topic: metadata.TransactionsTopic}
}

// InitProducer starts a transactional producer's session, and fences the earlier ones. It fills in SpareID.
func (t *Transactions) InitProducer(ctx context.Context, request txn.InitRequest) (_ txn.Producer, err error) {
	if err := txn.CheckID(request.ID); err != nil {
		return txn.NoProducer, err
	}
	if request.SpareID, err = t.node.NewProducerID(ctx); err != nil {
		return txn.NoProducer, err
	}
	return coordinator.Ask[txn.Producer](ctx, t.coordinators().Of(request.ID), (*txn.Machine).Init, request)
}

// Add adds partitions to a transaction or verifies them, and returns an outcome for each.
// A coordinator that has been replaced must not verify: its successor may have ended the transaction,
// and in the older flow no epoch would show that.
func (t *Transactions) Add(ctx context.Context, request txn.AddRequest) []error {
	c := t.coordinators().Of(request.ID)
	if request.VerifyOnly && c.Err == nil {
		c.Err = t.node.ConfirmCoordinator(ctx, time.Now(), metadata.TransactionsTopic, request.ID, c.Log)
	}
	outcomes, err := coordinator.Ask[[]error](ctx, c, (*txn.Machine).Add, request)
	if err != nil {
		return forAll(request.Partitions, err)
	}
	return outcomes
}

// End commits or aborts. It fills in SpareID.
func (t *Transactions) End(ctx context.Context, request txn.EndRequest) (_ txn.Producer, err error) {
	if request.Bumps && request.Producer.Exhausted() {
		if request.SpareID, err = t.node.NewProducerID(ctx); err != nil {
			return txn.NoProducer, err
		}
	}
	return coordinator.Ask[txn.Producer](ctx, t.coordinators().Of(request.ID), (*txn.Machine).End, request)
}

// Describe returns a transactional id's status.
func (t *Transactions) Describe(ctx context.Context, id string) (txn.Status, error) {
	return coordinator.Look(ctx, t.coordinators().Of(id), func(m *txn.Machine) (txn.Status, error) { return m.Describe(id) })
}

// List returns the ids that this broker coordinates, or an error if some are still loading.
func (t *Transactions) List(ctx context.Context, filter txn.Filter) ([]txn.Listing, error) {
	return coordinator.List(ctx, t.coordinators().All(), func(m *txn.Machine) []txn.Listing { return m.List(time.Now(), filter) })
}

// OffsetsPartition returns where a group's offsets are written.
func (t *Transactions) OffsetsPartition(ctx context.Context, groupID string) (txn.Partition, error) {
	offsets, err := t.node.InternalTopic(ctx, metadata.OffsetsTopic)
	if err != nil {
		return txn.Partition{}, err
	}
	return txn.Partition{Topic: offsets.Name, Index: offsets.PartitionOfKey(groupID)}, nil
}

// forAll gives every partition the same outcome.
func forAll(partitions []txn.Partition, err error) []error {
	return slices.Repeat([]error{err}, len(partitions))
}

// outcomesOf reads another broker's answer. A partition that it leaves out has failed.
func outcomesOf(partitions []txn.Partition, codes map[txn.Partition]int16) []error {
	outcomes := forAll(partitions, kerr.UnknownServerError)
	for i, p := range partitions {
		if code, answered := codes[p]; answered {
			outcomes[i] = kerr.ErrorForCode(code)
		}
	}
	return outcomes
}
