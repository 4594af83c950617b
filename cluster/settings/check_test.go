package settings_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/tarnlog/tarn/cluster/auth/certstest"
	"github.com/tarnlog/tarn/cluster/settings"
)

func check(t *testing.T, text string) []settings.Verdict {
	t.Helper()
	verdicts, err := settings.Check(settings.Sources{File: file(t, text)})
	require.NoError(t, err)
	return verdicts
}

func statuses(verdicts []settings.Verdict) map[string]string {
	byKey := map[string]string{}
	for _, v := range verdicts {
		byKey[v.Key] = v.Status
	}
	return byKey
}

func TestCheckSaysWhatBecomesOfEachKey(t *testing.T) {
	require.Equal(t, []settings.Verdict{
		{Key: "broker.id", Status: settings.Wrong, Note: `node.id is "x", but must be a whole number`},
		{Key: "delete.topic.enable", Status: settings.Applied, Value: "true"},
		{Key: "log.dir", Status: settings.Ignored, Note: "log.dir is another name for log.dirs, which has its own value"},
		{Key: "log.dirs", Status: settings.Applied, Value: "/a,/b"},
		{Key: "num.io.threads", Status: settings.Ignored, Note: "num.io.threads is a Kafka setting that Tarn ignores"},
		{Key: "num.partitions", Status: settings.Wrong, Note: `num.partitions is "0", but must be at least 1`},
		{Key: "num.partitons", Status: settings.Wrong, Note: "num.partitons is not a setting; did you mean num.partitions?"},
		{Key: "ursa.storage.s3.secret.key", Status: settings.Applied, Value: "(hidden)"},
	}, check(t, "broker.id=x\ndelete.topic.enable=TRUE\nlog.dir=/c\nlog.dirs=/a, /b\nnum.io.threads=8\nnum.partitions=0\nnum.partitons=3\nursa.storage.s3.secret.key=s"))

	require.Equal(t, map[string]string{"log.dirs": settings.Applied, "ursa.storage.enable": settings.Applied, "": settings.Wrong},
		statuses(check(t, "log.dirs=/a\nursa.storage.enable=true")), "a key that is missing")
}

func TestAReferenceThatFailsPutsNoOtherKeyInTheWrong(t *testing.T) {
	const secretKey = "ursa.storage.s3.secret.key"
	verdicts := check(t, "log.dirs=/a\nursa.storage.enable=true\nursa.storage.backend.type=S3\n"+
		"ursa.storage.s3.bucket=b\nursa.storage.s3.access.key=a\n"+secretKey+"=${env:TARN_TEST_UNSET}")
	require.Len(t, verdicts, 6)
	for _, v := range verdicts[:5] {
		require.Equal(t, settings.Applied, v.Status, "%+v", v)
	}
	require.Equal(t, settings.Verdict{
		Key: secretKey, Status: settings.Wrong,
		Note: secretKey + " refers to ${env:TARN_TEST_UNSET}, but the variable is not set",
	}, verdicts[5])
}

func TestCheckOpensTheKeyStores(t *testing.T) {
	store := file(t, string(certstest.NewAuthority().Issue("node").PKCS12("right")))
	t.Setenv("TARN_TEST_STORE", store+".missing")
	const secured = "listeners=SSL://:9093\ninter.broker.listener.name=SSL\ntarn.http.tls=true\n"
	verdictOn := func(location, password string) settings.Verdict {
		verdicts := check(t, secured+"ssl.keystore.location="+location+"\nssl.keystore.password="+password)
		require.Len(t, verdicts, 5)
		return verdicts[2]
	}
	require.Equal(t, settings.Applied, verdictOn(store, "right").Status)
	require.Equal(t, settings.Verdict{
		Key: "ssl.keystore.location", Status: settings.Wrong, Note: "ssl.keystore.location is " + store + ", which cannot be used: its password is wrong",
	}, verdictOn(store, "mistaken"))
	require.Equal(t, "ssl.keystore.location is ${env:TARN_TEST_STORE}, which cannot be used: no such file or directory",
		verdictOn("${env:TARN_TEST_STORE}", "right").Note)
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "# A note\nlisteners=PLAINTEXT://:9092\nlog.dirs=/a,/b\nauto.create.topics.enable=true\nbroker.rack=zürich\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"byte order mark":  "\ufeff" + strings.TrimPrefix(clean, "# A note\n"),
		"UTF-16":           utf16,
		"a Latin-1 note":   strings.ReplaceAll(clean, "note", "caf\xe9"),
		"blanks":           strings.ReplaceAll(strings.ReplaceAll(clean, "\n", " \t\n  "), "=", " = "),
		"continued":        strings.ReplaceAll(clean, ",", ",\\ \r\n    "),
		"colons":           strings.ReplaceAll(clean, "=", ": "),
		"escaped by Java":  strings.ReplaceAll(strings.ReplaceAll(clean, ":", `\:`), "ü", `\u00FC`),
		"TRUE":             strings.ReplaceAll(clean, "true", "TRUE"),
		"no last newline":  strings.TrimSpace(clean),
		"a last backslash": strings.TrimSpace(clean) + `\`,
		"a note's":         strings.ReplaceAll(clean, "note", `note\`),
	} {
		require.Equal(t, check(t, clean), check(t, text), name)
	}
}

func TestTheSettingsOfKafkasThreeSamplesPass(t *testing.T) {
	const shared = `controller.quorum.bootstrap.servers=localhost:9093 controller.listener.names=CONTROLLER
		num.network.threads=3 num.io.threads=8 num.recovery.threads.per.data.dir=2 num.partitions=1
		socket.send.buffer.bytes=102400 socket.receive.buffer.bytes=102400 socket.request.max.bytes=104857600
		offsets.topic.replication.factor=1 transaction.state.log.replication.factor=1 transaction.state.log.min.isr=1
		share.coordinator.state.topic.replication.factor=1 share.coordinator.state.topic.min.isr=1
		log.dirs=/var/lib/kafka log.retention.hours=168 log.segment.bytes=1073741824 log.retention.check.interval.ms=300000 `
	const serving = ` inter.broker.listener.name=PLAINTEXT
		listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL`
	for _, own := range []string{
		`process.roles=broker,controller node.id=1 listeners=PLAINTEXT://:9092,CONTROLLER://:9093
			advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093` + serving,
		`process.roles=broker node.id=2 listeners=PLAINTEXT://localhost:9092 advertised.listeners=PLAINTEXT://localhost:9092` + serving,
		`process.roles=controller node.id=1 listeners=CONTROLLER://:9093 advertised.listeners=CONTROLLER://localhost:9093`,
	} {
		for _, v := range check(t, strings.Join(strings.Fields(shared+own), "\n")) {
			require.True(t, v.Status == settings.Applied || strings.HasSuffix(v.Note, "a Kafka setting that Tarn ignores"), "%+v", v)
		}
	}
}

