//go:build compat

package compat

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/certstest"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestEnginesReadATableWithCredentialsAndAreRefusedWithout(t *testing.T) {
	authority, admin := certstest.NewAuthority(), auth.Login{Mechanism: auth.ScramSHA256, User: "admin", Password: "admin-secret"}
	options := []tarntest.Option{}
	for key, value := range map[string]string{
		"listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT",
		"sasl.enabled.mechanisms":        string(admin.Mechanism), "sasl.jaas.config": jaas(admin, ""),
		"tarn.scram.initial.users": "SCRAM-SHA-256=[name=admin,password=admin-secret];SCRAM-SHA-256=[name=ada,password=ada-secret];SCRAM-SHA-256=[name=bob,password=bob-secret]",
		"authorizer.class.name":    settings.StandardAuthorizer, "super.users": "User:admin",
		"tarn.http.tls": "true", "listener.name.http.ssl.keystore.location": writeFile(t, string(authority.Issue("node").PEM())),
	} {
		options = append(options, tarntest.Set(key, value))
	}
	l, trust := startLakehouse(t, new(miniotest.Start(t)), options...), writeFile(t, string(authority.PEM()))

	client := newClient(t, l.Addr(), kgo.SASL(admin.Client()))
	_, err := kadm.NewClient(client).CreateTopic(patient(t), 1, 1, pointers(diskless.configs("iceberg.enable", "true", "iceberg.value.format", "json")), "orders")
	require.NoError(t, err)
	require.NoError(t, client.ProduceSync(patient(t), &kgo.Record{Topic: "orders", Value: []byte(`{"id":7}`)}).FirstErr())
	for user, operation := range map[string]kadm.ACLOperation{"User:ada": kadm.OpRead, "User:bob": kadm.OpDescribe} {
		_, err = kadm.NewClient(client).CreateACLs(patient(t), kadm.NewACLs().Allow(user).AllowHosts().Topics("orders").ResourcePatternType(kadm.ACLPatternLiteral).Operations(operation))
		require.NoError(t, err)
	}

	get := func(c require.TestingT, path string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, l.catalog+path, nil)
		require.NoError(c, err)
		request.SetBasicAuth(admin.User, admin.Password)
		request.Header.Set("X-Iceberg-Access-Delegation", "vended-credentials,remote-signing")
		response, err := (&http.Transport{TLSClientConfig: authority.ClientTLS(nil), DisableKeepAlives: true}).RoundTrip(request)
		require.NoError(c, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(c, err)
		return string(answer)
	}
	var loaded string
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		loaded = get(c, "/v1/namespaces/default/tables/orders")
		require.Contains(c, loaded, `"total-records":"1"`)
	}, patience, 20*time.Millisecond)
	config := get(t, "/v1/config")
	require.Contains(t, config, `"s3.endpoint"`)
	for _, secret := range []string{l.accessKey, l.secretKey, "storage-credentials"} {
		require.NotContains(t, loaded+config, secret, "not even a super user who asks gets the bucket's credentials")
	}

	described := l.describe("orders", "--command-config",
		writeFile(t, "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=SCRAM-SHA-256\nsasl.jaas.config="+jaas(admin, "")))
	_, pasted, found := strings.Cut(described, "-- In DuckDB:")
	require.True(t, found, described)
	duckDB := func(sql string) step {
		return step{"sql": fmt.Sprintf("DETACH DATABASE IF EXISTS tarn; LOAD httpfs; SET ca_cert_file = '%s'; %s", trust, sql), "refusable": true}
	}
	pyIceberg := func(options step) step {
		options["ssl"] = step{"cabundle": trust}
		return step{"table": "default.orders", "options": options, "refusable": true}
	}
	as := func(user, password string) []step {
		return []step{duckDB(strings.NewReplacer("<your user>", user, "<your password>", password).Replace(pasted)), pyIceberg(step{"credential": user + ":" + password})}
	}
	anonymous := strings.Replace(example(t, "guides/tables.md", "### DuckDB"), "http://127.0.0.1:8080/iceberg", l.catalog, 1)
	cases := []struct {
		steps    []step
		refusals []string // DuckDB's and PyIceberg's.
	}{
		{as("ada", "ada-secret"), nil},
		{[]step{duckDB(anonymous), pyIceberg(step{})}, []string{"401", "this cluster needs credentials"}},
		{as("ada", "wrong"), []string{"the user or the password is wrong", "the user or the password is wrong"}},
		{as("bob", "bob-secret"), []string{"403", "User:bob needs READ on TOPIC"}},
	}
	var steps []step
	for _, c := range cases {
		steps = append(steps, c.steps...)
	}
	results := l.take(steps...)
	require.Len(t, results, len(steps))
	for i, rows := range results {
		require.Len(t, rows, 1, steps[i])
		if refusals := cases[i/2].refusals; refusals == nil {
			assert.Equal(t, "7", fmt.Sprint(rows[0]["id"]), rows)
		} else {
			assert.Contains(t, fmt.Sprint(rows[0]["refusal"]), refusals[i%2], steps[i])
		}
	}
}
