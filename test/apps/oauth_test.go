//go:build apps

package apps

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/oauth/oauthtest"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/test/internal/peers"
	"github.com/tarnlog/tarn/test/tarntest"
)

// tokenLife is short, so that each client must log in again on a connection that it keeps.
const tokenLife = 10 * time.Second

// provider is the root URL of an OpenID provider.
type provider string

func startProvider(t *testing.T) provider {
	address := tarntest.FreeAddr(t)
	_, port, _ := net.SplitHostPort(address)
	start(t, "provider", peers.OpenIDProvider(t.Context(), port))
	await(t, "the provider listens", func(_ context.Context, t *assert.CollectT) {
		conn, err := net.Dial("tcp", address)
		require.NoError(t, err)
		conn.Close()
	})
	return provider("http://" + address)
}

func (p provider) token(t *testing.T, query string) string {
	token, err := (&clientcredentials.Config{ClientID: "app", ClientSecret: "secret", TokenURL: string(p) + "/token?" + query}).Token(patient(t))
	require.NoError(t, err)
	return token.AccessToken
}

// tokenClient writes one record, and returns "ok" or the failure.
type tokenClient struct {
	// renewing uses one producer throughout, which gets its own tokens from the provider.
	renewing func() string
	showing  func(token string) string
}

// driven starts one of the TokenProducer programs, and returns what gives it a file and reads its answer.
func driven(t *testing.T, cmd *exec.Cmd) func(path string) string {
	input, err := cmd.StdinPipe()
	require.NoError(t, err)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	var log strings.Builder
	cmd.Stderr = &log
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // The test's context has killed it.
		if t.Failed() {
			t.Log(log.String())
		}
	})
	answers := bufio.NewScanner(output)
	return func(path string) string {
		fmt.Fprintln(input, path)
		require.True(t, answers.Scan(), "%s has ended", cmd)
		return answers.Text()
	}
}

func bearerFile(t *testing.T, broker string, lines ...string) string {
	common := "bootstrap.servers=" + broker + "\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=OAUTHBEARER\n"
	return writeFile(t, "client.properties", common+strings.Join(lines, "\n"))
}

func javaTokenClient(t *testing.T, broker, tokenURL string) tokenClient {
	const handler = "sasl.login.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginCallbackHandler"
	const module, endpoint = "sasl.jaas.config=" + auth.OAuthModule + " required", "sasl.oauthbearer.token.endpoint.url="
	ask := driven(t, peers.SmallJava(patient(t), "TokenProducer.java"))
	own := bearerFile(t, broker, handler, module+";", endpoint+tokenURL,
		"sasl.oauthbearer.client.credentials.client.id=app", "sasl.oauthbearer.client.credentials.client.secret=secret",
		"sasl.login.refresh.min.period.seconds=0", "sasl.login.refresh.buffer.seconds=0", "sasl.login.refresh.window.factor=0.5")
	shown := 0
	return tokenClient{func() string { return ask(own) }, func(token string) string {
		if strings.HasSuffix(token, ".") { // Only its own unsigned tokens get past Java's client.
			return ask(bearerFile(t, broker, module+` unsecuredLoginStringClaim_sub="app";`))
		}
		shown++ // Producers with the same login module would share a token.
		return ask(bearerFile(t, broker, handler, fmt.Sprintf(`%s n="%d";`, module, shown), endpoint+"file:"+writeFile(t, "token", token)))
	}}
}

func librdkafkaTokenClient(t *testing.T, broker, tokenURL string) tokenClient {
	ask := driven(t, peers.Python(patient(t), "token_producer.py"))
	own := bearerFile(t, broker, "sasl.oauthbearer.method=oidc", "sasl.oauthbearer.token.endpoint.url="+tokenURL,
		"sasl.oauthbearer.client.id=app", "sasl.oauthbearer.client.secret=secret")
	return tokenClient{func() string { return ask(own) }, func(token string) string { return ask(bearerFile(t, broker, "token="+token)) }}
}

