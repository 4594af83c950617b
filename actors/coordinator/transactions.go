package coordinator

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/journal"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/txn"
	"github.com/tarnlog/tarn/storage/batch"
)

// TransactionsConfig is what a coordinator of transactions needs from its broker.
type TransactionsConfig struct {
	Partition int32
	Epoch     batch.LeaderEpoch
	Log       Log
	Settings  func() *settings.Values // Those in force now.
	// AbortedMs and InBucket are as in txn.Config.
	AbortedMs int64
	InBucket  func([]txn.Partition) bool
	// Deliver returns once every partition has its marker, or ctx has ended.
	Deliver  func(context.Context, txn.Delivery)
	TimedOut prometheus.Counter
	Logger   zerolog.Logger
}

type transactor = host[*txn.Machine]

var _ interface{ serve(*transactor) } = request[*txn.Machine](nil) // For the linter, as in groups.go.

// NewTransactions returns one incarnation of a coordinator of transactions.
func NewTransactions(config TransactionsConfig) shell.Behavior {
	c := &transactor{
		journal: config.Log, settings: config.Settings(), log: config.Logger.With().Int32("transactions_partition", config.Partition).Logger(),
		newMachine: config.newMachine, replay: func(machine *txn.Machine, b batch.Batch) error { return eachRecord(b, machine.Apply) },
	}
	c.errand = func(errand any) {
		switch e := errand.(type) {
		case txn.Delivery:
			life := c.life
			go func() {
				config.Deliver(life, e)
				c.report(life, func() journal.Effects { return c.machine.Delivered(time.Now(), e.ID) })
			}()
		case txn.TimedOut:
			config.TimedOut.Inc()
			c.log.Info().Str("transactional_id", e.ID).Dur("timeout", e.Timeout).Msg("aborting a transaction that has timed out")
		}
	}
	return c
}

func (config TransactionsConfig) newMachine() *txn.Machine {
	values := config.Settings()
	return txn.New(txn.Config{
		Epoch:               int32(config.Epoch),
		AbortedMs:           config.AbortedMs,
		InBucket:            config.InBucket,
		MaxTimeout:          settings.TransactionMaxTimeout.Of(values),
		MaxIDs:              int(settings.TarnCoordinatorMaxTransactionalIDs.Of(values)),
		IDExpiration:        func() time.Duration { return settings.TransactionalIDExpiration.Of(config.Settings()) },
		ExpiryCheckInterval: settings.TransactionalIDExpirationCheckInterval.Of(values),
		FirstExpiryCheck:    settings.FirstCheck(settings.TransactionalIDExpirationCheckInterval.Of(values)),
	})
}

// InitProducer starts a transactional producer's session.
type InitProducer struct {
	msg.Reply[txn.Producer]
	Request txn.InitRequest
}

func (m *InitProducer) serve(c *transactor) {
	c.perform(c.machine.Init(time.Now(), ticket(c, &m.Reply), m.Request))
}

// AddPartitions makes partitions part of a transaction, or verifies that they are.
type AddPartitions struct {
	msg.Reply[[]error]
	Request txn.AddRequest
}

func (m *AddPartitions) serve(c *transactor) {
	c.perform(c.machine.Add(time.Now(), ticket(c, &m.Reply), m.Request))
}

// EndTransaction commits or aborts.
type EndTransaction struct {
	msg.Reply[txn.Producer]
	Request txn.EndRequest
}

func (m *EndTransaction) serve(c *transactor) {
	c.perform(c.machine.End(time.Now(), ticket(c, &m.Reply), m.Request))
}

// DescribeTransaction asks for a transactional id's status.
type DescribeTransaction struct {
	msg.Reply[txn.Status]
	ID string
}

func (m *DescribeTransaction) serve(c *transactor) { m.Answer(c.machine.Describe(m.ID)) }

// ListTransactions asks for the coordinator's transactional ids.
type ListTransactions struct {
	msg.Reply[[]txn.Listing]
	Filter txn.Filter
}

func (m *ListTransactions) serve(c *transactor) { m.Answer(c.machine.List(time.Now(), m.Filter), nil) }

// CountTransactions asks for the coordinator's census.
type CountTransactions struct {
	msg.Reply[txn.Census]
}

func (m *CountTransactions) serve(c *transactor) { m.Answer(c.machine.Census(time.Now()), nil) }
