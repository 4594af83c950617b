package settings_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
)

type configs = map[string]string

func change(key string, op settings.Op, value string) []settings.Change {
	return []settings.Change{{Key: key, Op: op, Value: &value}}
}

func byName(descriptions []settings.Description) map[string]settings.Description {
	named := map[string]settings.Description{}
	for _, d := range descriptions {
		named[d.Name] = d
	}
	return named
}

func TestATopicWithoutOverridesHasTheDefaults(t *testing.T) {
	const week = 7 * 24 * 3600 * 1000
	require.Equal(t, &settings.Topic{
		FlushInterval: 100 * 365 * 24 * time.Hour, Delete: true, RetentionMs: week, RetentionBytes: -1,
		DeleteRetentionMs: 86400000, MaxCompactionLagMs: math.MaxInt64, MinCleanableDirtyRatio: 0.5, MaxMessageBytes: 1048588,
		TimestampBeforeMaxMs: math.MaxInt64, TimestampAfterMaxMs: 3600000,
		Compression: "producer", GzipLevel: -1, LZ4Level: 9, ZstdLevel: 3,
		Validation: settings.Validation{
			Key: settings.SchemaCheck{Strategy: settings.TopicNameStrategy}, Value: settings.SchemaCheck{Strategy: settings.TopicNameStrategy},
		},
		SegmentBytes: 1 << 30, SegmentMs: week, SegmentIndexBytes: 10 << 20, IndexIntervalBytes: 4096,
		FlushMessages: math.MaxInt64, FlushMs: math.MaxInt64, MinInsyncReplicas: 1,
		Tier: settings.Tier{LocalMs: -2, LocalBytes: -2},
		Table: settings.Table{
			ValueFormat: "raw", PartitionBy: "day", CommitInterval: 10 * time.Second, MaxHold: 7 * 24 * time.Hour,
			Mode: "append", KeyFormat: "raw", Retention: -time.Millisecond,
		},
		Hold: settings.Hold{Max: 7 * 24 * time.Hour, MaxBytes: -1},
	}, load(t).Topic(nil))
}

