package settings_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

func load(t *testing.T, flags ...string) *settings.Values {
	t.Helper()
	v, _, err := settings.Load(settings.Sources{Flags: flags})
	require.NoError(t, err)
	return v
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestFlagsBeatVariablesBeatTheFileBeatsPresets(t *testing.T) {
	v, notices, err := settings.Load(settings.Sources{
		Defaults: map[string]string{"num.partitions": "1", "group.max.size": "1", "node.id": "1", "broker.rack": "z1", "log.dirs": "/preset"},
		File:     file(t, "num.partitions=2\ngroup.max.size=2\nbroker.id=2\nlog.dir=/file"),
		Env:      []string{"KAFKA_NUM_PARTITIONS=3", "KAFKA_GROUP_MAX_SIZE=3", "NUM_PARTITIONS=9"},
		Flags:    []string{"num.partitions=4"},
	})
	require.NoError(t, err)
	require.Empty(t, notices)
	require.EqualValues(t, 4, settings.NumPartitions.Of(v))
	require.EqualValues(t, 3, settings.GroupMaxSize.Of(v))
	require.EqualValues(t, 2, settings.NodeID.Of(v))
	require.Equal(t, []string{"/file"}, v.Node().LogDirs)
	require.Equal(t, "z1", v.Node().Rack)
	require.True(t, settings.BrokerRack.IsSet(v))
	require.False(t, settings.OffsetsTopicReplicationFactor.IsSet(v))
}

func TestVariablesFollowTheDockerConvention(t *testing.T) {
	_, notices, err := settings.Load(settings.Sources{Env: []string{
		"KAFKA_A_B__C___D=1",
		"KAFKA_OPTS=-Dx=y", "KAFKA_HEAP_OPTS=-Xmx1G", "KAFKA_HOME=/opt", "KAFKA_JMX_PORT=1", "KAFKA_LOG4J_LOGGERS=x",
		"KAFKA_PORT=tcp://x:1", "KAFKA_PORT_9092_TCP_ADDR=x", "KAFKA_SERVICE_HOST=x", "KAFKA_0_SERVICE_PORT_CLIENT=1",
	}})
	require.NoError(t, err)
	require.Len(t, notices, 1)
	require.Equal(t, "a.b_c-d", notices[0].Key)
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	for name, test := range map[string]struct {
		text string
		want map[string]string
	}{
		"from Windows":    {"\ufeffa=1 \r\n# note\r\nb = x,\\\r\n   y\r\n", map[string]string{"a": "1", "b": "x,y"}},
		"from PowerShell": {"\xff\xfea\x00=\x001\x00\r\x00\n\x00", map[string]string{"a": "1"}},
		"by hand":         {"! note\n  a: 1\t\nb 2\nc=x,\\ \n y\nd=\ne=1\ne=2", map[string]string{"a": "1", "b": "2", "c": "x,y", "d": "", "e": "2"}},
		"with a secret":   {"a=${x}p=#:${\nb=${b}", map[string]string{"a": "${x}p=#:${", "b": "${b}"}},
		"in UTF-8":        {"a=café\nb=\\u00e9", map[string]string{"a": "café", "b": "é"}},
		"empty":           {"", map[string]string{}},
	} {
		got, err := settings.ReadProperties(file(t, test.text))
		require.NoError(t, err, name)
		require.Equal(t, test.want, got, name)
	}
	_, _, err := settings.Load(settings.Sources{File: filepath.Join(t.TempDir(), "absent.properties")})
	require.ErrorContains(t, err, "absent.properties")
	_, _, err = settings.Load(settings.Sources{File: file(t, "# nothing\n")})
	require.ErrorContains(t, err, "holds no settings")
}

func TestValuesAreTypedAndFreeToRead(t *testing.T) {
	v := load(t, "auto.create.topics.enable= FALSE ", "offsets.retention.minutes=2", "leader.imbalance.check.interval.seconds=3",
		"replica.lag.time.max.ms=9223372036854775807", "connections.max.idle.ms=-1", "queued.max.request.bytes=-1",
		"tarn.http.listen=", "ursa.storage.backend.type=s3")
	require.False(t, settings.AutoCreateTopicsEnable.Of(v))
	require.Equal(t, 2*time.Minute, settings.OffsetsRetention.Of(v))
	require.Equal(t, 3*time.Second, settings.LeaderImbalanceCheckInterval.Of(v))
	require.Greater(t, 2*settings.ReplicaLagTimeMax.Of(v), 1000*time.Hour, "a huge time must not wrap")
	require.Greater(t, settings.ConnectionsMaxIdle.Of(v), 1000*time.Hour)
	require.EqualValues(t, 256<<20, settings.QueuedMaxRequestBytes.Of(v))
	require.Empty(t, settings.TarnHTTPListen.Of(v))
	require.Equal(t, "S3", settings.UrsaStorageBackendType.Of(v))
	require.Zero(t, testing.AllocsPerRun(10, func() { settings.ReplicaLagTimeMax.Of(v) }))
}

func TestKeysWithoutEffectGetOneNoticeEach(t *testing.T) {
	_, notices, err := settings.Load(settings.Sources{Flags: []string{
		"num.io.threads=8", "host.name=a", "my.num.partitions=3", "ssl.protocol=TLSv1.3",
		"ursa.storage.oxia.service.url=x", "log.preallocate=true", "wholly.different=1",
	}})
	require.NoError(t, err)
	require.Equal(t, []settings.Notice{
		{Key: "host.name", Text: "host.name is a setting that Kafka has retired, and is ignored", Warning: true},
		{Key: "log.preallocate", Text: "log.preallocate has no effect yet"},
		{Key: "my.num.partitions", Text: "my.num.partitions is not a known setting and is ignored; did you mean num.partitions?", Warning: true},
		{Key: "num.io.threads", Text: "num.io.threads is a Kafka setting that Tarn ignores"},
		{Key: "ssl.protocol", Text: "ssl.protocol is a Kafka setting that Tarn ignores"},
		{Key: "ursa.storage.oxia.service.url", Text: "ursa.storage.oxia.service.url is ignored: Tarn keeps diskless metadata in its own quorum"},
		{Key: "wholly.different", Text: "wholly.different is not a known setting and is ignored", Warning: true},
	}, notices)
}

func TestABadOrUnsafeSettingStopsStartUpNamingKeyAndCause(t *testing.T) {
	for want, flags := range map[string][]string{
		`num.partitions is "many", but must be a whole number`:          {"num.partitions=many"},
		`num.partitions is "0", but must be at least 1`:                 {"num.partitions=0"},
		`must be from 1 to 2147483647`:                                  {"num.partitions=2147483648"},
		`delete.topic.enable is "yes", but must be true or false`:       {"delete.topic.enable=yes", "node.id=x"},
		`log.cleanup.policy is "purge"`:                                 {"log.cleanup.policy=purge"},
		`tarn.http.listen is "8080", but must have the form host:port`:  {"tarn.http.listen=8080"},
		`replica.selector.class is "com.example.Mine"`:                  {"replica.selector.class=com.example.Mine"},
		`"num.partitions" must have the form key=value`:                 {"num.partitions"},
		`node.id is 1 and broker.id is 2`:                               {"node.id=1", "broker.id=2"},
		`authorizer.class.name is "x", but must be one of org.apache`:   {"authorizer.class.name=x"},
		`create.topic.policy.class.name is "x"`:                         {"create.topic.policy.class.name=x"},
		`alter.config.policy.class.name is "x"`:                         {"alter.config.policy.class.name=x"},
		`security.inter.broker.protocol is SSL, but none of listeners`:  {"security.inter.broker.protocol=SSL"},
		`ssl.keystore.key must be set, since listener SSL has TLS`:      {"listeners=PLAINTEXT://:1,SSL://:2"},
		`must be set, since listener PLAINTEXT has TLS`:                 {"listener.security.protocol.map=PLAINTEXT:SASL_SSL"},
		`sasl.mechanism.controller.protocol must be set`:                {"controller.listener.names=C", "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,C:SASL_SSL"},
		`ursa.storage.s3.secret.key refers to ${env:UNSET}, but the`:    {"config.providers=env", "ursa.storage.s3.secret.key=${env:UNSET}"},
		`ursa.storage.path must name a directory`:                       {"ursa.storage.enable=true"},
		`ursa.storage.s3.bucket must be set`:                            {"ursa.storage.enable=true", "ursa.storage.backend.type=S3"},
		`broker.heartbeat.interval.ms must be less than broker.session`: {"broker.heartbeat.interval.ms=3000"},
	} {
		_, _, err := settings.Load(settings.Sources{Flags: flags})
		require.ErrorContains(t, err, want)
	}
}
