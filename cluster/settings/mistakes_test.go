package settings_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

// refusalOf returns why a node with these sources does not start.
func refusalOf(t *testing.T, sources settings.Sources) string {
	t.Helper()
	_, _, err := settings.Load(sources)
	require.Error(t, err, "%+v", sources)
	return err.Error()
}

func TestANearMissOfARealKeyStopsStartUp(t *testing.T) {
	for written, meant := range map[string]string{
		"authoriser.class.name":         "authorizer.class.name",
		"replication.factor":            "default.replication.factor",
		"min.isr":                       "min.insync.replicas",
		"authorizer.class":              "authorizer.class.name",
		"log.retention.hour":            "log.retention.hours",
		"log.retention.days":            "log.retention.",
		"log.retention":                 "log.retention.",
		"retention.hours":               "log.retention.hours",
		"retention.days":                "log.retention.",
		"log.retention.time.ms":         "log.retention.ms",
		"cgf.log.retention.ms":          "log.retention.ms",
		"export KAFKA_LOG_DIRS":         "as in a shell script",
		"quorum.voters":                 "controller.quorum.voters",
		"authorizer":                    "authorizer.class.name",
		"authoriser":                    "authorizer.class.name",
		"log.directory":                 "log.dir",
		"log.directories":               "log.dirs",
		"minimum.insync.replicas":       "min.insync.replicas",
		"logs.dir":                      "log.dir",
		"log.dris":                      "log.dirs",
		"listener":                      "listeners",
		"LOG.DIRS":                      "log.dirs",
		"log_dirs":                      "log.dirs",
		"logDirs":                       "log.dirs",
		`"log.dirs"`:                    "log.dirs",
		"l\u043eg.dirs":                 "log.dirs",
		"KAFKA_LOG_DIRS":                "log.dirs",
		"kafka.log.dirs":                "log.dirs",
		"topic.delete.enable":           "delete.topic.enable",
		"auto.create.topics":            "auto.create.topics.enable",
		"retention.ms":                  "log.retention.ms",
		"max.message.bytes":             "message.max.bytes",
		"num.io.thread":                 "num.io.threads",
		"create.topic.policy.classname": "create.topic.policy.class.name",
		"zookeeper.conect":              "zookeeper.connect",
		"ursa.s3.bucket":                "ursa.storage.s3.bucket",
		"ursa.storage.s3.access.key.id": "ursa.storage.s3.access.key",
		"tarn.http.listen.address":      "tarn.http.listen",

		"listener.name.outside.sssl.client.auth": "listener.name.outside.ssl.client.auth",
		"listeners.name.outside.ssl.client.auth": "listener.name.outside.ssl.client.auth",
		"listener.outside.ssl.client.auth":       "listener.name.outside.ssl.client.auth",
	} {
		require.Contains(t, refusalOf(t, settings.Sources{File: file(t, "node.id=1\n"+written+"=1")}), meant, written)
		require.Contains(t, refusalOf(t, settings.Sources{Flags: []string{written + "=1"}}), meant, written)
	}
	for _, variable := range []string{"KAFKA_AUTHORISER_CLASS_NAME=x", "KAFKA_CFG_AUTHORISER_CLASS_NAME=x"} {
		require.Contains(t, refusalOf(t, settings.Sources{Env: []string{variable}}), "did you mean authorizer.class.name?")
	}
}

func TestAnInvisibleCharacterStopsStartUpAndIsNamed(t *testing.T) {
	for line, character := range map[string]string{
		"\u00a0log.dirs=/a":          "U+00A0",
		"log.dirs\u00a0=\u00a0/a":    "U+00A0",
		"log.dirs\u00a0/a":           "U+00A0",
		"\ufeffsuper.users=User:a":   "U+FEFF",
		"log.\u200bdirs=/a":          "U+200B",
		"log.dirs\uff1d/a":           "U+FF1D",
		"log.dirs=/a\u200b":          "U+200B",
		"\u00a0\u00a0acme.owner=ops": "",
		"\ufeff# A second file":      "",
	} {
		sources := settings.Sources{File: file(t, "node.id=1\n"+line)}
		if character != "" {
			require.Contains(t, refusalOf(t, sources), character, "%q", line)
			continue
		}
		_, _, err := settings.Load(sources)
		require.NoError(t, err, "%q", line)
	}
}

func TestQuotesOrACommentDoNotBecomePartOfADirectorysName(t *testing.T) {
	require.Contains(t, refusalOf(t, settings.Sources{File: file(t, `log.dirs="/data"`)}), "remove the quotes")
	require.Contains(t, refusalOf(t, settings.Sources{File: file(t, "log.dir=/data # the SSD")}), "its own line")
	require.Contains(t, refusalOf(t, settings.Sources{File: file(t, "broker.rack=east # for now")}), "its own line")
}

