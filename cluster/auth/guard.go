package auth

import (
	"crypto/subtle"
	"encoding/base32"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync/atomic"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/cluster/auth/oauth"
)

// Guard is a node's security at work: its listeners' certificates and its users. It is safe for
// concurrent use.
type Guard struct {
	Config
	listeners map[string]*Listener
	users     atomic.Pointer[func() Users]
	decoyKey  []byte
	log       zerolog.Logger
}

// NewGuard loads the listeners' certificates. It knows no SCRAM user before Follow, and no provider's key
// before FollowProviders.
func NewGuard(config Config, log zerolog.Logger) (*Guard, error) {
	g := &Guard{Config: config, listeners: map[string]*Listener{}, decoyKey: newSalt(), log: log}
	if g.Dial == nil {
		g.Dial = new(net.Dialer).DialContext
	}
	g.Follow(func() Users { return Users{} })
	for _, name := range slices.Sorted(maps.Keys(config.Listeners)) {
		l := &Listener{ListenerConfig: config.Listeners[name], guard: g}
		if l.Protocol.HasTLS() {
			var err error
			if l.certificates, err = LoadCertificates(l.TLS, log.With().Str("listener", name).Logger()); err != nil {
				return nil, fmt.Errorf("listener %s: %w", name, err)
			}
		}
		if slices.Contains(l.Mechanisms, OAuthBearer) {
			l.verifier = oauth.NewVerifier(l.Tokens, log.With().Str("listener", name).Logger())
		}
		g.listeners[name] = l
	}
	return g, nil
}

// Follow tells the guard where to find the stored users.
func (g *Guard) Follow(users func() Users) { g.users.Store(&users) }

func (g *Guard) stored() Users { return (*g.users.Load())() }

// Listener returns the listener of that name. One that the settings do not name is plain text.
func (g *Guard) Listener(name string) *Listener {
	if l := g.listeners[name]; l != nil {
		return l
	}
	return &Listener{guard: g}
}

// CheckPassword returns the principal of a PLAIN user of a listener for clients, or of a SCRAM user,
// if the password is theirs. It takes a few milliseconds.
func (g *Guard) CheckPassword(user, password string) (principal string, ok bool) {
	for _, l := range g.listeners {
		if !l.Quorum && (plainExchange{l.PlainUsers}).admits(user, password) {
			return PrincipalOf(user), true
		}
	}
	account := g.stored().Accounts[user]
	for _, mechanism := range []Mechanism{ScramSHA256, ScramSHA512} {
		want := g.orDecoy(account, user, mechanism)
		got, err := mechanism.FromPassword(password, want.Salt, want.Iterations)
		if err == nil && subtle.ConstantTimeCompare(got.StoredKey, want.StoredKey) == 1 {
			return PrincipalOf(user), true
		}
	}
	return "", false
}

// orDecoy returns a user's credential, or else one that looks alike and that no password fits.
func (g *Guard) orDecoy(account Account, user string, mechanism Mechanism) Credential {
	if credential, ok := account[mechanism]; ok {
		return credential
	}
	return Credential{Salt: base32.StdEncoding.AppendEncode(nil, mechanism.sign(g.decoyKey, user))[:len(g.decoyKey)], Iterations: MinIterations}
}
