package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
)

func init() {
	register(initProducerID, versions{0, 5}, whole(mayInitProducer, refuseInitProducerID))
}

// initProducerID gives an idempotent producer a new id, even one that has an id already, as Kafka does.
func initProducerID(c *call, request *kmsg.InitProducerIDRequest) kmsg.Response {
	var issued txn.Producer
	var err error
	switch {
	case (request.ProducerID == -1) != (request.ProducerEpoch == -1):
		err = kerr.InvalidRequest
	case request.TransactionalID == nil:
		issued.ID, err = c.system.NewProducerID(c.ctx)
	default:
		issued, err = c.system.Transactions.InitProducer(c.ctx, txn.InitRequest{
			ID: *request.TransactionalID, Timeout: time.Duration(request.TransactionTimeoutMillis) * time.Millisecond,
			Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
		})
	}
	if err != nil {
		return refuseInitProducerID(request, err)
	}
	return &kmsg.InitProducerIDResponse{ProducerID: issued.ID, ProducerEpoch: issued.Epoch}
}

func mayInitProducer(c *call, r *kmsg.InitProducerIDRequest) error {
	if r.TransactionalID != nil {
		return c.Authorize(acl.Write, acl.TransactionalID(*r.TransactionalID))
	}
	if c.system.Authorizer.AllowsSome(c.client, acl.Write, kmsg.ACLResourceTypeTopic) {
		return nil
	}
	return c.Authorize(acl.IdempotentWrite, acl.Cluster())
}

func refuseInitProducerID(request *kmsg.InitProducerIDRequest, err error) kmsg.Response {
	return &kmsg.InitProducerIDResponse{ErrorCode: fencedCode(err, request.Version < 4), ProducerID: -1, ProducerEpoch: -1}
}
