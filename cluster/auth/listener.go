package auth

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/tarnlog/tarn/cluster/auth/oauth"
)

// Listener secures the connections that a listener accepts, and those that the node makes to the
// listener of that name on other nodes.
type Listener struct {
	ListenerConfig
	guard        *Guard
	certificates *Certificates   // Nil without TLS.
	verifier     *oauth.Verifier // Nil without OAUTHBEARER.
}

// Wrap puts TLS, if the listener has it, on a connection that it accepted. It does no I/O.
func (l *Listener) Wrap(conn net.Conn) net.Conn {
	if l.certificates == nil {
		return conn
	}
	return encrypted{tls.Server(conn, l.certificates.Server())}
}

// Handshake completes the TLS handshake, if any, of a connection from Wrap. It returns the principal
// that the client has until it logs in.
func (l *Listener) Handshake(ctx context.Context, conn net.Conn) (string, error) {
	secured, ok := conn.(encrypted)
	if !ok {
		return Anonymous, nil
	}
	if err := secured.HandshakeContext(ctx); err != nil {
		return "", fmt.Errorf("TLS handshake: %w", err)
	}
	if chain := secured.ConnectionState().PeerCertificates; len(chain) > 0 && !l.Protocol.HasSASL() {
		return l.Names.PrincipalOf(chain[0])
	}
	return Anonymous, nil
}

// PrincipalOf returns who holds a certificate, which the caller has verified.
func (rules MappingRules) PrincipalOf(certificate *x509.Certificate) (string, error) {
	name, err := distinguishedName(certificate.RawSubject)
	if err == nil {
		name, err = rules.Apply(name)
	}
	if err == nil && name == "" {
		err = errors.New("the certificate gives an empty name")
	}
	if err != nil {
		return "", err
	}
	return PrincipalOf(name), nil
}

// Self returns who this node is when it dials the listener, or "" if that cannot be told.
func (l *Listener) Self() string {
	if l.Protocol.HasSASL() {
		if l.Login.name() == "" {
			return ""
		}
		return PrincipalOf(l.Login.name())
	}
	if l.certificates != nil && l.TLS.ClientAuth != tls.NoClientCert {
		if identity, _ := l.certificates.current(); identity != nil {
			principal, _ := l.Names.PrincipalOf(identity.Leaf)
			return principal
		}
	}
	return Anonymous
}

// Begin starts a login, or refuses a mechanism that the listener does not have.
func (l *Listener) Begin(mechanism Mechanism) (Exchange, error) {
	switch {
	case !slices.Contains(l.Mechanisms, mechanism):
		return nil, fmt.Errorf("the listener takes the SASL mechanisms %v, but not %.40q", l.Mechanisms, mechanism)
	case mechanism == OAuthBearer:
		return &bearerExchange{verifier: l.verifier}, nil
	case mechanism == Plain:
		return plainExchange{l.PlainUsers}, nil
	}
	return &scramExchange{mechanism: mechanism, lookUp: func(user string) []Credential { return l.credentials(user, mechanism) }}, nil
}

// credentials returns what admits a SCRAM user. The users are in raft, which needs the controller
// listener to get going. So that one also admits the initial users until they are stored, and always
// the password with which this node itself dials.
func (l *Listener) credentials(user string, mechanism Mechanism) []Credential {
	stored := l.guard.stored()
	account := stored.Accounts[user]
	if l.Quorum && account == nil && stored.Awaits(user) {
		account = l.guard.InitialUsers[user]
	}
	found := l.guard.orDecoy(account, user, mechanism)
	if l.Quorum && l.Login.Mechanism == mechanism && l.Login.User == user {
		if own, err := mechanism.FromPassword(l.Login.Password, found.Salt, found.Iterations); err == nil {
			return []Credential{found, own}
		}
	}
	return []Credential{found}
}
