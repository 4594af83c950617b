package settings_test

import (
	"crypto/tls"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/settings"
)

const scramLogin = auth.ScramModule + ` required username="node" password="hunter2";`

// securedNode has SASL_SSL for clients and brokers, and mutual TLS for controllers.
var securedNode = []string{
	"node.id=1", "process.roles=broker,controller", "listeners=OUT://:1,CTL://:2", "advertised.listeners=OUT://node.test:1",
	"controller.listener.names=CTL", "controller.quorum.voters=1@node.test:2", "inter.broker.listener.name=OUT",
	"listener.security.protocol.map=OUT:SASL_SSL,CTL:SSL",
	"ssl.keystore.location=/keys", "ssl.keystore.password=hunter2", "ssl.truststore.location=/trust", "ssl.client.auth=required",
	"sasl.enabled.mechanisms=SCRAM-SHA-512", "listener.name.out.scram-sha-512.sasl.jaas.config=" + scramLogin,
}

func securityOf(t *testing.T, more ...string) auth.Config {
	t.Helper()
	config, err := load(t, slices.Concat(securedNode, more)...).Security()
	require.NoError(t, err)
	return config
}

func TestAListenersOwnKeysBeatTheNodes(t *testing.T) {
	config := securityOf(t, "listener.name.ctl.ssl.keystore.location=/inside", "listener.name.CTL.ssl.enabled.protocols=TLSv1.1,TLSv1.3",
		"listener.name.out.sasl.enabled.mechanisms=scram-sha-512, PLAIN", "connections.max.reauth.ms=1000",
		"listener.name.out.plain.connections.max.reauth.ms=2000",
		"listener.name.out.plain.sasl.jaas.config="+auth.PlainModule+` required user_ada="a";`)
	out, ctl := config.Listeners["OUT"], config.Listeners["CTL"]
	require.Equal(t, []string{"OUT", "CTL"}, []string{config.InterBroker, config.Controller})
	require.Equal(t, auth.Store{Key: "ssl.keystore.location", Location: "/keys", Password: "hunter2"}, out.TLS.Keys)
	require.Equal(t, auth.Store{Key: "listener.name.ctl.ssl.keystore.location", Location: "/inside", Password: "hunter2"}, ctl.TLS.Keys)
	require.Equal(t, []uint16{tls.VersionTLS12, tls.VersionTLS13}, []uint16{out.TLS.MinVersion, ctl.TLS.MinVersion})
	require.Equal(t, map[auth.Mechanism]time.Duration{auth.ScramSHA512: time.Second, auth.Plain: 2 * time.Second}, out.SessionLifetime)
	require.Equal(t, map[string]string{"ada": "a"}, out.PlainUsers)
	require.Equal(t, auth.Login{Mechanism: auth.ScramSHA512, User: "node", Password: "hunter2"}, out.Login)
	require.True(t, ctl.Quorum && !out.Quorum)
	require.False(t, out.TLS.AnyHost)
	require.True(t, securityOf(t, "ssl.endpoint.identification.algorithm=").Listeners["OUT"].TLS.AnyHost)
}

func TestASASLListenerAsksForCertificatesOnlyByItsOwnKey(t *testing.T) {
	listeners := securityOf(t).Listeners
	require.Equal(t, auth.ClientAuthRequired, listeners["CTL"].TLS.ClientAuth)
	require.Equal(t, tls.NoClientCert, listeners["OUT"].TLS.ClientAuth)
	require.Equal(t, auth.ClientAuthRequired, securityOf(t, "listener.name.out.ssl.client.auth=REQUIRED").Listeners["OUT"].TLS.ClientAuth)
}

func TestABrokerDialsAControllerListenerThatItDoesNotBind(t *testing.T) {
	ctl := securityOf(t, "node.id=2", "process.roles=broker", "listeners=OUT://:1", "listener.security.protocol.map=OUT:SASL_SSL,CTL:SASL_SSL",
		"sasl.mechanism.controller.protocol=PLAIN", "listener.name.ctl.plain.sasl.jaas.config="+auth.PlainModule+" required username=a password=b;",
	).Listeners["CTL"]
	require.Equal(t, auth.Login{Mechanism: auth.Plain, User: "a", Password: "b"}, ctl.Login)
	require.Equal(t, "/trust", ctl.TLS.Trust.Location)
}

