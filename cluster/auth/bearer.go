package auth

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/oauth"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	// invalidToken is the challenge by which RFC 7628 refuses a token.
	invalidToken = `{"status":"invalid_token"}`
	// ownTokenPause is the time between a node's attempts to get its first token.
	ownTokenPause = 5 * time.Second
)

// bearerExchange is RFC 7628. A refusal takes two steps: the client is told, answers, and only then fails.
type bearerExchange struct {
	verifier *oauth.Verifier
	refusal  error
	until    time.Time
}

func (b *bearerExchange) Step(message []byte) ([]byte, string, error) {
	if b.refusal != nil {
		return nil, "", fmt.Errorf("invalid_token: %w", b.refusal)
	}
	actor, token, err := parseBearerMessage(string(message))
	if err != nil {
		return nil, "", err
	}
	identity, err := b.verifier.Verify(token, time.Now())
	switch {
	case errors.Is(err, oauth.ErrUnavailable):
		return nil, "", err
	case err != nil:
		b.refusal = err
		return []byte(invalidToken), "", nil
	case actor != "" && actor != identity.User:
		return nil, "", errOtherActor
	}
	b.until = identity.Until
	return nil, PrincipalOf(identity.User), nil
}

// ExpiryOf returns when the proof in a finished exchange runs out, if it ever does.
func ExpiryOf(exchange Exchange) (until time.Time, expires bool) {
	if bearer, ok := exchange.(*bearerExchange); ok {
		return bearer.until, true
	}
	return until, false
}

// parseBearerMessage reads "n,[a=actor],^Aauth=Bearer token^A[key=value^A...]^A". Other keys are ignored.
func parseBearerMessage(message string) (actor, token string, err error) {
	fields := strings.Split(message, "\x01")
	header := strings.Split(fields[0], ",")
	if len(header) != 3 || header[0] != "n" && header[0] != "y" || header[2] != "" || !strings.HasSuffix(message, "\x01\x01") {
		return "", "", malformed(OAuthBearer, "it must have a header without channel binding, and a list of keys")
	}
	if header[1] != "" {
		name, named := strings.CutPrefix(header[1], "a=")
		unescaped, readable := unescapeName(name)
		if !named || !readable {
			return "", "", malformed(OAuthBearer, "its authorization id cannot be read")
		}
		actor = unescaped
	}
	for _, field := range fields[1:] {
		if scheme, token, _ := strings.Cut(field, " "); strings.EqualFold(scheme, "auth=Bearer") {
			return actor, strings.TrimSpace(token), nil
		}
	}
	return "", "", malformed(OAuthBearer, "it must hold a bearer token")
}

// CheckToken returns the principal of a signed token that one of the listeners for clients would accept.
func (g *Guard) CheckToken(token string) (principal string, err error) {
	err = errors.New("the bearer token was not issued by this cluster, and no listener takes a provider's tokens")
	for _, name := range slices.Sorted(maps.Keys(g.listeners)) {
		l := g.listeners[name]
		if l.verifier == nil || l.Quorum || l.Tokens.Unsigned {
			continue
		}
		identity, refusal := l.verifier.Verify(token, time.Now())
		if refusal == nil {
			return PrincipalOf(identity.User), nil
		}
		if !errors.Is(err, oauth.ErrUnavailable) {
			err = refusal
		}
	}
	return "", err
}

// UsesProviders reports whether FollowProviders has anything to do.
func (g *Guard) UsesProviders() bool {
	for _, l := range g.listeners {
		if l.verifier != nil || l.Login.Tokens != nil {
			return true
		}
	}
	return false
}

// FollowProviders keeps the keys of the listeners' OAuth providers up to date, until ctx ends.
func (g *Guard) FollowProviders(ctx context.Context) {
	work, ctx := parallel.New(ctx, 2*len(g.listeners))
	for _, l := range g.listeners {
		if l.verifier != nil {
			work.Run(func() { l.verifier.Follow(ctx) })
		}
		if l.Login.Tokens != nil {
			work.Run(func() { g.getFirstToken(ctx, l.Login.Tokens) })
		}
	}
	work.Join()
}

// getFirstToken lets a node learn its own name before it dials anybody, and so recognise the other nodes.
func (g *Guard) getFirstToken(ctx context.Context, source *oauth.Source) {
	for {
		_, err := source.Token(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		g.log.Warn().Err(err).Msg("this node has no token to log in to others with")
		pause.For(ctx, ownTokenPause)
	}
}
