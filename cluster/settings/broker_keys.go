package settings

import (
	"strconv"
	"time"
)

// The sections of the reference.
const (
	nodeSection        = "Node and listeners"
	quorumSection      = "Metadata quorum"
	topicsSection      = "Topics and logs"
	requestsSection    = "Requests"
	groupsSection      = "Consumer groups"
	replicationSection = "Replication"
	disklessSection    = "Diskless storage"
	defaultsSection    = "Defaults for topics" // Filled from topic_keys.go.
)

// The values of replica.selector.class.
const (
	LeaderSelector           = "org.apache.kafka.common.replica.LeaderSelector"
	RackAwareReplicaSelector = "org.apache.kafka.common.replica.RackAwareReplicaSelector"
)

// Node and listeners. Values.Node has most of them checked and taken apart.
var (
	ProcessRoles = define(nodeSection, "process.roles", anyOf("broker", "controller", "compactor"), "broker,controller",
		"What the node does. A broker serves clients, a controller votes on metadata.")
	NodeID = define(nodeSection, "node.id", intFrom(0), "1",
		"The node's number, unique in its cluster.", alias("broker.id"))
	BrokerRack = define(nodeSection, "broker.rack", text, "",
		"The rack or zone of this broker. Replicas are spread over racks, and diskless clients are kept in theirs.")
	Listeners = define(nodeSection, "listeners", list, "PLAINTEXT://:9092",
		"The addresses to bind, each `NAME://host:port`. An empty host binds every interface, and port 0 picks a free port.")
	AdvertisedListeners = define(nodeSection, "advertised.listeners", list, "",
		"The addresses that others are told to dial, where they differ from `listeners`. An empty or wildcard host means the machine's host name.")
	ListenerSecurityProtocolMap = define(nodeSection, "listener.security.protocol.map", listInString,
		"PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL",
		"The protocol of each listener, as `NAME:PROTOCOL`. See [authentication](authentication.md).")
	InterBrokerListenerName = define(nodeSection, "inter.broker.listener.name", text, "",
		"The listener at which other brokers reach this one. Unset, it is `PLAINTEXT`, or else the first that is not a controller's.")
	ControllerListenerNames = define(nodeSection, "controller.listener.names", list, "",
		"The listeners that carry the quorum's traffic. A single node needs none.")
	LogDirs = define(nodeSection, "log.dirs", list, "/tmp/kafka-logs",
		"The directories that hold classic partitions. The default is for a quick trial: a node with a settings file, a `node.id` or a quorum does not create its metadata there.", alias("log.dir"))
)

// Metadata quorum.
var (
	ControllerQuorumVoters = define(quorumSection, "controller.quorum.voters", list, "",
		"The controllers that found the cluster, each `id@host:port`. A controller that names no others is the sole voter. One whose controller listener is bound beyond loopback needs this key or the next.")
	ControllerQuorumBootstrapServers = define(quorumSection, "controller.quorum.bootstrap.servers", list, "",
		"Controllers, each `host:port`, through which to find the quorum. A controller that lists only itself is the sole voter.")
	ControllerQuorumElectionTimeout = define(quorumSection, "controller.quorum.election.timeout.ms", millis(intFrom(10)), "1000",
		"How long a voter goes without a leader before it calls an election.")
	MetadataLogDir = define(quorumSection, "metadata.log.dir", text, "",
		"The directory of the metadata log. Unset, it is the first of `log.dirs`.")
	MetadataLogMaxRecordBytesBetweenSnapshots = define(quorumSection, "metadata.log.max.record.bytes.between.snapshots", longFrom(1), "20971520",
		"How many bytes of metadata records lead to a snapshot.")
	BrokerHeartbeatInterval = define(quorumSection, "broker.heartbeat.interval.ms", millis(intFrom(1)), "250",
		"How often a broker tells the controller that it is alive. Kafka's default is 2000.")
	BrokerSessionTimeout = define(quorumSection, "broker.session.timeout.ms", millis(intFrom(1)), "2500",
		"How long a broker may be silent before its partitions move. Kafka's default is 9000.")
	TarnFormatMax = define(quorumSection, "tarn.format.max", intBetween(1, 255), "",
		"The newest format to which this node lets the cluster [rise](../guides/upgrading.md), so that rolling back stays possible. Unset, it is the newest that the binary reads.")
)

