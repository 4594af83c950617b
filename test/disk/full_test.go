//go:build disk

package disk

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

// Each node's one volume also holds its raft log. Records take all that they may, and another
// program then takes the rest, again whenever a node has let go of some.
func TestWithoutAQuotaAFullClusterRestartsAndIsFreed(t *testing.T) {
	t.Parallel()
	binary, err := peers.Tarn(t.Context())
	require.NoError(t, err)
	for name, way := range map[string]struct {
		stop func(*tarntest.Cluster, int)
		free func(*testing.T, *kgo.Client, string)
	}{
		"killed and a topic is deleted": {func(c *tarntest.Cluster, id int) { c.Kill(id) }, deleteTopic},
		"stopped and retention is cut":  {(*tarntest.Cluster).Stop, cutRetention},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			volumes, options := []volume{mount(t, 64), mount(t, 64), mount(t, 64)}, []tarntest.Option{tarntest.Brokers(3), tarntest.Binary(binary)}
			for i, v := range volumes {
				options = append(options, tarntest.SetFor(i+1, "log.dirs", v.dir()))
			}
			c, cl := start(t, append(options, tarntest.Set("min.insync.replicas", "2"), tarntest.Set("controlled.shutdown.enable", "false"))...)
			createTopic(t, cl, "flood", 1, 2, 3)
			createTopic(t, cl, "numbers", 2, 3, 1)
			numbers := startCounter(t, c.Addrs(), "numbers")
			f := startFlood(t, c.BrokerAddr(1), produceRequest(t, "flood", -1, floodBytes), volumes[0])
			f.awaitRefusals(t, kerr.KafkaStorageError, "no space left")
			f.stop()
			require.Zero(t, f.unanswered)

			for _, v := range volumes {
				v.fill(t, 0)
			}
			for i, v := range volumes {
				way.stop(c, i+1)
				v.fill(t, 0)
				_, available := v.measure()
				require.Zero(t, available)
			}
			c.Restart(1, 2, 3)
			require.Len(t, readAll(t, c.Addrs(), "flood"), 1+f.stored)

			way.free(t, cl, "flood")
			numbers.verify(t)
			createTopic(t, cl, "afterwards", 3, 1, 2)
		})
	}
}
