package settings

import (
	"regexp"
	"slices"
	"strings"
)

// retiredKeys are broker keys of earlier versions of Kafka, which files still carry. So are all that
// start with "zookeeper." or "password.encoder.".
var retiredKeys = strings.Fields(`
	advertised.host.name advertised.port auto.include.jmx.reporter broker.id.generation.enable
	control.plane.listener.name controlled.shutdown.max.retries controlled.shutdown.retry.backoff.ms
	controller.message.queue.size delegation.token.master.key group.coordinator.new.enable group.share.enable
	group.share.max.groups host.name inter.broker.protocol.version leader.imbalance.per.broker.percentage
	log.cleanup.interval.mins log.delete.delay.ms log.message.downconversion.enable log.message.format.version
	log.message.timestamp.difference.max.ms offsets.commit.required.acks offsets.topic.retention.minutes port
	quota.consumer.default quota.producer.default replica.lag.max.messages reserved.broker.max.id
`)

// foreignKeys look like misspelt broker keys and are not: they belong to clients, to Ursa, or to
// the scripts that start a broker.
var foreignKeys = strings.Fields(`
	fetch.min.bytes transaction.timeout.ms
	ursa.storage.write.buffer.size
	broker.ids broker.ip node.ids node.ip
`)

var companyName = regexp.MustCompile(`^[a-z][a-z0-9]*$`)

func isRetired(name string) bool {
	if strings.HasPrefix(name, "zookeeper.") {
		return keySpeltLike(strings.Join(wordsOf(name), "")) != zooKeeperKey
	}
	return strings.HasPrefix(name, "password.encoder.") || slices.Contains(retiredKeys, name)
}

// isForeign also matches a real key behind a company's name, however short that is.
func isForeign(name string) bool {
	owner, rest, _ := strings.Cut(name, ".")
	isCompany := companyName.MatchString(owner) && owner != "kafka" && owner != "tarn" && !isCfgMisspelt(owner)
	if isCompany && slices.Contains(realKeys(), rest) {
		return true
	}
	return slices.Contains(foreignKeys, name) || isUrsaMetadataKey(name)
}

// isUrsaMetadataKey matches the keys of the services in which Ursa keeps its metadata.
func isUrsaMetadataKey(name string) bool {
	return strings.HasPrefix(name, "ursa.") && (strings.Contains(name, "oxia") || strings.Contains(name, "snapshot"))
}