// Topics and logs.
var (
	AutoCreateTopicsEnable = define(topicsSection, "auto.create.topics.enable", boolean, "true",
		"Whether a client that asks about a missing topic may have it created.")
	DeleteTopicEnable = define(topicsSection, "delete.topic.enable", boolean, "true",
		"Whether topics may be deleted.")
	NumPartitions = define(topicsSection, "num.partitions", intFrom(1), "1",
		"The partitions of a topic whose creator gives no number.")
	DefaultReplicationFactor = define(topicsSection, "default.replication.factor", intBetween(1, 32767), "1",
		"The replicas of a classic topic whose creator gives no number.")
	LogRetentionCheckInterval = define(topicsSection, "log.retention.check.interval.ms", millis(longFrom(1)), "300000",
		"How often retention is applied.")
	LogCleanerEnable = define(topicsSection, "log.cleaner.enable", boolean, "true",
		"Whether compacted topics are cleaned. While it is off on [any broker](configuration.md#defaults-that-nodes-share) they keep every record, `__consumer_offsets` too.")
	LogCleanerBackoff = define(topicsSection, "log.cleaner.backoff.ms", millis(longFrom(0)), "15000",
		"How often a classic partition of a compacted topic looks whether it is due for cleaning.", dynamic)
	LogCleanerDedupeBufferSize = define(topicsSection, "log.cleaner.dedupe.buffer.size", longFrom(1), "134217728",
		"The most memory for the keys being cleaned, at 64 bytes each. A partition with more new keys takes several runs.", dynamic)
	LogFlushOffsetCheckpointInterval = define(topicsSection, "log.flush.offset.checkpoint.interval.ms", millis(intFrom(1)), "60000",
		"How often each log records how far it is safely on disk. Recovery after a crash starts there.")
	ProducerIDExpiration = define(topicsSection, "producer.id.expiration.ms", millis(intFrom(1)), "86400000",
		"How long a partition remembers the sequence numbers of an idle producer.", dynamic)
	ProducerIDExpirationCheckInterval = define(topicsSection, "producer.id.expiration.check.interval.ms", millis(intFrom(1)), "600000",
		"How often idle producers are looked for.")
)

// Requests.
var (
	SocketRequestMaxBytes = define(requestsSection, "socket.request.max.bytes", intFrom(1), "104857600",
		"The largest request. Requests other than Produce are also limited to 16 MiB. A larger one closes its connection.")
	QueuedMaxRequestBytes = define(requestsSection, "queued.max.request.bytes", requestBudget, strconv.Itoa(defaultRequestBudgetBytes),
		"The bytes of unanswered Produce requests at which the broker stops reading them; other requests have `tarn.queued.other.request.bytes`. 0 and -1, which in Kafka mean no limit, mean the default.")
	ConnectionsMaxIdle = define(requestsSection, "connections.max.idle.ms", millis(longFrom(-1)), "600000",
		"How long a connection may be idle before it is closed. -1 means no limit.")
	FetchMaxBytes = define(requestsSection, "fetch.max.bytes", intFrom(1024), "57671680",
		"The most record bytes in one fetch reply, except that its first batch always comes whole.")
	MaxIncrementalFetchSessionCacheSlots = define(requestsSection, "max.incremental.fetch.session.cache.slots", intFrom(0), "1000",
		"The most fetch sessions that a broker keeps.")
	MaxRequestPartitionSizeLimit = define(requestsSection, "max.request.partition.size.limit", intFrom(1), "2000",
		"The most partitions in one DescribeTopicPartitions reply.")
)

