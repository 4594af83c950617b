package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/transactions"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

func init() {
	a := register(writeTxnMarkers, versions{0, 2}, whole(mayWriteMarkers, refuseThroughout))
	a.fromBroker = func(*peer, kmsg.Request) bool { return true }
}

// writeTxnMarkers serves other brokers' coordinators, and operators who abort a hanging transaction.
func writeTxnMarkers(c *call, request *kmsg.WriteTxnMarkersRequest) *kmsg.WriteTxnMarkersResponse {
	response := kmsg.NewPtrWriteTxnMarkersResponse()
	for _, asked := range request.Markers {
		delivery := txn.Delivery{
			Marker: batch.Marker{ProducerID: asked.ProducerID, ProducerEpoch: asked.ProducerEpoch, Commit: asked.Committed, CoordinatorEpoch: asked.CoordinatorEpoch},
			Bumped: asked.TransactionVersion >= txn.BumpingVersion,
		}
		asked.UnknownTags.Each(func(tag uint32, field []byte) {
			if tag == transactions.SerialTag {
				delivery.Marker.ReadSerial(field)
			}
		})
		for _, topic := range asked.Topics {
			for _, index := range topic.Partitions {
				delivery.Partitions = append(delivery.Partitions, txn.Partition{Topic: topic.Topic, Index: index})
			}
		}
		outcomes, answer := c.system.Transactions.WriteMarker(c.ctx, delivery), kmsg.WriteTxnMarkersResponseMarker{ProducerID: asked.ProducerID}
		for _, topic := range asked.Topics {
			answered := kmsg.WriteTxnMarkersResponseMarkerTopic{Topic: topic.Topic}
			for i, index := range topic.Partitions {
				answered.Partitions = append(answered.Partitions, kmsg.WriteTxnMarkersResponseMarkerTopicPartition{Partition: index, ErrorCode: refusal.Code(outcomes[i])})
			}
			answer.Topics, outcomes = append(answer.Topics, answered), outcomes[len(topic.Partitions):]
		}
		response.Markers = append(response.Markers, answer)
	}
	return response
}

// mayWriteMarkers lets in other brokers, and operators who abort a hanging transaction. Without
// ACLs, those are the super users.
func mayWriteMarkers(c *call, _ *kmsg.WriteTxnMarkersRequest) error {
	if !c.system.Authorizer.Enabled() {
		return c.Authorize(acl.ClusterAction, acl.Cluster())
	}
	return c.authorizeUnless(acl.Alter, acl.ClusterAction, acl.Cluster())
}
