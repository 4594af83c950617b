package security

import (
	"crypto/tls"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/auth/certstest"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestARunningClusterMovesToAnotherAuthority(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SSL, auth.SSL, tarntest.Brokers(3), standardAuthorizer)
	s.create(rig.Classic, "t")
	writer, old, next := s.client("admin"), s.authority, certstest.NewAuthority()
	replace := func(path string, content ...[]byte) {
		require.NoError(t, os.Rename(saveTemporary(t, slices.Concat(content...)), path))
	}
	rig.ProduceValues(t, writer, "t", "before")

	node := next.Issue("node")
	replace(s.trustFile, old.PEM(), next.PEM())
	replace(s.keyFile, node.PEM())
	for _, address := range []string{s.BrokerAddr(1), s.BrokerAddr(2), s.ControllerAddr(3)} {
		conn, err := tls.Dial("tcp", address, next.ClientTLS(old.Issue("admin")))
		require.NoError(t, err)
		require.Equal(t, node.Certificate.Raw, conn.ConnectionState().PeerCertificates[0].Raw)
		conn.Close()
	}
	rig.ProduceValues(t, writer, "t", "on a connection from before")

	replace(s.trustFile, next.PEM())
	err := rig.Client(t, s.Cluster, kgo.DialTLSConfig(next.ClientTLS(old.Issue("admin")))).Ping(rig.Patient(t))
	require.ErrorContains(t, err, "unknown certificate authority")

	s.authority = next
	s.Restart(3) // The other two must now accept and dial it with their new stores.
	rig.ProduceValues(t, s.client("admin"), "t", "after")
	require.Len(t, rig.ConsumeRecords(t, s.Cluster, "t", 3, s.with(loginOf("admin"))...), 3)
}

func TestCommandsFollowTheSecurityInTheirConfigFile(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLSSL, auth.SASLSSL, standardAuthorizer)
	run := func(properties, line string) (string, error) {
		cmd := rig.TarnCommand(t,
			append(strings.Fields(line), "--bootstrap-server", s.Addr(), "--command-config", saveTemporary(t, []byte(properties)))...)
		cmd.Stdin = strings.NewReader("hello\n")
		output, err := cmd.CombinedOutput()
		requireNoSecret(t, line, line+string(output))
		return string(output), err
	}
	trust := fmt.Sprintf("ssl.truststore.location=%s\r\nssl.truststore.password=%s\r\n", saveTemporary(t, s.authority.JKS(planted)), planted)
	file := func(user, password string) string {
		return fmt.Sprintf("\ufeffsecurity.protocol=SASL_SSL \r\nsasl.mechanism: SCRAM-SHA-256\r\n"+
			"sasl.jaas.config=%s required \\\r\n  username=%q \\\r\n  password=%q;\r\n", auth.ScramModule, user, password) + trust
	}
	admin := file("admin", passwordOf("admin"))
	for _, step := range [][2]string{
		{"topic create orders --diskless", "orders"}, {"produce orders", ""},
		{"consume orders --group billing --from-beginning --max-messages 1", "hello\n"},
		{"topic describe orders", "diskless"}, {"lag", "billing"}, {"status", s.Addr()},
	} {
		output, err := run(admin, step[0])
		require.NoError(t, err, output)
		require.Contains(t, output, step[1])
	}
	// What kafka-acls grants to a producer and consumer has no DescribeConfigs.
	granted, err := rig.ACLGrant("alice", acl.Topic("alice-"), acl.Create, acl.Write, acl.Read).RequestWith(rig.Patient(t), s.client("admin"))
	require.NoError(t, err)
	rig.RequireCode(t, nil, granted.Results[0].ErrorCode)
	for _, step := range [][2]string{
		{"topic create alice-1 --diskless", "Created topic alice-1.\n"}, {"produce alice-1", ""},
		{"consume alice-1 --from-beginning --max-messages 1", "hello\n"},
		{"topic list", "unknown"}, {"topic describe alice-1", "takes DescribeConfigs"},
	} {
		rig.Eventually(t, func(t *assert.CollectT) { // The grant has to reach every broker.
			output, err := run(file("alice", passwordOf("alice")), step[0])
			require.NoError(t, err, output)
			require.Contains(t, output, step[1])
		})
	}
	for _, test := range [][2]string{
		{file("admin", passwordOf("alice")), "the user or the password is wrong"},
		{file("alice", passwordOf("alice")), "(?i)authoriz"},
		{admin + "ssl.truststore.location=" + saveTemporary(t, certstest.NewAuthority().PEM()), "unknown authority"},
		{admin + "ssl.truststore.password=" + planted + "x", "password is wrong"},
		{admin + "sasl.mechanism=GSSAPI", "are implemented"},
		{admin + "security.protocol=SSL", "SASL"},
		{"", "TLS"},
	} {
		output, err := run(test[0], "topic create other")
		require.Error(t, err, output)
		require.Regexp(t, test[1], output)
	}
}
