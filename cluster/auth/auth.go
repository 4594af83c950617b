// Package auth finds out who is at the other end of a connection: TLS, SASL and principals, for the
// side that listens and the side that dials. Every listener of a node shares it. What a principal may
// do is for package acl to say.
//
// Invariants: no error or log line holds a password or a key; secrets are compared in constant time;
// a wrong password and an unknown user get the same refusal.
package auth

import (
	"context"
	"net"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/auth/oauth"
)

// Anonymous is the principal of a client that was not asked who it is.
const Anonymous = "User:ANONYMOUS"

// PrincipalOf returns the principal of a user.
func PrincipalOf(name string) string { return "User:" + name }

// Protocol is one of Kafka's security protocols. The zero value is as Plaintext.
type Protocol string

// The protocols.
const (
	Plaintext     Protocol = "PLAINTEXT"
	SSL           Protocol = "SSL"
	SASLPlaintext Protocol = "SASL_PLAINTEXT"
	SASLSSL       Protocol = "SASL_SSL"
)

// Known reports whether p is one of the four.
func (p Protocol) Known() bool {
	return slices.Contains([]Protocol{Plaintext, SSL, SASLPlaintext, SASLSSL}, p)
}

// HasTLS reports whether connections are encrypted.
func (p Protocol) HasTLS() bool { return p == SSL || p == SASLSSL }

// HasSASL reports whether clients log in.
func (p Protocol) HasSASL() bool { return p == SASLPlaintext || p == SASLSSL }

// Mechanism is a SASL mechanism's name.
type Mechanism string

// The mechanisms that are implemented.
const (
	Plain       Mechanism = "PLAIN"
	ScramSHA256 Mechanism = "SCRAM-SHA-256"
	ScramSHA512 Mechanism = "SCRAM-SHA-512"
	OAuthBearer Mechanism = "OAUTHBEARER"
)

// Known reports whether m is implemented.
func (m Mechanism) Known() bool { return m == Plain || m == OAuthBearer || m.IsScram() }

// IsScram reports whether m is a kind of SCRAM.
func (m Mechanism) IsScram() bool { return m == ScramSHA256 || m == ScramSHA512 }

// Config is a node's security settings.
type Config struct {
	// Listeners has those that the node binds or dials, by name.
	Listeners map[string]ListenerConfig
	// InterBroker and Controller name the listeners at which it dials other nodes. Each may be empty.
	InterBroker, Controller string
	// InitialUsers are to be stored, unless that was done before.
	InitialUsers map[string]Account
	// FailureDelay is how long a client waits to hear that its login failed.
	FailureDelay time.Duration
	// Dial opens the connections to other nodes, before TLS and SASL. Nil means TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// ListenerConfig is how connections to one listener are secured.
type ListenerConfig struct {
	Protocol Protocol
	// Quorum says that it is a controller listener, which must work before raft does.
	Quorum bool
	TLS    TLSConfig
	Names  MappingRules

	Mechanisms []Mechanism
	PlainUsers map[string]string
	Tokens     oauth.Rules // For OAUTHBEARER.
	// SessionLifetime is how long a login lasts, where that is limited.
	SessionLifetime map[Mechanism]time.Duration
	// Login is who this node is when it dials the listener on another.
	Login Login
}

// Authenticates reports whether every client of the listener must prove who it is.
func (c ListenerConfig) Authenticates() bool {
	return c.Protocol.HasSASL() || c.Protocol == SSL && c.TLS.ClientAuth == ClientAuthRequired
}

// Authenticates reports whether any listener that the node binds or dials asks clients who they are.
func (c Config) Authenticates() bool {
	for _, l := range c.Listeners {
		if l.Authenticates() || l.Protocol == SSL && l.TLS.ClientAuth == ClientAuthRequested {
			return true
		}
	}
	return false
}