func franzTokenClient(t *testing.T, broker, tokenURL string) tokenClient {
	config := clientcredentials.Config{ClientID: "app", ClientSecret: "secret", TokenURL: tokenURL}
	own := endpoint(broker).client(t, kgo.SASL(oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
		token, err := config.Token(ctx)
		if err != nil {
			return oauth.Auth{}, err
		}
		return oauth.Auth{Token: token.AccessToken}, nil
	})))
	write := func() error {
		return own.ProduceSync(patient(t), &kgo.Record{Topic: "logins", Value: []byte("franz-go")}).FirstErr()
	}
	outcome := func(err error) string {
		if err != nil {
			return err.Error()
		}
		return "ok"
	}
	return tokenClient{func() string { return outcome(write()) }, func(token string) string {
		return outcome(endpoint(broker).client(t, kgo.SASL(oauth.Auth{Token: token}.AsMechanism())).Ping(patient(t)))
	}}
}

func TestClientsLogInWithAnOpenIDProvidersTokensAcrossARotation(t *testing.T) {
	p, stranger := startProvider(t), startProvider(t)
	c := tarntest.Start(t, overOAuthBearer(
		tarntest.Set("sasl.oauthbearer.jwks.endpoint.url", string(p)+"/jwks"), tarntest.Set("sasl.oauthbearer.clock.skew.seconds", "2"),
		tarntest.Set("sasl.oauthbearer.expected.issuer", string(p)), tarntest.Set("sasl.oauthbearer.expected.audience", "kafka"),
		tarntest.Set("authorizer.class.name", settings.StandardAuthorizer), tarntest.Set("super.users", "User:ANONYMOUS;User:node;User:app"))...)
	before := p.token(t, "")
	admin := endpoint(c.Addr()).client(t, kgo.SASL(oauth.Auth{Token: before}.AsMechanism()))
	_, err := kadm.NewClient(admin).CreateTopic(patient(t), 1, 1, nil, "logins")
	require.NoError(t, err)
	admin.Close()

	tokenURL := fmt.Sprintf("%s/token?life=%.0f", p, tokenLife.Seconds())
	clients := map[string]tokenClient{
		"Java": javaTokenClient(t, c.Addr(), tokenURL), "librdkafka": librdkafkaTokenClient(t, c.Addr(), tokenURL),
		"franz-go": franzTokenClient(t, c.Addr(), tokenURL),
	}
	writeAll := func() {
		for name, client := range clients {
			require.Equal(t, "ok", client.renewing(), name)
		}
	}
	writeAll()
	for name, client := range clients {
		require.Equal(t, "ok", client.showing(before), name)
	}

	tell := func(what string) { callJSON(patient(t), t, http.MethodPost, string(p)+what, "", new(any)) }
	tell("/rotate")
	for end := time.Now().Add(2 * tokenLife); time.Now().Before(end); time.Sleep(pollInterval) {
		writeAll()
	}
	require.NotContains(t, c.Log(1), "a login failed")

	// The broker comes back without any key, and no client gives up meanwhile.
	tell("/withdraw")
	tell("/outage")
	c.Restart(1)
	writeAll()
	require.Contains(t, c.Log(1), "cannot be fetched now")

	for token, cause := range map[string]string{
		before:                                 "not one of the provider's",
		stranger.token(t, "issuer="+string(p)): "not one of the provider's",
		stranger.token(t, ""):                  "issuer",
		p.token(t, "audience=web"):             "audience",
		p.token(t, "life=-60"):                 "expired",
		oauthtest.Unsigned(t, oauthtest.Claims("app", map[string]any{"iss": p})): `algorithm is "none"`,
	} {
		for name, client := range clients {
			assert.Contains(t, client.showing(token), cause, name)
		}
	}
	writeAll()
}

// overOAuthBearer has clients log in with tokens, and nodes with a password.
func overOAuthBearer(more ...tarntest.Option) []tarntest.Option {
	return append(more,
		tarntest.Set("listener.security.protocol.map", "PLAINTEXT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT"),
		tarntest.Set("inter.broker.listener.name", "PLAINTEXT"), tarntest.Set("sasl.enabled.mechanisms", "PLAIN,OAUTHBEARER"),
		tarntest.Set("sasl.jaas.config", auth.PlainModule+` required username="node" password="secret" user_node="secret";`))
}

// TestFranzGoOverOAuthBearer runs the test of franz-go's that needs a listener for unsigned tokens.
func TestFranzGoOverOAuthBearer(t *testing.T) {
	c := tarntest.Start(t, overOAuthBearer(tarntest.Set("listener.name.plaintext.oauthbearer.sasl.server.callback.handler.class",
		"org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler"))...)
	assert.Empty(t, runFranzGo(t, c.Addrs(), "-run="+oauthOnly, "KGO_TEST_OAUTH_SEEDS="+c.Addr()))
}
