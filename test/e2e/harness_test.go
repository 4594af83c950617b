// Package e2e tests whole nodes and clusters through the Kafka protocol.
package e2e

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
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

// patience bounds every wait. It is long because it measures nothing.
const patience = time.Minute

var binaryDir string

// testsPerCore is more than one because these tests mostly wait: for flushes, elections and timeouts.
const testsPerCore = 3

func TestMain(m *testing.M) {
	// A -parallel on the command line is parsed later, and so wins.
	if err := flag.Set("test.parallel", strconv.Itoa(testsPerCore*runtime.GOMAXPROCS(0))); err != nil {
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
	if output, err := exec.Command("go", "build", "-o", path, "../../cmd/tarn").CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

// tarnBinary builds the real binary, once.
func tarnBinary(t *testing.T) string {
	path, err := buildBinary()
	require.NoError(t, err)
	return path
}

// mode is a kind of topic.
type mode string

const classic, diskless mode = "classic", "diskless"

func bothModes(t *testing.T, test func(t *testing.T, m mode)) {
	t.Parallel()
	for _, m := range []mode{classic, diskless} {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			test(t, m)
		})
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t *testing.T, check func(t *assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, patience, 20*time.Millisecond)
}

// client returns a client that retries promptly and sends each record to the partition it names.
func client(t *testing.T, c *tarntest.Cluster, options ...kgo.Opt) *kgo.Client {
	cl, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(c.Addrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(50 * time.Millisecond), kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 25 * time.Millisecond }), kgo.RequestRetries(1000),
	}, options...)...)
	require.NoError(t, err)
	t.Cleanup(cl.Close)
	return cl
}

func admin(t *testing.T, c *tarntest.Cluster) *kadm.Client { return kadm.NewClient(client(t, c)) }

// createTopic creates a topic with configs given as key=value. A classic one has a replica on each
// broker, up to three.
func createTopic(t *testing.T, c *tarntest.Cluster, m mode, name string, partitions int32, configs ...string) [16]byte {
	t.Helper()
	factor, set := int16(min(len(c.Addrs()), 3)), map[string]*string{}
	if m == diskless {
		factor, set["ursa.storage.enable"] = 1, new("true")
	}
	for _, config := range configs {
		key, value, _ := strings.Cut(config, "=")
		set[key] = &value
	}
	created, err := admin(t, c).CreateTopic(patient(t), partitions, factor, set, name)
	require.NoError(t, err)
	return created.ID
}

// produceValues writes values to partition 0 and waits for them.
func produceValues(t *testing.T, cl *kgo.Client, topic string, values ...string) {
	t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Value: []byte(value)})
	}
	require.NoError(t, cl.ProduceSync(patient(t), records...).FirstErr())
}

// consumeRecords reads a topic from its start until it has count records.
func consumeRecords(t *testing.T, c *tarntest.Cluster, topic string, count int, options ...kgo.Opt) (records []*kgo.Record) {
	t.Helper()
	cl, ctx := client(t, c, append(options, kgo.ConsumeTopics(topic))...), patient(t)
	defer cl.Close()
	for len(records) < count {
		fetches := cl.PollFetches(ctx)
		require.NoError(t, fetches.Err(), "after %d of %d records", len(records), count)
		records = append(records, fetches.Records()...)
	}
	return records
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, record := range records {
		values = append(values, string(record.Value))
	}
	return values
}

func httpGet(t require.TestingT, url string) (status int, body string) {
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	bytes, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(bytes)
}

// metric adds up a node's samples whose name and labels begin with prefix.
func metric(t require.TestingT, c *tarntest.Cluster, id int, prefix string) (sum float64) {
	_, body := httpGet(t, c.URL(id)+"/metrics")
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, prefix) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			require.NoError(t, err)
			sum += value
		}
	}
	return sum
}
