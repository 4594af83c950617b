package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/txn"
)

// initProducerID gives an idempotent producer a new id, even one that has an id already, as Kafka does.
func initProducerID(c *call, request *kmsg.InitProducerIDRequest) *kmsg.InitProducerIDResponse {
	var issued txn.Producer
	var err error
	switch {
	case (request.ProducerID == -1) != (request.ProducerEpoch == -1):
		err = kerr.InvalidRequest
	case request.TransactionalID == nil:
		issued.ID, err = c.system.NewProducerID(c.ctx)
	default:
		issued, err = c.system.InitProducer(c.ctx, txn.InitRequest{
			ID: *request.TransactionalID, Timeout: time.Duration(request.TransactionTimeoutMillis) * time.Millisecond,
			Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
		})
	}
	if err != nil {
		issued = txn.NoProducer
	}
	return &kmsg.InitProducerIDResponse{ErrorCode: fencedCode(err, request.Version < 4), ProducerID: issued.ID, ProducerEpoch: issued.Epoch}
}
