package access

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

const (
	// concurrentChecks bounds the cores that guessing passwords can keep busy.
	concurrentChecks = 2
	// failureDelay slows such guessing on each connection.
	failureDelay = 100 * time.Millisecond
	// noToken is the Authorization header of a PyIceberg that was given no credentials.
	noToken = "Bearer None"
)

var (
	errNoCredentials  = errors.New("this cluster needs credentials: a user and password, a bearer token or a client certificate")
	errWrongPassword  = errors.New("the user or the password is wrong")
	errBeyondLoopback = errors.New("without authentication, only /livez, /readyz and /metrics are served beyond loopback, unless tarn.http.allow.anonymous=true")
	errInTheClear     = errors.New("beyond loopback, credentials are taken only over TLS: set tarn.http.tls=true, or tarn.http.tls=false to take them in the clear")
	errUnavailable    = errors.New("credentials cannot be checked now")
)

// Config is what a Gate goes by. Its functions are called only while Serving returns nil.
type Config struct {
	// Serving returns nil while the node knows the cluster's users and ACLs.
	Serving func() error
	// Authenticates says that credentials are read, and needed.
	Authenticates bool
	// AllowAnonymous serves requests without credentials all the same, and beyond loopback too.
	AllowAnonymous bool
	// NeedsTLS says that credentials are neither asked for nor taken beyond loopback without TLS.
	NeedsTLS bool
	// Hosts are the names, besides localhost, by which anonymous requests may address the node.
	Hosts []string

	// Password returns a user's principal, if the password is theirs.
	Password func(user, password string) (principal string, ok bool)
	// ProviderToken, if set, returns the principal of an OAuth provider's token.
	ProviderToken func(token string) (principal string, err error)
	// Certificate returns the principal of a client whose certificate was verified.
	Certificate func(tls.ConnectionState) (principal string, err error)
	Authorizer  Authorizer // Nil if the cluster has no ACLs.
	// ACLsApply, if set, says whether Authorizer counts at present. It may be called at any time.
	ACLsApply func() bool

	// TokenKey returns the key that all nodes seal tokens with. Unless it may make one, that can be nil.
	TokenKey      func(ctx context.Context, mayMake bool) ([]byte, error)
	TokenLifetime time.Duration
	Now           func() time.Time

	Log zerolog.Logger
}

// Gate stands before every route but those of health.
type Gate struct {
	config Config
	checks chan struct{}
}

// NewGate returns a gate.
func NewGate(config Config) *Gate {
	config.Log = config.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second})
	return &Gate{config: config, checks: make(chan struct{}, concurrentChecks)}
}

// Guard passes a request on with its Caller, or refuses it.
func (g *Gate) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.identify(r)
		switch {
		case errors.Is(err, errUnavailable):
			Refuse(w, http.StatusServiceUnavailable, err)
		case err != nil:
			g.challenge(w, r, err)
		case !caller.Authenticated && !g.config.AllowAnonymous && !overLoopback(r):
			Refuse(w, http.StatusForbidden, errBeyondLoopback)
		case !caller.Authenticated && !knownHost(r.Host, g.config.Hosts):
			Refuse(w, http.StatusForbidden, fmt.Errorf("the node does not go by the name %.300q: if it should, add that to tarn.http.hosts", r.Host))
		default:
			next.ServeHTTP(w, caller.Making(r))
		}
	})
}

// Identify is Guard for a route that has something to show to everybody. The caller is nil if the
// request lacks the credentials that the node asks for, or the node cannot check them yet.
func (g *Gate) Identify(next func(http.ResponseWriter, *http.Request, *Caller)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.identify(r)
		switch {
		case errors.Is(err, errNoCredentials) || errors.Is(err, errUnavailable):
			next(w, r, nil)
		case err != nil:
			g.challenge(w, r, err)
		default:
			next(w, r, &caller)
		}
	})
}

