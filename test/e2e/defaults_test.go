package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/tarntest"
)

const eightDays = 8 * 24 * 60 // In minutes, and so past the built-in retention.

// awaitDescribed waits until a broker describes a config of the topic t so.
func awaitDescribed(t *testing.T, c *tarntest.Cluster, id int, key, want string) {
	t.Helper()
	conn := dial(t, c.BrokerAddr(id))
	require.Eventually(t, func() bool { return adminConfig(t, conn, topicResource, "t", key) == want },
		patience, 20*time.Millisecond, "broker %d does not describe %s as %s", id, key, want)
}

func TestACompactorKeepsWhatTheBrokersDefaultsKeep(t *testing.T) {
	t.Parallel()
	c := withOneCoordinator(t, tarntest.SetFor(1, "log.retention.ms", "-1"))
	c.AddCompactor()
	createTopic(t, c, diskless, "t", 1)
	writeAged(t, client(t, c), "t", eightDays, 0)
	awaitRetention(t, c, diskless)
	require.Zero(t, startOf(t, c, "t"))
	awaitDescribed(t, c, 1, "retention.ms", "-1")
}

func TestACompactorDeletesWhatTheBrokersDefaultsDelete(t *testing.T) {
	t.Parallel()
	c := withOneCoordinator(t, tarntest.SetFor(1, "log.retention.hours", "1"))
	c.AddCompactor()
	createTopic(t, c, diskless, "t", 1)
	writeAged(t, client(t, c), "t", 90, 0)
	awaitStart(t, c, "t", 1)
}

func TestACompactorThatCannotLearnTheBrokersDefaultsDeletesOnlyByTheClustersSettings(t *testing.T) {
	t.Parallel()
	c := withOneCoordinator(t, tarntest.Set("tarn.format.max", "1"), tarntest.SetFor(1, "log.retention.ms", "-1"))
	compactor := c.AddCompactor()
	createTopic(t, c, diskless, "t", 1)
	writeAged(t, client(t, c), "t", eightDays, 0)
	conn := dial(t, c.Addr())
	adminDo(t, conn, adminEdit(brokerResource, "", "log.cleanup.policy=delete"))
	awaitRetention(t, c, diskless)
	require.Zero(t, startOf(t, c, "t"))
	awaitLogged(t, c, compactor, "have not published their defaults")

	adminDo(t, conn, adminEdit(brokerResource, "", "log.retention.ms=3600000"))
	awaitStart(t, c, "t", 1)
}

func TestTheDefaultThatKeepsMoreWinsUntilItsBrokerIsUnregistered(t *testing.T) {
	bothModes(t, func(t *testing.T, m mode) {
		c := withOneCoordinator(t, tarntest.SetFor(1, "log.retention.hours", "1"),
			tarntest.SetFor(2, "log.retention.ms", "-1"))
		createTopic(t, c, m, "t", 1)
		keeper := c.AddBroker()
		c.Stop(keeper)
		c.Restart(1)
		writeAged(t, client(t, c), "t", eightDays)
		awaitRetention(t, c, m)
		require.Zero(t, startOf(t, c, "t"))
		awaitDescribed(t, c, 1, "retention.ms", "-1")
		awaitLogged(t, c, 1, "retention.ms is 3600000 on nodes [1] and -1 on nodes [2]")

		response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: int32(keeper)}).RequestWith(patient(t), client(t, c))
		require.NoError(t, err)
		requireCode(t, nil, response.ErrorCode)
		awaitDescribed(t, c, 1, "retention.ms", "3600000")
		awaitStart(t, c, "t", 1)
	})
}

func TestTheQuorumsLeaderElectsUncleanlyOnlyIfTheBrokersDescribeThat(t *testing.T) {
	t.Parallel()
	const key = "unclean.leader.election.enable"
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.SetFor(1, key, "true"),
		tarntest.SetFor(2, key, "true"))
	createOn(t, c, "t", []int32{1, 2})
	c.Stop(2)
	produceValues(t, client(t, c), "t", "only on broker 1")
	c.Stop(1)
	c.Restart(2)
	eventually(t, func(t *assert.CollectT) {
		require.EqualValues(t, 1, metric(t, c, 2, "tarn_unclean_leader_elections_total"))
	})
}
