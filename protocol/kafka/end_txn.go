package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
)

func init() { register(endTxn, versions{0, 5}, whole(mayEndTxn, refuseAtTop)) }

func endTxn(c *call, request *kmsg.EndTxnRequest) *kmsg.EndTxnResponse {
	next, err := c.system.Transactions.End(c.ctx, txn.EndRequest{
		ID: request.TransactionalID, Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch},
		Commit: request.Commit, Bumps: request.Version >= 5,
	})
	if err != nil {
		next = txn.NoProducer
	}
	return &kmsg.EndTxnResponse{ErrorCode: fencedCode(err, request.Version < 2), ProducerID: next.ID, ProducerEpoch: next.Epoch}
}

func mayEndTxn(c *call, r *kmsg.EndTxnRequest) error {
	return c.Authorize(acl.Write, acl.TransactionalID(r.TransactionalID))
}
