package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

// rule says how a request is authorized. It returns the reply to one that is refused whole, or nil.
type rule func(*call, kmsg.Request) kmsg.Response

// rules has a rule for each row of the dispatch table. A request without one is not served.
func rules() map[kmsg.Key]rule {
	var (
		// public requests are how a client finds its way in.
		public rule = func(*call, kmsg.Request) kmsg.Response { return nil }
		// byResource requests name or list resources, each of which the handler judges.
		byResource = public
	)
	return map[kmsg.Key]rule{
		kmsg.ApiVersions:      public,
		kmsg.SASLHandshake:    public,
		kmsg.SASLAuthenticate: public,
		kmsg.DescribeCluster:  public,

		kmsg.Produce:              byResource,
		kmsg.Fetch:                byResource,
		kmsg.ListOffsets:          byResource,
		kmsg.Metadata:             byResource,
		kmsg.OffsetForLeaderEpoch: byResource,
		kmsg.InitProducerID:       whole(mayInitProducer, refuseInitProducerID),

		kmsg.FindCoordinator:        byResource,
		kmsg.JoinGroup:              onGroup(acl.Read, func(r *kmsg.JoinGroupRequest) string { return r.Group }, refuseAtTop),
		kmsg.SyncGroup:              onGroup(acl.Read, func(r *kmsg.SyncGroupRequest) string { return r.Group }, refuseAtTop),
		kmsg.Heartbeat:              onGroup(acl.Read, func(r *kmsg.HeartbeatRequest) string { return r.Group }, refuseAtTop),
		kmsg.LeaveGroup:             onGroup(acl.Read, func(r *kmsg.LeaveGroupRequest) string { return r.Group }, refuseAtTop),
		kmsg.OffsetCommit:           onGroup(acl.Read, func(r *kmsg.OffsetCommitRequest) string { return r.Group }, refuseOffsetCommit),
		kmsg.OffsetDelete:           onGroup(acl.Delete, func(r *kmsg.OffsetDeleteRequest) string { return r.Group }, refuseAtTop),
		kmsg.OffsetFetch:            byResource,
		kmsg.DescribeGroups:         byResource,
		kmsg.ListGroups:             byResource,
		kmsg.DeleteGroups:           byResource,
		kmsg.ConsumerGroupHeartbeat: whole(maySubscribe, refuseAtTop),
		kmsg.ConsumerGroupDescribe:  byResource,

		kmsg.AddPartitionsToTxn:   whole(mayAddPartitions, refuseAddPartitionsToTxn),
		kmsg.AddOffsetsToTxn:      whole(mayAddOffsets, refuseAtTop),
		kmsg.EndTxn:               whole(mayEndTxn, refuseAtTop),
		kmsg.WriteTxnMarkers:      whole(mayWriteMarkers, refuseWriteTxnMarkers),
		kmsg.TxnOffsetCommit:      whole(mayCommitInTxn, refuseTxnOffsetCommit),
		kmsg.DescribeProducers:    byResource,
		kmsg.DescribeTransactions: byResource,
		kmsg.ListTransactions:     byResource,

		kmsg.CreateTopics:            byResource,
		kmsg.DeleteTopics:            byResource,
		kmsg.CreatePartitions:        byResource,
		kmsg.DeleteRecords:           byResource,
		kmsg.DescribeTopicPartitions: byResource,
		kmsg.DescribeConfigs:         byResource,
		kmsg.AlterConfigs:            byResource,
		kmsg.IncrementalAlterConfigs: byResource,
		kmsg.ListConfigResources:     onCluster(acl.DescribeConfigs, refuseAtTop[kmsg.Request]),
		kmsg.DescribeClientQuotas:    onCluster(acl.DescribeConfigs, refuseAtTop[kmsg.Request]),
		kmsg.AlterClientQuotas:       onCluster(acl.AlterConfigs, refuseAlterClientQuotas),

		kmsg.DescribeACLs:                 onCluster(acl.Describe, refuseAtTop[kmsg.Request]),
		kmsg.CreateACLs:                   onCluster(acl.Alter, refuseCreateACLs),
		kmsg.DeleteACLs:                   onCluster(acl.Alter, refuseDeleteACLs),
		kmsg.DescribeUserSCRAMCredentials: onCluster(acl.Describe, refuseDescribeUsers),
		kmsg.AlterUserSCRAMCredentials:    onCluster(acl.Alter, refuseAlterUsers),

		kmsg.DescribeLogDirs:            onCluster(acl.Describe, refuseAtTop[kmsg.Request]),
		kmsg.AlterReplicaLogDirs:        onCluster(acl.Alter, refuseAlterReplicaLogDirs),
		kmsg.ElectLeaders:               onCluster(acl.Alter, refuseElectLeaders),
		kmsg.AlterPartitionAssignments:  onCluster(acl.Alter, refuseAlterPartitionAssignments),
		kmsg.ListPartitionReassignments: onCluster(acl.Describe, refuseListPartitionReassignments),
		kmsg.DescribeQuorum:             onCluster(acl.Describe, refuseAtTop[kmsg.Request]),
		kmsg.UnregisterBroker:           onCluster(acl.Alter, refuseAtTop[kmsg.Request]),
		kmsg.AddRaftVoter:               onCluster(acl.Alter, refuseAtTop[kmsg.Request]),
		kmsg.RemoveRaftVoter:            onCluster(acl.Alter, refuseAtTop[kmsg.Request]),
		kmsg.UpdateFeatures:             onCluster(acl.Alter, refuseAtTop[kmsg.Request]),
	}
}