const defaultRequestBudgetBytes = 256 << 20

var requestBudget = convert(longFrom(-1), func(bytes int64) (int64, error) {
	if bytes <= 0 {
		return defaultRequestBudgetBytes, nil
	}
	return bytes, nil
})

// Consumer groups.
var (
	OffsetsTopicNumPartitions = define(groupsSection, "offsets.topic.num.partitions", intFrom(1), "50",
		"The partitions of `__consumer_offsets`, when it is created.")
	OffsetsTopicReplicationFactor = define(groupsSection, "offsets.topic.replication.factor", shortFrom(1), "3",
		"The replicas of `__consumer_offsets`. Unset in `tarn dev`, or where the sole voter is also a broker, it is the number of brokers, up to 3.")
	OffsetsTopicSegmentBytes = define(groupsSection, "offsets.topic.segment.bytes", intFrom(minSegmentBytes), "104857600",
		"The `segment.bytes` of `__consumer_offsets`.")
	OffsetsRetention = define(groupsSection, "offsets.retention.minutes", duration(intFrom(1), time.Minute), "10080",
		"How long committed offsets are kept once their group is empty or no longer reads their topic.")
	OffsetsRetentionCheckInterval = define(groupsSection, "offsets.retention.check.interval.ms", millis(longFrom(1)), "600000",
		"How often expired offsets are looked for.")
	OffsetsCommitTimeout = define(groupsSection, "offsets.commit.timeout.ms", millis(intFrom(1)), "5000",
		"How long an offset commit waits for replicas.")
	OffsetMetadataMaxBytes = define(groupsSection, "offset.metadata.max.bytes", intFrom(0), "4096",
		"The longest metadata string that may go with a committed offset.")
	GroupInitialRebalanceDelay = define(groupsSection, "group.initial.rebalance.delay.ms", millis(intFrom(0)), "3000",
		"How long an empty group waits for more members after the first has joined.")
	GroupMinSessionTimeout = define(groupsSection, "group.min.session.timeout.ms", millis(intFrom(0)), "6000",
		"The shortest session timeout that a member may ask for.")
	GroupMaxSessionTimeout = define(groupsSection, "group.max.session.timeout.ms", millis(intFrom(0)), "1800000",
		"The longest session timeout that a member may ask for.")
	GroupMaxSize = define(groupsSection, "group.max.size", intFrom(1), "2147483647",
		"The most members in one group. Unset, it is 20,000.")
)

