//go:build compat

package compat

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

// identity is a user at a listener: at one with SASL_SSL if it has a mechanism, and else with mutual TLS.
type identity struct {
	auth.Login
	stores
	addr string
}

func (i identity) as(user string) identity {
	i.User, i.Password = user, user+"-secret"
	return i
}

func (i identity) by(mechanism auth.Mechanism) identity {
	i.Mechanism = mechanism
	return i
}

func jaas(login auth.Login, options string) string {
	module := "scram.Scram"
	if login.Mechanism == auth.Plain {
		module = "plain.Plain"
	}
	return fmt.Sprintf("org.apache.kafka.common.security.%sLoginModule required username=%q password=%q %s;", module, login.User, login.Password, options)
}

// keystore returns the properties, the same in Java and librdkafka, that show the user's certificate, if there is a user.
func (i identity) keystore() []string {
	if i.User == "" {
		return nil
	}
	return []string{"ssl.keystore.location=" + i.path(i.User+".PKCS12"), "ssl.keystore.password=" + storePassword}
}

func (i identity) java(t *testing.T, tools toolbox) toolbox {
	properties := []string{"ssl.truststore.location=" + i.path("trust.JKS"), "ssl.truststore.password=" + storePassword}
	if i.Mechanism == "" {
		properties = append(append(properties, "security.protocol=SSL", "ssl.keystore.type=PKCS12"), i.keystore()...)
	} else {
		properties = append(properties, "security.protocol=SASL_SSL", "sasl.mechanism="+string(i.Mechanism), "sasl.jaas.config="+jaas(i.Login, ""))
	}
	tools.addr, tools.config = i.addr, writeFile(t, strings.Join(properties, "\n"))
	return tools
}

func (i identity) kcat(t *testing.T, args ...string) *exec.Cmd {
	properties := append(i.keystore(), "security.protocol=SSL")
	if i.Mechanism != "" {
		properties = []string{"security.protocol=SASL_SSL", "sasl.mechanism=" + string(i.Mechanism), "sasl.username=" + i.User, "sasl.password=" + i.Password}
	}
	file := writeFile(t, strings.Join(append(properties, "ssl.ca.location="+i.path("ca.pem"), ""), "\n"))
	return peers.Kcat(patient(t), append([]string{"-b", i.addr, "-F", file}, args...)...)
}

func (i identity) franz(t *testing.T, options ...kgo.Opt) *kgo.Client {
	if i.Mechanism == "" {
		return newClient(t, i.addr, append(options, kgo.DialTLSConfig(i.tls(t, i.User)))...)
	}
	return newClient(t, i.addr, append(options, kgo.DialTLSConfig(i.tls(t, "")), kgo.SASL(i.Client()))...)
}

// startSecure starts a broker with ACLs and stores in one format. It returns the super user at each
// of its listeners.
func startSecure(t *testing.T, s stores, format string) (withPassword, withCertificate identity) {
	withPassword = identity{stores: s, addr: tarntest.FreeAddr(t)}.as("admin").by(auth.ScramSHA512)
	withCertificate = identity{stores: s, addr: tarntest.FreeAddr(t)}.as("admin")
	controller := tarntest.FreeAddr(t)
	var options []tarntest.Option
	for key, value := range map[string]string{
		"listeners":                      fmt.Sprintf("SASL_SSL://%s,SSL://%s,CONTROLLER://%s", withPassword.addr, withCertificate.addr, controller),
		"listener.security.protocol.map": "SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:SSL",
		"controller.quorum.voters":       "1@" + controller,
		"inter.broker.listener.name":     "SSL",

		"ssl.keystore.type": format, "ssl.keystore.location": s.path("broker." + format), "ssl.keystore.password": storePassword,
		"ssl.truststore.type": format, "ssl.truststore.location": s.path("trust." + format), "ssl.truststore.password": storePassword,
		"ssl.key.password": keyPasswords[format], "ssl.client.auth": "required", "ssl.principal.mapping.rules": "RULE:^CN=([^,]+).*$/$1/",

		"sasl.enabled.mechanisms":                       "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
		"listener.name.sasl_ssl.plain.sasl.jaas.config": jaas(withPassword.by(auth.Plain).Login, `user_alice="alice-secret"`),
		"tarn.scram.initial.users":                      "SCRAM-SHA-512=[name=admin,password=admin-secret]",

		"authorizer.class.name": settings.StandardAuthorizer, "super.users": "User:admin;User:broker", "offsets.topic.num.partitions": "1",
	} {
		options = append(options, tarntest.Set(key, value))
	}
	startTarn(t, options...)
	return withPassword, withCertificate
}

func TestClientsAndToolsOnASecureBroker(t *testing.T) {
	t.Parallel()
	tools := newToolbox(t, "")
	s := makeStores(t, tools, "admin", "alice")
	// Kafka's tools and the clients meet each format at one listener. franz-go also tries the other.
	t.Run("SASL_SSL and JKS", func(t *testing.T) {
		admin, other := startSecure(t, s, "JKS")
		require.NoError(t, other.franz(t).Ping(patient(t)))
		withSCRAMUser(t, tools, admin, func() { testUnderACLs(t, tools, admin, diskless) })
	})
	t.Run("mutual TLS and PKCS12", func(t *testing.T) {
		other, admin := startSecure(t, s, "PKCS12")
		require.NoError(t, other.franz(t).Ping(patient(t)))
		testUnderACLs(t, tools, admin, classic)

		nobody := admin.as("")
		assert.Contains(t, nobody.java(t, tools).fail(t, topicsTool, "--list"), "SslAuthenticationException")
		assert.Contains(t, refusal(t, nobody.kcat(t, "-L", "-m", "2")), "certificate required")
		require.Error(t, nobody.franz(t).Ping(patient(t)))
	})
}

