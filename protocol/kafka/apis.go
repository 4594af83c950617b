package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors"
)

// api is a request that the server implements.
type api struct {
	key                    kmsg.Key
	minVersion, maxVersion int16
	// handle answers a request. It is nil for Produce, which the connection's reader starts itself.
	handle func(*call, kmsg.Request) kmsg.Response
}

// apis is the dispatch table. ApiVersions is computed from it. Each row needs one of rules.
func apis() []api {
	return []api{
		{kmsg.Produce, 0, 13, nil}, // Versions 0 to 2 are refused, but librdkafka compresses only if they are listed.
		{kmsg.Fetch, 4, 18, handler(fetchRecords)},
		{kmsg.ListOffsets, 0, 11, handler(listOffsets)},
		{kmsg.Metadata, 0, 13, handler(describeMetadata)},
		{kmsg.ApiVersions, 0, 4, handler(apiVersions)},
		{kmsg.InitProducerID, 0, 5, handler(initProducerID)},
		{kmsg.OffsetForLeaderEpoch, 0, 4, handler(offsetForLeaderEpoch)},
		{kmsg.SASLHandshake, 0, 1, handler(saslHandshake)},
		{kmsg.SASLAuthenticate, 0, 2, handler(saslAuthenticate)},

		{kmsg.FindCoordinator, 0, 6, handler(findCoordinator)},
		{kmsg.JoinGroup, 0, 9, handler(joinGroup)},
		{kmsg.SyncGroup, 0, 5, handler(syncGroup)},
		{kmsg.Heartbeat, 0, 4, handler(heartbeat)},
		{kmsg.LeaveGroup, 0, 5, handler(leaveGroup)},
		{kmsg.OffsetCommit, 0, 10, handler(offsetCommit)},
		{kmsg.OffsetFetch, 0, 10, handler(offsetFetch)},
		{kmsg.OffsetDelete, 0, 0, handler(offsetDelete)},
		{kmsg.DescribeGroups, 0, 6, handler(describeGroups)},
		{kmsg.ListGroups, 0, 5, handler(listGroups)},
		{kmsg.DeleteGroups, 0, 2, handler(deleteGroups)},
		{kmsg.ConsumerGroupHeartbeat, 0, 1, handler(consumerGroupHeartbeat)},
		{kmsg.ConsumerGroupDescribe, 0, 1, handler(consumerGroupDescribe)},

		{kmsg.AddPartitionsToTxn, 0, 5, handler(addPartitionsToTxn)},
		{kmsg.AddOffsetsToTxn, 0, 4, handler(addOffsetsToTxn)},
		{kmsg.EndTxn, 0, 5, handler(endTxn)},
		{kmsg.WriteTxnMarkers, 0, 2, handler(writeTxnMarkers)},
		{kmsg.TxnOffsetCommit, 0, 5, handler(txnOffsetCommit)},
		{kmsg.DescribeProducers, 0, 0, handler(describeProducers)},
		{kmsg.DescribeTransactions, 0, 0, handler(describeTransactions)},
		{kmsg.ListTransactions, 0, 2, handler(listTransactions)},

		{kmsg.CreateTopics, 0, 7, changing(handler(createTopics))},
		{kmsg.DeleteTopics, 0, 6, changing(handler(deleteTopics))},
		{kmsg.CreatePartitions, 0, 3, changing(handler(createPartitions))},
		{kmsg.DeleteRecords, 0, 2, handler(deleteRecords)},
		{kmsg.DescribeTopicPartitions, 0, 0, handler(describeTopicPartitions)},
		{kmsg.DescribeConfigs, 0, 4, handler(describeConfigs)},
		{kmsg.AlterConfigs, 0, 2, changing(handler(alterConfigs))},
		{kmsg.IncrementalAlterConfigs, 0, 1, changing(handler(incrementalAlterConfigs))},
		{kmsg.ListConfigResources, 0, 1, handler(listConfigResources)},
		{kmsg.DescribeClientQuotas, 0, 1, handler(describeClientQuotas)},
		{kmsg.AlterClientQuotas, 0, 1, changing(handler(alterClientQuotas))},
		{kmsg.DescribeACLs, 0, 3, handler(describeACLs)},
		{kmsg.CreateACLs, 0, 3, changing(handler(createACLs))},
		{kmsg.DeleteACLs, 0, 3, changing(handler(deleteACLs))},
		{kmsg.DescribeUserSCRAMCredentials, 0, 0, handler(describeUserScramCredentials)},
		{kmsg.AlterUserSCRAMCredentials, 0, 0, changing(handler(alterUserScramCredentials))},

		{kmsg.DescribeCluster, 0, 2, handler(describeCluster)},
		{kmsg.DescribeLogDirs, 0, 5, handler(describeLogDirs)},
		{kmsg.AlterReplicaLogDirs, 0, 2, handler(alterReplicaLogDirs)},
		{kmsg.ElectLeaders, 0, 2, changing(handler(electLeaders))},
		{kmsg.AlterPartitionAssignments, 0, 1, changing(handler(alterPartitionAssignments))},
		{kmsg.ListPartitionReassignments, 0, 0, handler(listPartitionReassignments)},
		{kmsg.DescribeQuorum, 0, 2, handler(describeQuorum)},
		{kmsg.UnregisterBroker, 0, 0, changing(handler(unregisterBroker))},
		{kmsg.AddRaftVoter, 0, 1, handler(addRaftVoter)},
		{kmsg.RemoveRaftVoter, 0, 0, handler(removeRaftVoter)},
		{kmsg.UpdateFeatures, 0, 2, handler(updateFeatures)},
	}
}

// handler gives a function that takes one kind of request the type that the table needs.
func handler[Request kmsg.Request, Response kmsg.Response](handle func(*call, Request) Response) func(*call, kmsg.Request) kmsg.Response {
	return func(c *call, request kmsg.Request) kmsg.Response { return handle(c, request.(Request)) }
}

// changing marks a request that changes the metadata. Its answer waits until the other brokers have
// the change too, since the client may ask any of them next.
func changing(handle func(*call, kmsg.Request) kmsg.Response) func(*call, kmsg.Request) kmsg.Response {
	return func(c *call, request kmsg.Request) kmsg.Response {
		before := c.system.View()
		response := handle(c, request)
		spreadChangesSince(c, before)
		return response
	}
}

func spreadChangesSince(c *call, before *actors.View) {
	if c.system.View().Image != before.Image {
		c.system.Spread(c.ctx)
	}
}