func TestSecurityThatTarnLacksOrCannotFollowStopsStartUp(t *testing.T) {
	const jaasKey = "listener.name.out.scram-sha-512.sasl.jaas.config"
	for setting, cause := range map[string]string{
		"sasl.enabled.mechanisms=SCRAM-SHA-512,GSSAPI":                              "are implemented",
		"listener.name.out.sasl.enabled.mechanisms=OAUTHBEARER":                     "unsigned tokens",
		"sasl.mechanism.inter.broker.protocol=GSSAPI":                               "are implemented",
		"sasl.mechanism.controller.protocol=DIGEST-MD5":                             "are implemented",
		"sasl.mechanism.inter.broker.protocol=PLAIN":                                "not one of sasl.enabled.mechanisms",
		"sasl.enabled.mechanisms=":                                                  "must list some of",
		"principal.builder.class=com.example.Mine":                                  "no Java classes",
		"listener.name.out.principal.builder.class=com.example.Mine":                "no Java classes",
		"listener.name.out.scram-sha-512.sasl.server.callback.handler.class=a.Ldap": "no Java classes",
		"ssl.engine.factory.class=com.example.Mine":                                 "no Java classes",
		"delegation.token.secret.key=hunter2":                                       "no delegation tokens",
		"ssl.client.auht=required":                                                  "ssl.client.auth",
		"listener.name.out.ssl.client.auht=required":                                "not a known security setting",
		"listener.name.out.ssl.client.auth=yes":                                     "none, requested, required",
		"listener.name.out.sasl.mechanism.inter.broker.protocol=PLAIN":              "cannot be given to one listener",
		"ssl.keystore.type=PKCS11":                                                  "JKS, PKCS12, PEM",
		"ssl.keystore.location=":                                                    "must be set",
		"ssl.keystore.location=-----BEGIN PRIVATE KEY-----hunter2":                  "must name a file",
		"ssl.keystore.key=hunter2":                                                  "set together",
		"ssl.truststore.certificates=hunter2":                                       "only one of",
		"ssl.truststore.location=":                                                  "any public authority",
		"ssl.enabled.protocols=TLSv1.1":                                             "TLSv1.2 or TLSv1.3",
		"ssl.cipher.suites=TLS_RSA_WITH_RC4_128_SHA":                                "a suite that Tarn has",
		"ssl.principal.mapping.rules=RULE:a":                                        "rule 1",
		"tarn.scram.initial.users=admin:hunter2":                                    "entry 1",
		jaasKey + "=":                                                               "username and password",
		jaasKey + "=" + strings.TrimSuffix(scramLogin, ";"):                         "semicolon",
		jaasKey + "=com.example.Module required password=hunter2;":                  "no other login module",
	} {
		_, _, err := settings.Load(settings.Sources{Flags: append(slices.Clone(securedNode), setting)})
		key, _, _ := strings.Cut(setting, "=")
		require.ErrorContains(t, err, cause, setting)
		require.ErrorContains(t, err, key, setting)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestKeysThatOnlyTuneTheJVMDoNotStopStartUp(t *testing.T) {
	_, notices, err := settings.Load(settings.Sources{Flags: append(slices.Clone(securedNode),
		"ssl.protocol=TLSv1.3", "sasl.kerberos.service.name=kafka",
		"principal.builder.class=org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder")})
	require.NoError(t, err)
	require.Contains(t, notices, settings.Notice{Key: "ssl.protocol", Text: "ssl.protocol is a Kafka setting that Tarn ignores"})
}

func TestAClientsSecurityIsFollowedOrRefused(t *testing.T) {
	with := func(key, value string) (auth.ListenerConfig, error) {
		properties := map[string]string{
			"security.protocol": "sasl_ssl ", "sasl.mechanism": "SCRAM-SHA-256", "sasl.jaas.config": scramLogin, "ssl.truststore.location": "/trust",
		}
		if properties[key] = value; value == "" {
			delete(properties, key)
		}
		return settings.ClientSecurity(properties)
	}
	config, err := with("acks", "1")
	require.NoError(t, err)
	require.Equal(t, auth.SASLSSL, config.Protocol)
	require.Equal(t, auth.Login{Mechanism: auth.ScramSHA256, User: "node", Password: "hunter2"}, config.Login)
	require.Equal(t, "/trust", config.TLS.Trust.Location)

	for _, test := range [][3]string{
		{"security.protocol", "", "plain text"}, {"security.protocol", "TLS", "must be one of"},
		{"sasl.mechanism", "", "must be one of"}, {"sasl.mechanism", "GSSAPI", "are implemented"},
		{"sasl.mechanism", "OAUTHBEARER", "token.endpoint.url"}, {"sasl.login.callback.handler.class", "a.B", "no Java classes"},
		{"sasl.jaas.config", "", "username and password"}, {"sasl.login.class", "a.B", "no Java classes"},
		{"ssl.ca.location", "/trust", "not a known security setting"},
	} {
		_, err := with(test[0], test[1])
		require.ErrorContains(t, err, test[2], test)
		require.ErrorContains(t, err, test[0])
	}
}