// withSCRAMUser has kafka-configs create alice for a test, and then change and delete her.
func withSCRAMUser(t *testing.T, tools toolbox, admin identity, test func()) {
	configs := func(args string) string {
		return admin.java(t, tools).run(t, configsTool, "--entity-type users --entity-name alice", args)
	}
	logIn := func(i identity) error { return i.franz(t).Ping(patient(t)) }
	alice := admin.as("alice")
	require.ErrorIs(t, logIn(alice), kerr.SaslAuthenticationFailed)
	configs("--alter --add-config SCRAM-SHA-256=[iterations=8192,password=alice-secret]")
	configs("--alter --add-config SCRAM-SHA-512=[password=alice-secret]")
	assert.Contains(t, configs("--describe"), "SCRAM-SHA-256=iterations=8192, SCRAM-SHA-512=iterations=4096")

	test()
	for _, mechanism := range []auth.Mechanism{auth.Plain, auth.ScramSHA256} {
		require.NoError(t, logIn(alice.by(mechanism)))
		assert.Contains(t, alice.by(mechanism).java(t, tools).run(t, topicsTool, "--list"), "alice-java")
		assert.Contains(t, run(t, alice.by(mechanism).kcat(t, "-L"), ""), `topic "alice-kcat"`)
	}

	configs("--alter --add-config SCRAM-SHA-512=[password=changed]")
	assert.Contains(t, alice.java(t, tools).fail(t, topicsTool, "--list"), "SaslAuthenticationException")
	assert.Contains(t, refusal(t, alice.kcat(t, "-L", "-m", "2")), "SASL authentication error")
	require.ErrorIs(t, logIn(alice), kerr.SaslAuthenticationFailed)
	alice.Password = "changed"
	require.NoError(t, logIn(alice))
	configs("--alter --delete-config SCRAM-SHA-512")
	require.ErrorIs(t, logIn(alice), kerr.SaslAuthenticationFailed)
	assert.NotContains(t, configs("--describe"), "SCRAM-SHA-512")
}

// testUnderACLs has kafka-acls give alice a prefix, in which each client writes and reads, and outside
// which each is refused.
func testUnderACLs(t *testing.T, tools toolbox, admin identity, m mode) {
	const grant = "--allow-principal User:alice --producer --consumer --topic alice- --group alice- --resource-pattern-type prefixed"
	ctx, alice, adminTools := patient(t), admin.as("alice"), admin.java(t, tools)
	created, err := kadm.NewClient(admin.franz(t)).CreateTopics(ctx, 1, 1, pointers(m.configs()), "alice-java", "alice-kcat", "alice-franz", "other")
	require.NoError(t, err)
	require.NoError(t, created.Error())
	adminTools.run(t, aclsTool, "--add", grant)
	listed := adminTools.run(t, aclsTool, "--list --topic alice-java --resource-pattern-type match")
	assert.Contains(t, listed, "resourceType=TOPIC, name=alice-, patternType=PREFIXED")
	assert.Contains(t, listed, "principal=User:alice, host=*, operation=WRITE, permissionType=ALLOW")

	t.Run("Java", func(t *testing.T) {
		java := alice.java(t, tools)
		const produce = "--num-records 100 --record-size 1024 --throughput -1 --topic"
		assert.Regexp(t, `(?m)^100 records sent`, java.run(t, producerPerfTool, produce, "alice-java"))
		assert.Regexp(t, `(?m)^[^,]+, [^,]+, 0.0977, [^,]+, 100, `,
			java.run(t, consumerPerfTool, "--num-records 100 --timeout 60000 --group alice-java --topic alice-java"))
		assert.Contains(t, java.fail(t, consumerPerfTool, "--num-records 1 --group alice-java --topic other"), "Not authorized to access topics: [other]")
		assert.Contains(t, java.fail(t, aclsTool, "--add --allow-principal User:alice --operation All --topic other"), "ClusterAuthorizationException")
	})
	t.Run("librdkafka", func(t *testing.T) {
		run(t, alice.kcat(t, "-P", "-t", "alice-kcat", "-X", "enable.idempotence=true"), "one\ntwo\n")
		assert.Equal(t, "one\ntwo\n", run(t, alice.kcat(t, "-G", "alice-kcat", "-X", "auto.offset.reset=earliest", "-e", "alice-kcat"), ""))
		assert.Contains(t, refusal(t, alice.kcat(t, "-C", "-e", "-t", "other")), "Topic authorization failed")
	})
	write := func(t *testing.T, topic string) error {
		return alice.franz(t).ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte("one")}).FirstErr()
	}
	t.Run("franz-go", func(t *testing.T) {
		require.NoError(t, write(t, "alice-franz"))
		reader := alice.franz(t, kgo.ConsumerGroup("alice-franz"), kgo.ConsumeTopics("alice-franz"))
		fetches := reader.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		require.Equal(t, "one", string(fetches.Records()[0].Value))
		require.NoError(t, reader.CommitUncommittedOffsets(ctx))
		require.ErrorIs(t, write(t, "other"), kerr.TopicAuthorizationFailed)
	})

	adminTools.run(t, aclsTool, "--remove --force --allow-principal User:alice --operation Write --topic alice- --resource-pattern-type prefixed")
	assert.NotContains(t, adminTools.run(t, aclsTool, "--list"), "operation=WRITE")
	require.ErrorContains(t, write(t, "alice-franz"), "AUTHORIZATION_FAILED")
}

// refusal requires a command to fail, and returns what it printed.
func refusal(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	require.Error(t, err, "%s\n%s", cmd, output)
	return string(output)
}
