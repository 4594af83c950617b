package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/transactions"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(txnOffsetCommit, versions{0, 5}, whole(mayCommitInTxn, refuseThroughout)) }

func txnOffsetCommit(c *call, request *kmsg.TxnOffsetCommitRequest) *kmsg.TxnOffsetCommitResponse {
	commit := group.CommitRequest{
		Group: request.Group, Identity: group.Identity{MemberID: request.MemberID, InstanceID: request.InstanceID},
		Generation: request.Generation,
	}
	view, response := c.system.View(), kmsg.NewPtrTxnOffsetCommitResponse()
	var codes []*int16 // Where the outcome of each of commit.Offsets goes.
	for _, asked := range request.Topics {
		topic, unknown := consumedTopic(c, view, asked.Topic)
		partitions := make([]kmsg.TxnOffsetCommitResponseTopicPartition, len(asked.Partitions))
		response.Topics = append(response.Topics, kmsg.TxnOffsetCommitResponseTopic{Topic: asked.Topic, Partitions: partitions})
		for i, p := range asked.Partitions {
			partitions[i] = kmsg.TxnOffsetCommitResponseTopicPartition{Partition: p.Partition, ErrorCode: unknown.Code}
			if topic != nil && topic.Has(p.Partition) {
				offset := offsetToCommit(topic, kmsg.OffsetCommitRequestTopicPartition{Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata})
				commit.Offsets, codes = append(commit.Offsets, offset), append(codes, &partitions[i].ErrorCode)
			}
		}
	}
	if len(commit.Offsets) == 0 {
		return response
	}

	writer := transactions.Writer{TransactionalID: request.TransactionalID, Producer: txn.Producer{ID: request.ProducerID, Epoch: request.ProducerEpoch}, Bumps: request.Version >= 5}
	outcomes, err := c.system.Transactions.CommitOffsets(c.ctx, writer, commit)
	for i, code := range codes {
		*code = refusal.Code(outcomeAt(outcomes, i, withoutAbortable(err, request.Version < 4)))
	}
	return response
}

func mayCommitInTxn(c *call, r *kmsg.TxnOffsetCommitRequest) error {
	return cmp.Or(c.Authorize(acl.Write, acl.TransactionalID(r.TransactionalID)), c.Authorize(acl.Read, acl.Group(r.Group)))
}
