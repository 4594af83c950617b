package oauth

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/rs/zerolog"
)

const (
	// MaxTokenBytes bounds a token.
	MaxTokenBytes = 16 << 10
	// AnyIssuer, as Rules.Issuer, leaves the issuer unchecked.
	AnyIssuer = "*"
	// longestSession keeps a session's length within what clients can compute with.
	longestSession = 365 * 24 * time.Hour
)

// signatures are the algorithms with a public key. With any other, whoever can verify a token could make one.
var signatures = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
}

var errMalformed = errors.New("the token is not a JSON Web Token")

// Rules say which tokens are accepted.
type Rules struct {
	// Unsigned takes tokens without a signature, in place of signed ones. Anybody can then be any user.
	Unsigned bool
	Keys     KeySource
	Issuer   string
	// A token must name one of Audiences. If there are none, it must name no audience.
	Audiences    []string
	SubjectClaim string
	ClockSkew    time.Duration
}

// Identity is what an accepted token proves.
type Identity struct {
	User string
	// Until is when the token stops being accepted.
	Until time.Time
}

// Verifier judges tokens. It is safe for concurrent use.
type Verifier struct {
	rules Rules
	keys  *keySet // Nil for unsigned tokens.
}

// NewVerifier returns a verifier that knows no key until Follow runs.
func NewVerifier(rules Rules, log zerolog.Logger) *Verifier {
	if rules.Unsigned {
		log.Warn().Msg("OAUTHBEARER takes unsigned tokens, so whoever reaches the listener can log in as any user")
		return &Verifier{rules: rules}
	}
	return &Verifier{rules: rules, keys: newKeySet(rules.Keys, log)}
}

// Follow keeps the provider's keys up to date until ctx ends.
func (v *Verifier) Follow(ctx context.Context) {
	if v.keys != nil {
		v.keys.follow(ctx)
	}
}

// Verify returns who holds a token. Its errors are fit for the client's eyes. It may wait a few seconds
// for a key that it does not know.
func (v *Verifier) Verify(text string, now time.Time) (Identity, error) {
	token, err := v.parse(text)
	if err != nil {
		return Identity{}, err
	}
	// The claims come first, so that a token which fails anyway never makes the node ask the provider.
	identity, err := v.checkClaims(token, now)
	if err == nil && !v.rules.Unsigned {
		err = v.checkSignature(token)
	}
	if err != nil {
		return Identity{}, err
	}
	return identity, nil
}

func (v *Verifier) parse(text string) (*jwt.JSONWebToken, error) {
	if len(text) > MaxTokenBytes {
		return nil, fmt.Errorf("the token has more than %d bytes", MaxTokenBytes)
	}
	algorithms := signatures
	if v.rules.Unsigned {
		algorithms = []jose.SignatureAlgorithm{"none"}
	}
	token, err := jwt.ParseSigned(text, algorithms)
	if other, ok := errors.AsType[*jose.ErrUnexpectedSignatureAlgorithm](err); ok {
		return nil, fmt.Errorf("the token's signature algorithm is %.20q, and must be one of %v", other.Got, algorithms)
	}
	if err != nil {
		return nil, errMalformed
	}
	return token, nil
}

func (v *Verifier) checkClaims(token *jwt.JSONWebToken, now time.Time) (Identity, error) {
	var claims jwt.Claims
	var all map[string]any
	if token.UnsafeClaimsWithoutVerification(&claims, &all) != nil {
		return Identity{}, errMalformed
	}
	user, _ := all[v.rules.SubjectClaim].(string)
	until := claims.Expiry.Time().Add(v.rules.ClockSkew)
	var err error
	switch {
	case v.rules.Issuer != AnyIssuer && claims.Issuer != v.rules.Issuer:
		err = fmt.Errorf("the token's issuer %.200q is not sasl.oauthbearer.expected.issuer", claims.Issuer)
	case !v.isFor(claims.Audience):
		err = fmt.Errorf("the token's audience %.200q is not in sasl.oauthbearer.expected.audience", strings.Join(claims.Audience, ","))
	case claims.Expiry == nil:
		err = errors.New("the token has no expiry")
	case !now.Before(until):
		err = errors.New("the token has expired")
	case now.Add(v.rules.ClockSkew).Before(claims.NotBefore.Time()):
		err = errors.New("the token is not valid yet")
	case strings.TrimSpace(user) == "":
		err = fmt.Errorf("the token has no text in its claim %q, which names the user", v.rules.SubjectClaim)
	}
	return Identity{User: user, Until: now.Add(min(until.Sub(now), longestSession))}, err
}

func (v *Verifier) isFor(audience jwt.Audience) bool {
	if len(v.rules.Audiences) == 0 {
		return len(audience) == 0
	}
	return slices.ContainsFunc(v.rules.Audiences, audience.Contains)
}

func (v *Verifier) checkSignature(token *jwt.JSONWebToken) error {
	header := token.Headers[0]
	keys, err := v.keys.find(header.KeyID)
	if err != nil {
		return err
	}
	if len(keys) == 0 {
		return fmt.Errorf("the token's key %.100q is not one of the provider's", header.KeyID)
	}
	for _, key := range keys {
		if (key.Algorithm == "" || key.Algorithm == header.Algorithm) && token.Claims(key.Key) == nil {
			return nil
		}
	}
	v.keys.want() // A provider that gives its keys no ids, or reuses one, may have changed the key.
	return errors.New("the token's signature is wrong")
}
