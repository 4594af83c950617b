package security

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/oauth/oauthtest"
	"github.com/tarnlog/tarn/test/internal/rig"
	"github.com/tarnlog/tarn/test/internal/wire"
	"github.com/tarnlog/tarn/test/tarntest"
)

// trusting adds OAUTHBEARER to a secured cluster, with a provider's keys.
func trusting(p *oauthtest.Provider, more ...tarntest.Option) []tarntest.Option {
	return append([]tarntest.Option{
		tarntest.Set("sasl.enabled.mechanisms", "SCRAM-SHA-512,OAUTHBEARER"),
		tarntest.Set("sasl.oauthbearer.jwks.endpoint.url", p.URL+"/keys"), tarntest.Set("sasl.oauthbearer.clock.skew.seconds", "0"),
		tarntest.Set("sasl.oauthbearer.expected.issuer", oauthtest.Issuer), tarntest.Set("sasl.oauthbearer.expected.audience", oauthtest.Audience),
	}, more...)
}

// showToken runs one exchange on a connection, and returns its last reply.
func showToken(t require.TestingT, conn *wire.Conn, header, token string) *kmsg.SASLAuthenticateResponse {
	rig.RequireCode(t, nil, rig.AdminCode(t, conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "OAUTHBEARER"}))
	send := func(message string) *kmsg.SASLAuthenticateResponse {
		return rig.Ask[*kmsg.SASLAuthenticateResponse](t, conn, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: []byte(message)})
	}
	reply := send(header + "\x01extension=1\x01auth=Bearer " + token + "\x01\x01")
	if len(reply.SASLAuthBytes) == 0 {
		return reply
	}
	require.JSONEq(t, `{"status":"invalid_token"}`, string(reply.SASLAuthBytes))
	return send("\x01")
}

func TestALoginLastsAsLongAsItsTokenUnlessItIsRenewed(t *testing.T) {
	t.Parallel()
	p := oauthtest.Start(t)
	s := startSecured(t, auth.SASLPlaintext, auth.SSL, trusting(p)...)
	renewed, lapsed, swapped := rig.Dial(t, s.Addr()), rig.Dial(t, s.Addr()), rig.Dial(t, s.Addr())
	rig.RequireCode(t, nil, showToken(t, swapped, "n,a=ada,", p.Token("ada", nil)).ErrorCode)
	rig.RequireCode(t, kerr.SaslAuthenticationFailed, showToken(t, swapped, "n,,", p.Token("admin", nil)).ErrorCode)
	requireClosed(t, swapped)

	expiry := time.Unix(time.Now().Unix()+3, 0)
	for _, conn := range []*wire.Conn{renewed, lapsed} {
		reply := showToken(t, conn, "n,,", p.Token("ada", map[string]any{"exp": expiry.Unix()}))
		rig.RequireCode(t, nil, reply.ErrorCode)
		require.InDelta(t, 1500, reply.SessionLifetimeMillis, 1500)
	}
	require.Greater(t, showToken(t, renewed, "n,,", p.Token("ada", nil)).SessionLifetimeMillis, int64(3_000_000))
	time.Sleep(time.Until(expiry) + 100*time.Millisecond)
	rig.AdminDo(t, renewed, &kmsg.MetadataRequest{Version: 12})
	require.NoError(t, lapsed.Send(&kmsg.MetadataRequest{Version: 12}))
	requireClosed(t, lapsed)
}

func TestTheSameTokensPassAtAListenerAndOnHTTP(t *testing.T) {
	t.Parallel()
	p := oauthtest.Start(t)
	s := startSecured(t, auth.SASLPlaintext, auth.SSL, trusting(p, standardAuthorizer)...)
	s.create(rig.Classic, "orders")
	get := func(v visitor, path string) (int, string) {
		status, answer, err := v.try(http.MethodGet, path, "")
		require.NoError(t, err)
		return status, answer
	}
	bearing := func(token string) visitor { return s.visit(1).sending("Authorization", "Bearer "+token) }
	for _, path := range []string{"/", "/api/v1/topics", "/iceberg/v1/config", "/registry/subjects"} {
		for _, v := range []visitor{bearing(p.Token("admin", nil)), s.visit(1).withPassword("", p.Token("admin", nil))} {
			status, answer := get(v, path)
			require.Equal(t, http.StatusOK, status, "%s: %s", path, answer)
		}
	}
	for user, sees := range map[string]bool{"admin": true, "ada": false} {
		_, answer := get(bearing(p.Token(user, nil)), "/api/v1/topics")
		require.Equal(t, sees, strings.Contains(answer, "orders"), user)
	}

	impostor := oauthtest.NewKey(t)
	impostor.KeyID = p.Key().KeyID
	for token, cause := range map[string]string{
		p.Token("admin", map[string]any{"exp": 1}):                  "expired",
		p.Token("admin", map[string]any{"aud": "web"}):              "audience",
		oauthtest.Sign(t, impostor, oauthtest.Claims("admin", nil)): "signature is wrong",
		oauthtest.Unsigned(t, oauthtest.Claims("admin", nil)):       "algorithm",
	} {
		conn := rig.Dial(t, s.Addr())
		reply := showToken(t, conn, "n,,", token)
		rig.RequireCode(t, kerr.SaslAuthenticationFailed, reply.ErrorCode)
		require.Contains(t, *reply.ErrorMessage, cause)
		requireClosed(t, conn)
		status, answer := get(bearing(token), "/api/v1/topics")
		require.Equal(t, http.StatusUnauthorized, status)
		require.Contains(t, answer, cause)
		require.NotContains(t, s.Log(1), token)
	}
	for _, header := range []string{"n,a=admin,", "p=tls-unique,,", ""} {
		rig.RequireCode(t, kerr.SaslAuthenticationFailed, showToken(t, rig.Dial(t, s.Addr()), header, p.Token("ada", nil)).ErrorCode, header)
	}
}

