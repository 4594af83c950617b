package oauth

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/sync/singleflight"
)

// Source gets a client its tokens: by the client credentials grant, or from a file that something else
// renews. It is safe for concurrent use.
type Source struct {
	Endpoint
	ClientID, ClientSecret, Scope string
	// SubjectClaim is the claim in which User finds the client's name.
	SubjectClaim string

	last   atomic.Pointer[grant]
	asking singleflight.Group
}

// grant is a token, and how long to use it.
type grant struct {
	token, user   string
	renew, expiry time.Time
}

// Token returns a token. One from a provider is reused for half its life, and for the rest of it
// while the provider gives no other.
func (s *Source) Token(ctx context.Context) (string, error) {
	last := s.last.Load()
	if last != nil && time.Now().Before(last.renew) {
		return last.token, nil
	}
	// Callers share the request, so it must not end with the first of them. Its own timeout bounds it.
	outcome := s.asking.DoChan("", func() (any, error) { return s.obtain(context.WithoutCancel(ctx)) })
	var impatient <-chan time.Time
	if last.isValid() {
		impatient = time.After(time.Second)
	}
	var err error
	select {
	case result := <-outcome:
		if result.Err == nil {
			return result.Val.(string), nil
		}
		err = result.Err
	case <-impatient:
		err = context.DeadlineExceeded
	case <-ctx.Done():
		err = ctx.Err()
	}
	if last.isValid() {
		return last.token, nil
	}
	return "", fmt.Errorf("get a token from %s: %w", s.Endpoint, err)
}

func (g *grant) isValid() bool { return g != nil && time.Now().Before(g.expiry) }

// User returns whom the latest token names, or "" if there has been none.
func (s *Source) User() string {
	if last := s.last.Load(); last != nil {
		return last.user
	}
	return ""
}

func (s *Source) obtain(ctx context.Context) (string, error) {
	get := s.askProvider
	if s.IsFile() {
		get = s.readFile
	}
	began := time.Now()
	got, err := get(ctx)
	if err != nil {
		return "", err
	}
	next := &grant{token: got.AccessToken, user: claimIn(got.AccessToken, s.SubjectClaim), expiry: got.Expiry}
	if got.Expiry.After(began) {
		next.renew = began.Add(got.Expiry.Sub(began) / 2)
	}
	s.last.Store(next)
	return next.token, nil
}

// readFile gives the token no expiry, so that the file is read for each login.
func (s *Source) readFile(ctx context.Context) (*oauth2.Token, error) {
	content, err := s.read(ctx, MaxTokenBytes)
	if err == nil && len(content) == 0 {
		err = errors.New("the file is empty")
	}
	return &oauth2.Token{AccessToken: string(content)}, err
}

func (s *Source) askProvider(ctx context.Context) (*oauth2.Token, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	config := clientcredentials.Config{
		ClientID: s.ClientID, ClientSecret: s.ClientSecret, TokenURL: s.URL.String(), Scopes: strings.Fields(s.Scope),
	}
	token, err := config.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if refused, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its own text has the whole answer, which may repeat the secret.
		return nil, fmt.Errorf("the provider answers with status %d and error %.50q", refused.Response.StatusCode, refused.ErrorCode)
	}
	return token, withoutURL(err)
}

// claimIn returns a claim of one's own token, which needs no verifying.
func claimIn(text, name string) string {
	var claims map[string]any
	token, err := jwt.ParseSigned(text, signatures)
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil {
		return ""
	}
	value, _ := claims[name].(string)
	return value
}
