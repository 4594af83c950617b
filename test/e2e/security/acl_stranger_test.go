package security

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// strangerCase is a request at all its versions, and what a user without permissions is told. A
// listing has no error, and must be empty.
type strangerCase struct {
	request kmsg.Request
	refusal *kerr.Error
}

// Everything that the stranger's requests name is called private.
const private = "private"

func strangerCases(t *testing.T, id [16]byte, producer *kmsg.InitProducerIDResponse) []strangerCase {
	onTopic, onGroup, onTxn, onCluster := kerr.TopicAuthorizationFailed, kerr.GroupAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed
	pid, epoch, first, names := producer.ProducerID, producer.ProducerEpoch, []int32{0}, []string{private}
	write, inTxn := rig.ProduceRequest(private, 0, rig.BatchOf(t, nil, "v")), rig.ProduceRequest(private, 0, rig.BatchOf(t, &batch.Producer{ID: pid, Epoch: epoch, Transactional: true}, "v"))
	read, follow := rig.FetchRequest(private, 0), rig.FetchRequest(private, 0)
	write.Topics[0].TopicID, read.Topics[0].TopicID, follow.Topics[0].TopicID = id, id, id
	inTxn.TransactionID, follow.ReplicaID, follow.ReplicaState.ID = new(private), 2, 2
	topic, broker, group := kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeGroupConfig
	return []strangerCase{
		{write, onTopic}, {inTxn, onTxn}, {read, onTopic}, {follow, onTopic},
		{rig.ListOffsetsRequest(private, -1), onTopic},
		{&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new(private)}}}, onTopic},
		{&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: new("absent")}}, AllowAutoTopicCreation: true}, onTopic},
		{&kmsg.MetadataRequest{}, nil},
		{&kmsg.InitProducerIDRequest{ProducerID: -1, ProducerEpoch: -1}, onCluster},
		{&kmsg.InitProducerIDRequest{TransactionalID: new(private), TransactionTimeoutMillis: 1000, ProducerID: -1, ProducerEpoch: -1}, onTxn},
		{&kmsg.OffsetForLeaderEpochRequest{ReplicaID: 2, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{{Topic: private, Partitions: make([]kmsg.OffsetForLeaderEpochRequestTopicPartition, 1)}}}, onTopic},

		{&kmsg.FindCoordinatorRequest{CoordinatorKey: private, CoordinatorKeys: names}, onGroup},
		{&kmsg.JoinGroupRequest{Group: private}, onGroup},
		{&kmsg.SyncGroupRequest{Group: private}, onGroup},
		{&kmsg.HeartbeatRequest{Group: private}, onGroup},
		{&kmsg.LeaveGroupRequest{Group: private}, onGroup},
		{privateCommit(id, 9), onGroup},
		{&kmsg.OffsetFetchRequest{Group: private, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: private, Partitions: first}}, Groups: []kmsg.OffsetFetchRequestGroup{{Group: private}}}, onGroup},
		{&kmsg.OffsetDeleteRequest{Group: private, Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: private, Partitions: make([]kmsg.OffsetDeleteRequestTopicPartition, 1)}}}, onGroup},
		{&kmsg.DescribeGroupsRequest{Groups: names}, onGroup},
		{&kmsg.ListGroupsRequest{}, nil},
		{&kmsg.DeleteGroupsRequest{Groups: names}, onGroup},
		{&kmsg.ConsumerGroupHeartbeatRequest{Group: private}, onGroup},
		{&kmsg.ConsumerGroupDescribeRequest{Groups: names}, onGroup},
		{&kmsg.StreamsGroupHeartbeatRequest{Group: private}, onGroup},
		{&kmsg.StreamsGroupDescribeRequest{Groups: names}, onGroup},

		{&kmsg.ShareGroupHeartbeatRequest{GroupID: private}, onGroup},
		{&kmsg.ShareGroupDescribeRequest{GroupIDs: names}, onGroup},
		{&kmsg.ShareFetchRequest{GroupID: new(private)}, onGroup},
		{&kmsg.ShareAcknowledgeRequest{GroupID: new(private)}, onGroup},
		{&kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: private}}}, onGroup},
		{&kmsg.AlterShareGroupOffsetsRequest{GroupID: private}, onGroup},
		{&kmsg.DeleteShareGroupOffsetsRequest{GroupID: private}, onGroup},
		{&kmsg.InitializeShareGroupStateRequest{Topics: []kmsg.InitializeShareGroupStateRequestTopic{{Partitions: make([]kmsg.InitializeShareGroupStateRequestTopicPartition, 1)}}}, onCluster},
		{&kmsg.ReadShareGroupStateRequest{Topics: []kmsg.ReadShareGroupStateRequestTopic{{Partitions: make([]kmsg.ReadShareGroupStateRequestTopicPartition, 1)}}}, onCluster},
		{&kmsg.WriteShareGroupStateRequest{Topics: []kmsg.WriteShareGroupStateRequestTopic{{Partitions: make([]kmsg.WriteShareGroupStateRequestTopicPartition, 1)}}}, onCluster},
		{&kmsg.DeleteShareGroupStateRequest{Topics: []kmsg.DeleteShareGroupStateRequestTopic{{Partitions: make([]kmsg.DeleteShareGroupStateRequestTopicPartition, 1)}}}, onCluster},
		{&kmsg.ReadShareGroupStateSummaryRequest{Topics: []kmsg.ReadShareGroupStateSummaryRequestTopic{{Partitions: make([]kmsg.ReadShareGroupStateSummaryRequestTopicPartition, 1)}}}, onCluster},

		{&kmsg.AddPartitionsToTxnRequest{TransactionalID: private, ProducerID: pid, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: private, Partitions: first}}}, onTxn},
		{&kmsg.AddOffsetsToTxnRequest{TransactionalID: private, ProducerID: pid, Group: private}, onTxn},
		{&kmsg.EndTxnRequest{TransactionalID: private, ProducerID: pid}, onTxn},
		{&kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{ProducerID: pid, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: private, Partitions: first}}}}}, onCluster},
		{&kmsg.TxnOffsetCommitRequest{TransactionalID: private, Group: private, Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: private, Partitions: make([]kmsg.TxnOffsetCommitRequestTopicPartition, 1)}}}, onTxn},
		{&kmsg.DescribeProducersRequest{Topics: []kmsg.DescribeProducersRequestTopic{{Topic: private, Partitions: first}}}, onTopic},
		{&kmsg.DescribeTransactionsRequest{TransactionalIDs: names}, onTxn},
		{&kmsg.ListTransactionsRequest{DurationFilterMillis: -1}, nil},

		{rig.AdminCreate("absent", 1, 1), onTopic}, {rig.AdminCreate(private, 1, 1), onTopic},
		{rig.AdminDelete(rig.TopicNamed(private)), onTopic}, {rig.AdminDelete(rig.TopicNamed("absent")), onTopic},
		{rig.AdminGrow(private, 2), onTopic},
		{&kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{{Topic: private, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 1}}}}}, onTopic},
		{rig.AdminPage(10, nil, private), onTopic}, {rig.AdminPage(10, nil), nil},
		{rig.AdminDescribe(topic, private), onTopic}, {rig.AdminDescribe(broker, "1"), onCluster}, {rig.AdminDescribe(group, private), onGroup},
		{rig.AdminReplace(topic, private, "retention.ms=1"), onTopic}, {rig.AdminReplace(broker, "", "log.retention.ms=1"), onCluster},
		{rig.AdminEdit(topic, private, "retention.ms=1"), onTopic}, {rig.AdminEdit(broker, "", "log.retention.ms=1"), onCluster},
		{rig.AdminEdit(group, private, "consumer.session.timeout.ms=50000"), onGroup},
		{&kmsg.ListConfigResourcesRequest{}, onCluster},
		{&kmsg.DescribeClientQuotasRequest{}, onCluster},
		{&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
			Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: new("alice")}}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 1}},
		}}}, onCluster},

		{aclListAll(), onCluster}, {aclRevokeAll(), onCluster}, {rig.ACLGrant("bob", acl.Topic("*"), acl.Read), onCluster},
		{rig.AdminEdit(kmsg.ConfigResourceTypeBrokerLogger, "1", "root=FATAL"), onCluster},
		{&kmsg.CreateDelegationTokenRequest{}, kerr.DelegationTokenAuthDisabled}, {&kmsg.RenewDelegationTokenRequest{}, kerr.DelegationTokenAuthDisabled},
		{&kmsg.ExpireDelegationTokenRequest{}, kerr.DelegationTokenAuthDisabled}, {&kmsg.DescribeDelegationTokenRequest{}, kerr.DelegationTokenAuthDisabled},
		{&kmsg.DescribeUserSCRAMCredentialsRequest{}, onCluster},
		{&kmsg.AlterUserSCRAMCredentialsRequest{Deletions: []kmsg.AlterUserSCRAMCredentialsRequestDeletion{{Name: "alice", Mechanism: 1}}}, onCluster},

		{&kmsg.DescribeLogDirsRequest{}, onCluster},
		{rig.AdminMove(private, "/absent"), onCluster},
		{rig.AdminElect(private, 0), onCluster},
		{rig.AdminReassign(private, []int32{1}), onCluster},
		{&kmsg.ListPartitionReassignmentsRequest{}, onCluster},
		{rig.AdminQuorum("__cluster_metadata"), onCluster},
		{&kmsg.UnregisterBrokerRequest{BrokerID: 1}, onCluster},
		{&kmsg.AddRaftVoterRequest{VoterID: 9}, onCluster},
		{&kmsg.RemoveRaftVoterRequest{VoterID: 1}, onCluster},
		{&kmsg.UpdateFeaturesRequest{}, onCluster},
	}
}

