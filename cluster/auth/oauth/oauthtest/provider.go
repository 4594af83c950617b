// Package oauthtest is a small OAuth provider on loopback, for tests.
package oauthtest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/stretchr/testify/require"
)

// What the provider's tokens say, and the secret of all its clients.
const (
	Issuer   = "https://issuer.test"
	Audience = "kafka"
	Secret   = "hunter2 +/secret"
)

// Provider serves its key at /keys, and tokens at /token. Their subject is the client's id.
type Provider struct {
	URL string
	// Down makes every request fail.
	Down atomic.Bool
	// Fetches counts the requests for keys, and Grants the tokens that were handed out.
	Fetches, Grants atomic.Int32

	t   testing.TB
	key atomic.Pointer[jose.JSONWebKey]
}

// Start starts a provider, which stops with the test.
func Start(t testing.TB) *Provider {
	p := &Provider{t: t}
	p.Rotate()
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.URL = server.URL
	return p
}

// NewKey returns a private key that no provider has published.
func NewKey(t testing.TB) *jose.JSONWebKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return &jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.ES256), Use: "sig"}
}

// Key returns the private key that is in use.
func (p *Provider) Key() *jose.JSONWebKey { return p.key.Load() }

// Rotate replaces the key.
func (p *Provider) Rotate() { p.key.Store(NewKey(p.t)) }

// Claims returns those of a good token, with some changed. Nil removes one.
func Claims(user string, changes map[string]any) map[string]any {
	claims := map[string]any{"iss": Issuer, "aud": Audience, "sub": user, "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return claims
}

// Token returns a token with Claims, signed by the provider.
func (p *Provider) Token(user string, changes map[string]any) string {
	return Sign(p.t, p.Key(), Claims(user, changes))
}

// Sign returns a signed token.
func Sign(t testing.TB, key *jose.JSONWebKey, claims map[string]any) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil)
	require.NoError(t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	require.NoError(t, err)
	return token
}

// Unsigned returns a token with the algorithm "none".
func Unsigned(t testing.TB, claims map[string]any) string {
	text, err := json.Marshal(claims)
	require.NoError(t, err)
	return base64.RawURLEncoding.EncodeToString([]byte(`{"alg":"none"}`)) + "." + base64.RawURLEncoding.EncodeToString(text) + "."
}

// ServeHTTP takes a client's secret only in the form, and repeats a wrong one, as some providers do.
func (p *Provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := func(status int, body any) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // The client may have gone.
	}
	if r.URL.Path == "/keys" {
		p.Fetches.Add(1)
	}
	switch secret := r.PostFormValue("client_secret"); {
	case p.Down.Load():
		reply(http.StatusServiceUnavailable, map[string]any{"error": "temporarily_unavailable"})
	case r.URL.Path == "/keys":
		reply(http.StatusOK, jose.JSONWebKeySet{Keys: []jose.JSONWebKey{p.Key().Public()}})
	case secret != Secret:
		reply(http.StatusUnauthorized, map[string]any{"error": "invalid_client", "error_description": "wrong secret " + secret})
	default:
		p.Grants.Add(1)
		reply(http.StatusOK, map[string]any{"access_token": p.Token(r.PostFormValue("client_id"), nil), "token_type": "Bearer", "expires_in": 3600})
	}
}
