// Package rig has what the end-to-end tests of several areas share: clients, requests and waits.
package rig

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/test/tarntest"
)

// Patience bounds every wait. It is long because it measures nothing.
const Patience = time.Minute

var binaryDir string

// testsAtOnce is for one area, and go test runs an area on each core. It is more than one because these
// tests mostly wait: for flushes, elections and timeouts.
const testsAtOnce = 4

// Main is the TestMain of each area.
func Main(m *testing.M) {
	// A -parallel on the command line is parsed later, and so wins.
	if err := flag.Set("test.parallel", strconv.Itoa(testsAtOnce)); err != nil {
		panic(err)
	}
	code := m.Run()
	os.RemoveAll(binaryDir)
	os.Exit(code)
}

var buildBinary = sync.OnceValues(func() (path string, err error) {
	if binaryDir, err = os.MkdirTemp("", "tarn-e2e"); err != nil {
		return "", err
	}
	path = filepath.Join(binaryDir, "tarn")
	build := exec.Command("go", "build", "-ldflags=-w", "-o", path, "github.com/tarnlog/tarn/cmd/tarn")
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // As it is shipped, and so from the same cached packages.
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// TarnBinary builds the real binary, once.
func TarnBinary(t *testing.T) string {
	path, err := buildBinary()
	require.NoError(t, err)
	return path
}

// TarnCommand returns a command of the real binary. Its Patience begins once that is built.
func TarnCommand(t *testing.T, args ...string) *exec.Cmd {
	binary := TarnBinary(t)
	return exec.CommandContext(Patient(t), binary, args...)
}

// Mode is a kind of topic.
type Mode string

// A Tiered topic is classic, and keeps nothing on disk that has been uploaded.
const Classic, Tiered, Diskless Mode = "classic", "tiered", "diskless"

func BothModes(t *testing.T, test func(t *testing.T, m Mode)) {
	t.Parallel()
	for _, m := range []Mode{Classic, Diskless} {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			test(t, m)
		})
	}
}

func Patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}

func Eventually(t *testing.T, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, Patience, 20*time.Millisecond)
}

// Client returns a client that retries promptly and sends each record to the partition it names.
func Client(t *testing.T, c *tarntest.Cluster, options ...kgo.Opt) *kgo.Client {
	cl, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(50 * time.Millisecond), kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 25 * time.Millisecond }), kgo.RequestRetries(1000),
	}, options...)...)
	require.NoError(t, err)
	t.Cleanup(cl.Close)
	return cl
}

func Admin(t *testing.T, c *tarntest.Cluster) *kadm.Client { return kadm.NewClient(Client(t, c)) }

// CreateTopic creates a topic with configs given as key=value. A classic one has a replica on each
// broker, up to three.
func CreateTopic(t *testing.T, c *tarntest.Cluster, m Mode, name string, partitions int32, configs ...string) [16]byte {
	t.Helper()
	factor, set := int16(min(len(c.Addrs()), 3)), map[string]*string{}
	if m == Diskless {
		factor, set["ursa.storage.enable"] = 1, new("true")
	}
	if m == Tiered {
		configs = append([]string{TieredOn, NothingLocal}, configs...)
	}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		set[key] = &value
	}
	created, err := Admin(t, c).CreateTopic(Patient(t), partitions, factor, set, name)
	require.NoError(t, err)
	return created.ID
}

// ProduceValues writes values to partition 0 and waits for them.
func ProduceValues(t *testing.T, cl *kgo.Client, topic string, values ...string) {
	t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	require.NoError(t, cl.ProduceSync(Patient(t), records...).FirstErr())
}

// ConsumeRecords reads a topic from its start until it has count records.
func ConsumeRecords(t *testing.T, c *tarntest.Cluster, topic string, count int, options ...kgo.Opt) (records []*kgo.Record) {
	t.Helper()
	cl, ctx := Client(t, c, append(options, kgo.ConsumeTopics(topic))...), Patient(t)
	defer cl.Close()
	for len(records) < count {
		fetches := cl.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "after %d of %d records", len(records), count)
		records = append(records, fetches.Records()...)
	}
	return records
}

func ValuesOf(records []*kgo.Record) (values []string) {
	for _, record := range records {
		values = append(values, string(record.Value))
	}
	return values
}