func privateCommit(id [16]byte, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 8, Group: private, Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: private, TopicID: id, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset}},
	}}}
}

// refusalAt allows for the versions whose reply differs.
func (c strangerCase) refusalAt(version int16) *kerr.Error {
	switch key := kmsg.Key(c.request.Key()); {
	case key == kmsg.AddPartitionsToTxn && version >= 4:
		return kerr.ClusterAuthorizationFailed
	case key == kmsg.DescribeLogDirs && version < 3: // It has no field for the error.
		return nil
	case key == kmsg.Produce && version < 3: // It has no transactional id.
		return kerr.TopicAuthorizationFailed
	}
	return c.refusal
}

func TestAUserWithoutPermissionsGetsNothingFromAnyRequest(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, rig.ACLOptions()...)
		root, stranger := rig.ACLConn(t, c, "root"), rig.ACLConn(t, c, "bob")
		id := rig.Ask[*kmsg.CreateTopicsResponse](t, root, rig.ACLCreateTopic(m, private)).Topics[0].TopicID
		rig.AdminDo(t, root, rig.ACLGrant("alice", acl.Topic(private), kmsg.ACLOperationAll))
		var producer *kmsg.InitProducerIDResponse
		rig.Eventually(t, func(t *assert.CollectT) {
			for kind := range int8(2) {
				rig.RequireCode(t, nil, rig.AdminCode(t, root, &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorType: kind, CoordinatorKey: private}))
			}
			rig.RequireCode(t, nil, rig.AdminCode(t, root, privateCommit(id, 1)))
			rig.RequireCode(t, nil, rig.AdminCode(t, root, &kmsg.ListGroupsRequest{}))
			rig.RequireCode(t, nil, rig.AdminCode(t, root, &kmsg.ListTransactionsRequest{}))
			producer = rig.Ask[*kmsg.InitProducerIDResponse](t, root, &kmsg.InitProducerIDRequest{TransactionalID: new(private), TransactionTimeoutMillis: 600_000})
			rig.RequireCode(t, nil, producer.ErrorCode)
			rig.RequireCode(t, nil, rig.ProduceBatch(t, root, private, rig.BatchOf(t, nil, "a secret")).ErrorCode)
		})
		inventory := func() (replies []kmsg.Response) {
			for _, request := range []kmsg.Request{
				&kmsg.MetadataRequest{Version: 12}, rig.FetchRequest(private, 0), aclListAll(), &kmsg.DescribeClientQuotasRequest{},
				rig.AdminDescribe(kmsg.ConfigResourceTypeTopic, private), rig.AdminDescribe(kmsg.ConfigResourceTypeGroupConfig, private),
				&kmsg.OffsetFetchRequest{Version: 7, Group: private}, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{private}},
			} {
				replies = append(replies, rig.Ask[kmsg.Response](t, root, request))
			}
			return replies
		}
		before, cases := inventory(), strangerCases(t, id, producer)

		public := map[kmsg.Key]bool{kmsg.ApiVersions: true, kmsg.SASLHandshake: true, kmsg.SASLAuthenticate: true, kmsg.DescribeCluster: true}
		for _, api := range rig.Ask[*kmsg.ApiVersionsResponse](t, stranger, &kmsg.ApiVersionsRequest{}).ApiKeys {
			key, tried := kmsg.Key(api.ApiKey), false
			for _, sample := range cases {
				for version := api.MinVersion; sample.request.Key() == api.ApiKey && version <= api.MaxVersion; version++ {
					tried = true
					sample.request.SetVersion(version)
					label := fmt.Sprintf("%s version %d", key.Name(), version)
					rig.RequireCode(t, sample.refusalAt(version), rig.AdminCode(t, stranger, sample.request), label)
					reply := string(rig.Ask[kmsg.Response](t, stranger, sample.request).AppendTo(nil))
					for _, secret := range []string{"a secret", "User:alice", "retention", c.DataDir(1)} {
						require.NotContains(t, reply, secret, label)
					}
					if sample.refusal == nil {
						require.NotContains(t, reply, private, label)
					}
				}
			}
			require.True(t, tried || public[key], "%s needs a case in strangerCases", key.Name())
		}
		require.Equal(t, before, inventory())
		require.Positive(t, rig.Metric(t, c, 1, `tarn_authorization_denials_total{operation="cluster_action",resource_type="cluster"}`))
		require.Contains(t, c.Log(1), "denied by the ACLs")
	})
}