func TestATopicTakesItsStrongestSynonym(t *testing.T) {
	require.EqualValues(t, 7_200_000, load(t, "log.retention.hours=2").Topic(nil).RetentionMs)
	require.EqualValues(t, -1, load(t, "log.retention.hours=-1").Topic(nil).RetentionMs)

	static := load(t, "log.retention.hours=2", "log.retention.minutes=1")
	v := static.WithDynamic(configs{"log.retention.ms": "30"}, configs{"log.retention.ms": "20", "num.partitions": "9"})
	require.EqualValues(t, 10, v.Topic(configs{"retention.ms": "10"}).RetentionMs)
	require.EqualValues(t, 20, v.Topic(nil).RetentionMs)
	require.EqualValues(t, 30, v.WithDynamic(configs{"log.retention.ms": "30"}, configs{"log.retention.ms": "bad"}).Topic(nil).RetentionMs)
	require.EqualValues(t, 60_000, v.WithDynamic(nil, nil).Topic(nil).RetentionMs)
	require.EqualValues(t, 60_000, static.Topic(nil).RetentionMs)
	require.EqualValues(t, 1, settings.NumPartitions.Of(v), "it is not dynamic")

	require.Equal(t, []settings.Synonym{
		{Name: "retention.ms", Value: new("10"), Source: kmsg.ConfigSourceDynamicTopicConfig},
		{Name: "log.retention.ms", Value: new("20"), Source: kmsg.ConfigSourceDynamicBrokerConfig},
		{Name: "log.retention.ms", Value: new("30"), Source: kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		{Name: "log.retention.minutes", Value: new("1"), Source: kmsg.ConfigSourceStaticBrokerConfig},
		{Name: "log.retention.hours", Value: new("2"), Source: kmsg.ConfigSourceStaticBrokerConfig},
	}, byName(v.DescribeTopic(configs{"retention.ms": "10"}))["retention.ms"].Synonyms)
	inherited := byName(static.DescribeTopic(nil))["retention.ms"]
	require.Equal(t, "60000", *inherited.Value)
	require.Equal(t, kmsg.ConfigSourceStaticBrokerConfig, inherited.Source)
}

func TestOnlyItsOwnOverrideMakesATopicDiskless(t *testing.T) {
	v := load(t, "ursa.storage.enable=true", "ursa.storage.topic.default.enable=true", "ursa.storage.path=/objects",
		"log.dirs=/data")
	require.False(t, v.Topic(nil).Diskless)
	require.Equal(t, "false", *byName(v.DescribeTopic(nil))[settings.DisklessKey].Value)
	require.True(t, v.Topic(configs{settings.DisklessKey: " TRUE"}).Diskless)
	require.Equal(t, "true", *byName(v.DescribeTopic(configs{settings.DisklessKey: " TRUE"}))[settings.DisklessKey].Value)
}

func TestThrottlesNameSomeReplicasOrAll(t *testing.T) {
	topic := load(t).Topic(configs{"leader.replication.throttled.replicas": "0:1, 2:3", "follower.replication.throttled.replicas": "*"})
	require.True(t, topic.LeaderThrottled.Contains(2, 3))
	require.False(t, topic.LeaderThrottled.Contains(0, 3))
	require.True(t, topic.FollowerThrottled.Contains(7, 7))
}

func TestBadTopicConfigsAreInvalid(t *testing.T) {
	for key, value := range (configs{
		"segment.bytes": "1048575", "retention.ms": "-2", "flush.messages": "0", "max.message.bytes": "1.5",
		"compression.type": "GZIP", "compression.gzip.level": "0", "compression.zstd.level": "23",
		"cleanup.policy": "delete,", "min.cleanable.dirty.ratio": "NaN", "remote.storage.enable": "yes", "local.retention.ms": "-3",
		"leader.replication.throttled.replicas": "*,0:1", "ursa.storage.enable": "", "log.retention.ms": "1",
		"follower.replication.throttled.replicas": strings.Repeat("0:1,", 10000),
	}) {
		err := settings.CheckTopic(configs{key: value})
		require.ErrorIs(t, err, kerr.InvalidConfig, key)
		require.ErrorContains(t, err, key)
	}
	require.ErrorContains(t, settings.CheckTopic(configs{"retension.ms": "1"}), "did you mean retention.ms?")
	require.ErrorIs(t, settings.CheckTopic(configs{"min.compaction.lag.ms": "2", "max.compaction.lag.ms": "1"}), kerr.InvalidConfig)
	require.NoError(t, settings.CheckTopic(configs{"cleanup.policy": "", "retention.ms": " 5 ", "retention.bytes": "-5"}))
}

func TestBadDynamicConfigsGetKafkasCodes(t *testing.T) {
	for key, value := range (configs{
		"node.id": "4", "log.retention.hours": "4", "log.retention.ms": "x", "queued.max.requests": "1",
		"leader.replication.throttled.rate": "-4", "ssl.keystore.location": "x",
	}) {
		require.ErrorIs(t, settings.CheckDynamic(configs{key: value}, false), kerr.InvalidRequest, key)
	}
	require.ErrorIs(t, settings.CheckDynamic(configs{"min.insync.replicas": "2"}, true), kerr.InvalidConfig)
	require.NoError(t, settings.CheckDynamic(configs{"min.insync.replicas": "2", "num.io.threads": "9", "custom": "1"}, false))
}

func TestListsAreEditedFromTheirEffectiveValue(t *testing.T) {
	v := load(t, "log.cleanup.policy=compact")
	both, err := v.EditTopic(nil, change("cleanup.policy", settings.Append, "delete,compact"))
	require.NoError(t, err)
	require.Equal(t, configs{"cleanup.policy": "compact,delete"}, both)

	one, err := v.EditTopic(both, change("cleanup.policy", settings.Subtract, "compact"))
	require.NoError(t, err)
	require.Equal(t, configs{"cleanup.policy": "delete"}, one)
	require.True(t, v.Topic(both).Compact && v.Topic(both).Delete, "an edit leaves its input alone")

	none, err := v.EditTopic(one, []settings.Change{{Key: "cleanup.policy", Op: settings.Delete}, {Key: "absent", Op: settings.Delete}})
	require.NoError(t, err)
	require.Empty(t, none)

	v = v.WithDynamic(nil, configs{"log.cleanup.policy": ""})
	clusterWide, err := v.EditBroker(nil, change("log.cleanup.policy", settings.Append, "delete"), false)
	require.NoError(t, err)
	require.Equal(t, configs{"log.cleanup.policy": "compact,delete"}, clusterWide, "one broker's own value must not spread")
}

func TestBadEditsGetKafkasCodes(t *testing.T) {
	v := load(t)
	for _, test := range []struct {
		changes []settings.Change
		want    error
	}{
		{change("retention.ms", settings.Append, "1"), kerr.InvalidConfig},
		{change("cleanup.policy", settings.Append, "purge"), kerr.InvalidConfig},
		{change("retention.ms", 7, "1"), kerr.InvalidRequest},
		{[]settings.Change{{Key: "retention.ms", Op: settings.Set}}, kerr.InvalidRequest},
		{append(change("flush.ms", settings.Set, "1"), change("flush.ms", settings.Set, "2")...), kerr.InvalidRequest},
	} {
		_, err := v.EditTopic(nil, test.changes)
		require.ErrorIs(t, err, test.want)
	}
	_, err := v.EditBroker(nil, change("node.id", settings.Set, "2"), true)
	require.ErrorIs(t, err, kerr.InvalidRequest)
}

func TestSecretsAreNeverDescribed(t *testing.T) {
	stored := configs{"custom.password": "hunter2", "num.io.threads": "9"}
	v := load(t, "ursa.storage.s3.secret.key=hunter2").WithDynamic(stored, nil)
	broker, dynamic := byName(v.DescribeBroker()), byName(settings.DescribeDynamic(stored))
	for _, d := range []settings.Description{broker["ursa.storage.s3.secret.key"], broker["custom.password"], dynamic["custom.password"]} {
		require.True(t, d.Sensitive)
		require.Nil(t, d.Value)
		require.Len(t, d.Synonyms, 1)
		require.Nil(t, d.Synonyms[0].Value)
	}
	require.Equal(t, "9", *dynamic["num.io.threads"].Value)
	require.Equal(t, "hunter2", settings.UrsaStorageS3SecretKey.Of(v))
}
