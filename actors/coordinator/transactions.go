package coordinator

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/settings"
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

// NewTransactions returns one incarnation of a coordinator of transactions.
func NewTransactions(config TransactionsConfig) shell.Behavior {
	c := &host[*txn.Machine]{
		journal: config.Log, settings: config.Settings(), log: config.Logger.With().Int32("transactions_partition", config.Partition).Logger(),
		newMachine: config.newMachine, replay: func(machine *txn.Machine, b batch.Batch) error { return eachRecord(b, machine.Apply) },
	}
	c.errand = func(errand any) {
		switch e := errand.(type) {
		case txn.Delivery:
			life := c.life
			c.self.Go(func(context.Context) func() {
				config.Deliver(life, e)
				return func() {
					if life.Err() == nil {
						c.perform(c.machine.Delivered(time.Now(), e.ID))
					}
				}
			})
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
