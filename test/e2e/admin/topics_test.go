package admin

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

const modeKey = "ursa.storage.enable"

func TestTopicsAreCreatedGrownAndDeletedAtEveryVersion(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		conn := rig.Dial(t, tarntest.Start(t).Addr())
		adminVersions(t, conn, kmsg.CreateTopics, 7, func(version int16) {
			name := fmt.Sprint("t", version)
			created := rig.Ask[*kmsg.CreateTopicsResponse](t, conn, withVersion(version, rig.AdminCreate(name, 2, 1, fmt.Sprint(modeKey, "=", m == rig.Diskless)))).Topics[0]
			rig.RequireCode(t, nil, created.ErrorCode)
			require.Len(t, rig.DescribeTopic(t, conn, name).Partitions, 2)
			require.Equal(t, version >= 5, created.NumPartitions == 2 && created.ReplicationFactor == 1 && len(created.Configs) > 0)
			require.Equal(t, version >= 7, created.TopicID == rig.DescribeTopic(t, conn, name).TopicID)
		})
		adminVersions(t, conn, kmsg.CreatePartitions, 3, func(version int16) {
			total := 3 + int32(version)
			rig.AdminDo(t, conn, withVersion(version, rig.AdminGrow("t0", total)))
			require.Len(t, rig.DescribeTopic(t, conn, "t0").Partitions, int(total))
			rig.AdminDo(t, conn, rig.ProduceRequest("t0", total-1, rig.BatchOf(t, nil, "into the new partition")))
		})
		adminVersions(t, conn, kmsg.DeleteTopics, 6, func(version int16) {
			name := fmt.Sprint("t", version)
			deleted := rig.Ask[*kmsg.DeleteTopicsResponse](t, conn, withVersion(version, rig.AdminDelete(rig.TopicNamed(name)))).Topics[0]
			rig.RequireCode(t, nil, deleted.ErrorCode)
			require.Equal(t, name, *deleted.Topic)
			rig.RequireCode(t, kerr.UnknownTopicOrPartition, rig.DescribeTopic(t, conn, name).ErrorCode)
		})
		byID := rig.AdminDelete(kmsg.DeleteTopicsRequestTopic{TopicID: rig.DescribeTopic(t, conn, "t7").TopicID})
		require.Equal(t, "t7", *rig.Ask[*kmsg.DeleteTopicsResponse](t, conn, byID).Topics[0].Topic)
		rig.RequireCode(t, kerr.UnknownTopicID, rig.AdminCode(t, conn, byID))
	})
}

func TestAdminRequestsThatOnlyValidateChangeNothing(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		rig.CreateTopic(t, c, m, "t", 1, "retention.ms=1000000")
		conn := rig.Dial(t, c.Addr())
		create, grow := rig.AdminCreate("u", 1, 1), rig.AdminGrow("t", 2, []int32{1})
		edit, replace := rig.AdminEdit(rig.TopicResource, "t", "retention.ms=1"), rig.AdminReplace(rig.TopicResource, "t")
		create.ValidateOnly, grow.ValidateOnly, edit.ValidateOnly, replace.ValidateOnly = true, true, true, true
		for _, request := range []kmsg.Request{create, grow, edit, replace} {
			rig.AdminDo(t, conn, request)
		}
		rig.RequireCode(t, kerr.UnknownTopicOrPartition, rig.DescribeTopic(t, conn, "u").ErrorCode)
		require.Len(t, rig.DescribeTopic(t, conn, "t").Partitions, 1)
		require.Equal(t, "1000000", rig.AdminConfig(t, conn, rig.TopicResource, "t", "retention.ms"))
	})
}

func TestADeletedTopicsFilesGoAndItsSuccessorStartsEmpty(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t)
		conn := rig.Dial(t, c.Addr())
		for round := range 10 { // Each successor comes while the files may still be going.
			rig.AdminDo(t, conn, rig.AdminCreate("t", 1, 1, fmt.Sprint(modeKey, "=", m == rig.Diskless)))
			require.Zero(t, rig.ProduceBatch(t, conn, "t", rig.BatchOf(t, nil, fmt.Sprint(round))).BaseOffset)
			require.Equal(t, []string{fmt.Sprint(round)}, rig.DecodeValues(t, rig.FetchFrom(t, conn, "t", 0).RecordBatches))
			rig.AdminDo(t, conn, rig.AdminDelete(rig.TopicNamed("t")))
		}
		rig.Eventually(t, func(t *assert.CollectT) {
			left, err := filepath.Glob(filepath.Join(c.DataDir(1), "*", "*.log"))
			require.NoError(t, err)
			require.Empty(t, left)
			require.NoDirExists(t, filepath.Join(c.DataDir(1), "t-0"))
		})
		rig.CreateTopic(t, c, m, "t", 1)
		c.Restart(1)
		require.Zero(t, rig.Locate(t, rig.Dial(t, c.Addr()), "t", -1).Offset)
	})
}

func TestABrokerThatMissedADeletionDropsTheOldReplica(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Brokers(3))
	for _, topic := range []string{"gone", "again"} {
		rig.CreateOn(t, c, topic, []int32{1, 3})
		rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, topic, -1, "old"))
	}
	c.Stop(3)
	rig.AdminDo(t, rig.Dial(t, c.BrokerAddr(2)), rig.AdminDelete(rig.TopicNamed("gone"), rig.TopicNamed("again")))
	rig.CreateOn(t, c, "again", []int32{1, 3})
	rig.RequireCode(t, nil, rig.WriteAt(t, c, 1, "again", -1, "new"))
	c.Restart(3)
	rig.AwaitState(t, c, 1, "again", 1, 1, 3)
	rig.AwaitIdenticalReplicas(t, c, "again", 1, 3)
	rig.Eventually(t, func(t *assert.CollectT) { require.NoDirExists(t, filepath.Join(c.DataDir(3), "gone-0")) })
}

func TestTopicDeletionCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	conn := rig.Dial(t, tarntest.Start(t, tarntest.Set("delete.topic.enable", "false")).Addr())
	rig.AdminDo(t, conn, rig.AdminCreate("t", 1, 1))
	rig.RequireCode(t, kerr.TopicDeletionDisabled, rig.AdminCode(t, conn, rig.AdminDelete(rig.TopicNamed("t"))))
	rig.RequireCode(t, kerr.InvalidRequest, rig.AdminCode(t, conn, withVersion(2, rig.AdminDelete(rig.TopicNamed("t")))))
	rig.RequireCode(t, nil, rig.DescribeTopic(t, conn, "t").ErrorCode)
}

func TestDescribeTopicPartitionsPagesThroughEveryPartitionOnce(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := tarntest.Start(t, tarntest.Set("max.request.partition.size.limit", "4"))
		for name, partitions := range map[string]int32{"a": 3, "b": 1, "c": 2} {
			rig.CreateTopic(t, c, m, name, partitions)
		}
		conn := rig.Dial(t, c.Addr())
		pages := func(limit int32, names ...string) (all []string) {
			for request := rig.AdminPage(limit, nil, names...); ; {
				response, page := rig.Ask[*kmsg.DescribeTopicPartitionsResponse](t, conn, request), ""
				for _, topic := range response.Topics {
					for _, p := range topic.Partitions {
						require.Equal(t, [][]int32{{1}, {1}, {1}}, [][]int32{{p.LeaderID}, p.Replicas, p.ISR})
						page += fmt.Sprint(*topic.Topic, p.Partition)
					}
				}
				all = append(all, page)
				if response.NextCursor == nil {
					return all
				}
				request.Cursor = new(kmsg.DescribeTopicPartitionsRequestCursor(*response.NextCursor))
			}
		}
		require.Equal(t, []string{"a0a1", "a2b0", "c0c1"}, pages(2))
		require.Equal(t, []string{"a0a1a2b0", "c0c1"}, pages(1000))
		require.Equal(t, []string{"b0", "c0", "c1"}, pages(0, "c", "b", "c"))
	})
}

func TestOnlyWhatMayBeDisklessIsCreatedSo(t *testing.T) {
	t.Parallel()
	const explicit = modeKey + "=true"
	c := tarntest.Start(t, tarntest.Set("ursa.storage.topic.default.enable", "true"))
	conn := rig.Dial(t, c.Addr())
	rig.RequireCode(t, kerr.InvalidReplicationFactor, rig.AdminCode(t, conn, rig.AdminCreate("t", 1, 3, explicit)))
	rig.RequireCode(t, kerr.InvalidConfig, rig.AdminCode(t, conn, rig.AdminCreate("__consumer_offsets", 1, 1, explicit)))
	rig.AdminDo(t, conn, rig.AdminCreate("explicit", 1, -1, explicit))
	rig.AdminDo(t, conn, rig.AdminCreate("opted-out", 1, 1, modeKey+"=false"))
	require.EqualValues(t, 1, rig.Ask[*kmsg.CreateTopicsResponse](t, conn, rig.AdminCreate("by-default", 1, 3)).Topics[0].ReplicationFactor)
	for _, name := range []string{"automatic", "__consumer_offsets"} {
		rig.AdminDo(t, conn, &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: true, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}})
	}
	rig.RequireCode(t, kerr.InvalidRequest, rig.AdminCode(t, conn, rig.AdminGrow("__consumer_offsets", 100)))

	c.Set(1, "ursa.storage.topic.default.enable", "false") // A topic keeps the mode it was given.
	c.Restart(1)
	conn = rig.Dial(t, c.Addr())
	for name, want := range map[string]string{"explicit": "true", "by-default": "true", "automatic": "true", "opted-out": "false", "__consumer_offsets": "false"} {
		require.Equal(t, want, rig.AdminConfig(t, conn, rig.TopicResource, name, modeKey), name)
		require.Equal(t, []int32{1}, rig.DescribeTopic(t, conn, name).Partitions[0].Replicas, name)
	}
}

func TestWithDisklessOffNoSuchTopicIsCreatedAndNoStoreTouched(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set(modeKey, "false"))
	rig.RequireCode(t, kerr.InvalidRequest, rig.AdminCode(t, rig.Dial(t, c.Addr()), rig.AdminCreate("t", 1, 1, modeKey+"=true")))
	require.NoDirExists(t, c.StoreDir())
}

func TestATopicIsAutoCreatedOnlyIfClientAndBrokerAllow(t *testing.T) {
	t.Parallel()
	c := tarntest.Start(t, tarntest.Set("num.partitions", "3"))
	lookUp := func(name string, allow bool) kmsg.MetadataResponseTopic {
		request := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: allow, Topics: []kmsg.MetadataRequestTopic{{Topic: &name}}}
		return rig.Ask[*kmsg.MetadataResponse](t, rig.Dial(t, c.Addr()), request).Topics[0]
	}
	rig.RequireCode(t, kerr.UnknownTopicOrPartition, lookUp("t", false).ErrorCode)
	rig.RequireCode(t, kerr.InvalidTopicException, lookUp("a/b", true).ErrorCode)
	require.Len(t, lookUp("t", true).Partitions, 3)
	c.Set(1, "auto.create.topics.enable", "false")
	c.Restart(1)
	rig.RequireCode(t, kerr.UnknownTopicOrPartition, lookUp("u", true).ErrorCode)
}
