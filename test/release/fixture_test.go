//go:build compat

package release

import (
	"archive/zip"
	"bytes"
	"context"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tarnlog/tarn/protocol/iceberg"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/storage/object/s3"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

var storedConfigs = []struct {
	kind             kmsg.ConfigResourceType
	name, key, value string
}{
	{kmsg.ConfigResourceTypeBroker, "", "message.max.bytes", "2000000"},
	{kmsg.ConfigResourceTypeGroupConfig, "consumer", "consumer.session.timeout.ms", "50000"},
}

func storedACL() *kadm.ACLBuilder {
	return kadm.NewACLs().Allow("User:alice").AllowHosts("*").Topics("orders").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead)
}

func TestWhatEachReleaseStoredOpensWhole(t *testing.T) {
	t.Parallel()
	paths, _ := filepath.Glob("testdata/*.zip")
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			fixture, err := os.ReadFile(path)
			require.NoError(t, err)
			checkFixture(t, fixture)
		})
	}
}

func checkFixture(t *testing.T, fixture []byte) {
	s := newSite(t)
	s.unpack(fixture)
	s.checkRecovery()
	c := s.start(tarntest.Set("transaction.abort.timed.out.transaction.cleanup.interval.ms", "100"), tarntest.Set("log.retention.check.interval.ms", "100"))

	for topic := range modes {
		produce(t, client(t, c), topic, "new")
		values := readThrough(t, c, topic, "new")
		for offset, value := range values { // It races with the marker that ends the open transaction.
			if value == "new" && offset > 11 {
				delete(values, offset)
			}
		}
		require.Equal(t, map[int64]string{1: padded, 2: padded, 3: padded, 4: padded, 5: padded, 6: "committed", 10: "tail"}, values, topic)
		require.Equal(t, map[int64]string{1: "b1", 2: "a2", 3: "c1"}, readThrough(t, c, topic+"-keys", "c1"), topic)
	}
	checkCoordinators(t, c)
	checkSettings(t, c)

	ctx := patient(t)
	require.Equal(t, "[1, 2] 1\n", s.orders(ctx, t, c))
	produce(t, client(t, c), "orders", `{"id": 3}`)
	eventually(t, func(t *assert.CollectT) { require.Equal(t, "[1, 2, 3] 1\n", s.orders(ctx, t, c)) })
	require.Equal(t, map[int64]string{1: "unread", 2: "last"}, readThrough(t, c, "held", "last"))
	checkLogin(t, c)
}

// checkLogin restarts the node with a listener for the stored user, who also asks for a token.
func checkLogin(t *testing.T, c *tarntest.Cluster) {
	const password = "alice's password"
	secured := tarntest.FreeAddr(t)
	c.Set(1, "listeners", c.Settings(1)["listeners"]+",SASL_PLAINTEXT://"+secured)
	c.Set(1, "sasl.enabled.mechanisms", "SCRAM-SHA-512")
	c.Restart(1)
	alice := scram.Auth{User: "alice", Pass: password}.AsSha512Mechanism()
	require.NoError(t, client(t, c, kgo.SeedBrokers(secured), kgo.SASL(alice)).Ping(patient(t)))

	form := url.Values{"grant_type": {"client_credentials"}, "client_id": {"alice"}, "client_secret": {password}}
	response, err := http.PostForm(c.URL(1)+iceberg.TokenPath, form)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, http.StatusOK, response.StatusCode)
}

func checkCoordinators(t *testing.T, c *tarntest.Cluster) {
	ctx, admin := patient(t), adminOf(t, c)
	for _, group := range []string{"classic", "consumer"} {
		offsets, err := admin.FetchOffsets(ctx, group)
		require.NoError(t, err)
		require.EqualValues(t, 2, offsets["diskless"][0].At, group)
		listed, err := admin.ListGroupsByType(ctx, []string{group})
		require.NoError(t, err)
		require.Contains(t, listed, group)
	}
	transactions, err := admin.DescribeTransactions(ctx, "finished")
	require.NoError(t, err)
	require.Equal(t, "CompleteAbort", transactions["finished"].State)
}

