package admin

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// The values in this file are Kafka 4.3.1's, as test/differential found them.

func TestRecordRequestsAreAnsweredAsByKafka(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		conn := rig.Dial(t, c.Addr())
		rig.CreateTopic(t, c, m, "t", 1)
		rig.CreateTopic(t, c, m, "keyed", 1, "cleanup.policy=compact")

		refused := rig.ProduceBatch(t, conn, "keyed", rig.BatchOf(t, nil, "a", "b"))
		rig.RequireCode(t, kerr.InvalidRecord, refused.ErrorCode)
		require.Len(t, refused.ErrorRecords, 2)
		assert.EqualValues(t, 1, refused.ErrorRecords[1].RelativeOffset)
		assert.Contains(t, *refused.ErrorRecords[1].ErrorMessage, "record 1 of the batch has no key")
		assert.Len(t, rig.ProduceBatch(t, conn, "keyed", rig.BatchOf(t, nil, make([]string, 500)...)).ErrorRecords, 100)

		fetch := rig.FetchRequest("t", 0, 0)
		fetch.Topics[0].Partitions[0].CurrentLeaderEpoch = -2
		fetched := rig.Ask[*kmsg.FetchResponse](t, conn, fetch).Topics[0].Partitions
		rig.RequireCode(t, nil, fetched[0].ErrorCode, "any negative epoch means none")
		assert.NotNil(t, fetched[1].AbortedTransactions, "of an unknown partition")
		assert.NotZero(t, rig.Ask[*kmsg.FetchResponse](t, conn, &kmsg.FetchRequest{Version: 12, ReplicaID: -1}).SessionID, "a session may begin empty")
	})
}

func TestAdminRequestsAreAnsweredAsByKafka(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set("ursa.storage.topic.default.enable", "true"))
	conn := rig.Dial(t, c.Addr())
	rig.AdminDo(t, conn, rig.AdminCreate("t", 1, 1, "retention.ms= 5000"))

	quota := func(name string, rate float64, times int) *kmsg.AlterClientQuotasRequest {
		request := new(kmsg.AlterClientQuotasRequest)
		for range times {
			request.Entries = append(request.Entries, kmsg.AlterClientQuotasRequestEntry{
				Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: &name}},
				Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: rate}},
			})
		}
		return request
	}
	turnOff := func(feature string) kmsg.Request {
		return &kmsg.UpdateFeaturesRequest{FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{Feature: feature, AllowDowngrade: true}}}
	}
	for _, refusal := range []struct {
		want    *kerr.Error
		request kmsg.Request
	}{
		{kerr.InvalidRequest, rig.AdminCreate("__cluster_metadata", 1, 1)},
		{kerr.InvalidRequest, rig.AdminEdit(kmsg.ConfigResourceTypeTopic, "", "retention.ms=1")},
		{kerr.InvalidReplicaAssignment, rig.AdminGrow("t", 2, []int32{9})},
		{kerr.InvalidRequest, quota("", 1, 1)},
		{kerr.InvalidRequest, quota("u", 1e30, 1)},
		{kerr.InvalidRequest, quota("u", 1, 2)},
		{kerr.InvalidRequest, &kmsg.DescribeClientQuotasRequest{Components: make([]kmsg.DescribeClientQuotasRequestComponent, 1)}},
		{kerr.InvalidUpdateVersion, turnOff("no.such.version")},
		{kerr.InvalidUpdateVersion, turnOff("share.version")},
	} {
		rig.RequireCode(t, refusal.want, rig.AdminCode(t, conn, refusal.request), "%+v", refusal.request)
	}
	assert.Empty(t, rig.Ask[*kmsg.DescribeClientQuotasResponse](t, conn, new(kmsg.DescribeClientQuotasRequest)).Entries)

	assert.NotNil(t, rig.Ask[*kmsg.CreateTopicsResponse](t, conn, rig.AdminCreate("t", 1, 1)).Topics[0].Configs, "of a topic that was refused")
	dry := rig.AdminCreate("dry", 1, 1)
	dry.ValidateOnly = true
	assert.NotZero(t, rig.Ask[*kmsg.CreateTopicsResponse](t, conn, dry).Topics[0].TopicID)

	describe := rig.AdminDescribe(kmsg.ConfigResourceTypeTopic, "t", "retention.ms")
	describe.IncludeSynonyms = true
	assert.Equal(t, []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{{Name: "retention.ms", Value: new("5000"), Source: kmsg.ConfigSourceDynamicTopicConfig}},
		rig.Ask[*kmsg.DescribeConfigsResponse](t, conn, describe).Resources[0].Configs[0].ConfigSynonyms)

	assert.EqualValues(t, 3576, rig.Ask[*kmsg.DescribeTopicPartitionsResponse](t, conn, rig.AdminPage(1, nil, "absent")).Topics[0].AuthorizedOperations)
	byID := &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{TopicID: [16]byte{9}}}, IncludeTopicAuthorizedOperations: true}
	assert.Negative(t, rig.Ask[*kmsg.MetadataResponse](t, conn, byID).Topics[0].AuthorizedOperations)
	quorum := rig.Ask[*kmsg.DescribeQuorumResponse](t, conn, rig.AdminQuorum("other"))
	assert.Empty(t, quorum.Nodes)
	assert.NotNil(t, quorum.Topics[0].Partitions[0].ErrorMessage)
}

func TestAMemberIsDescribedWithWhatItHasYetToGiveUp(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, rig.Transactional(tarntest.Set("group.consumer.assignment.interval.ms", "0"))...)
	conn := rig.Dial(t, c.Addr())
	rig.CreateTopic(t, c, rig.Classic, "t", 2)
	join := func(t require.TestingT, id string) int32 {
		rig.RequireCode(t, nil, rig.AdminCode(t, conn, &kmsg.FindCoordinatorRequest{CoordinatorKey: "g"}))
		joined := rig.Ask[*kmsg.ConsumerGroupHeartbeatResponse](t, conn, &kmsg.ConsumerGroupHeartbeatRequest{
			Group: "g", MemberID: id, RebalanceTimeoutMillis: 600_000, SubscribedTopicNames: []string{"t"}, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
		})
		rig.RequireCode(t, nil, joined.ErrorCode)
		return joined.MemberEpoch
	}
	var epoch int32
	rig.Eventually(t, func(t *assert.CollectT) { epoch = join(t, "a") })
	join(t, "b")
	told := rig.Ask[*kmsg.ConsumerGroupHeartbeatResponse](t, conn, &kmsg.ConsumerGroupHeartbeatRequest{Group: "g", MemberID: "a", MemberEpoch: epoch, RebalanceTimeoutMillis: -1})
	require.Len(t, told.Assignment.Topics[0].Partitions, 1)

	a := rig.Ask[*kmsg.ConsumerGroupDescribeResponse](t, conn, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{"g"}}).Groups[0].Members[0]
	assert.Equal(t, []int32{0, 1}, a.Assignment.TopicPartitions[0].Partitions)
	assert.Len(t, a.TargetAssignment.TopicPartitions[0].Partitions, 1)
}