func TestValuesComeFromVariablesFilesAndDirectories(t *testing.T) {
	dir, secrets := t.TempDir(), file(t, "\ufeffs3.key = from-file \r\n")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "token"), []byte("from-dir\n"), 0o600))
	t.Setenv("TARN_TEST_VALUE", "${env:HOME}")
	const class = ".class=org.apache.kafka.common.config.provider."
	declared := []string{
		"log.dirs=/data", "ursa.storage.enable=true", "ursa.storage.backend.type=S3", "ursa.storage.s3.bucket=b",
		"ursa.storage.s3.access.key=a",
		"config.providers=mine,mounted,vault", "config.providers.vault.class=com.example.Vault",
		"config.providers.mine" + class + "EnvVarConfigProvider", "config.providers.mine.param.allowlist.pattern=TARN_.*",
		"config.providers.mounted" + class + "DirectoryConfigProvider", "config.providers.mounted.param.allowed.paths=" + dir,
	}
	loadWith := func(text string) (*settings.Values, []settings.Notice, error) {
		return settings.Load(settings.Sources{Flags: append([]string{"ursa.storage.s3.secret.key=" + text}, declared...)})
	}
	for text, want := range map[string]string{
		"${env:TARN_TEST_VALUE}":  "${env:HOME}",
		"${mine:TARN_TEST_VALUE}": "${env:HOME}",
		fmt.Sprintf("a ${file:%s:s3.key} ${dir:%s:token}", secrets, dir): "a from-file from-dir",
		"${mounted:" + dir + ":token}":                                   "from-dir",
		"p${a:b}${c":                                                     "p${a:b}${c",
	} {
		v, notices, err := loadWith(text)
		require.NoError(t, err, text)
		require.Empty(t, notices)
		require.Equal(t, want, settings.UrsaStorageS3SecretKey.Of(v))
	}
	for text, want := range map[string]string{
		"${env:TARN_TEST_UNSET}":       "the variable is not set",
		"${mine:HOME}":                 "allowlist.pattern",
		"${file:" + secrets + ":nope}": "the file has no such key",
		"${file:name}":                 "${file:path:name}",
		"${dir:" + dir + ":nope}":      "no such file",
		"${dir:" + dir + ":../token}":  "a file in the directory",
		"${mounted:" + dir + "2:x}":    "allowed.paths",
		"${vault:a:b}":                 "Tarn runs no Java providers",
	} {
		_, _, err := loadWith(text)
		require.ErrorContains(t, err, "ursa.storage.s3.secret.key refers to "+text)
		require.ErrorContains(t, err, want)
	}

	client, err := settings.ReadClientProperties(file(t, "config.providers=dir\nclient.id=${dir:"+dir+":token}"))
	require.NoError(t, err)
	require.Equal(t, map[string]string{"client.id": "from-dir"}, client)
}

func TestBudgetsThatAreNotSetFitTheMemory(t *testing.T) {
	small := load(t, "tarn.memory.bytes=536870912", "tarn.cache.bytes=1000000000")
	require.EqualValues(t, 64<<20, settings.QueuedMaxRequestBytes.Of(small))
	require.EqualValues(t, 32<<20, settings.TarnBatchMaxUncompressedBytes.Of(small))
	require.EqualValues(t, 1000000000, settings.TarnCacheBytes.Of(small))
	require.False(t, settings.QueuedMaxRequestBytes.IsSet(load(t, "tarn.memory.bytes=68719476736")))
	load(t, fmt.Sprint("tarn.memory.bytes=", settings.MinMemoryBytes))
}
