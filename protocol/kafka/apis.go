package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/supervisor"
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
		{kmsg.Fetch, 4, 18, handler((*call).fetch)},
		{kmsg.ListOffsets, 0, 11, handler((*call).listOffsets)},
		{kmsg.Metadata, 0, 13, handler((*call).metadata)},
		{kmsg.ApiVersions, 0, 4, handler((*call).apiVersions)},
		{kmsg.InitProducerID, 0, 5, handler((*call).initProducerID)},
		{kmsg.OffsetForLeaderEpoch, 0, 4, handler((*call).offsetForLeaderEpoch)},
		{kmsg.SASLHandshake, 0, 1, handler((*call).saslHandshake)},
		{kmsg.SASLAuthenticate, 0, 2, handler((*call).saslAuthenticate)},

		{kmsg.FindCoordinator, 0, 6, handler((*call).findCoordinator)},
		{kmsg.JoinGroup, 0, 9, handler((*call).joinGroup)},
		{kmsg.SyncGroup, 0, 5, handler((*call).syncGroup)},
		{kmsg.Heartbeat, 0, 4, handler((*call).heartbeat)},
		{kmsg.LeaveGroup, 0, 5, handler((*call).leaveGroup)},
		{kmsg.OffsetCommit, 0, 10, handler((*call).offsetCommit)},
		{kmsg.OffsetFetch, 0, 10, handler((*call).offsetFetch)},
		{kmsg.OffsetDelete, 0, 0, handler((*call).offsetDelete)},
		{kmsg.DescribeGroups, 0, 6, handler((*call).describeGroups)},
		{kmsg.ListGroups, 0, 5, handler((*call).listGroups)},
		{kmsg.DeleteGroups, 0, 2, handler((*call).deleteGroups)},
		{kmsg.ConsumerGroupHeartbeat, 0, 1, handler((*call).consumerGroupHeartbeat)},
		{kmsg.ConsumerGroupDescribe, 0, 1, handler((*call).consumerGroupDescribe)},

		{kmsg.AddPartitionsToTxn, 0, 5, handler((*call).addPartitionsToTxn)},
		{kmsg.AddOffsetsToTxn, 0, 4, handler((*call).addOffsetsToTxn)},
		{kmsg.EndTxn, 0, 5, handler((*call).endTxn)},
		{kmsg.WriteTxnMarkers, 0, 2, handler((*call).writeTxnMarkers)},
		{kmsg.TxnOffsetCommit, 0, 5, handler((*call).txnOffsetCommit)},
		{kmsg.DescribeProducers, 0, 0, handler((*call).describeProducers)},
		{kmsg.DescribeTransactions, 0, 0, handler((*call).describeTransactions)},
		{kmsg.ListTransactions, 0, 2, handler((*call).listTransactions)},

		{kmsg.CreateTopics, 0, 7, changing(handler((*call).createTopics))},
		{kmsg.DeleteTopics, 0, 6, changing(handler((*call).deleteTopics))},
		{kmsg.CreatePartitions, 0, 3, changing(handler((*call).createPartitions))},
		{kmsg.DeleteRecords, 0, 2, handler((*call).deleteRecords)},
		{kmsg.DescribeTopicPartitions, 0, 0, handler((*call).describeTopicPartitions)},
		{kmsg.DescribeConfigs, 0, 4, handler((*call).describeConfigs)},
		{kmsg.AlterConfigs, 0, 2, changing(handler((*call).alterConfigs))},
		{kmsg.IncrementalAlterConfigs, 0, 1, changing(handler((*call).incrementalAlterConfigs))},
		{kmsg.ListConfigResources, 0, 1, handler((*call).listConfigResources)},
		{kmsg.DescribeClientQuotas, 0, 1, handler((*call).describeClientQuotas)},
		{kmsg.AlterClientQuotas, 0, 1, changing(handler((*call).alterClientQuotas))},
		{kmsg.DescribeACLs, 0, 3, handler((*call).describeACLs)},
		{kmsg.CreateACLs, 0, 3, changing(handler((*call).createACLs))},
		{kmsg.DeleteACLs, 0, 3, changing(handler((*call).deleteACLs))},
		{kmsg.DescribeUserSCRAMCredentials, 0, 0, handler((*call).describeUserScramCredentials)},
		{kmsg.AlterUserSCRAMCredentials, 0, 0, changing(handler((*call).alterUserScramCredentials))},

		{kmsg.DescribeCluster, 0, 2, handler((*call).describeCluster)},
		{kmsg.DescribeLogDirs, 0, 5, handler((*call).describeLogDirs)},
		{kmsg.AlterReplicaLogDirs, 0, 2, handler((*call).alterReplicaLogDirs)},
		{kmsg.ElectLeaders, 0, 2, changing(handler((*call).electLeaders))},
		{kmsg.AlterPartitionAssignments, 0, 1, changing(handler((*call).alterPartitionAssignments))},
		{kmsg.ListPartitionReassignments, 0, 0, handler((*call).listPartitionReassignments)},
		{kmsg.DescribeQuorum, 0, 2, handler((*call).describeQuorum)},
		{kmsg.UnregisterBroker, 0, 0, changing(handler((*call).unregisterBroker))},
		{kmsg.AddRaftVoter, 0, 1, handler((*call).addRaftVoter)},
		{kmsg.RemoveRaftVoter, 0, 0, handler((*call).removeRaftVoter)},
		{kmsg.UpdateFeatures, 0, 2, handler((*call).updateFeatures)},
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
		c.spreadChangesSince(before)
		return response
	}
}

func (c *call) spreadChangesSince(before *supervisor.View) {
	if c.system.View().Image != before.Image {
		c.system.Spread(c.ctx)
	}
}
