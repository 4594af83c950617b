//go:build compat

package compat

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	// patience bounds a whole test on a busy machine. A peer that is still running then is killed.
	patience     = 5 * time.Minute
	pollInterval = 100 * time.Millisecond
)

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

type mode struct {
	name     string
	diskless bool
}

var (
	classic  = mode{name: "classic"}
	diskless = mode{name: "diskless", diskless: true}
	modes    = []mode{classic, diskless}
)

// configs returns the configs of a topic in this mode, with more keys and values.
func (m mode) configs(more ...string) map[string]string {
	configs := map[string]string{}
	if m.diskless {
		configs["ursa.storage.enable"] = "true"
	}
	for i := 0; i < len(more); i += 2 {
		configs[more[i]] = more[i+1]
	}
	return configs
}

func inBothModes(t *testing.T, test func(*testing.T, mode)) {
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) { test(t, m) })
	}
}

func startTarn(t *testing.T, options ...tarntest.Option) *tarntest.Cluster {
	t.Helper()
	return tarntest.Start(t, append(options, tarntest.Set("group.initial.rebalance.delay.ms", "0"))...)
}

func tarnBinary(t *testing.T) string {
	t.Helper()
	binary, err := peers.Tarn(t.Context())
	require.NoError(t, err)
	return binary
}

func newClient(t *testing.T, addr string, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(strings.Split(addr, ",")...), kgo.MetadataMinAge(10*time.Millisecond))...)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return client
}

// newAdmin returns a client with no metadata of its own yet.
func newAdmin(t *testing.T, addr string) *kadm.Client {
	return kadm.NewClient(newClient(t, addr))
}

func createTopic(t *testing.T, addr, topic string, partitions int32, configs map[string]string) {
	t.Helper()
	_, err := newAdmin(t, addr).CreateTopic(patient(t), partitions, 1, pointers(configs), topic)
	require.NoError(t, err)
}

// writeTopic sends records to the partitions that they name.
func writeTopic(t *testing.T, addr, topic string, records []*kgo.Record, options ...kgo.Opt) {
	t.Helper()
	options = append(options, kgo.DefaultProduceTopic(topic), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, newClient(t, addr, options...).ProduceSync(patient(t), records...).FirstErr())
}

// readTopic reads at least count records from the start of every partition.
func readTopic(t *testing.T, addr, topic string, count int) (records []*kgo.Record) {
	t.Helper()
	ctx, client := patient(t), newClient(t, addr, kgo.ConsumeTopics(topic))
	defer client.Close()
	for len(records) < count {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "after %d of %d records", len(records), count)
		records = append(records, fetches.Records()...)
	}
	return records
}

// run gives a command its input, requires it to succeed, and returns its standard output.
func run(t *testing.T, cmd *exec.Cmd, input string) string {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if cmd.Stdin == nil {
		cmd.Stdin = strings.NewReader(input)
	}
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	cmd.Stderr = &stderr
	require.NoError(t, cmd.Run(), "%s\n%s", cmd, &stderr)
	return stdout.String()
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// requireSameLines reports only the first difference, as the lists are long.
func requireSameLines(t *testing.T, want, got []string) {
	t.Helper()
	for i := range min(len(want), len(got)) {
		if want[i] != got[i] {
			t.Fatalf("line %d differs:\nwant %.300s\n got %.300s", i, want[i], got[i])
		}
	}
	require.Equal(t, len(want), len(got), "number of lines")
}

func lines(text string) []string {
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

func pointers(values map[string]string) map[string]*string {
	result := map[string]*string{}
	for key, value := range values {
		result[key] = &value
	}
	return result
}