func TestAFileInWhichNothingAppliesStopsStartUp(t *testing.T) {
	for _, text := range []string{
		"bootstrap.servers=localhost:9092\ngroup.id=billing",
		"num.io.threads=8\nlog.preallocate=true",
		`{"node.id": 1}`,
		"# nothing",
	} {
		sources := settings.Sources{
			File: file(t, text), Env: []string{"KAFKA_LOG_DIRS=/data"}, Flags: []string{"node.id=2"},
		}
		require.Contains(t, refusalOf(t, sources), sources.File+" holds no setting", text)
	}
}

func TestOtherPeoplesKeysAndVariablesPass(t *testing.T) {
	const (
		retired = `port host.name advertised.host.name advertised.port broker.id.generation.enable
			reserved.broker.max.id inter.broker.protocol.version log.message.format.version control.plane.listener.name
			log.message.timestamp.difference.max.ms log.message.downconversion.enable offsets.commit.required.acks
			controlled.shutdown.max.retries controlled.shutdown.retry.backoff.ms leader.imbalance.per.broker.percentage
			zookeeper.connection.timeout.ms zookeeper.session.timeout.ms zookeeper.set.acl quota.producer.default
			password.encoder.secret auto.include.jmx.reporter replica.lag.max.messages log.cleanup.interval.mins `
		vendors = `confluent.license.topic.replication.factor confluent.balancer.enable confluent.log.retention.ms
			confluent.support.metrics.enable confluent.metrics.reporter.bootstrap.servers metric.reporters
			strimzi.authorization.global-authorizer cruise.control.metrics.topic broker.rack.command
			listener.name.replication-9091.max.connections ursa.storage.write.buffer.size ursa.storage.namespace `
		clients = `bootstrap.servers fetch.min.bytes max.request.size max.partition.fetch.bytes session.timeout.ms
			transaction.timeout.ms group.id client.id client.rack fetch.message.max.bytes `
		company = `acme.owner acme.log.dirs acme.retention.ms team env owner.email node.ip broker.ip node.name
			broker.name broker.list brokers log.level log.file log.format cluster.name topics data.dir`
		variables = `KAFKA_PORT KAFKA_SERVICE_HOST KAFKA_SERVICE_PORT KAFKA_PORT_9092_TCP_PROTO KAFKA_BROKER_PORT
			KAFKA_SSL_SERVICE_HOST KAFKA_SSL_PORT_9093_TCP KAFKA_HEADLESS_SERVICE_PORT_TCP_CLIENT KAFKA_NAME
			KAFKA_ENABLE_KRAFT KAFKA_KRAFT_CLUSTER_ID KAFKA_CLIENT_USERS KAFKA_CLIENT_PASSWORDS KAFKA_CLIENT_LISTENER_NAME
			KAFKA_INTER_BROKER_USER KAFKA_INTER_BROKER_PASSWORD KAFKA_CONTROLLER_USER KAFKA_CONTROLLER_PASSWORD
			KAFKA_CERTIFICATE_PASSWORD KAFKA_TLS_TYPE KAFKA_VOLUME_DIR KAFKA_DATA_DIR KAFKA_CONF_DIR KAFKA_BASE_DIR
			KAFKA_ZOOKEEPER_PROTOCOL KAFKA_ZOOKEEPER_USER KAFKA_CFG_MAX_REQUEST_SIZE KAFKA_MIN_ID KAFKA_INITIAL_CONTROLLERS
			KAFKA_METRICS_ENABLED KAFKA_GC_LOG_ENABLED KAFKA_JMX_ENABLED KAFKA_JVM_PERFORMANCE_OPTS KAFKA_CREATE_TOPICS
			KAFKA_JMX_HOSTNAME KAFKA_CONFLUENT_SCHEMA_REGISTRY_URL KAFKA_BROKER_ID_COMMAND KAFKA_REST_HOST_NAME`
	)
	text := "node.id=1\nzookeeper.connect=\n"
	for _, key := range strings.Fields(retired + vendors + clients + company) {
		text += key + "=1\n"
	}
	environ := []string{"KAFKA_TLS_CLIENT_AUTH=none"}
	for _, name := range strings.Fields(variables) {
		environ = append(environ, name+"=1")
	}
	_, _, err := settings.Load(settings.Sources{File: file(t, text), Env: environ})
	require.NoError(t, err)
}

func TestZooKeeperIsRefusedWithWhatToWriteInstead(t *testing.T) {
	for _, sources := range []settings.Sources{
		{File: file(t, "broker.id=1\nzookeeper.connect=zk:2181")},
		{Env: []string{"KAFKA_ZOOKEEPER_CONNECT=zk:2181"}},
		{Env: []string{"KAFKA_CFG_ZOOKEEPER_CONNECT=zk:2181"}},
	} {
		require.Contains(t, refusalOf(t, sources), "controller.quorum.voters=")
	}
}

