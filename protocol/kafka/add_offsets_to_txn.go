package kafka

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
)

func init() { register(addOffsetsToTxn, versions{0, 4}, whole(mayAddOffsets, refuseAtTop)) }

func addOffsetsToTxn(c *call, request *kmsg.AddOffsetsToTxnRequest) *kmsg.AddOffsetsToTxnResponse {
	ctx, cancel := context.WithTimeout(c.ctx, autoCreateTimeout)
	defer cancel()
	partition, err := c.system.Transactions.OffsetsPartition(ctx, request.Group)
	if err == nil {
		err = c.system.Transactions.Add(c.ctx, txn.AddRequest{
			ID: request.TransactionalID, Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, Partitions: []txn.Partition{partition},
		})[0]
	}
	return &kmsg.AddOffsetsToTxnResponse{ErrorCode: fencedCode(err, request.Version < 2)}
}

func mayAddOffsets(c *call, r *kmsg.AddOffsetsToTxnRequest) error {
	return cmp.Or(c.Authorize(acl.Write, acl.TransactionalID(r.TransactionalID)), c.Authorize(acl.Read, acl.Group(r.Group)))
}