// challenge asks for credentials, unless they would cross the network in the clear.
func (g *Gate) challenge(w http.ResponseWriter, r *http.Request, err error) {
	if g.tooExposed(r) {
		Refuse(w, http.StatusForbidden, errInTheClear)
		return
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="Tarn", charset="UTF-8"`)
	Refuse(w, http.StatusUnauthorized, err)
}

// tooExposed reports whether a request has come by a way that credentials must not take.
func (g *Gate) tooExposed(r *http.Request) bool {
	return g.config.NeedsTLS && r.TLS == nil && !overLoopback(r)
}

func (g *Gate) identify(r *http.Request) (caller Caller, err error) {
	caller = Caller{Client: acl.ClientAt("User:ANONYMOUS", r.RemoteAddr), Authorizer: g.config.Authorizer}
	if g.config.ACLsApply != nil && !g.config.ACLsApply() {
		caller.Authorizer = nil
	}
	if !g.config.Authenticates && caller.Unrestricted() {
		return caller, nil
	}
	if err := g.config.Serving(); err != nil {
		return caller, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	token, fromProvider := providerTokenOf(r)
	switch header := r.Header.Get("Authorization"); {
	case !g.config.Authenticates:
		return caller, nil
	case fromProvider && g.config.ProviderToken != nil:
		caller.Principal, err = g.checkProviderToken(r, token)
	case header != "" && header != noToken:
		var given credentials
		if given, err = g.credentialsOf(r); err == nil {
			caller.Principal, err = g.check(r, given)
		}
	case r.TLS != nil && len(r.TLS.VerifiedChains) > 0:
		caller.Principal, err = g.config.Certificate(*r.TLS)
	case g.config.AllowAnonymous:
		return caller, nil
	default:
		err = errNoCredentials
	}
	caller.Authenticated = err == nil
	return caller, err
}

type credentials struct{ user, password string }

// credentialsOf reads the Authorization header.
func (g *Gate) credentialsOf(r *http.Request) (credentials, error) {
	if user, password, basic := r.BasicAuth(); basic {
		return credentials{user, password}, nil
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return g.redeem(r.Context(), strings.TrimSpace(token))
	}
	return credentials{}, errors.New("the Authorization header is neither Basic nor Bearer")
}

func (g *Gate) redeem(ctx context.Context, token string) (credentials, error) {
	key, err := g.config.TokenKey(ctx, false)
	if err != nil {
		return credentials{}, fmt.Errorf("%w: %w", errUnavailable, err)
	}
	return openToken(key, token, g.config.Now())
}

func (g *Gate) check(r *http.Request, given credentials) (principal string, err error) {
	if g.tooExposed(r) {
		return "", errInTheClear
	}
	select {
	case g.checks <- struct{}{}:
	case <-r.Context().Done():
		return "", fmt.Errorf("%w: %w", errUnavailable, r.Context().Err())
	}
	principal, right := func() (string, bool) {
		defer func() { <-g.checks }()
		return g.config.Password(given.user, given.password)
	}()
	if !right { // The user is not logged: it may be a password in the wrong field.
		g.config.Log.Warn().Str("client", r.RemoteAddr).Msg("an HTTP request failed to authenticate")
		time.Sleep(failureDelay)
		return "", errWrongPassword
	}
	return principal, nil
}

// overLoopback reports whether a port that is bound to loopback alone would have got the request. Both
// ends count, as a service mesh passes outsiders' requests on from a loopback address.
func overLoopback(r *http.Request) bool {
	local, known := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	remote, err := netip.ParseAddrPort(r.RemoteAddr)
	return known && err == nil && local.IP.IsLoopback() && remote.Addr().IsLoopback()
}

// knownHost reports whether a Host header names this node. A page whose own name has been made to
// resolve to the node counts as the same site for a browser, and only this header gives it away.
func knownHost(header string, names []string) bool {
	host := header
	if withoutPort, _, err := net.SplitHostPort(header); err == nil {
		host = withoutPort
	}
	if _, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(host, "["), "]")); err == nil || header == "" {
		return true
	}
	host = strings.TrimSuffix(host, ".")
	return strings.EqualFold(host, "localhost") ||
		slices.ContainsFunc(names, func(name string) bool { return name == "*" || strings.EqualFold(strings.TrimSuffix(name, "."), host) })
}
