package oauth_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/auth/oauth"
	"github.com/tarnlog/tarn/cluster/auth/oauth/oauthtest"
)

type claims = map[string]any

func endpointAt(t *testing.T, address string) oauth.Endpoint {
	parsed, err := oauth.ParseURL(address)
	require.NoError(t, err)
	return oauth.Endpoint{URL: parsed}
}

func rulesFor(t *testing.T, keysURL string) oauth.Rules {
	return oauth.Rules{
		Keys:   oauth.KeySource{Endpoint: endpointAt(t, keysURL), Refresh: time.Hour, Backoff: 10 * time.Millisecond},
		Issuer: oauthtest.Issuer, Audiences: []string{"other", oauthtest.Audience}, SubjectClaim: "sub", ClockSkew: 30 * time.Second,
	}
}

// follow returns a function that gives the user of a token.
func follow(t *testing.T, rules oauth.Rules) func(token string) (string, error) {
	verifier := oauth.NewVerifier(rules, zerolog.Nop())
	go verifier.Follow(t.Context())
	return func(token string) (string, error) {
		identity, err := verifier.Verify(token, time.Now())
		return identity.User, err
	}
}

func errorOf(_ string, err error) error { return err }

func save(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestOnlyTheProvidersCurrentTokensForThisAudiencePass(t *testing.T) {
	t.Parallel()
	p := oauthtest.Start(t)
	verify := follow(t, rulesFor(t, p.URL+"/keys"))
	in := func(seconds int64) int64 { return time.Now().Unix() + seconds }
	for _, changes := range []claims{nil, {"aud": []string{"web", "kafka"}}, {"exp": in(-5)}, {"nbf": in(5)}, {"exp": 1e12}} {
		user, err := verify(p.Token("ada", changes))
		require.NoError(t, err, changes)
		require.Equal(t, "ada", user)
	}

	good, impostor := oauthtest.Claims("ada", nil), oauthtest.NewKey(t)
	impostor.KeyID = p.Key().KeyID
	public, err := json.Marshal(p.Key().Public())
	require.NoError(t, err)
	shared := &jose.JSONWebKey{Key: public, KeyID: p.Key().KeyID, Algorithm: string(jose.HS256)}
	mine, theirs := strings.Split(p.Token("ada", nil), "."), strings.Split(p.Token("root", nil), ".")
	for token, cause := range map[string]string{
		p.Token("ada", claims{"exp": in(-60)}):              "expired",
		p.Token("ada", claims{"exp": nil}):                  "no expiry",
		p.Token("ada", claims{"exp": "never"}):              "not a JSON Web Token",
		p.Token("ada", claims{"nbf": in(600)}):              "not valid yet",
		p.Token("ada", claims{"iss": "https://other.test"}): "issuer",
		p.Token("ada", claims{"iss": nil}):                  "issuer",
		p.Token("ada", claims{"aud": "web"}):                "audience",
		p.Token("ada", claims{"aud": nil}):                  "audience",
		p.Token("", nil):                                    "names the user",
		p.Token("", claims{"sub": nil}):                     "names the user",
		oauthtest.Unsigned(t, good):                         `algorithm is "none"`,
		oauthtest.Sign(t, shared, good):                     `algorithm is "HS256"`,
		oauthtest.Sign(t, impostor, good):                   "signature is wrong",
		mine[0] + "." + theirs[1] + "." + mine[2]:           "signature is wrong",
		mine[0] + "." + mine[1] + ".":                       "signature is wrong",
		"opaque":                                            "not a JSON Web Token",
		strings.Repeat("a", oauth.MaxTokenBytes+1):          "more than",
	} {
		user, err := verify(token)
		require.ErrorContains(t, err, cause)
		require.NotContains(t, err.Error(), token)
		require.Empty(t, user)
	}
}

func TestWithoutAnExpectedAudienceATokenForAnyServiceIsRefused(t *testing.T) {
	t.Parallel()
	p := oauthtest.Start(t)
	rules := rulesFor(t, p.URL+"/keys")
	rules.Audiences, rules.Issuer, rules.SubjectClaim = nil, oauth.AnyIssuer, "email"
	verify := follow(t, rules)
	require.ErrorContains(t, errorOf(verify(p.Token("1", claims{"email": "ada@test"}))), "sasl.oauthbearer.expected.audience")
	user, err := verify(p.Token("1", claims{"email": "ada@test", "aud": nil, "iss": "whoever"}))
	require.NoError(t, err)
	require.Equal(t, "ada@test", user)
}

func TestAFloodOfUnknownKeysCostsFewFetchesAndHidesNoRotation(t *testing.T) {
	t.Parallel()
	p := oauthtest.Start(t)
	verify, old := follow(t, rulesFor(t, p.URL+"/keys")), p.Token("ada", nil)
	require.NoError(t, errorOf(verify(old)))

	began, stranger := time.Now(), oauthtest.NewKey(t)
	p.Rotate()
	var flood sync.WaitGroup
	for i := range 400 {
		stranger.KeyID = fmt.Sprint(i)
		token := oauthtest.Sign(t, stranger, oauthtest.Claims("eve", nil))
		flood.Go(func() { assert.Error(t, errorOf(verify(token))) })
	}
	flood.Wait()
	require.NoError(t, errorOf(verify(p.Token("ada", nil))))
	require.ErrorContains(t, errorOf(verify(old)), "not one of the provider's")
	require.LessOrEqual(t, int(p.Fetches.Load()), 3+int(time.Since(began).Seconds())/2)
}

func TestKnownKeysOutlastAnOutageAndAWithdrawnOneEndsAtTheNextRefresh(t *testing.T) {
	t.Parallel()
	p := oauthtest.Start(t)
	rules := rulesFor(t, p.URL+"/keys")
	rules.Keys.Refresh = 0
	p.Down.Store(true)
	verify, token := follow(t, rules), p.Token("ada", nil)
	require.ErrorIs(t, errorOf(verify(token)), oauth.ErrUnavailable)
	p.Down.Store(false)
	require.Eventually(t, func() bool { return errorOf(verify(token)) == nil }, time.Minute, time.Millisecond)

	p.Down.Store(true)
	p.Rotate()
	before := p.Fetches.Load()
	require.Eventually(t, func() bool { return p.Fetches.Load() > before+1 }, time.Minute, 10*time.Millisecond)
	require.NoError(t, errorOf(verify(token)))
	p.Down.Store(false)
	require.Eventually(t, func() bool { return errorOf(verify(token)) != nil }, time.Minute, 10*time.Millisecond)
}

func TestAFileOfKeysMayHaveAByteOrderMarkAndKeysOfOtherKinds(t *testing.T) {
	t.Parallel()
	key := oauthtest.NewKey(t)
	public, err := json.Marshal(key.Public())
	require.NoError(t, err)
	path := save(t, "\ufeff"+`{"keys":[{"kty":"future"},{"kty":"oct","k":"AAAA"},`+"\r\n"+string(public)+"]}\r\n")
	verify := follow(t, rulesFor(t, "file://"+path))
	require.NoError(t, errorOf(verify(oauthtest.Sign(t, key, oauthtest.Claims("ada", nil)))))
}

func TestKeysAreNotTakenFromARedirectOrAnUntrustedServer(t *testing.T) {
	t.Parallel()
	p := oauthtest.Start(t)
	redirect, untrusted := httptest.NewServer(http.RedirectHandler(p.URL+"/keys", http.StatusFound)), httptest.NewTLSServer(p)
	t.Cleanup(redirect.Close)
	t.Cleanup(untrusted.Close)
	for _, address := range []string{redirect.URL, untrusted.URL + "/keys"} {
		require.ErrorIs(t, errorOf(follow(t, rulesFor(t, address))(p.Token("ada", nil))), oauth.ErrUnavailable)
	}
	require.Zero(t, p.Fetches.Load())
}

func TestASourceReusesItsTokenAndKeepsItsSecret(t *testing.T) {
	t.Parallel()
	p := oauthtest.Start(t)
	source := &oauth.Source{Endpoint: endpointAt(t, p.URL+"/token"), ClientID: "ada", ClientSecret: oauthtest.Secret, SubjectClaim: "sub"}
	for range 3 {
		require.NoError(t, errorOf(source.Token(t.Context())))
	}
	require.EqualValues(t, 1, p.Grants.Load())
	require.Equal(t, "ada", source.User())

	wrong := &oauth.Source{Endpoint: endpointAt(t, p.URL+"/token?key=hunter3"), ClientID: "ada", ClientSecret: "hunter3"}
	err := errorOf(wrong.Token(t.Context()))
	require.ErrorContains(t, err, "invalid_client")
	require.NotContains(t, err.Error(), "hunter3")
}

func TestATokenFileIsReadForEachLogin(t *testing.T) {
	t.Parallel()
	path := save(t, "")
	source := &oauth.Source{Endpoint: endpointAt(t, "file:"+path)}
	require.ErrorContains(t, errorOf(source.Token(t.Context())), "empty")
	for _, want := range []string{"one", "two"} {
		require.NoError(t, os.WriteFile(path, []byte("\ufeff"+want+"\r\n"), 0o600))
		token, err := source.Token(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, token)
	}
}
