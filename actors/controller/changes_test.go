package controller_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/controller"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/plan"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
)

// change sends a change, whose outcome goes to the channel.
func (n *node) change(planner func(plan.Cluster) (state.Record, error)) <-chan error {
	outcome := make(chan error, 1)
	m := &controller.Change{Plan: planner, Deadline: time.Now().Add(time.Minute)}
	m.To = func(_ any, err error) { outcome <- err }
	n.tell(m)
	return outcome
}

func setGroupConfig(key, value string) func(plan.Cluster) (state.Record, error) {
	return func(c plan.Cluster) (state.Record, error) {
		return c.EditConfigs(plan.ConfigEdit{
			Resource: plan.Resource{Type: kmsg.ConfigResourceTypeGroupConfig, Name: "g"},
			Changes:  []settings.Change{{Key: key, Op: settings.Set, Value: &value}},
		})
	}
}

func TestEditsThatCrossAtDifferentNodesBothTakeEffect(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		catchUp := c.fallBehind()
		first := c.nodes[0].change(setGroupConfig("consumer.session.timeout.ms", "50000"))
		second := c.nodes[1].change(setGroupConfig("consumer.heartbeat.interval.ms", "6000"))
		synctest.Wait()
		catchUp()

		require.NoError(t, <-first)
		require.NoError(t, <-second)
		require.NoError(t, c.nodes[0].quorum.Barrier(t.Context()))
		require.Equal(t, map[string]string{"consumer.session.timeout.ms": "50000", "consumer.heartbeat.interval.ms": "6000"},
			c.nodes[0].Image().GroupConfigs["g"])
	})
}

func TestAControllerThatPanicsAnswersAllThatItHeldAndGoesOn(t *testing.T) {
	withCluster(t, func(t *testing.T, c *cluster) {
		n, catchUp := c.leader(), c.fallBehind()
		out := n.change(setGroupConfig("consumer.session.timeout.ms", "50000"))
		id, idOutcome := &msg.NewProducerID{}, make(chan error, 1)
		id.To = func(_ int64, err error) { idOutcome <- err }
		n.tell(id)

		fatal := n.change(func(plan.Cluster) (state.Record, error) { panic("a bug") })

		for _, outcome := range []<-chan error{fatal, out, idOutcome} {
			require.ErrorIs(t, <-outcome, controller.ErrStopped)
		}
		catchUp()
		require.NoError(t, <-n.change(setGroupConfig("consumer.heartbeat.interval.ms", "6000")))
		time.Sleep(time.Minute)
		require.False(t, n.sawFencing.Load())
	})
}