// whole makes a rule of a check and of the reply that carries its refusal.
func whole[Request kmsg.Request](check func(*call, Request) error, refuse func(Request, error) kmsg.Response) rule {
	return func(c *call, request kmsg.Request) kmsg.Response {
		if err := check(c, request.(Request)); err != nil {
			return refuse(request.(Request), err)
		}
		return nil
	}
}

func onCluster[Request kmsg.Request](operation acl.Operation, refuse func(Request, error) kmsg.Response) rule {
	return whole(func(c *call, _ Request) error { return c.authorize(operation, acl.Cluster()) }, refuse)
}

func onGroup[Request kmsg.Request](operation acl.Operation, groupOf func(Request) string, refuse func(Request, error) kmsg.Response) rule {
	return whole(func(c *call, r Request) error { return c.authorize(operation, acl.Group(groupOf(r))) }, refuse)
}

// authorize returns the refusal of what the client has asked for, which is logged and counted.
func (c *call) authorize(operation acl.Operation, resource acl.Resource) error {
	return c.system.Authorize(c.client, operation, resource)
}

// may is for listings, and for a permission that has an alternative.
func (c *call) may(operation acl.Operation, resource acl.Resource) bool {
	return c.system.Allows(c.client, operation, resource)
}

// authorizeUnless is authorize for a client that lacks an operation on the whole cluster.
func (c *call) authorizeUnless(onCluster, operation acl.Operation, resource acl.Resource) error {
	if c.may(onCluster, acl.Cluster()) {
		return nil
	}
	return c.authorize(operation, resource)
}

// authorizeConfigs judges by the topic or group that has the configs. All others are the cluster's.
func authorizeConfigs(c *call, operation acl.Operation, of kmsg.ConfigResourceType, name string) error {
	switch of {
	case kmsg.ConfigResourceTypeTopic:
		return c.authorize(operation, acl.Topic(name))
	case kmsg.ConfigResourceTypeGroupConfig:
		return c.authorize(operation, acl.Group(name))
	}
	return c.authorize(operation, acl.Cluster())
}

func mayInitProducer(c *call, r *kmsg.InitProducerIDRequest) error {
	if r.TransactionalID != nil {
		return c.authorize(acl.Write, acl.TransactionalID(*r.TransactionalID))
	}
	if c.system.AllowsSome(c.client, acl.Write, kmsg.ACLResourceTypeTopic) {
		return nil
	}
	return c.authorize(acl.IdempotentWrite, acl.Cluster())
}

// maySubscribe judges the topics that a member names. Its group leaves those that it may not describe
// out of a regular expression's matches.
func maySubscribe(c *call, r *kmsg.ConsumerGroupHeartbeatRequest) error {
	err := c.authorize(acl.Read, acl.Group(r.Group))
	for i := 0; err == nil && i < len(r.SubscribedTopicNames); i++ {
		err = c.authorize(acl.Describe, acl.Topic(r.SubscribedTopicNames[i]))
	}
	return err
}

func mayAddPartitions(c *call, r *kmsg.AddPartitionsToTxnRequest) error {
	if r.Version >= addPartitionsForBrokersSince {
		return c.authorize(acl.ClusterAction, acl.Cluster())
	}
	return c.authorize(acl.Write, acl.TransactionalID(r.TransactionalID))
}

func mayAddOffsets(c *call, r *kmsg.AddOffsetsToTxnRequest) error {
	return cmp.Or(c.authorize(acl.Write, acl.TransactionalID(r.TransactionalID)), c.authorize(acl.Read, acl.Group(r.Group)))
}

func mayCommitInTxn(c *call, r *kmsg.TxnOffsetCommitRequest) error {
	return cmp.Or(c.authorize(acl.Write, acl.TransactionalID(r.TransactionalID)), c.authorize(acl.Read, acl.Group(r.Group)))
}

func mayEndTxn(c *call, r *kmsg.EndTxnRequest) error {
	return c.authorize(acl.Write, acl.TransactionalID(r.TransactionalID))
}

// mayWriteMarkers lets in other brokers, and operators who abort a hanging transaction. Without
// ACLs, those are the super users.
func mayWriteMarkers(c *call, _ *kmsg.WriteTxnMarkersRequest) error {
	if !c.system.HasAuthorizer() {
		return c.authorize(acl.ClusterAction, acl.Cluster())
	}
	return c.authorizeUnless(acl.Alter, acl.ClusterAction, acl.Cluster())
}

// mayAlterUser keeps a client from making itself a node by setting a node's password. With ACLs,
// whoever may alter users may also grant themselves anything.
func mayAlterUser(c *call, name string) error {
	if c.system.HasAuthorizer() || !c.system.IsNodeUser(name) {
		return nil
	}
	return c.authorize(acl.ClusterAction, acl.Cluster())
}

// operationsOn returns what the client may do to a resource, with a bit for each operation.
func operationsOn(c *call, resource acl.Resource) (bits int32) {
	applicable := []acl.Operation{acl.Describe, acl.DescribeConfigs, acl.AlterConfigs}
	switch resource.Type {
	case kmsg.ACLResourceTypeTopic:
		applicable = append(applicable, acl.Read, acl.Write, acl.Create, acl.Delete, acl.Alter)
	case kmsg.ACLResourceTypeGroup:
		applicable = append(applicable, acl.Read, acl.Delete)
	case kmsg.ACLResourceTypeCluster:
		if !c.may(acl.Describe, resource) {
			return 0
		}
		applicable = append(applicable, acl.Create, acl.Alter, acl.ClusterAction, acl.IdempotentWrite)
	}
	for _, operation := range applicable {
		if c.may(operation, resource) {
			bits |= 1 << operation
		}
	}
	return bits
}
