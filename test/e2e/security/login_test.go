package security

import (
	"encoding/binary"
	"encoding/json"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

func TestUsersAreAddedChangedAndDeletedForGood(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLPlaintext, auth.SASLPlaintext)
	logIn := func(user, password string) error {
		_, err := s.conn(auth.Login{Mechanism: auth.ScramSHA512, User: user, Password: password})
		return err
	}
	first, second := passwordOf("first"), passwordOf("second")
	require.ErrorIs(t, logIn("carol", first), kerr.SaslAuthenticationFailed)
	require.NoError(t, s.setPassword("admin", "carol", first))
	require.NoError(t, logIn("carol", first))
	require.NoError(t, s.setPassword("admin", "carol", second))
	require.NoError(t, s.setPassword("admin", "node", passwordOf("node")))
	require.NoError(t, s.setPassword("admin", "alice", ""))
	require.ErrorIs(t, s.setPassword("admin", "alice", ""), kerr.ResourceNotFound)
	_, err := s.admin().AlterUserSCRAMs(rig.Patient(t), []kadm.DeleteSCRAM{{User: "alice", Mechanism: kadm.ScramSha256}}, nil)
	require.NoError(t, err)

	for range 2 {
		require.NoError(t, logIn("carol", second))
		require.ErrorIs(t, logIn("carol", first), kerr.SaslAuthenticationFailed)
		require.ErrorIs(t, logIn("alice", passwordOf("alice")), kerr.SaslAuthenticationFailed, "though the settings still name her")
		described, err := s.admin().DescribeUserSCRAMs(rig.Patient(t))
		require.NoError(t, err)
		require.Len(t, described, 3)
		require.Equal(t, []kadm.CredInfo{{Mechanism: kadm.ScramSha512, Iterations: auth.MinIterations}}, described["carol"].CredInfos)
		s.Restart(1)
	}

	type upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	conn, salt, salted := s.as("admin"), []byte("salt"), make([]byte, 32)
	for _, test := range []struct {
		upsertions []upsertion
		want       *kerr.Error
	}{
		{[]upsertion{{Mechanism: 1, Iterations: 4096, Salt: salt, SaltedPassword: salted}}, kerr.UnacceptableCredential},
		{[]upsertion{{Name: "d", Mechanism: 3, Iterations: 4096, Salt: salt, SaltedPassword: salted}}, kerr.UnsupportedSaslMechanism},
		{[]upsertion{{Name: "d", Mechanism: 1, Iterations: 4095, Salt: salt, SaltedPassword: salted}}, kerr.UnacceptableCredential},
		{[]upsertion{{Name: "d", Mechanism: 2, Iterations: 4096, Salt: salt, SaltedPassword: salted}}, kerr.UnacceptableCredential},
		{[]upsertion{{Name: "d", Mechanism: 1}, {Name: "d", Mechanism: 2}}, kerr.DuplicateResource},
	} {
		results := rig.Ask[*kmsg.AlterUserSCRAMCredentialsResponse](t, conn, &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: test.upsertions}).Results
		require.Len(t, results, 1)
		rig.RequireCode(t, test.want, results[0].ErrorCode, test.upsertions)
	}
}

func TestBeforeALoginRequestsAreFewAndSmall(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLPlaintext, auth.SASLPlaintext)
	s.create(rig.Classic, "t")
	logged := func(line string) {
		t.Helper()
		rig.Eventually(t, func(t *assert.CollectT) { require.Contains(t, s.Log(1), line) })
	}
	for _, key := range []kmsg.Key{kmsg.ApiVersions, kmsg.SASLAuthenticate, kmsg.Produce} {
		conn := rig.Dial(t, s.Addr())
		_, err := conn.Write(binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint32(nil, 20<<10+1), uint16(key)))
		require.NoError(t, err)
		requireClosed(t, conn)
		logged("a " + key.Name() + " request claims 20481 bytes, and the limit until a login is 20480")
	}

	conn := rig.Dial(t, s.Addr())
	rig.RequireCode(t, nil, rig.Ask[*kmsg.ApiVersionsResponse](t, conn, &kmsg.ApiVersionsRequest{}).ErrorCode)
	require.NoError(t, conn.Send(&kmsg.MetadataRequest{}))
	requireClosed(t, conn)
	logged("a Metadata request came before a login")

	// Nor is one served that was sent behind a login which then failed.
	conn = rig.Dial(t, s.Addr())
	shake, guess := &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00bob\x00" + planted)}
	write := rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, "unwanted"))
	require.NoError(t, conn.Send(shake, guess, write))
	rig.RequireCode(t, nil, rig.Reply[*kmsg.SASLHandshakeResponse](t, conn, shake).ErrorCode)
	refusal := rig.Reply[*kmsg.SASLAuthenticateResponse](t, conn, guess)
	rig.RequireCode(t, kerr.SaslAuthenticationFailed, refusal.ErrorCode)
	requireNoSecret(t, "the refusal", *refusal.ErrorMessage)
	_, err := conn.Receive(write)
	require.ErrorIs(t, err, io.EOF)

	conn = rig.Dial(t, s.Addr())
	offer := rig.Ask[*kmsg.SASLHandshakeResponse](t, conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "GSSAPI"})
	rig.RequireCode(t, kerr.UnsupportedSaslMechanism, offer.ErrorCode)
	require.Equal(t, []string{"SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"}, offer.SupportedMechanisms)
	requireClosed(t, conn)
	require.EqualValues(t, 2, rig.Metric(t, s.Cluster, 1, "tarn_authentication_failures_total"))

	written := rig.ProduceBatch(t, s.as("alice"), "t", rig.BatchOf(t, nil, strings.Repeat("x", 100_000)))
	rig.RequireCode(t, nil, written.ErrorCode)
	require.Zero(t, written.BaseOffset)
	requireNoSecret(t, "the log", s.Log(1))
}

