//go:build upgrade

package upgrade

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/test/tarntest"
)

const (
	// patience bounds every wait. It is long because it measures nothing.
	patience = time.Minute
	// superuser is the user of the nodes and of the load. Every user's password is passwordOf their name.
	superuser = "admin"
	// neverSnapshots is the node that takes no snapshots, and so starts from raft's log. The others
	// start from a snapshot that the last binary there wrote.
	neverSnapshots = 1
)

var nodes = []int{1, 2, 3}

func passwordOf(user string) string { return "password-of-" + user }

// cluster is three nodes, whose clients log in with SCRAM.
type cluster struct {
	*tarntest.Cluster
	t     *testing.T
	runs  map[int]build
	admin *kadm.Client
}

func startCluster(t *testing.T, first build) *cluster {
	const snapshotBytes = "metadata.log.max.record.bytes.between.snapshots"
	options := []tarntest.Option{
		tarntest.Brokers(len(nodes)), tarntest.Binary(first.path),
		tarntest.SetFor(neverSnapshots, snapshotBytes, "1000000000"),
	}
	login := "username=" + superuser + " password=" + passwordOf(superuser)
	for key, value := range map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
		"sasl.enabled.mechanisms":        "SCRAM-SHA-256",
		"sasl.jaas.config":               "org.apache.kafka.common.security.scram.ScramLoginModule required " + login + ";",
		"tarn.scram.initial.users":       "SCRAM-SHA-256=[name=" + superuser + ",password=" + passwordOf(superuser) + "]",

		"offsets.topic.num.partitions":         "3",
		"transaction.state.log.num.partitions": "3",

		// Every binary gets to snapshot, compact, clean and commit to the table in the seconds that it runs.
		snapshotBytes:                       "10000",
		"tarn.compaction.interval.ms":       "500",
		"tarn.iceberg.commit.interval.ms":   "500",
		"log.cleaner.backoff.ms":            "200",
		"log.cleaner.max.compaction.lag.ms": "500",
	} {
		options = append(options, tarntest.Set(key, value))
	}
	c := &cluster{Cluster: tarntest.Start(t, options...), t: t, runs: map[int]build{}}
	for _, id := range nodes {
		c.runs[id] = first
	}
	c.admin = kadm.NewClient(c.client())
	return c
}

func (c *cluster) patient() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *cluster) eventually(check func(t *assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, patience, 50*time.Millisecond)
}

// options are those of a client that retries promptly and sends each record to the partition it names.
func (c *cluster) options(user string, more ...kgo.Opt) []kgo.Opt {
	return append([]kgo.Opt{
		kgo.SeedBrokers(c.Addrs()...), kgo.SASL(scram.Auth{User: user, Pass: passwordOf(user)}.AsSha256Mechanism()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.FetchMaxWait(200 * time.Millisecond),
		kgo.MetadataMinAge(100 * time.Millisecond), kgo.RequestRetries(1000), kgo.AlwaysRetryEOF(),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}, more...)
}

func (c *cluster) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(c.options(superuser, options...)...)
	require.NoError(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// restartAs restarts a node on a binary and waits, as an operator does, until every replica is in sync.
func (c *cluster) restartAs(id int, to build) {
	c.runs[id] = to
	c.SetBinary(id, to.path)
	c.Restart(id)
	c.eventually(func(t *assert.CollectT) {
		for _, id := range nodes {
			require.EqualValues(t, len(nodes), c.gauge(t, id, "tarn_live_brokers"))
			require.Zero(t, c.gauge(t, id, "tarn_under_replicated_partitions"))
			require.Zero(t, c.gauge(t, id, "tarn_offline_partitions"))
		}
	})
}

// asSuperuser is a transport that gives every request credentials.
type asSuperuser struct{}

func (asSuperuser) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.SetBasicAuth(superuser, passwordOf(superuser))
	request.Close = true // The node may have restarted by the next one.
	return http.DefaultTransport.RoundTrip(request)
}

func (c *cluster) get(id int, path string) ([]byte, error) {
	response, err := (&http.Client{Transport: asSuperuser{}, Timeout: patience}).Get(c.URL(id) + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func (c *cluster) gauge(t require.TestingT, id int, name string) float64 {
	metrics, err := c.get(id, "/metrics")
	require.NoError(t, err)
	found := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(metrics)
	require.NotNil(t, found, "node %d has no %s", id, name)
	value, err := strconv.ParseFloat(string(found[1]), 64)
	require.NoError(t, err)
	return value
}

func (c *cluster) awaitGauge(id int, name string, want float64) {
	c.eventually(func(t *assert.CollectT) { require.Equal(t, want, c.gauge(t, id, name), "%s of node %d", name, id) })
}

// requireFormat asks the nodes that run a build for the cluster's format. It never falls, so one that
// has risen too soon is not waited out.
func (c *cluster) requireFormat(of build, want metadata.Format) {
	for id, running := range c.runs {
		if running == of {
			c.awaitGauge(id, "tarn_cluster_format", float64(want))
		}
	}
}

// requireSameLeaders waits until all nodes, whatever they run, name the same leaders of a topic's partitions.
func (c *cluster) requireSameLeaders(topic string) {
	client := c.client()
	defer client.Close()
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	c.eventually(func(t *assert.CollectT) {
		leaders := map[int][]int32{}
		for _, id := range nodes {
			response, err := request.RequestWith(c.patient(), client.Broker(id))
			require.NoError(t, err)
			for _, p := range response.Topics[0].Partitions {
				leaders[id] = append(leaders[id], p.Leader)
			}
			require.NotEmpty(t, leaders[id])
			require.Equal(t, leaders[nodes[0]], leaders[id], "node %d", id)
		}
	})
}

// digest is the hash of a node's state at a raft index.
type digest struct {
	Index  uint64
	SHA256 string
}

// requireOneState asks the nodes for their digests until all have given one at the same raft index.
// The load moves the index on all the while. Two that differ at one index fail the test at once.
func (c *cluster) requireOneState() {
	seen := map[uint64]map[int]string{}
	for ctx := c.patient(); ctx.Err() == nil; {
		for id, d := range c.digests() {
			if seen[d.Index] == nil {
				seen[d.Index] = map[int]string{}
			}
			seen[d.Index][id] = d.SHA256
			for other, hash := range seen[d.Index] {
				require.Equal(c.t, hash, d.SHA256, "at index %d, node %d on %s differs from node %d on %s",
					d.Index, id, c.runs[id].name, other, c.runs[other].name)
			}
			if len(seen[d.Index]) == len(nodes) {
				return
			}
		}
	}
	require.Fail(c.t, "the nodes never gave digests at one index")
}

// digests asks all nodes at once, and leaves out those that do not answer.
func (c *cluster) digests() map[int]digest {
	answers := make([]digest, len(nodes))
	var asked sync.WaitGroup
	for i, id := range nodes {
		asked.Go(func() {
			body, _ := c.get(id, "/api/v1/state")
			_ = json.Unmarshal(body, &answers[i])
		})
	}
	asked.Wait()
	byNode := map[int]digest{}
	for i, id := range nodes {
		if answers[i].SHA256 != "" {
			byNode[id] = answers[i]
		}
	}
	return byNode
}