func TestABrokerThatStartsWhileItsProviderIsDownTellsClientsToRetry(t *testing.T) {
	t.Parallel()
	p := oauthtest.Start(t)
	p.Down.Store(true)
	s := startSecured(t, auth.SASLPlaintext, auth.SSL, trusting(p, tarntest.Set("sasl.oauthbearer.jwks.endpoint.retry.backoff.max.ms", "100"))...)
	s.create(rig.Classic, "by-password")
	rig.RequireCode(t, kerr.NetworkException, showToken(t, rig.Dial(t, s.Addr()), "n,,", p.Token("ada", nil)).ErrorCode)
	status, _, err := s.visit(1).withPassword("", p.Token("ada", nil)).try(http.MethodGet, "/", "")
	require.NoError(t, err)
	require.Equal(t, http.StatusServiceUnavailable, status)
	p.Down.Store(false)
	rig.Eventually(t, func(c *assert.CollectT) {
		rig.RequireCode(c, nil, showToken(c, rig.Dial(t, s.Addr()), "n,,", p.Token("ada", nil)).ErrorCode)
	})
}

func TestUnsignedTokensPassOnlyAtAListenerThatNamesKafkasUnsecuredClass(t *testing.T) {
	t.Parallel()
	s := startSecured(t, auth.SASLPlaintext, auth.SSL, tarntest.Set("sasl.enabled.mechanisms", "SCRAM-SHA-512,OAUTHBEARER"),
		tarntest.Set("listener.name.plaintext.oauthbearer.sasl.server.callback.handler.class",
			"org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler"))
	token := oauthtest.Unsigned(t, oauthtest.Claims("ada", map[string]any{"aud": nil}))
	rig.RequireCode(t, nil, showToken(t, rig.Dial(t, s.Addr()), "n,,", token).ErrorCode)
	require.Contains(t, s.Log(1), "can log in as any user")
	status, _, err := s.visit(1).withPassword("", token).try(http.MethodGet, "/", "")
	require.NoError(t, err)
	require.Equal(t, http.StatusUnauthorized, status)
}

func TestNodesAndCommandsLogInWithTokensFromAProviderWithItsOwnAuthority(t *testing.T) {
	t.Parallel()
	p := oauthtest.Start(t)
	front := httptest.NewTLSServer(p)
	t.Cleanup(front.Close)
	authority := saveTemporary(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))
	module := func(client, secret string) string {
		return fmt.Sprintf("%s required clientId=%q clientSecret=%q ssl.truststore.location=%q;", auth.OAuthModule, client, secret, authority)
	}
	s := startSecured(t, auth.SASLPlaintext, auth.SASLPlaintext, trusting(p, tarntest.Brokers(2), tarntest.Set("super.users", ""),
		tarntest.Set("sasl.enabled.mechanisms", "OAUTHBEARER"), tarntest.Set("sasl.jaas.config", module("node", oauthtest.Secret)),
		tarntest.Set("sasl.oauthbearer.jwks.endpoint.url", front.URL+"/keys"), tarntest.Set("sasl.oauthbearer.token.endpoint.url", front.URL+"/token"))...)

	const common = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url="
	bySecret := common + front.URL + "/token\nsasl.jaas.config=" + module("ada", oauthtest.Secret)
	byFile := common + "file:" + saveTemporary(t, []byte(p.Token("ada", nil)+"\n"))
	run := func(properties, args string) (string, error) {
		cmd := rig.TarnCommand(t, append(strings.Fields(args), "--bootstrap-server", s.Addr(), "--command-config", saveTemporary(t, []byte(properties)))...)
		cmd.Stdin = strings.NewReader("hello\n")
		output, err := cmd.CombinedOutput()
		return string(output), err
	}
	for _, step := range [][3]string{
		{bySecret, "topic create orders --replication-factor 2 --config min.insync.replicas=2", ""},
		{bySecret, "produce orders", ""}, {byFile, "consume orders --from-beginning --max-messages 1", "hello"},
		{bySecret, "schema list", ""}, {byFile, "schema list", ""},
	} {
		output, err := run(step[0], step[1])
		require.NoError(t, err, "%s: %s", step[1], output)
		require.Contains(t, output, step[2])
	}
	for properties, cause := range map[string]string{
		bySecret + "\nsasl.oauthbearer.client.credentials.client.secret=" + planted:           "invalid_client",
		common + "file:" + saveTemporary(t, []byte(p.Token("ada", map[string]any{"exp": 1}))): "expired",
	} {
		output, err := run(properties, "topic list")
		require.Error(t, err)
		require.Contains(t, output, cause)
		require.NotContains(t, output, planted)
	}
}
