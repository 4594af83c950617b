package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

func init() {
	a := register(addPartitionsToTxn, versions{0, 5}, whole(mayAddPartitions, refuseAddPartitionsToTxn))
	a.fromBroker = func(_ *peer, r kmsg.Request) bool { return r.GetVersion() >= addPartitionsForBrokersSince }
}

const addPartitionsForBrokersSince = 4

// addPartitionsToTxn serves producers up to version 3, and other brokers from version 4.
func addPartitionsToTxn(c *call, request *kmsg.AddPartitionsToTxnRequest) *kmsg.AddPartitionsToTxnResponse {
	response := kmsg.NewPtrAddPartitionsToTxnResponse()
	for _, asked := range request.Transactions {
		response.Transactions = append(response.Transactions, addPartitions(c, asked, request.Version))
	}
	if request.Version >= addPartitionsForBrokersSince {
		return response
	}
	asked := kmsg.AddPartitionsToTxnRequestTransaction{TransactionalID: request.TransactionalID, ProducerID: request.ProducerID, ProducerEpoch: request.ProducerEpoch}
	for _, topic := range request.Topics {
		asked.Topics = append(asked.Topics, kmsg.AddPartitionsToTxnRequestTransactionTopic(topic))
	}
	for _, topic := range addPartitions(c, asked, request.Version).Topics {
		older := kmsg.AddPartitionsToTxnResponseTopic{Topic: topic.Topic}
		for _, p := range topic.Partitions {
			older.Partitions = append(older.Partitions, kmsg.AddPartitionsToTxnResponseTopicPartition(p))
		}
		response.Topics = append(response.Topics, older)
	}
	return response
}

func addPartitions(c *call, asked kmsg.AddPartitionsToTxnRequestTransaction, version int16) kmsg.AddPartitionsToTxnResponseTransaction {
	add := txn.AddRequest{
		ID: asked.TransactionalID, Producer: txn.Producer{ID: asked.ProducerID, Epoch: asked.ProducerEpoch},
		VerifyOnly: asked.VerifyOnly, Bumps: version >= addPartitionsForBrokersSince,
	}
	for _, topic := range asked.Topics {
		for _, index := range topic.Partitions {
			add.Partitions = append(add.Partitions, txn.Partition{Topic: topic.Topic, Index: index})
		}
	}
	outcomes := checkAll(c, add.Partitions, version >= addPartitionsForBrokersSince)
	if outcomes == nil {
		outcomes = c.system.Transactions.Add(c.ctx, add)
	}
	answer := kmsg.AddPartitionsToTxnResponseTransaction{TransactionalID: asked.TransactionalID}
	for _, topic := range asked.Topics {
		answered := kmsg.AddPartitionsToTxnResponseTransactionTopic{Topic: topic.Topic}
		for i, index := range topic.Partitions {
			answered.Partitions = append(answered.Partitions, kmsg.AddPartitionsToTxnResponseTransactionTopicPartition{Partition: index, ErrorCode: fencedCode(outcomes[i], version < 2)})
		}
		answer.Topics, outcomes = append(answer.Topics, answered), outcomes[len(topic.Partitions):]
	}
	return answer
}

// checkAll returns nil, or the refusal for each partition: one that is forbidden or unknown fails them all.
func checkAll(c *call, partitions []txn.Partition, forBroker bool) []error {
	outcomes, unknown := make([]error, len(partitions)), false
	view := c.system.View()
	for i, p := range partitions {
		if !forBroker {
			if outcomes[i] = c.Authorize(acl.Write, acl.Topic(p.Topic)); metadata.IsInternal(p.Topic) {
				outcomes[i] = kerr.TopicAuthorizationFailed
			}
		}
		unknown = unknown || outcomes[i] == nil && !hasPartition(view, p)
	}
	if unknown {
		view = c.system.Refresh(c.ctx)
	}
	for i, p := range partitions {
		if outcomes[i] == nil && !hasPartition(view, p) {
			outcomes[i] = kerr.UnknownTopicOrPartition
		}
	}
	if cmp.Or(outcomes...) == nil {
		return nil
	}
	return each(outcomes, func(err error) error { return cmp.Or(err, error(kerr.OperationNotAttempted)) })
}

func hasPartition(view *supervisor.View, p txn.Partition) bool {
	topic := view.Topic(p.Topic)
	return topic != nil && topic.Has(p.Index)
}

func mayAddPartitions(c *call, r *kmsg.AddPartitionsToTxnRequest) error {
	if r.Version >= addPartitionsForBrokersSince {
		return c.Authorize(acl.ClusterAction, acl.Cluster())
	}
	return c.Authorize(acl.Write, acl.TransactionalID(r.TransactionalID))
}

// refuseAddPartitionsToTxn names a producer's partitions, but not a broker's transactions.
func refuseAddPartitionsToTxn(request *kmsg.AddPartitionsToTxnRequest, err error) kmsg.Response {
	return refuseThroughout(&kmsg.AddPartitionsToTxnRequest{Topics: request.Topics}, err)
}
