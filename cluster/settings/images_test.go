package settings_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/settings"
)

func TestTheImagesVariablesForTLSNameFilesOfSecrets(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"key", "store", "trust"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(name+"-secret\r\n"), 0o600))
	}
	sources := settings.Sources{SecretsDir: dir, Env: []string{
		"KAFKA_ADVERTISED_LISTENERS=SSL://kafka:9093", "KAFKA_SSL_CLIENT_AUTH=required",
		"KAFKA_SSL_KEYSTORE_FILENAME=kafka.jks", "KAFKA_SSL_KEYSTORE_CREDENTIALS=store", "KAFKA_SSL_KEY_CREDENTIALS=key",
		"KAFKA_SSL_TRUSTSTORE_FILENAME=trust.jks", "KAFKA_SSL_TRUSTSTORE_CREDENTIALS=trust",
	}}
	values, notices, err := settings.Load(sources)
	require.NoError(t, err)
	require.Empty(t, notices)
	security, err := values.Security()
	require.NoError(t, err)
	keys, trust := security.Listeners["SSL"].TLS.Keys, security.Listeners["SSL"].TLS.Trust
	require.Equal(t, []string{filepath.Join(dir, "kafka.jks"), "store-secret", "key-secret", filepath.Join(dir, "trust.jks"), "trust-secret"},
		[]string{keys.Location, keys.Password, keys.KeyPassword, trust.Location, trust.Password})

	require.NoError(t, os.Remove(filepath.Join(dir, "key")))
	_, _, err = settings.Load(sources)
	require.ErrorContains(t, err, filepath.Join(dir, "key"))
}

func TestAdvertisedListenersGivenAloneAsAVariableAreBound(t *testing.T) {
	bound := func(sources settings.Sources) (addresses []string) {
		values, _, err := settings.Load(sources)
		require.NoError(t, err)
		for _, l := range values.Node().Listeners {
			addresses = append(addresses, l.Address)
		}
		return addresses
	}
	require.Equal(t, []string{":29092", ":9094"}, bound(settings.Sources{Env: []string{
		"KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:29092,PLAINTEXT_HOST://[::1]:9094",
		"KAFKA_LISTENER_SECURITY_PROTOCOL_MAP=PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT",
	}}))
	require.Equal(t, []string{"127.0.0.1:1"}, bound(settings.Sources{
		Env: []string{"KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:2"}, File: file(t, "listeners=PLAINTEXT://127.0.0.1:1"),
	}))
	require.Equal(t, []string{":9092"}, bound(settings.Sources{Env: []string{"KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://localhost:19092"}}),
		"the advertised port of a lone listener is one that the host maps to 9092")
	require.Equal(t, []string{":9092"}, bound(settings.Sources{File: file(t, "advertised.listeners=PLAINTEXT://kafka:2")}))
}
