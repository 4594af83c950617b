package settings

import "strings"

// The broker keys of Kafka 4.3 that mean nothing here, besides those that isSecurityKey matches.
// A key that gains an entry in the table is in effect, whether or not it is still listed here.

// ignoredDynamic are those that Kafka lets an admin request change, so that one may store them here too.
var ignoredDynamic = strings.Fields(`
	background.threads cordoned.log.dirs follower.fetch.last.tiered.offset.enable
	group.coordinator.cached.buffer.max.bytes
	log.cleaner.io.buffer.load.factor log.cleaner.io.buffer.size
	log.cleaner.io.max.bytes.per.second log.cleaner.threads
	metric.reporters num.io.threads num.network.threads
	num.recovery.threads.per.data.dir num.replica.fetchers remote.fetch.max.wait.ms
	remote.list.offsets.request.timeout.ms remote.log.index.file.cache.total.size.bytes
	remote.log.manager.copier.thread.pool.size remote.log.manager.copy.max.bytes.per.second
	remote.log.manager.expiration.thread.pool.size remote.log.manager.fetch.max.bytes.per.second
	remote.log.manager.follower.thread.pool.size remote.log.reader.threads
	share.coordinator.cached.buffer.max.bytes transaction.partition.verification.enable
`)

// ignoredFixed are the others.
var ignoredFixed = strings.Fields(`
	add.partitions.to.txn.retry.backoff.max.ms add.partitions.to.txn.retry.backoff.ms
	allow.everyone.if.no.acl.found alter.config.policy.class.name alter.log.dirs.replication.quota.window.num
	alter.log.dirs.replication.quota.window.size.seconds authorizer.class.name client.quota.callback.class
	connection.failed.authentication.delay.ms connections.max.reauth.ms controller.quorum.append.linger.ms
	controller.quorum.auto.join.enable controller.quorum.election.backoff.max.ms controller.quorum.fetch.max.bytes
	controller.quorum.fetch.snapshot.max.bytes controller.quorum.fetch.timeout.ms
	controller.quorum.request.timeout.ms controller.quorum.retry.backoff.ms controller.quota.window.num
	controller.quota.window.size.seconds controller.socket.timeout.ms create.topic.policy.class.name
	delegation.token.expiry.check.interval.ms delegation.token.expiry.time.ms delegation.token.max.lifetime.ms
	delegation.token.secret.key delete.records.purgatory.purge.interval.requests early.start.listeners
	fetch.purgatory.purge.interval.requests
	
	group.coordinator.append.linger.ms
	group.coordinator.background.threads group.coordinator.rebalance.protocols group.coordinator.threads
	initial.broker.registration.timeout.ms kafka.metrics.polling.interval.secs kafka.metrics.reporters
	log.dir.failure.timeout.ms log.flush.start.offset.checkpoint.interval.ms
	metadata.log.max.snapshot.interval.ms metadata.log.segment.bytes metadata.log.segment.ms
	metadata.max.idle.interval.ms metadata.max.retention.bytes metadata.max.retention.ms metrics.num.samples
	metrics.recording.level metrics.sample.window.ms num.replica.alter.log.dirs.threads offsets.load.buffer.size
	offsets.topic.compression.codec principal.builder.class producer.purgatory.purge.interval.requests
	queued.max.requests quota.window.num quota.window.size.seconds remote.log.manager.copy.quota.window.num
	remote.log.manager.copy.quota.window.size.seconds remote.log.manager.fetch.quota.window.num
	remote.log.manager.fetch.quota.window.size.seconds remote.log.manager.task.interval.ms
	remote.log.manager.thread.pool.size remote.log.metadata.custom.metadata.max.bytes
	remote.log.metadata.manager.class.name remote.log.metadata.manager.class.path
	remote.log.metadata.manager.impl.prefix remote.log.metadata.manager.listener.name
	remote.log.reader.max.pending.tasks remote.log.storage.manager.class.name
	remote.log.storage.manager.class.path remote.log.storage.manager.impl.prefix
	replica.fetch.backoff.ms replica.fetch.min.bytes replica.high.watermark.checkpoint.interval.ms
	replica.socket.receive.buffer.bytes replica.socket.timeout.ms replication.quota.window.num
	replication.quota.window.size.seconds request.timeout.ms security.inter.broker.protocol security.providers
	share.coordinator.append.linger.ms share.coordinator.load.buffer.size
	share.coordinator.snapshot.update.records.per.snapshot share.coordinator.state.topic.compression.codec
	share.coordinator.threads share.fetch.purgatory.purge.interval.requests
	socket.connection.setup.timeout.max.ms socket.connection.setup.timeout.ms socket.listen.backlog.size
	socket.receive.buffer.bytes socket.send.buffer.bytes super.users telemetry.max.bytes
	transaction.abort.timed.out.transaction.cleanup.interval.ms transaction.state.log.load.buffer.size
	transaction.two.phase.commit.enable
`)
