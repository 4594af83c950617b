package security

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/certstest"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// secured is a cluster whose nodes are User:node, by certificate and by SCRAM. The SCRAM users admin
// and alice and the PLAIN user bob have passwordOf their names. The listener for clients keeps the
// name PLAINTEXT, whatever its protocol.
type secured struct {
	*tarntest.Cluster
	t                  *testing.T
	authority          *certstest.Authority
	protocol           auth.Protocol
	keyFile, trustFile string
}

func passwordOf(user string) string { return planted + "-" + user }

var standardAuthorizer = tarntest.Set("authorizer.class.name", settings.StandardAuthorizer)

func startSecured(t *testing.T, clients, controllers auth.Protocol, options ...tarntest.Option) *secured {
	s := &secured{t: t, authority: certstest.NewAuthority(), protocol: clients}
	s.keyFile, s.trustFile = saveTemporary(t, s.authority.Issue("node").PEM()), saveTemporary(t, s.authority.PEM())
	var initial string
	for _, user := range []string{"node", "admin", "alice"} {
		initial += fmt.Sprintf("SCRAM-SHA-256=[name=%s,password=%s];SCRAM-SHA-512=[name=%[1]s,password=%[2]s];", user, passwordOf(user))
	}
	var base []tarntest.Option
	for key, value := range map[string]string{
		"listener.security.protocol.map": fmt.Sprintf("PLAINTEXT:%s,CONTROLLER:%s", clients, controllers),
		"ssl.keystore.location":          s.keyFile,
		"ssl.truststore.location":        s.trustFile,
		"ssl.client.auth":                "required",
		"ssl.principal.mapping.rules":    "RULE:^CN=([^,]+).*$/$1/L",
		"sasl.enabled.mechanisms":        "SCRAM-SHA-512,SCRAM-SHA-256,PLAIN",
		"tarn.scram.initial.users":       initial,
		"super.users":                    "User:node;User:admin",
		"sasl.jaas.config": fmt.Sprintf("%s required username=node password=%q user_node=%[2]q user_bob=%q;",
			auth.PlainModule, passwordOf("node"), passwordOf("bob")),

		"connection.failed.authentication.delay.ms": "1",
		"offsets.topic.num.partitions":              "2",
		"transaction.state.log.num.partitions":      "2",
	} {
		base = append(base, tarntest.Set(key, value))
	}
	s.Cluster = tarntest.Start(t, append(base, options...)...)
	return s
}

func saveTemporary(t *testing.T, content []byte) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	return path
}

func loginOf(user string) auth.Login {
	return auth.Login{Mechanism: auth.ScramSHA512, User: user, Password: passwordOf(user)}
}

// with returns the options of a client that is a user, in the way that the listener asks for.
func (s *secured) with(login auth.Login, more ...kgo.Opt) (options []kgo.Opt) {
	if s.protocol.HasSASL() {
		options = append(options, kgo.SASL(login.Client()))
	}
	switch s.protocol {
	case auth.SSL:
		options = append(options, kgo.DialTLSConfig(s.authority.ClientTLS(s.authority.Issue(login.User))))
	case auth.SASLSSL:
		options = append(options, kgo.DialTLSConfig(s.authority.ClientTLS(nil)))
	}
	return slices.Concat(options, more)
}

func (s *secured) client(user string, more ...kgo.Opt) *kgo.Client {
	return rig.Client(s.t, s.Cluster, s.with(loginOf(user), more...)...)
}

func (s *secured) admin() *kadm.Client { return kadm.NewClient(s.client("admin")) }

// create makes a topic of one partition. A classic one needs every broker for a write.
func (s *secured) create(m rig.Mode, topic string) {
	factor, configs := len(s.Addrs()), map[string]*string{"min.insync.replicas": new(fmt.Sprint(len(s.Addrs())))}
	if m == rig.Diskless {
		factor, configs = 1, map[string]*string{"ursa.storage.enable": new("true")}
	}
	_, err := s.admin().CreateTopic(rig.Patient(s.t), 1, int16(factor), configs, topic)
	require.NoError(s.t, err)
}

// conn returns a bare connection on which a user has logged in. The listener must be SASL_PLAINTEXT.
func (s *secured) conn(login auth.Login) (*wire.Conn, error) {
	conn := rig.Dial(s.t, s.BrokerAddr(1))
	require.NoError(s.t, conn.SetDeadline(time.Now().Add(rig.Patience)))
	_, err := login.LogIn(rig.Patient(s.t), conn.Conn)
	return conn, err
}

func (s *secured) as(user string) *wire.Conn {
	conn, err := s.conn(loginOf(user))
	require.NoError(s.t, err)
	return conn
}

// setPassword gives a user a password for SCRAM-SHA-512, or without one deletes theirs.
func (s *secured) setPassword(by, user, password string) error {
	deletions, upsertions := []kadm.DeleteSCRAM{{User: user, Mechanism: kadm.ScramSha512}}, []kadm.UpsertSCRAM(nil)
	if password != "" {
		deletions, upsertions = nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha512, Iterations: auth.MinIterations, Password: password}}
	}
	altered, err := kadm.NewClient(s.client(by)).AlterUserSCRAMs(rig.Patient(s.t), deletions, upsertions)
	if err != nil {
		return err
	}
	require.Contains(s.t, altered, user)
	return altered[user].Err
}

// requireClosed waits until the broker has closed a connection without sending any more.
func requireClosed(t *testing.T, conn *wire.Conn) {
	t.Helper()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(rig.Patience)))
	_, err := conn.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}
