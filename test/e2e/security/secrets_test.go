package security

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// Every secret holds this, in one case or another.
const planted = "hunter2"

func requireNoSecret(t *testing.T, where, text string) {
	t.Helper()
	require.NotEmpty(t, text, where)
	require.NotContains(t, strings.ToLower(text), planted, where)
}

func TestPlantedSecretsAreUsedAndShownNowhere(t *testing.T) {
	t.Parallel()
	dir, signatures := t.TempDir(), make(chan string, 1)
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case signatures <- r.Header.Get("Authorization") + r.Header.Get("X-Amz-Security-Token"):
		default:
		}
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(store.Close)
	save := func(name, text string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	save("token", "hunter2-token\n")
	given := []string{
		"ursa.storage.backend.type=S3", "ursa.storage.path=wal", "tarn.store.shared=true",
		"ursa.storage.s3.bucket=bucket", "ursa.storage.s3.endpoint=" + store.URL,
		"ursa.storage.s3.access.key=${file:" + save("s3.properties", "key=hunter2-key") + ":key}",
		"ursa.storage.s3.secret.key=hunter2-secret", "ursa.storage.s3.session.token=${dir:" + dir + ":token}",
		"tarn.schema.registry.user=${dir:" + dir + ":token}", "tarn.schema.registry.password=hunter2", "tarn.iceberg.catalog.token=hunter2",
		"tarn.iceberg.catalog.name=s3://user:hunter2@bucket", "ssl.key.password=hunter2", "some.plugin.password=hunter2",
	}
	var options []tarntest.Option
	for _, setting := range given {
		key, value, _ := strings.Cut(setting, "=")
		options = append(options, tarntest.Set(key, value))
	}
	c := tarntest.Start(t, options...)
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, "iceberg.enable=true")
	look := func(request kmsg.Request) {
		shown, err := json.Marshal(rig.Ask[kmsg.Response](t, rig.Dial(t, c.Addr()), request))
		require.NoError(t, err)
		requireNoSecret(t, kmsg.NameForKey(request.Key()), string(shown))
	}
	look(rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "v")))
	require.Regexp(t, "Credential=hunter2-key/.*hunter2-token$", <-signatures)
	for _, key := range []string{"other.plugin.password", "ursa.storage.s3.secret.key", "sasl.jaas.config", "ssl.key.password"} {
		look(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeBroker, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: key, Value: new(planted)}},
		}}})
	}
	look(&kmsg.DescribeConfigsRequest{Version: 4, IncludeSynonyms: true, IncludeDocumentation: true, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}, {ResourceType: kmsg.ConfigResourceTypeBroker},
		{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"},
	}})
	for _, path := range []string{"/", "/metrics", "/readyz", "/api/v1/objects", "/iceberg/v1/config", "/iceberg/v1/namespaces"} {
		_, body := rig.HTTPGet(t, c.URL(1)+path)
		requireNoSecret(t, path, body)
	}
	rig.Eventually(t, func(t *assert.CollectT) { require.Contains(t, c.Log(1), "access denied") })
	requireNoSecret(t, "the log", c.Log(1))

	run := func(wantsError bool, args ...string) {
		cmd := rig.TarnCommand(t, args...)
		cmd.Env = []string{"SECRET=hunter2"}
		output, err := cmd.CombinedOutput()
		require.Equal(t, wantsError, err != nil, "%v: %s", args, output)
		requireNoSecret(t, fmt.Sprint(args), string(output))
	}
	run(false, "topic", "describe", "t", "--json", "--bootstrap-server", c.Addr())
	given = append(given, "ursa.storage.enable=true", "log.dirs="+c.DataDir(1))
	good := strings.Join(given, "\n") + "\nMIIEvHunter2QIBADAN\n" // The last is of a key that has lost its backslashes.
	run(false, "config", "check", save("good", good))
	run(false, "config", "check", save("good", good), "--json")
	run(true, "config", "check", save("good", good), "--set", "ursa.storage.s3.secret.key:hunter2")
	for _, mistake := range []string{
		"num.partitions=${env:SECRET}", "listeners=${env:SECRET}", "controller.quorum.voters=${env:SECRET}",
		"ursa.storage.s3.endpoint=http://user:hunter2@127.0.0.1:1", "tarn.schema.registry.url=user:hunter2@127.0.0.1:1",
		"listeners=PLAINTEXT://user:hunter2@127.0.0.1:1",
	} {
		run(true, "config", "check", save("bad", good+mistake))
		run(true, "broker", "--config", save("bad", good+mistake))
	}
}
