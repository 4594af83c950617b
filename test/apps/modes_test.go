//go:build apps

package apps

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// mode is the kind of topic that an application gets when it asks for none.
type mode string

const classic, diskless, tiered mode = "classic", "diskless", "tiered"

// almostNothingLocal has a tiered topic's records leave the disks within about a second.
var almostNothingLocal = []tarntest.Option{
	tarntest.Set("log.local.retention.ms", "1"), tarntest.Set("log.retention.check.interval.ms", "500"),
	tarntest.Set("tarn.compaction.interval.ms", "500"),
}

func (m mode) options() []tarntest.Option {
	switch m {
	case diskless:
		return []tarntest.Option{tarntest.Set("ursa.storage.topic.default.enable", "true")}
	case tiered:
		return append([]tarntest.Option{tarntest.Set("tarn.tiered.topic.default.enable", "true")}, almostNothingLocal...)
	}
	return nil
}

// inEachMode runs a test on a new cluster for each mode. In the tiered one, some of the test's records must
// have been in the bucket alone.
func inEachMode(t *testing.T, test func(*testing.T, cluster), options ...tarntest.Option) {
	for _, m := range []mode{classic, diskless, tiered} {
		t.Run(string(m), func(t *testing.T) {
			c := startCluster(t, m, options...)
			if m != tiered {
				test(t, c)
				return
			}
			offloaded := c.watchForOffloading(t)
			test(t, c)
			require.True(t, offloaded.Load(), "no record was seen to leave the brokers' disks")
		})
	}
}

// watchForOffloading returns a flag that is set once some partition begins before its leader's log does. It looks
// while the test runs, since applications delete their topics.
func (c cluster) watchForOffloading(t *testing.T) *atomic.Bool {
	admin, seen := c.admin(t), new(atomic.Bool)
	var watching sync.WaitGroup
	t.Cleanup(watching.Wait)
	watching.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil && !seen.Load(); time.Sleep(pollInterval) {
			// Brokers die and topics go meanwhile, so errors are expected. The starts only rise, and are asked for last.
			locals, _ := admin.ListLocalLogStartOffsets(ctx)
			starts, _ := admin.ListStartOffsets(ctx)
			starts.Each(func(start kadm.ListedOffset) {
				local, listed := locals.Lookup(start.Topic, start.Partition)
				if listed && local.Err == nil && start.Err == nil && start.Offset >= 0 && local.Offset > start.Offset {
					seen.Store(true)
				}
			})
		}
	})
	return seen
}

// requireMode checks that topics which an application has created for itself are in the run's mode.
func (c cluster) requireMode(t *testing.T, topics ...string) {
	t.Helper()
	for _, topic := range topics {
		c.awaitConfig(t, topic, "ursa.storage.enable", strconv.FormatBool(c.mode == diskless))
		c.awaitConfig(t, topic, "remote.storage.enable", strconv.FormatBool(c.mode == tiered))
	}
}

// beginChange alters topics' mode, and does not wait for their partitions.
func (c cluster) beginChange(t *testing.T, to mode, topics ...string) {
	t.Helper()
	for _, topic := range topics {
		require.NoError(t, rig.Alter(t, c.Cluster, topic, fmt.Sprint("ursa.storage.enable=", to == diskless)))
	}
}

// awaitChange waits until every partition of the topics has taken a mode.
func (c cluster) awaitChange(t *testing.T, to mode, topics ...string) {
	t.Helper()
	admin, replicas := c.admin(t), 3
	if to == diskless {
		replicas = 1 // The broker that the client is to use.
	}
	await(t, fmt.Sprint(topics, " are ", to), func(ctx context.Context, t *assert.CollectT) {
		details, err := admin.ListTopics(ctx, topics...)
		require.NoError(t, err)
		require.NoError(t, details.Error())
		details.EachPartition(func(p kadm.PartitionDetail) { require.Len(t, p.Replicas, replicas, "%s-%d", p.Topic, p.Partition) })
		for id := 1; id <= 3; id++ {
			require.Zero(t, rig.Metric(t, c.Cluster, id, "tarn_changing_partitions"))
		}
	})
}
