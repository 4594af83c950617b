package settings

import "math"

// agreedKey is a default that one node applies on behalf of the cluster. Whichever node that is, the
// result must be the same, so all nodes take the most careful value that any of them has.
type agreedKey struct {
	name    string
	sources []*brokerKey // The broker keys that it can come from.
	topic   *topicKey    // Nil unless it is the default of a topic config.
	// care ranks a node's value. The highest wins.
	care func(*Values) float64
	// appliedBy says which nodes other than brokers apply it.
	appliedBy func(Peer) bool
	// safest is the value of sources[0] that no broker's can beat. It is nil for a key that cannot be
	// set for the whole cluster, since the operator could not overrule it, or that deletes no records.
	safest *string
}

const hundredYearsMs = "3153600000000"

var agreedKeys = []*agreedKey{
	agreedCleanupPolicy,
	agreedTopicKey("retention.ms", byCompactors, new("-1"),
		func(t *Topic) float64 { return orEndless(t.RetentionMs) }),
	agreedTopicKey("retention.bytes", byCompactors, new("-1"),
		func(t *Topic) float64 { return orEndless(t.RetentionBytes) }),
	agreedTopicKey("delete.retention.ms", byCompactors, new(unlimited),
		func(t *Topic) float64 { return float64(t.DeleteRetentionMs) }),
	agreedTopicKey("min.compaction.lag.ms", byCompactors, new(hundredYearsMs),
		func(t *Topic) float64 { return float64(t.MinCompactionLagMs) }),
	agreedTopicKey("max.compaction.lag.ms", byCompactors, nil,
		func(t *Topic) float64 { return float64(t.MaxCompactionLagMs) }),
	agreedTopicKey("min.cleanable.dirty.ratio", byCompactors, nil,
		func(t *Topic) float64 { return t.MinCleanableDirtyRatio }),
	agreedTopicKey("iceberg.max.hold.ms", byCompactors, new(hundredYearsMs),
		func(t *Topic) float64 { return float64(t.Table.MaxHold) }),
	agreedTopicKey("iceberg.commit.interval.ms", byCompactors, nil,
		func(t *Topic) float64 { return -float64(t.Table.CommitInterval) }),
	agreedTopicKey("min.insync.replicas", byBrokersAlone, nil,
		func(t *Topic) float64 { return float64(t.MinInsyncReplicas) }),
	agreedTopicKey("unclean.leader.election.enable", byControllers, new("false"),
		func(t *Topic) float64 { return offWins(t.UncleanLeaderElection) }),

	agreedBrokerKey(ProducerIDExpiration, byControllers, new("2147483647"), largerWins),
	agreedBrokerKey(OffsetsRetention, byBrokersAlone, nil, largerWins),
	agreedBrokerKey(TransactionalIDExpiration, byBrokersAlone, nil, largerWins),
	agreedBrokerKey(LogCleanerEnable, byCompactors, nil, offWins),
	agreedBrokerKey(TarnObjectDeleteDelay, byCompactors, nil, largerWins),
	agreedBrokerKey(TarnIcebergSnapshotAge, byCompactors, nil, largerWins),
	agreedBrokerKey(TarnIcebergSnapshotCount, byCompactors, nil, largerWins),
	agreedBrokerKey(TarnIcebergOrphanAge, byCompactors, nil, largerWins),
	// Retention falls to the broker with the lowest id, so one that stood aside alone would stop it.
	agreedBrokerKey(TarnCompactionOnBrokers, byBrokersAlone, nil, func(on bool) float64 { return -offWins(on) }),
	// This is a promise that records are gone, so the sooner one is kept.
	agreedBrokerKey(TarnCompactionPurgeDeadline, byCompactors, nil, smallerWins),
}

var agreedCleanupPolicy = agreedTopicKey("cleanup.policy", byCompactors, new(""),
	func(t *Topic) float64 { return offWins(t.Delete) + offWins(t.Compact) })

func agreedTopicKey(name string, appliedBy func(Peer) bool, safest *string, care func(*Topic) float64) *agreedKey {
	key := &agreedKey{name: name, topic: topicKeysByName[name], appliedBy: appliedBy, safest: safest}
	key.care = func(v *Values) float64 { return care(&v.topicDefaults) }
	for _, s := range key.topic.synonyms {
		key.sources = append(key.sources, s.key)
	}
	return key
}

func agreedBrokerKey[T any](key *Key[T], appliedBy func(Peer) bool, safest *string, care func(T) float64) *agreedKey {
	return &agreedKey{
		name: key.Name(), sources: []*brokerKey{key.entry}, appliedBy: appliedBy, safest: safest,
		care: func(v *Values) float64 { return care(key.Of(v)) },
	}
}

func byBrokersAlone(Peer) bool  { return false }
func byCompactors(p Peer) bool  { return p.Compactor }
func byControllers(p Peer) bool { return p.Controller }

func largerWins[T ~int32 | ~int64](value T) float64  { return float64(value) }
func smallerWins[T ~int32 | ~int64](value T) float64 { return -float64(value) }

func offWins(on bool) float64 {
	if on {
		return 0
	}
	return 1
}

// orEndless ranks a limit of which -1 means none.
func orEndless(limit int64) float64 {
	if limit < 0 {
		return math.Inf(1)
	}
	return float64(limit)
}