func TestAnOldClientLogsInWithoutKafkasHeaders(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLPlaintext, auth.SASLPlaintext)
	send := func(password string) *wire.Conn {
		conn, token := rig.Dial(t, s.Addr()), "\x00bob\x00"+password
		rig.RequireCode(t, nil, rig.Ask[*kmsg.SASLHandshakeResponse](t, conn, &kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}).ErrorCode)
		_, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(token))), token...))
		require.NoError(t, err)
		return conn
	}
	requireClosed(t, send("wrong"))
	conn, size := send(passwordOf("bob")), int32(-1)
	require.NoError(t, binary.Read(conn, binary.BigEndian, &size))
	require.Zero(t, size)
	require.Len(t, rig.Ask[*kmsg.MetadataResponse](t, conn, &kmsg.MetadataRequest{}).Brokers, 1)
}

func TestALoginEndsUnlessItsUserRenewsIt(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLPlaintext, auth.SASLPlaintext, tarntest.Brokers(2),
		tarntest.Set("listener.name.plaintext.scram-sha-512.connections.max.reauth.ms", "1500"))
	s.create(rig.Classic, "t")
	writer, renewed, other := s.client("alice"), s.as("alice"), s.as("alice")
	_, err := loginOf("admin").LogIn(rig.Patient(t), other.Conn)
	require.ErrorIs(t, err, kerr.SaslAuthenticationFailed, "a connection keeps its user")

	for range 2 { // The writer and the follower outlive their first logins.
		lapsing := s.as("alice")
		rig.Eventually(t, func(c *assert.CollectT) {
			_, err := lapsing.Do(&kmsg.MetadataRequest{})
			require.Error(c, err)
		})
		rig.ProduceValues(t, writer, "t", "on both")
	}
	require.Contains(t, s.Log(1), "the login of User:alice is older than connections.max.reauth.ms")
	lifetime, err := loginOf("alice").LogIn(rig.Patient(t), renewed.Conn)
	require.NoError(t, err)
	require.EqualValues(t, 1500, lifetime.Milliseconds())
	require.NotEmpty(t, rig.Ask[*kmsg.MetadataResponse](t, renewed, &kmsg.MetadataRequest{}).Brokers)
}

func TestQuotasAndExclusionsFollowWhoLoggedIn(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLPlaintext, auth.SASLPlaintext,
		tarntest.Set(rig.QuotaPrefix+"excluded.principal.name.list", "User:admin;User:bob"))
	s.create(rig.Classic, "t")
	throttled := func(conn *wire.Conn) bool {
		response := rig.Ask[*kmsg.ProduceResponse](t, conn, rig.ProduceRequest("t", 0, rig.BatchOf(t, nil, strings.Repeat("x", 100_000))))
		rig.RequireCode(t, nil, response.Topics[0].Partitions[0].ErrorCode)
		return response.ThrottleMillis > 0
	}
	require.False(t, throttled(s.as("alice")))

	// Each budget gets one debtor, as another would have to wait for the first to pay.
	altered, err := s.admin().AlterBrokerConfigs(rig.Patient(t), []kadm.AlterConfig{{Name: rig.QuotaPrefix + "produce", Value: new("10000")}})
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
	require.True(t, throttled(s.as("alice")))
	bob, err := s.conn(auth.Login{Mechanism: auth.Plain, User: "bob", Password: passwordOf("bob")})
	require.NoError(t, err)
	require.False(t, throttled(bob))
	require.False(t, throttled(s.as("admin")))

	rig.AdminDo(t, s.as("admin"), &kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{{Type: "user", Name: new("bob")}},
		Ops:    []kmsg.AlterClientQuotasRequestEntryOp{{Key: "producer_byte_rate", Value: 10_000}},
	}}})
	require.True(t, throttled(bob))
	require.False(t, throttled(s.as("admin")))
}

func TestNoKeyOrPasswordOfASecuredNodeIsDescribed(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLPlaintext, auth.SSL)
	node := s.authority.Issue("node")
	secrets := map[string]string{
		"listener.name.controller.ssl.keystore.key":               string(node.KeyPEM()),
		"listener.name.controller.ssl.keystore.certificate.chain": string(node.CertificatePEM()),
		"listener.name.controller.ssl.key.password":               planted,
		"listener.name.plaintext.plain.sasl.jaas.config":          s.Settings(1)["sasl.jaas.config"],
		"ssl.truststore.password":                                 planted,
	}
	for key, value := range secrets {
		s.Set(1, key, value)
	}
	s.Set(1, "ssl.keystore.location", "")
	s.Restart(1)
	conn := s.as("admin")
	for key := range secrets {
		response := rig.Ask[*kmsg.IncrementalAlterConfigsResponse](t, conn, rig.AdminEdit(kmsg.ConfigResourceTypeBroker, "1", key+"="+planted)).Resources[0]
		rig.RequireCode(t, kerr.InvalidRequest, response.ErrorCode, key)
		requireNoSecret(t, key, *response.ErrorMessage)
	}
	described, err := json.Marshal(rig.Ask[*kmsg.DescribeConfigsResponse](t, conn, &kmsg.DescribeConfigsRequest{
		Version: 4, IncludeSynonyms: true, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1"}},
	}))
	require.NoError(t, err)
	require.Contains(t, string(described), "tarn.scram.initial.users")
	for where, text := range map[string]string{"DescribeConfigs": string(described), "the log": s.Log(1)} {
		requireNoSecret(t, where, text)
		require.NotContains(t, text, strings.Split(string(node.KeyPEM()), "\n")[2], where)
	}
}