// Replication.
var (
	MinInsyncReplicas = define(replicationSection, "min.insync.replicas", intFrom(1), "1",
		"The fewest in-sync replicas with which `acks=all` writes are taken and records become visible. It is capped at the number of replicas.",
		dynamic, clusterOnly)
	UncleanLeaderElectionEnable = define(replicationSection, "unclean.leader.election.enable", boolean, "false",
		"Whether a replica that may lack acknowledged records leads when no other can.", dynamic)
	AutoLeaderRebalanceEnable = define(replicationSection, "auto.leader.rebalance.enable", boolean, "true",
		"Whether leadership returns by itself to each partition's first replica.")
	LeaderImbalanceCheckInterval = define(replicationSection, "leader.imbalance.check.interval.seconds", duration(longFrom(1), time.Second), "300",
		"How often leadership is returned to first replicas.")
	ControlledShutdownEnable = define(replicationSection, "controlled.shutdown.enable", boolean, "true",
		"Whether a broker hands its partitions over before it stops.")
	ReplicaLagTimeMax = define(replicationSection, "replica.lag.time.max.ms", millis(longFrom(1)), "30000",
		"How long a follower may stay behind before it leaves the in-sync replicas.")
	ReplicaFetchMaxBytes = define(replicationSection, "replica.fetch.max.bytes", intFrom(0), "1048576",
		"The bytes that a follower asks for, per partition.")
	ReplicaFetchResponseMaxBytes = define(replicationSection, "replica.fetch.response.max.bytes", intFrom(0), "10485760",
		"The bytes that a follower asks for, per fetch.")
	ReplicaFetchWaitMax = define(replicationSection, "replica.fetch.wait.max.ms", millis(intFrom(0)), "500",
		"How long a follower's fetch waits for new records.")
	ReplicaSelectorClass = define(replicationSection, "replica.selector.class", orEmpty(oneOf(LeaderSelector, RackAwareReplicaSelector)), "",
		"Which replica a consumer reads: the leader, as when unset, or one in the consumer's `client.rack`.")
	LeaderReplicationThrottledRate = define(replicationSection, "leader.replication.throttled.rate", longFrom(0), unlimited,
		"The bytes per second that a broker sends for the replicas in `leader.replication.throttled.replicas`.", dynamic)
	FollowerReplicationThrottledRate = define(replicationSection, "follower.replication.throttled.rate", longFrom(0), unlimited,
		"The bytes per second that a broker fetches for the replicas in `follower.replication.throttled.replicas`.", dynamic)
	ReplicaAlterLogDirsIOMaxBytesPerSecond = define(replicationSection, "replica.alter.log.dirs.io.max.bytes.per.second", longFrom(0), unlimited,
		"The bytes per second at which replicas move between a broker's log directories.", dynamic)
	TarnScrubRate = define(replicationSection, "tarn.scrub.bytes.per.second", longFrom(0), "4194304",
		"The rate at which a node reads its own files to find [damage](../how-it-works/damage.md). 0 turns the scrub off.", dynamic)
	TarnScrubInterval = define(replicationSection, "tarn.scrub.interval.ms", millis(longFrom(1)), "60000",
		"The least time from the start of one pass of the scrub to that of the next.", dynamic)
)

// AWSCredentials is the ursa.storage.s3.credentials.source that asks where AWS's own tools do.
const AWSCredentials = "aws"

