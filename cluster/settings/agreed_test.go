package settings_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

const (
	aBroker     = "process.roles=broker "
	aController = "process.roles=controller listeners=C://a:1 controller.listener.names=C "
	aCompactor  = "process.roles=compactor ursa.storage.enable=true ursa.storage.path=/store log.dirs=/data "
)

func nodeWith(t *testing.T, id int, flags string) *settings.Values {
	t.Helper()
	own := []string{fmt.Sprint("node.id=", id), "controller.quorum.bootstrap.servers=b:1"}
	return load(t, append(own, strings.Fields(flags)...)...)
}

// agreedAmong returns the settings in force on each of some nodes, which have all published theirs.
func agreedAmong(t *testing.T, flags ...string) (agreed []*settings.Values) {
	t.Helper()
	var nodes []*settings.Values
	var peers []settings.Peer
	for i, own := range flags {
		v := nodeWith(t, i+1, own)
		n := v.Node()
		nodes = append(nodes, v)
		peers = append(peers, settings.Peer{
			ID: n.ID, Broker: n.Broker, Controller: n.Controller, Compactor: n.Compactor,
			Published: true, Static: v.Defaults(),
		})
	}
	for _, v := range nodes {
		agreed = append(agreed, v.AgreedWith(peers))
	}
	return agreed
}

func TestEveryNodeAppliesAndDescribesTheDefaultThatKeepsMore(t *testing.T) {
	for _, test := range []struct{ one, other, key, want string }{
		{"log.retention.hours=1", "log.retention.ms=-1", "retention.ms", "-1"},
		{"log.retention.hours=1", "log.retention.minutes=61", "retention.ms", "3660000"},
		{"log.retention.hours=1", "", "retention.ms", "604800000"},
		{"log.retention.bytes=5", "", "retention.bytes", "-1"},
		{"log.retention.bytes=5", "log.retention.bytes=6", "retention.bytes", "6"},
		{"log.cleanup.policy=compact,delete", "log.cleanup.policy=compact", "cleanup.policy", "compact"},
		{"log.cleanup.policy=compact", "", "cleanup.policy", ""},
		{"log.cleaner.delete.retention.ms=5", "", "delete.retention.ms", "86400000"},
		{"log.cleaner.min.compaction.lag.ms=5", "", "min.compaction.lag.ms", "5"},
		{"log.cleaner.max.compaction.lag.ms=5", "log.cleaner.max.compaction.lag.ms=6", "max.compaction.lag.ms", "6"},
		{"log.cleaner.min.cleanable.ratio=0.9", "", "min.cleanable.dirty.ratio", "0.9"},
		{"tarn.iceberg.max.hold.ms=5", "", "iceberg.max.hold.ms", "604800000"},
		{"min.insync.replicas=2", "", "min.insync.replicas", "2"},
		{"unclean.leader.election.enable=true", "", "unclean.leader.election.enable", "false"},
	} {
		for _, brokers := range [][]string{{test.one, test.other}, {test.other, test.one}} {
			for _, v := range agreedAmong(t, aBroker+brokers[0], aBroker+brokers[1], aController, aCompactor) {
				require.Equal(t, test.want, *byName(v.DescribeTopic(nil))[test.key].Value, test)
				require.Equal(t, v.Topic(map[string]string{test.key: test.want}), v.Topic(nil), test)
				require.Len(t, v.Disagreements(), 1, test)
				require.Contains(t, v.Disagreements()[0], test.key)
			}
		}
	}
}

func TestWhatOneNodeExpiresForTheClusterFollowsTheBrokers(t *testing.T) {
	const longer = `producer.id.expiration.ms=999999999 offsets.retention.minutes=99999 log.cleaner.enable=false
		transactional.id.expiration.ms=999999999 tarn.iceberg.snapshot.max.count=9999
		tarn.iceberg.snapshot.max.age.ms=999999999 tarn.object.delete.delay.ms=99999
		tarn.compaction.purge.deadline.ms=9999999`
	for _, v := range agreedAmong(t, aBroker, aBroker+longer, aController, aCompactor) {
		require.EqualValues(t, 999999999, settings.ProducerIDExpiration.Of(v).Milliseconds())
		require.EqualValues(t, 999999999, settings.TransactionalIDExpiration.Of(v).Milliseconds())
		require.EqualValues(t, 99999, settings.OffsetsRetention.Of(v).Minutes())
		require.EqualValues(t, 9999, settings.TarnIcebergSnapshotCount.Of(v))
		require.EqualValues(t, 999999999, settings.TarnIcebergSnapshotAge.Of(v).Milliseconds())
		require.EqualValues(t, 99999, settings.TarnObjectDeleteDelay.Of(v).Milliseconds())
		require.EqualValues(t, 9999999, settings.TarnCompactionPurgeDeadline.Of(v).Milliseconds())
		require.False(t, settings.LogCleanerEnable.Of(v))
	}
}

func TestOtherNodesHaveASayOnlyInWhatTheyApplyAndWereGiven(t *testing.T) {
	const hour, day = 3_600_000, 86_400_000
	for _, v := range agreedAmong(t, aBroker+"log.retention.hours=1", aController+"log.retention.hours=168", aCompactor) {
		require.EqualValues(t, hour, v.Topic(nil).RetentionMs)
		require.Empty(t, v.Disagreements())
	}
	for _, v := range agreedAmong(t, aBroker+"log.retention.hours=1", aCompactor+"log.retention.hours=24") {
		require.EqualValues(t, day, v.Topic(nil).RetentionMs)
		require.EqualValues(t, 5, v.Topic(map[string]string{"retention.ms": "5"}).RetentionMs)
	}
}

func TestABrokerDescribesItsOwnDefaultAndThatItIsOverruled(t *testing.T) {
	v := agreedAmong(t, aBroker+"log.retention.ms=5", aBroker+"log.retention.ms=6")[0]
	own := byName(v.DescribeBroker())["log.retention.ms"]
	require.Equal(t, "5", *own.Value)
	require.Contains(t, own.Doc, "Overruled")
	require.Equal(t, "6", *byName(v.DescribeTopic(nil))["retention.ms"].Synonyms[0].Value)
}

func TestDynamicDefaultsCountWhetherOrNotTheirBrokerHasPublished(t *testing.T) {
	silent := []settings.Peer{{ID: 2, Broker: true}}
	tuned := slices.Clone(silent)
	tuned[0].Dynamic = map[string]string{"log.retention.ms": "9"}
	broker, compactor := nodeWith(t, 1, aBroker+"log.retention.ms=5"), nodeWith(t, 3, aCompactor)

	require.EqualValues(t, 5, broker.AgreedWith(silent).Topic(nil).RetentionMs)
	require.EqualValues(t, 9, broker.AgreedWith(tuned).Topic(nil).RetentionMs)
	require.EqualValues(t, 9, compactor.AgreedWith(tuned).Topic(nil).RetentionMs)
	for _, peers := range [][]settings.Peer{nil, silent} {
		assumed := compactor.AgreedWith(peers).Topic(nil)
		require.EqualValues(t, -1, assumed.RetentionMs)
		require.False(t, assumed.Delete || assumed.Compact)
	}
}
