package decode_test

import (
	"crypto/x509"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/compaction/lake/decode"
	"github.com/tarnlog/tarn/compaction/lake/decode/decodetest"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/storage/batch"
)

// connect returns a client with the mock's credentials.
func connect(config schemas.Config) *schemas.Registry {
	config.User, config.Password = "tarn", "secret"
	return schemas.NewRegistry(config)
}

func addOne(t *testing.T, registry *schemas.Registry, value string) error {
	return decodetest.NewRows(t, "registry", nil, registry).Add(t.Context(), []byte(value))
}

func TestASchemaThatCannotBeUsedMakesTheTableWaitUnlessItIsSkipped(t *testing.T) {
	t.Parallel()
	for reason, register := range map[string]func(m *mockRegistry) string{
		`type "nonsense" is not defined`: func(m *mockRegistry) string { return m.register("", `{"type":"nonsense"}`) },
		"syntax error":                   func(m *mockRegistry) string { return m.register("PROTOBUF", `message {`) },
		"not valid JSON":                 func(m *mockRegistry) string { return m.register("JSON", `{`) },
		`its type is "XML"`:              func(m *mockRegistry) string { return m.register("XML", `<a/>`) },
		`version 1 of "gone"`:            func(m *mockRegistry) string { return m.register("AVRO", `"Gone"`, "gone") },
		`version 1 of "lost"`:            func(m *mockRegistry) string { return m.register("JSON", `{"$ref":"lost"}`, "lost") },
		`gives the imports ["a.proto"]`: func(m *mockRegistry) string {
			return m.register("PROTOBUF", proto3+`import "a.proto"; message M { A a = 1; }`)
		},
	} {
		t.Run(reason, func(t *testing.T) {
			m := startRegistry(t)
			good, bad := m.register("", `"int"`)+"\x02", register(m)
			rows := decodetest.NewRows(t, "registry", nil, m.Registry)
			require.NoError(t, rows.Add(t.Context(), []byte(good)))
			err := rows.Add(t.Context(), []byte(bad))
			require.IsType(t, &decode.Blocked{}, err)
			require.ErrorContains(t, err, reason)
			require.ErrorContains(t, err, "add 2 to tarn.schema.registry.skip.ids")

			skipping := connect(schemas.Config{URL: m.url, SkipIDs: []string{"1", "2"}})
			decodetest.Play(t, "registry", skipping, "value int32", decodetest.Dies(bad, reason), decodetest.Becomes(good, `{"value":1}`))

			m.serve("/schemas/ids/2", "", `"null"`, nil)
			require.NoError(t, addOne(t, m.Registry, bad), "a schema that was mended is fetched again")
		})
	}
}

func TestAnUnknownIdIsADeadLetterOnlyOnceTheRegistryHasReadAnotherRecord(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	good := m.register("", `"int"`) + "\x02"
	for _, stray := range []string{decodetest.Frame(99), guidFrame} {
		rows := decodetest.NewRows(t, "registry", nil, m.Registry)
		for _, value := range []string{stray, "unframed", good[:5]} {
			vouched, err := rows.Vouch(t.Context(), batch.Record{Value: []byte(value)})
			require.NoError(t, err)
			require.False(t, vouched)
		}
		err := rows.Add(t.Context(), []byte(stray))
		require.IsType(t, &decode.Blocked{}, err)
		require.ErrorContains(t, err, "Check tarn.schema.registry.url")

		vouched, err := rows.Vouch(t.Context(), batch.Record{Value: []byte(good)})
		require.NoError(t, err)
		require.True(t, vouched)
		require.IsType(t, &decode.Undecodable{}, rows.Add(t.Context(), []byte(stray)))
		require.Zero(t, rows.Len())
	}
}

func TestGarbageThatLooksLikeAGUIDDoesNotStallARegistryWithoutThem(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	rows := decodetest.NewRows(t, "registry", nil, m.Registry)
	require.NoError(t, rows.Add(t.Context(), []byte(m.register("", `"int"`)+"\x02")))
	m.fault.Store(new(http.HandlerFunc(http.NotFound)))
	require.IsType(t, &decode.Undecodable{}, rows.Add(t.Context(), []byte(guidFrame)))
}

func TestARegistrysServersStandInForEachOther(t *testing.T) {
	t.Parallel()
	down, behind, sound := startRegistry(t), startRegistry(t), startRegistry(t)
	down.fault.Store(new(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })))
	registry := connect(schemas.Config{URL: down.url + "," + behind.url + "/," + sound.url})
	for range 3 {
		require.NoError(t, addOne(t, registry, sound.register("", `"int"`)+"\x02"))
	}
	require.EqualValues(t, 1, down.requests.Load(), "the server that answered is asked first")

	behind.fault.Store(down.fault.Load())
	sound.fault.Store(down.fault.Load())
	decodetest.RequireOutage(t, addOne(t, registry, decodetest.Frame(4)))

	down.serve("/schemas/ids/4", "", `"null"`, nil)
	down.fault.Store(nil)
	require.NoError(t, addOne(t, registry, decodetest.Frame(4)))
}

func TestARegistrysCertificateMayComeFromAPrivateAuthority(t *testing.T) {
	t.Parallel()
	m := startRegistry(t)
	server := httptest.NewTLSServer(m)
	t.Cleanup(server.Close)
	value := m.register("", `"int"`) + "\x02"
	err := addOne(t, connect(schemas.Config{URL: server.URL}), value)
	decodetest.RequireOutage(t, err)
	require.ErrorContains(t, err, "certificate")

	authorities := x509.NewCertPool()
	authorities.AddCert(server.Certificate())
	require.NoError(t, addOne(t, connect(schemas.Config{URL: server.URL, Authorities: authorities}), value))
}