func checkSettings(t *testing.T, c *tarntest.Cluster) {
	ctx, admin := patient(t), adminOf(t, c)
	for _, resource := range storedConfigs {
		request := &kmsg.DescribeConfigsRequest{Resources: []kmsg.DescribeConfigsRequestResource{
			{ResourceType: resource.kind, ResourceName: resource.name, ConfigNames: []string{resource.key}},
		}}
		response, err := request.RequestWith(ctx, client(t, c))
		require.NoError(t, err)
		require.Equal(t, resource.value, *response.Resources[0].Configs[0].Value)
	}
	quotas, err := admin.DescribeClientQuotas(ctx, false, nil)
	require.NoError(t, err)
	require.Equal(t, kadm.ClientQuotaValues{{Key: "producer_byte_rate", Value: 1e6}}, quotas[0].Values)
	acls, err := admin.DescribeACLs(ctx, storedACL())
	require.NoError(t, err)
	require.Len(t, acls[0].Described, 1)
}

// site is a data directory and a bucket. The bucket is MinIO's because a table's files name each
// other by absolute location, so those of a LOCAL store cannot move.
type site struct {
	t      *testing.T
	binary string
	dir    string
	bucket s3.Config
	store  object.Store
}

func newSite(t *testing.T) site {
	bucket := miniotest.Start(t)
	store, err := s3.New(bucket)
	require.NoError(t, err)
	return site{t, tarnBinary(t), t.TempDir(), bucket, store}
}

// settings let nothing expire, however old the fixture gets.
func (s site) settings() map[string]string {
	return map[string]string{
		"log.dirs": filepath.Join(s.dir, "data"), "log.retention.ms": "-1", "offsets.retention.minutes": "100000000",
		"transaction.remove.expired.transaction.cleanup.interval.ms": "2000000000",
		"offsets.topic.num.partitions":                               "1", "transaction.state.log.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
		"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users": "User:ANONYMOUS",
		"ursa.storage.enable": "true", "ursa.storage.backend.type": "S3", "ursa.storage.path": "",
		"ursa.storage.s3.bucket": s.bucket.Bucket, "ursa.storage.s3.endpoint": s.bucket.Endpoint, "ursa.storage.s3.path.style.access": "true",
		"ursa.storage.s3.access.key": s.bucket.AccessKey, "ursa.storage.s3.secret.key": s.bucket.SecretKey,
	}
}

func (s site) start(options ...tarntest.Option) *tarntest.Cluster {
	for key, value := range s.settings() {
		options = append(options, tarntest.Set(key, value))
	}
	return tarntest.Start(s.t, options...)
}

func (s site) unpack(fixture []byte) {
	archive, err := zip.NewReader(bytes.NewReader(fixture), int64(len(fixture)))
	require.NoError(s.t, err)
	require.NoError(s.t, os.CopyFS(s.dir, archive))
	for _, file := range archive.File {
		if key, ok := strings.CutPrefix(file.Name, "bucket/"); ok && file.Mode().IsRegular() {
			data, err := fs.ReadFile(archive, file.Name)
			require.NoError(s.t, err)
			require.NoError(s.t, s.store.Put(patient(s.t), key, data))
		}
	}
}

// checkRecovery reads the bucket's copy of the metadata.
func (s site) checkRecovery() {
	args := []string{"recover", "--dry-run"}
	for key, value := range s.settings() {
		args = append(args, "--set", key+"="+value)
	}
	for _, setting := range []string{
		"log.dirs=" + s.t.TempDir(), "node.id=1", "process.roles=controller", "controller.listener.names=CONTROLLER",
		"listeners=CONTROLLER://127.0.0.1:9093", "controller.quorum.voters=1@127.0.0.1:9093",
	} {
		args = append(args, "--set", setting)
	}
	require.Contains(s.t, output(s.t, peers.Command(patient(s.t), s.binary, args...)), "diskless-keys")
}

// orders returns the ids in the table of that name, and the number of its dead letters.
func (s site) orders(ctx context.Context, t require.TestingT, c *tarntest.Cluster) string {
	description := output(t, peers.Command(ctx, s.binary, "topic", "describe", "orders", "--bootstrap-server", c.Addr()))
	const query = `SELECT list(id ORDER BY id), (SELECT count(*) FROM tarn."default".orders_dlt) FROM tarn."default".orders;`
	return queryTable(ctx, t, description, query, "AWS_ACCESS_KEY_ID="+s.bucket.AccessKey, "AWS_SECRET_ACCESS_KEY="+s.bucket.SecretKey)
}
