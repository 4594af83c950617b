package admin

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

const eightDays = 8 * 24 * 60 // In minutes, and so past the built-in retention.

func TestACompactorKeepsWhatTheBrokersDefaultsKeep(t *testing.T) {
	t.Parallel()
	c := rig.WithOneCoordinator(t, tarntest.SetFor(1, "log.retention.ms", "-1"))
	c.AddCompactor()
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.WriteAged(t, rig.Client(t, c), "t", eightDays, 0)
	rig.AwaitRetention(t, c, rig.Diskless)
	require.Zero(t, rig.StartOf(t, c, "t"))
	rig.AwaitDescribed(t, c, 1, "retention.ms", "-1")
}

func TestACompactorDeletesWhatTheBrokersDefaultsDelete(t *testing.T) {
	t.Parallel()
	c := rig.WithOneCoordinator(t, tarntest.SetFor(1, "log.retention.hours", "1"))
	c.AddCompactor()
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.WriteAged(t, rig.Client(t, c), "t", 90, 0)
	rig.AwaitStart(t, c, "t", 1)
}

func TestACompactorThatCannotLearnTheBrokersDefaultsDeletesOnlyByTheClustersSettings(t *testing.T) {
	t.Parallel()
	c := rig.WithOneCoordinator(t, tarntest.Set("tarn.format.max", "1"), tarntest.SetFor(1, "log.retention.ms", "-1"))
	compactor := c.AddCompactor()
	rig.CreateTopic(t, c, rig.Diskless, "t", 1)
	rig.WriteAged(t, rig.Client(t, c), "t", eightDays, 0)
	conn := rig.Dial(t, c.Addr())
	rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, "", "log.cleanup.policy=delete"))
	rig.AwaitRetention(t, c, rig.Diskless)
	require.Zero(t, rig.StartOf(t, c, "t"))
	rig.AwaitLogged(t, c, compactor, "have not published their defaults")

	rig.AdminDo(t, conn, rig.AdminEdit(rig.BrokerResource, "", "log.retention.ms=3600000"))
	rig.AwaitStart(t, c, "t", 1)
}

func TestTheDefaultThatKeepsMoreWinsUntilItsBrokerIsUnregistered(t *testing.T) {
	rig.BothModes(t, func(t *testing.T, m rig.Mode) {
		c := rig.WithOneCoordinator(t, tarntest.SetFor(1, "log.retention.hours", "1"),
			tarntest.SetFor(2, "log.retention.ms", "-1"))
		rig.CreateTopic(t, c, m, "t", 1)
		keeper := c.AddBroker()
		c.Stop(keeper)
		c.Restart(1)
		rig.WriteAged(t, rig.Client(t, c), "t", eightDays)
		rig.AwaitRetention(t, c, m)
		require.Zero(t, rig.StartOf(t, c, "t"))
		rig.AwaitDescribed(t, c, 1, "retention.ms", "-1")
		rig.AwaitLogged(t, c, 1, "retention.ms is 3600000 on nodes [1] and -1 on nodes [2]")

		response, err := (&kmsg.UnregisterBrokerRequest{BrokerID: int32(keeper)}).RequestWith(rig.Patient(t), rig.Client(t, c))
		require.NoError(t, err)
		rig.RequireCode(t, nil, response.ErrorCode)
		rig.AwaitDescribed(t, c, 1, "retention.ms", "3600000")
		rig.AwaitStart(t, c, "t", 1)
	})
}

func TestTheQuorumsLeaderElectsUncleanlyOnlyIfTheBrokersDescribeThat(t *testing.T) {
	t.Parallel()
	const key = "unclean.leader.election.enable"
	c := tarntest.Start(t, tarntest.Brokers(2), tarntest.Controllers(1), tarntest.SetFor(1, key, "true"),
		tarntest.SetFor(2, key, "true"))
	rig.CreateOn(t, c, "t", []int32{1, 2})
	c.Stop(2)
	rig.ProduceValues(t, rig.Client(t, c), "t", "only on broker 1")
	c.Stop(1)
	c.Restart(2)
	rig.Eventually(t, func(t *assert.CollectT) {
		require.EqualValues(t, 1, rig.Metric(t, c, 2, "tarn_unclean_leader_elections_total"))
	})
}
