//go:build apps

package apps

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	// patience bounds one step on a busy machine.
	patience     = 5 * time.Minute
	pollInterval = 500 * time.Millisecond
)

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

// await repeats check until it passes. Each try is short, so one lost request does not use up the wait.
func await(t *testing.T, what string, check func(context.Context, *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		check(ctx, c)
	}, patience, pollInterval, what)
	t.Log(time.Now().Format(time.TimeOnly), what)
}

// cluster is three Tarn processes.
type cluster struct {
	*tarntest.Cluster
	endpoint
	mode mode
}

func startCluster(t *testing.T, m mode, options ...tarntest.Option) cluster {
	c := tarntest.Start(t, slices.Concat(m.options(), []tarntest.Option{
		tarntest.Binary(tarnBinary(t)), tarntest.Brokers(3),
		tarntest.Set("default.replication.factor", "3"), tarntest.Set("min.insync.replicas", "2"),
		tarntest.Set("offsets.topic.num.partitions", "6"), tarntest.Set("transaction.state.log.num.partitions", "6"),
		tarntest.Set("share.coordinator.state.topic.num.partitions", "6"),
	}, options)...)
	return cluster{Cluster: c, endpoint: endpoint(c.Addr()), mode: m}
}

func tarnBinary(t *testing.T) string {
	binary, err := peers.Tarn(t.Context())
	require.NoError(t, err)
	return binary
}

// revive restarts brokers, and waits until another may be killed without taking a partition offline.
func (c cluster) revive(t *testing.T, ids ...int) {
	t.Helper()
	c.Restart(ids...)
	c.awaitInSync(t, fmt.Sprint("brokers ", ids))
}

// endpoint is the bootstrap servers of Tarn or of Kafka.
type endpoint string

func (e endpoint) client(t *testing.T, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(string(e), ",")...), kgo.MetadataMinAge(100*time.Millisecond))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

func (e endpoint) admin(t *testing.T) *kadm.Client { return kadm.NewClient(e.client(t)) }

// awaitInSync waits until three brokers are up, and every replica is in sync.
func (e endpoint) awaitInSync(t *testing.T, who string) {
	t.Helper()
	admin := e.admin(t)
	defer admin.Close()
	await(t, who+" are in sync", func(ctx context.Context, t *assert.CollectT) {
		metadata, err := admin.Metadata(ctx)
		require.NoError(t, err)
		require.Len(t, metadata.Brokers, 3)
		metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
			require.Len(t, p.ISR, len(p.Replicas), "%s-%d", p.Topic, p.Partition)
		})
	})
}

func (e endpoint) createTopic(t *testing.T, topic string, partitions int32, configs map[string]*string) {
	t.Helper()
	_, err := e.admin(t).CreateTopic(patient(t), partitions, -1, configs, topic)
	require.NoError(t, err)
}

// write sends records to the partitions that they name.
func (e endpoint) write(t *testing.T, topic string, records []*kgo.Record) {
	t.Helper()
	client := e.client(t, kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(-1))
	defer client.Close()
	require.NoError(t, client.ProduceSync(patient(t), records...).FirstErr())
}

func (e endpoint) awaitConfig(t *testing.T, topic, key, want string) {
	t.Helper()
	admin := e.admin(t)
	await(t, fmt.Sprintf("%s has %s=%s", topic, key, want), func(ctx context.Context, t *assert.CollectT) {
		described, err := admin.DescribeTopicConfigs(ctx, topic)
		require.NoError(t, err)
		require.NoError(t, described[0].Err)
		configs := map[string]string{}
		for _, config := range described[0].Configs {
			configs[config.Key] = config.MaybeValue()
		}
		require.Equal(t, want, configs[key])
	})
}

// reader collects the committed records of a topic.
type reader struct {
	client  *kgo.Client
	records []*kgo.Record
}

func (e endpoint) reader(t *testing.T, topic string, options ...kgo.Opt) *reader {
	return &reader{client: e.client(t, append(options, kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)}
}

// until reads on until it has at least count records in all, and returns all that it has.
func (r *reader) until(t *testing.T, count int) []*kgo.Record {
	t.Helper()
	for ctx := patient(t); len(r.records) < count; {
		fetches := r.client.PollRecords(ctx, count-len(r.records))
		require.NoError(t, fetches.Err(), "after %d of %d records", len(r.records), count)
		r.records = append(r.records, fetches.Records()...)
	}
	t.Log(time.Now().Format(time.TimeOnly), "read", count, "records")
	return r.records
}

// program is a peer that runs until it is stopped, or the test ends.
type program struct {
	cmd    *exec.Cmd
	log    string // The file with its standard output and standard error.
	exited func() error
}

func start(t *testing.T, name string, cmd *exec.Cmd) *program {
	t.Helper()
	cmd.Dir = t.TempDir()
	log, err := os.Create(filepath.Join(cmd.Dir, name+".log"))
	require.NoError(t, err)
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	p := &program{cmd: cmd, log: log.Name(), exited: sync.OnceValue(cmd.Wait)}
	t.Cleanup(func() {
		p.kill()
		if text := p.output(t); t.Failed() {
			t.Logf("the output of %s ends:\n%s", name, text[max(0, len(text)-12000):])
		}
	})
	return p
}

func (p *program) kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has already gone.
	_ = p.exited()
}

// stop ends the program with SIGTERM.
func (p *program) stop(t *testing.T) {
	t.Helper()
	require.NoError(t, p.cmd.Process.Signal(syscall.SIGTERM))
	overdue := time.AfterFunc(patience, p.kill)
	_ = p.exited() // A JVM's status is then 143.
	require.True(t, overdue.Stop(), "it did not stop")
}

func (p *program) output(t require.TestingT) string {
	text, err := os.ReadFile(p.log)
	require.NoError(t, err)
	return string(text)
}

func java(t *testing.T, main string, args ...string) *exec.Cmd {
	cmd := peers.WithApps(peers.Java(t.Context(), main, args...))
	cmd.Args = slices.Insert(cmd.Args, 1, "-Djava.io.tmpdir="+t.TempDir()) // A killed JVM leaves native libraries there.
	return cmd
}

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// callJSON requires an HTTP request to succeed, and decodes its reply.
func callJSON(ctx context.Context, t require.TestingT, method, url, body string, reply any) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Less(t, response.StatusCode, http.StatusMultipleChoices, "%s", text)
	require.NoError(t, json.Unmarshal(text, reply), "%s", text)
}

// jsonLines decodes those lines of a program's output that are whole JSON objects.
func jsonLines[T any](output string) (events []T) {
	for line := range strings.Lines(output) {
		var event T
		if json.Unmarshal([]byte(line), &event) == nil {
			events = append(events, event)
		}
	}
	return events
}
