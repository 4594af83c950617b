//go:build apps

package apps

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

const burrowConfig = `
[zookeeper]
servers = [%q]
timeout = 30

[client-profile.tarn]
kafka-version = "2.0.0"

[cluster.tarn]
class-name = "kafka"
client-profile = "tarn"
servers = [%[2]q]
topic-refresh = 2
offset-refresh = 1

[consumer.tarn]
class-name = "kafka"
client-profile = "tarn"
cluster = "tarn"
servers = [%[2]q]

[httpserver.default]
address = %q

[storage.default]
class-name = "inmemory"
min-distance = 0
`

func TestBurrowReadsGroupOffsets(t *testing.T) {
	inEachMode(t, func(t *testing.T, c cluster) {
		const written = 100
		c.createTopic(t, "events", 1, nil)
		records := make([]*kgo.Record, written)
		for i := range records {
			records[i] = kgo.StringRecord("event")
		}
		c.write(t, "events", records)
		members := map[string]*reader{
			"classic":  c.reader(t, "events", kgo.ConsumerGroup("classic"), kgo.DisableAutoCommit()),
			"consumer": c.reader(t, "events", kgo.ConsumerGroup("consumer"), kgo.DisableAutoCommit(), kgo.ServerSideBalancer()),
		}
		for _, member := range members {
			member.until(t, 1) // Burrow does not start before __consumer_offsets exists.
		}

		api := tarntest.FreeAddr(t)
		config := writeFile(t, "burrow.toml", fmt.Sprintf(burrowConfig, startZooKeeper(t), c.BrokerAddr(1), api))
		start(t, "burrow", peers.Burrow(t.Context(), "--config-dir", filepath.Dir(config)))
		for _, read := range []int{30, 70} {
			for group, member := range members {
				records := member.until(t, read)
				await(t, fmt.Sprintf("Burrow shows %s at %d", group, read), func(ctx context.Context, t *assert.CollectT) {
					// Burrow drops commits until it knows the topic.
					require.NoError(t, member.client.CommitRecords(ctx, records...))
					var reply struct {
						Status struct {
							TotalLag   int
							Partitions []struct{ End struct{ Offset int } }
						}
					}
					callJSON(ctx, t, http.MethodGet, "http://"+api+"/v3/kafka/tarn/consumer/"+group+"/lag", "", &reply)
					require.Len(t, reply.Status.Partitions, 1)
					require.Equal(t, read, reply.Status.Partitions[0].End.Offset)
					require.Equal(t, written-read, reply.Status.TotalLag)
				})
			}
		}
	})
}

func startZooKeeper(t *testing.T) string {
	addr := tarntest.FreeAddr(t)
	host, port, err := net.SplitHostPort(addr)
	require.NoError(t, err)
	config := fmt.Sprintf("dataDir=%s\nclientPortAddress=%s\nclientPort=%s\nadmin.enableServer=false\n", t.TempDir(), host, port)
	start(t, "zookeeper", java(t, "org.apache.zookeeper.server.ZooKeeperServerMain", writeFile(t, "zoo.cfg", config)))
	await(t, "ZooKeeper serves", func(_ context.Context, t *assert.CollectT) {
		conn, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		defer conn.Close()
		require.NoError(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
		_, err = conn.Write([]byte("srvr"))
		require.NoError(t, err)
		status, err := io.ReadAll(conn)
		require.NoError(t, err)
		require.Contains(t, string(status), "Mode: standalone")
	})
	return addr
}