// Diskless storage.
var (
	UrsaStorageEnable = define(disklessSection, "ursa.storage.enable", boolean, "false",
		"Whether the node has an object store, which diskless topics, tiered topics and tables need. While it is off, none is touched.")
	UrsaStorageTopicDefaultEnable = define(disklessSection, "ursa.storage.topic.default.enable", boolean, "false",
		"Whether a new topic is diskless unless it says otherwise. Internal topics stay classic.")
	RemoteLogStorageSystemEnable = define(disklessSection, "remote.log.storage.system.enable", boolean, "false",
		"Kafka's switch for tiered storage. `true` needs `ursa.storage.enable`, which is enough by itself.")
	TarnTieredTopicDefaultEnable = define(disklessSection, "tarn.tiered.topic.default.enable", boolean, "false",
		"Whether a new classic topic is tiered unless it says otherwise. Internal topics never are.")
	UrsaStorageBackendType = define(disklessSection, "ursa.storage.backend.type", backendType(), LocalBackend,
		"Where objects are kept: in a directory that every broker sees, or in a [bucket](../guides/bucket.md).")
	UrsaStoragePath = define(disklessSection, "ursa.storage.path", text, "",
		"The directory of the WAL, which `LOCAL` requires, or its prefix in the bucket.")
	UrsaStorageS3Bucket = define(disklessSection, "ursa.storage.s3.bucket", text, "",
		"The bucket, which all but `LOCAL` require. It must exist. For `AZURE_BLOB` it is `account@container`.")
	UrsaStorageS3Region = define(disklessSection, "ursa.storage.s3.region", text, "",
		"The bucket's region. Unset, it is the one in an Amazon endpoint's name, or `AWS_REGION`, `AWS_DEFAULT_REGION` or `us-east-1`.")
	UrsaStorageS3Endpoint = define(disklessSection, "ursa.storage.s3.endpoint", storeURL, "",
		"The `http` or `https` URL of the store, of any kind. Unset, it is Amazon's for the region, Google's, or the Azure account's.")
	UrsaStorageS3CredentialsSource = define(disklessSection, "ursa.storage.s3.credentials.source", oneOf("settings", AWSCredentials), "settings",
		"Where credentials come from: the next three settings and nowhere else, or [AWS's usual sources](configuration.md#s3-credentials).")
	UrsaStorageS3AccessKey = define(disklessSection, "ursa.storage.s3.access.key", password, "",
		"The access key.")
	UrsaStorageS3SecretKey = define(disklessSection, "ursa.storage.s3.secret.key", password, "",
		"The secret key.")
	UrsaStorageS3SessionToken = define(disklessSection, "ursa.storage.s3.session.token", password, "",
		"The session token of temporary credentials.")
	UrsaStorageS3PathStyleAccess = define(disklessSection, "ursa.storage.s3.path.style.access", boolean, "false",
		"Whether the bucket's name always goes in the URL's path. Otherwise it goes in the host name, for stores known to take that.")
	UrsaStorageWriteBufferFlushInterval = define(disklessSection, FlushIntervalKey, millis(longFrom(1)), "250",
		"The least time between the starts of two flushes, unless the size is reached first or a topic [asks for less](../guides/diskless-topics.md#the-flush-interval). It bounds the rate of PUTs.",
		dynamic)
	UrsaStorageWriteBufferFlushSize = define(disklessSection, "ursa.storage.write.buffer.flush.size", intBetween(1, 1<<30), "8388608",
		"The buffered bytes at which a flush starts at once.")
	UrsaStorageCompactionBucket = define(disklessSection, "ursa.storage.compaction.bucket", text, "",
		"The bucket of compacted objects, if not that of the WAL.")
	UrsaStorageCompactionPrefix = define(disklessSection, "ursa.storage.compaction.prefix", text, "",
		"The directory or prefix of compacted objects, if not that of the WAL.")
	TarnCacheBytes = define(disklessSection, "tarn.cache.bytes", longFrom(0), "134217728",
		"The memory for recently written and recently read objects.")
	TarnObjectTimeout = define(disklessSection, "tarn.object.timeout.ms", millis(longFrom(1)), "8000",
		"How long one upload or download may take, retries included. Compaction's larger ones get a further second for each 2 MiB.")
	TarnCompactionInterval = define(disklessSection, "tarn.compaction.interval.ms", millis(longFrom(1)), "10000",
		"How often the WAL is compacted, classic records are uploaded, what is in the bucket gets log compaction, and the raft state is copied there.")
	TarnCompactionOnBrokers = define(disklessSection, "tarn.compaction.on.brokers", boolean, "true",
		"Whether this broker compacts and frees bucket space while no dedicated compactor is alive. Where brokers [differ](configuration.md#defaults-that-nodes-share), `true` wins.")
	TarnCompactionPurgeDeadline = define(disklessSection, "tarn.compaction.purge.deadline.ms", millis(longFrom(1)), "86400000",
		"How soon records are gone from the bucket once they are deleted or retention has passed them, even if their object holds others.")
	TarnCompactionMaxBacklogBatches = define(disklessSection, "tarn.compaction.max.backlog.batches", longFrom(1), "2000000",
		"How many batches may await compaction; each takes about 100 bytes of memory on every node. Brokers warn at half, slow diskless producers from three quarters, and refuse them at the limit.")
	TarnObjectDeleteDelay = define(disklessSection, "tarn.object.delete.delay.ms", millis(longFrom(0)), "60000",
		"How long an object stays after the last index has stopped pointing to it, for the reads under way.")
	TarnObjectSweepInterval = define(disklessSection, "tarn.object.sweep.interval.ms", millis(longFrom(1)), "3600000",
		"How often the bucket is listed for objects that were uploaded and never committed. They go at the second sweep, and a write that takes that long is refused.")
	TarnStoreShared = define(disklessSection, "tarn.store.shared", boolean, "false",
		"Whether a new cluster may form in a store that holds [another cluster's data](../guides/recovery.md#another-clusters-data).")
)