func TestBitnamisVariablesApply(t *testing.T) {
	const authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	v, notices, err := settings.Load(settings.Sources{Env: []string{
		"KAFKA_CFG_AUTHORIZER_CLASS_NAME=" + authorizer, "KAFKA_CFG_LOG_DIRS=/bitnami", "KAFKA_LOG_DIRS=/image",
		"KAFKA_CFG_LISTENERS=SASL_PLAINTEXT://:9092", "KAFKA_CFG_SASL_ENABLED_MECHANISMS=SCRAM-SHA-256",
		"KAFKA_CFG_SASL_MECHANISM_INTER_BROKER_PROTOCOL=SCRAM-SHA-256",
		`KAFKA_CFG_SASL_JAAS_CONFIG=org.apache.kafka.common.security.scram.ScramLoginModule required ` +
			`username="a" password="b";`,
	}})
	require.NoError(t, err)
	require.Equal(t, "SASL_PLAINTEXT", v.Node().Listeners[0].Name)
	require.Equal(t, authorizer, *byName(v.DescribeBroker())["authorizer.class.name"].Value)
	require.Equal(t, []string{"/bitnami"}, v.Node().LogDirs)
	require.Len(t, notices, 1)
	require.Contains(t, notices[0].Text, "KAFKA_LOG_DIRS is ignored")

	for _, variable := range []string{"KAFKA_TLS_CLIENT_AUTH=required", "KAFKA_TLS_OUTSIDE_CLIENT_AUTH=required"} {
		require.Contains(t, refusalOf(t, settings.Sources{Env: []string{variable}}), "ssl.client.auth")
	}
}

func TestBadBytesHarmOnlyTheLineThatTheyAreIn(t *testing.T) {
	got, err := settings.ReadProperties(file(t, "# caf\xe9\nbroker.rack=Zürich\n  ! \xff\xfe"))
	require.NoError(t, err)
	require.Equal(t, map[string]string{"broker.rack": "Zürich"}, got)

	for text, line := range map[string]string{
		"# caf\xe9\r\na=1\r\nb=Z\xfcrich": "line 3 ",
		"a=1\ncaf\xe9=1\nb=\xe9":          "line 2 ",
		"a=1,\\\n#\xe9":                   "line 2 ",
		"a\x00=\x001\x00":                 "line 1 ", // UTF-16 without its byte order mark.
	} {
		_, err := settings.ReadProperties(file(t, text))
		require.ErrorContains(t, err, line+"is not UTF-8", "%q", text)
	}
}

func TestAStoreThatWouldNotBeUsedAsDescribedStopsStartUp(t *testing.T) {
	const (
		on     = "log.dirs=/data ursa.storage.enable=true "
		bucket = " ursa.storage.backend.type=S3 ursa.storage.s3.bucket=b"
	)
	for flags, want := range map[string]string{
		on + "ursa.storage.path=wal ursa.storage.s3.bucket=b":               "ursa.storage.backend.type is not",
		on + "ursa.storage.path=wal ursa.storage.s3.endpoint=http://s3":     "ursa.storage.backend.type is not",
		on + "ursa.storage.path=wal ursa.storage.compaction.bucket=b":       "ursa.storage.backend.type is not",
		on + "ursa.storage.path=s3://b/wal":                                 "ursa.storage.path is a URL",
		on + "ursa.storage.path=/wal ursa.storage.compaction.prefix=s3://b": "ursa.storage.compaction.prefix is a URL",
		on + "ursa.storage.s3.session.token=t" + bucket:                     "session.token needs ursa.storage.s3.access.key",
		"log.dirs=/data" + bucket:                                           "ursa.storage.enable is not",
		"ursa.storage.topic.default.enable=true":                            "ursa.storage.enable is not",
		"ursa.storage.enable=true" + bucket:                                 "log.dirs or metadata.log.dir must be set",
		"ursa.storage.enable=true ursa.storage.path=/wal":                   "log.dirs or metadata.log.dir must be set",
	} {
		require.Contains(t, refusalOf(t, settings.Sources{Flags: strings.Fields(flags)}), want)
	}

	load(t, strings.Fields("metadata.log.dir=/data ursa.storage.enable=true"+bucket)...)
	load(t, strings.Fields(on+"ursa.storage.path=/wal tarn.iceberg.warehouse=s3://b/t ursa.storage.s3.region=r")...)
	for _, chosen := range []string{
		on + "ursa.storage.path=/wal ursa.storage.backend.type=LOCAL ursa.storage.s3.bucket=b",
		"ursa.storage.enable=false" + bucket,
	} {
		verdicts := statuses(check(t, strings.Join(strings.Fields(chosen), "\n")))
		require.Equal(t, settings.Ignored, verdicts["ursa.storage.s3.bucket"], chosen)
	}
}
