package tables

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/auth/certstest"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

// privateRegistry serves schemas over TLS, and returns its URL and the file of its authority. Schema 1 is sound,
// and 2 and 3 are of a type that Tarn does not read.
func privateRegistry(t *testing.T) (url, truststore string) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.RequestURI() {
		case "/schemas/ids/1?subject=t-value":
			_, _ = w.Write([]byte(`{"schema":"{\"type\":\"record\",\"name\":\"R\",\"fields\":[{\"name\":\"n\",\"type\":\"long\",\"default\":null}]}"}`))
		case "/schemas/ids/2?subject=t-value", "/schemas/ids/3?subject=t-value":
			_, _ = w.Write([]byte(`{"schema":"<a/>","schemaType":"XML"}`))
		default:
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
		}
	}))
	authority := certstest.NewAuthority()
	identity := authority.Issue("registry")
	certificate, err := tls.X509KeyPair(identity.CertificatePEM(), identity.KeyPEM())
	require.NoError(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	truststore = filepath.Join(t.TempDir(), "trust.p12")
	require.NoError(t, os.WriteFile(truststore, authority.PKCS12("secret"), 0o600))
	return server.URL, truststore
}

func TestATableReadsFromAListOfRegistriesAndSaysWhyItWaits(t *testing.T) {
	url, truststore := privateRegistry(t)
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	t.Cleanup(broken.Close)
	c := rig.WithTables(t, tarntest.Set("tarn.schema.registry.url", broken.URL+", "+url),
		tarntest.Set("tarn.schema.registry.ssl.truststore.location", truststore),
		tarntest.Set("tarn.schema.registry.ssl.truststore.password", "secret"),
		tarntest.Set("tarn.schema.registry.skip.ids", "2"))
	rig.CreateTopic(t, c, rig.Diskless, "t", 1, rig.TableOn, "iceberg.value.format=registry")
	named := func(id byte) *kgo.Record {
		header := kgo.RecordHeader{Key: "__value_schema_id", Value: []byte{0, 0, 0, 0, id}}
		return &kgo.Record{Topic: "t", Value: []byte{14}, Headers: []kgo.RecordHeader{header}}
	}
	require.NoError(t, rig.Client(t, c).ProduceSync(t.Context(), named(9), named(2), named(1), named(3), named(1)).FirstErr())

	awaitNumbers(t, catalogAt(c, 1), "2 7")
	rig.Eventually(t, func(collect *assert.CollectT) {
		described, err := rig.RunCommand(t, "topic", "describe", "t", "--bootstrap-server", c.Addr())
		require.NoError(collect, err)
		require.Regexp(collect, `its type is "XML".*add 3 to tarn.schema.registry.skip.ids`, described)
		require.EqualValues(collect, 2, rig.Metric(collect, c, 1, "tarn_table_dead_letters_total"))
	})
}
