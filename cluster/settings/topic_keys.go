package settings

import (
	"errors"
	"slices"
	"time"
)

// DisklessKey is the topic key that makes a topic diskless.
const DisklessKey = "ursa.storage.enable"

// FlushIntervalKey names both a broker's flush interval and the shorter one that a topic may ask for.
const FlushIntervalKey = "ursa.storage.write.buffer.flush.interval.ms"

const (
	unlimited       = "9223372036854775807"
	minSegmentBytes = 1 << 20
)

var topicKeys = append([]*topicKey{
	topic(DisklessKey, boolean, "false",
		"Whether the topic is diskless. Altering it [changes the topic's mode](../guides/changing-mode.md) while clients run.",
		func(t *Topic, on bool) { t.Diskless = on }),
	// It does not inherit the broker's value. MirrorMaker would take a cluster-wide one for each topic's own, and Kafka refuses the key.
	topic(FlushIntervalKey, millis(longFrom(1)), unlimited,
		"The [flush interval](../guides/diskless-topics.md#the-flush-interval) for a diskless topic's writes, where it is shorter than the broker's.",
		func(t *Topic, interval time.Duration) { t.FlushInterval = interval }),

	topic("cleanup.policy", anyOf("delete", "compact"), "delete",
		"`delete` applies retention. `compact` requires keys, and in time keeps only the latest record of each.",
		func(t *Topic, policies []string) {
			t.Delete, t.Compact = slices.Contains(policies, "delete"), slices.Contains(policies, "compact")
		}).inherits("log.cleanup.policy"),
	topic("retention.ms", longFrom(-1), "604800000",
		"The age at which records may be deleted. -1 means no limit.",
		func(t *Topic, ms int64) { t.RetentionMs = ms }).
		inheritsIfSet("log.retention.ms").
		orCounted("log.retention.minutes", intFrom(-1), time.Minute, "").
		orCounted("log.retention.hours", intFrom(-1), time.Hour, "168"),
	topic("retention.bytes", anyLong, "-1",
		"The size of a partition above which its oldest records may be deleted. -1 means no limit.",
		func(t *Topic, bytes int64) { t.RetentionBytes = max(bytes, -1) }).inherits("log.retention.bytes"),

	topic("max.message.bytes", intFrom(0), "1048588",
		"The largest record batch, after compression.",
		func(t *Topic, bytes int32) { t.MaxMessageBytes = int(bytes) }).inherits("message.max.bytes"),
	topic("message.timestamp.type", oneOf("CreateTime", "LogAppendTime"), "CreateTime",
		"Whether records carry the producer's time or the broker's.",
		func(t *Topic, kind string) { t.LogAppendTime = kind == "LogAppendTime" }).inherits("log.message.timestamp.type"),
	topic("message.timestamp.before.max.ms", longFrom(0), unlimited,
		"How far a producer's timestamp may lie behind the broker's clock.",
		func(t *Topic, ms int64) { t.TimestampBeforeMaxMs = ms }).inherits("log.message.timestamp.before.max.ms"),
	topic("message.timestamp.after.max.ms", longFrom(0), "3600000",
		"How far a producer's timestamp may lie ahead of the broker's clock.",
		func(t *Topic, ms int64) { t.TimestampAfterMaxMs = ms }).inherits("log.message.timestamp.after.max.ms"),

	topic("compression.type", oneOf("producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"), "producer",
		"The codec of stored batches. `producer` keeps whichever they came with.",
		func(t *Topic, codec string) { t.Compression = codec }).inherits("compression.type"),
	topic("compression.gzip.level", gzipLevel, "-1",
		"The level at which the broker writes gzip. -1 is the codec's own default.",
		func(t *Topic, level int32) { t.GzipLevel = int(level) }).inherits("compression.gzip.level"),
	topic("compression.lz4.level", intBetween(1, 17), "9",
		"The level at which the broker writes lz4.",
		func(t *Topic, level int32) { t.LZ4Level = int(level) }).inherits("compression.lz4.level"),
	topic("compression.zstd.level", intBetween(-131072, 22), "3",
		"The level at which the broker writes zstd.",
		func(t *Topic, level int32) { t.ZstdLevel = int(level) }).inherits("compression.zstd.level"),

	topic("segment.bytes", intFrom(minSegmentBytes), "1073741824",
		"The size at which a classic partition starts a new segment. Retention deletes whole segments.",
		func(t *Topic, bytes int32) { t.SegmentBytes = int64(bytes) }).inherits("log.segment.bytes"),
	topic("segment.ms", longFrom(1), "604800000",
		"The age at which a classic partition starts a new segment.",
		func(t *Topic, ms int64) { t.SegmentMs = ms }).
		inheritsIfSet("log.roll.ms").orCounted("log.roll.hours", intFrom(1), time.Hour, "168"),
	topic("segment.jitter.ms", longFrom(0), "0",
		"The most that is taken off `segment.ms` at random, so that partitions do not all roll at once.",
		func(t *Topic, ms int64) { t.SegmentJitterMs = ms }).
		inheritsIfSet("log.roll.jitter.ms").orCounted("log.roll.jitter.hours", intFrom(0), time.Hour, "0"),
	topic("segment.index.bytes", intFrom(4), "10485760",
		"The size of an index at which a classic partition starts a new segment.",
		func(t *Topic, bytes int32) { t.SegmentIndexBytes = int(bytes) }).inherits("log.index.size.max.bytes"),
	topic("index.interval.bytes", intFrom(0), "4096",
		"The bytes of records between two entries of a segment's index.",
		func(t *Topic, bytes int32) { t.IndexIntervalBytes = int(bytes) }).inherits("log.index.interval.bytes"),
	topic("flush.messages", longFrom(1), unlimited,
		"The records after which a classic partition is synced to disk.",
		func(t *Topic, records int64) { t.FlushMessages = records }).inherits("log.flush.interval.messages"),
	topic("flush.ms", longFrom(0), unlimited,
		"The time after which a classic partition is synced to disk.",
		func(t *Topic, ms int64) { t.FlushMs = ms }).
		inheritsIfSet("log.flush.interval.ms").orFixed("log.flush.scheduler.interval.ms"),

	shared(MinInsyncReplicas, func(t *Topic, replicas int32) { t.MinInsyncReplicas = int(replicas) }),
	shared(UncleanLeaderElectionEnable, func(t *Topic, on bool) { t.UncleanLeaderElection = on }),
	topic("leader.replication.throttled.replicas", throttledReplicas, "",
		"The replicas, each `partition:broker`, that are throttled when they lead. `*` means all.",
		func(t *Topic, replicas ThrottledReplicas) { t.LeaderThrottled = replicas }),
	topic("follower.replication.throttled.replicas", throttledReplicas, "",
		"The replicas, each `partition:broker`, that are throttled when they follow. `*` means all.",
		func(t *Topic, replicas ThrottledReplicas) { t.FollowerThrottled = replicas }),

	topic("delete.retention.ms", longFrom(0), "86400000",
		"How long a compacted topic keeps a tombstone, from when it is first cleaned.",
		func(t *Topic, ms int64) { t.DeleteRetentionMs = ms }).inherits("log.cleaner.delete.retention.ms"),
	topic("min.compaction.lag.ms", longFrom(0), "0",
		"The age below which a record is never compacted away.",
		func(t *Topic, ms int64) { t.MinCompactionLagMs = ms }).inherits("log.cleaner.min.compaction.lag.ms"),
	topic("max.compaction.lag.ms", longFrom(1), unlimited,
		"The age at which a record is due for compaction.",
		func(t *Topic, ms int64) { t.MaxCompactionLagMs = ms }).inherits("log.cleaner.max.compaction.lag.ms"),
	topic("min.cleanable.dirty.ratio", ratio, "0.5",
		"The uncompacted share of a log at which it is due for compaction.",
		func(t *Topic, share float64) { t.MinCleanableDirtyRatio = share }).inherits("log.cleaner.min.cleanable.ratio"),

	inertTopic("file.delete.delay.ms", longFrom(0), "60000",
		"How long the files of a deleted segment stay on disk.").inherits("log.segment.delete.delay.ms"),
	inertTopic("preallocate", boolean, "false",
		"Whether a new segment takes its full size on disk at once.").inherits("log.preallocate"),
}, slices.Concat(tierKeys, tableKeys, tableModeKeys, holdKeys, validationKeys)...)

var gzipLevel = convert(intBetween(-1, 9), func(level int32) (int32, error) {
	if level == 0 {
		return 0, errors.New("must be -1, or from 1 to 9")
	}
	return level, nil
})
