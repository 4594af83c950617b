//go:build apps

package apps

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

const workerProperties = `
bootstrap.servers=%s
listeners=http://%s
group.id=workers
config.storage.topic=connect-configs
offset.storage.topic=connect-offsets
status.storage.topic=connect-status
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.storage.StringConverter
exactly.once.source.support=enabled
consumer.isolation.level=read_committed
consumer.session.timeout.ms=10000
offset.flush.interval.ms=1000
scheduled.rebalance.max.delay.ms=0
plugin.discovery=service_load
`

// Each later worker finds the connectors, and how far they have got, in Connect's topics.
func TestConnectResumesAfterRestarts(t *testing.T) {
	inEachMode(t, func(t *testing.T, c cluster) {
		p := newPipe(t, c)
		worker := p.launch(t)
		p.createConnectors(t)
		p.copyMore(t)
		c.requireMode(t, "connect-configs", "connect-offsets", "connect-status", "piped")

		worker.stop(t)
		worker = p.launch(t)
		p.copyMore(t)

		awaitSinkCommitted(t, c)
		worker.kill()
		c.Kill(1, 2, 3)
		c.revive(t, 1, 2, 3)
		p.launch(t)
		p.copyMore(t)
		p.awaitRunning(t)
	})
}

func TestConnectResumesFromTheBucketAfterEveryDiskIsLost(t *testing.T) {
	c := startCluster(t, tiered)
	p := newPipe(t, c)
	worker := p.launch(t)
	p.createConnectors(t)
	p.copyMore(t)
	awaitSinkCommitted(t, c)
	worker.kill()

	quietSince := time.Now()
	await(t, "the bucket has everything", func(_ context.Context, t *assert.CollectT) {
		for id := 1; id <= 3; id++ {
			quietSeconds := time.Since(quietSince).Seconds()
			require.Less(t, rig.Metric(t, c.Cluster, id, "tarn_upload_age_seconds"), quietSeconds)
		}
	})
	c.Kill(1, 2, 3)
	for id := 1; id <= 3; id++ {
		c.Wipe(id)
	}
	args := []string{"recover"}
	for key, value := range c.Settings(1) {
		args = append(args, "--set", key+"="+value)
	}
	report, err := peers.Command(patient(t), tarnBinary(t), args...).CombinedOutput()
	require.NoError(t, err, "%s", report)
	c.revive(t, 1, 2, 3)

	p.launch(t)
	p.awaitRunning(t)
	p.copyMore(t)
}

// pipe is a file source and a file sink that copy one file to another.
type pipe struct {
	properties, connectorsURL string
	in, out                   string
	text                      string // All that has been put in.
}

func newPipe(t *testing.T, c cluster) *pipe {
	rest := tarntest.FreeAddr(t)
	return &pipe{
		properties: writeFile(t, "worker.properties", fmt.Sprintf(workerProperties, c.Addr(), rest)), connectorsURL: "http://" + rest + "/connectors/",
		in: writeFile(t, "in", ""), out: filepath.Join(t.TempDir(), "out"),
	}
}

func (p *pipe) launch(t *testing.T) (worker *program) {
	return start(t, "connect", java(t, "org.apache.kafka.connect.cli.ConnectDistributed", p.properties))
}

func (p *pipe) createConnectors(t *testing.T) {
	await(t, "the connectors are created", func(ctx context.Context, t *assert.CollectT) {
		callJSON(ctx, t, http.MethodPut, p.connectorsURL+"source/config", fmt.Sprintf(
			`{"connector.class": "FileStreamSource", "file": %q, "topic": "piped", "exactly.once.support": "required",
			  "topic.creation.default.partitions": 1, "topic.creation.default.replication.factor": 3}`, p.in), new(any))
		callJSON(ctx, t, http.MethodPut, p.connectorsURL+"sink/config", fmt.Sprintf(
			`{"connector.class": "FileStreamSink", "file": %q, "topics": "piped"}`, p.out), new(any))
	})
}

// copyMore puts more lines in, and requires every line so far to come out once.
func (p *pipe) copyMore(t *testing.T) {
	p.text += appendLines(t, p.in, strings.Count(p.text, "\n"), 200)
	var copied []byte
	await(t, "the sink has as much as the source", func(_ context.Context, t *assert.CollectT) {
		copied, _ = os.ReadFile(p.out) // It is missing until the sink starts.
		require.GreaterOrEqual(t, len(copied), len(p.text))
	})
	require.Equal(t, p.text, string(copied))
}

func (p *pipe) awaitRunning(t *testing.T) {
	await(t, "both tasks are reported running", func(ctx context.Context, t *assert.CollectT) {
		for _, name := range []string{"source", "sink"} {
			var status struct{ State, Trace string }
			callJSON(ctx, t, http.MethodGet, p.connectorsURL+name+"/tasks/0/status", "", &status)
			require.Equal(t, "RUNNING", status.State, status.Trace)
		}
	})
}

// awaitSinkCommitted comes before a crash. The file sink writes at least once, so it repeats nothing only if it has committed.
func awaitSinkCommitted(t *testing.T, c cluster) {
	admin := c.admin(t)
	await(t, "the sink has committed all that it wrote", func(ctx context.Context, t *assert.CollectT) {
		offsets, err := admin.FetchOffsets(ctx, "connect-sink")
		require.NoError(t, err)
		ends, err := admin.ListEndOffsets(ctx, "piped")
		require.NoError(t, err)
		require.NoError(t, ends.Error())
		require.GreaterOrEqual(t, offsets["piped"][0].At, ends["piped"][0].Offset-1, "the last offset is a marker")
	})
}

// appendLines adds numbered lines to a file, and returns them.
func appendLines(t *testing.T, path string, first, count int) (text string) {
	for i := range count {
		text += fmt.Sprintln("line", first+i)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	require.NoError(t, err)
	_, err = file.WriteString(text)
	require.NoError(t, err)
	require.NoError(t, file.Close())
	return text
}
