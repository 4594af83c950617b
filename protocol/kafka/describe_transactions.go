package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() { register(describeTransactions, versions{0, 0}, perResource) }

func describeTransactions(c *call, request *kmsg.DescribeTransactionsRequest) *kmsg.DescribeTransactionsResponse {
	response := kmsg.NewPtrDescribeTransactionsResponse()
	for _, id := range distinct(request.TransactionalIDs) {
		var status txn.Status
		err := c.Authorize(acl.Describe, acl.TransactionalID(id))
		if err == nil {
			status, err = c.system.Transactions.Describe(c.ctx, id)
		}
		described := kmsg.DescribeTransactionsResponseTransactionState{TransactionalID: id, ErrorCode: refusal.Code(err)}
		if err == nil {
			described.State, described.ProducerID, described.ProducerEpoch = status.State.String(), status.Producer.ID, status.Producer.Epoch
			described.TimeoutMillis, described.StartTimestamp = int32(status.Timeout.Milliseconds()), status.StartMs
		}
		for topic, indexes := range txn.ByTopic(status.Partitions) {
			if !c.May(acl.Describe, acl.Topic(topic)) {
				continue
			}
			described.Topics = append(described.Topics, kmsg.DescribeTransactionsResponseTransactionStateTopic{Topic: topic, Partitions: indexes})
		}
		response.TransactionStates = append(response.TransactionStates, described)
	}
	return response
}
