package conn

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/oauth"
	"github.com/tarnlog/tarn/storage/refusal"
)

const (
	tlsHandshakeTimeout = 10 * time.Second
	// loginTimeout is how long a connection may stay without having logged in.
	loginTimeout = 30 * time.Second
	// maxLoginFrameBytes bounds the requests of a client that has not logged in.
	maxLoginFrameBytes = auth.MaxTokenBytes + 4<<10
)

// Login is how far a connection has got with SASL. It is the reader's, which lends it to the handlers
// of the SASL requests and reads nothing until they are done.
type Login struct {
	principal string // Who the client has proved to be. Quotas read it afresh for each request.
	listener  *auth.Listener
	mechanism auth.Mechanism
	exchange  auth.Exchange // Set from a handshake until its exchange ends.
	bare      bool          // The handshake was of version 0, so the exchange has no Kafka headers.
	done      bool
	overdue   *time.Timer // Cuts the connection, unless the first login stops it.
	expires   time.Time   // Zero if it never does.
	failure   error       // Ends the connection.
}

// authenticated reports whether the client has proved who it is, or need not. Only the reader may ask.
func (l *Login) authenticated() bool { return l.done || !l.listener.Protocol.HasSASL() }

// Mechanisms returns those that the listener offers.
func (l *Login) Mechanisms() []auth.Mechanism { return l.listener.Mechanisms }

// Begin begins a login, or on a connection that has one, its renewal (KIP-368).
func (l *Login) Begin(mechanism auth.Mechanism, bare bool) error {
	switch {
	case !l.listener.Protocol.HasSASL() || l.done && bare:
		return kerr.IllegalSaslState
	case l.exchange != nil:
		l.failure = errors.New("a second SASL handshake came before the first exchange ended")
		return kerr.IllegalSaslState
	case l.done && mechanism != l.mechanism:
		l.failure = fmt.Errorf("a login by %s must be renewed by the same mechanism", l.mechanism)
		return kerr.UnsupportedSaslMechanism
	}
	l.mechanism, l.bare = mechanism, bare
	l.exchange, l.failure = l.listener.Begin(mechanism)
	if l.failure != nil {
		return kerr.UnsupportedSaslMechanism
	}
	return nil
}

// Step answers one message of the exchange. With the last comes the login's lifetime, if it has one.
func (l *Login) Step(ctx context.Context, message []byte) (reply []byte, lifetime time.Duration, err error) {
	if l.exchange == nil {
		err = refusal.New(kerr.IllegalSaslState, "no SASL handshake came first")
		if !l.authenticated() {
			l.failure = err
		}
		return nil, 0, err
	}
	reply, lifetime, l.failure = l.step(message)
	if errors.Is(l.failure, oauth.ErrUnavailable) { // Clients give up after a failed authentication, but retry after this.
		return nil, 0, refusal.New(kerr.NetworkException, "%v", l.failure)
	}
	if l.failure != nil {
		l.listener.DelayFailure(ctx)
		return nil, 0, refusal.New(kerr.SaslAuthenticationFailed, "Authentication failed: %v", l.failure)
	}
	return reply, lifetime, nil
}

func (l *Login) step(message []byte) ([]byte, time.Duration, error) {
	if len(message) > auth.MaxTokenBytes {
		return nil, 0, fmt.Errorf("a SASL message may have up to %d bytes", auth.MaxTokenBytes)
	}
	reply, principal, err := l.exchange.Step(message)
	switch {
	case err != nil || principal == "":
		return reply, 0, err
	case !l.done: // Whatever is under way after the first login may read the principal.
		l.principal = principal
		l.overdue.Stop()
	case principal != l.principal:
		return nil, 0, fmt.Errorf("the login of %s cannot be renewed as another user", l.principal)
	}
	lifetime := l.lifetime()
	l.exchange, l.bare, l.done = nil, false, true
	if lifetime > 0 {
		l.expires = time.Now().Add(lifetime)
	}
	return reply, lifetime, nil
}

// lifetime returns how long the login that has just succeeded lasts, or 0 for ever. It never outlasts a token.
func (l *Login) lifetime() time.Duration {
	limit := max(l.listener.SessionLifetime[l.mechanism], 0)
	until, expires := auth.ExpiryOf(l.exchange)
	if !expires {
		return limit
	}
	left := max(time.Until(until), time.Millisecond)
	if limit == 0 {
		return left
	}
	return min(limit, left)
}

// shakeHands completes TLS, where the listener has it.
func (c *Conn) shakeHands() error {
	if !c.Login.listener.Protocol.HasTLS() {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.Reading, tlsHandshakeTimeout)
	defer cancel()
	principal, err := c.Login.listener.Handshake(ctx, c.conn)
	switch {
	case err == nil:
		c.Login.principal = principal
		return nil
	case errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || c.Reading.Err() != nil: // As a probe of the port does.
		return err
	}
	c.server.Stats.failedLogins.WithLabelValues(c.Listener).Inc()
	return badRequest{err}
}

func isSASL(key kmsg.Key) bool { return key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate }

// admits decides, before a request is read, whether the client may send it now.
func (c *Conn) admits(key kmsg.Key, size int) error {
	switch l := &c.Login; {
	case size > maxLoginFrameBytes && (isSASL(key) || !c.Login.authenticated()):
		return badRequestf("a %s request claims %d bytes, and the limit until a login is %d", key.Name(), size, maxLoginFrameBytes)
	case isSASL(key):
	case l.exchange != nil:
		return badRequestf("a %s request came in the middle of a SASL exchange", key.Name())
	case !c.Login.authenticated() && key != kmsg.ApiVersions:
		return badRequestf("a %s request came before a login, and listener %s is %s", key.Name(), c.Listener, l.listener.Protocol)
	case !l.expires.IsZero() && time.Now().After(l.expires):
		return badRequestf("the login of %s is older than connections.max.reauth.ms, or its token has expired", c.Login.principal)
	}
	return nil
}

// followLogin comes after a call has been queued. If that is a step of a login, it waits for the
// outcome, and carries on an exchange that has no headers.
func (c *Conn) followLogin(key kmsg.Key) error {
	if !isSASL(key) {
		return nil
	}
	c.exclusive.Wait()
	for c.Login.failure == nil && c.Login.bare {
		message, err := c.readBareToken()
		if err != nil {
			return err
		}
		in := c.newCall(kmsg.SASLAuthenticate, 0, frame{})
		in.Request, in.bare = &kmsg.SASLAuthenticateRequest{SASLAuthBytes: message}, true
		c.begin(in)
		c.exclusive.Wait()
	}
	if c.Login.failure != nil {
		c.server.Stats.failedLogins.WithLabelValues(c.Listener).Inc()
		return badRequestf("a login failed: %w", c.Login.failure)
	}
	return nil
}

func (c *Conn) readBareToken() ([]byte, error) {
	var head [4]byte
	if err := c.fill(head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:])
	if size > auth.MaxTokenBytes {
		return nil, badRequestf("a SASL message claims %d bytes, and the limit is %d", size, auth.MaxTokenBytes)
	}
	message := make([]byte, size)
	return message, c.fill(message)
}

// writeBareToken answers in an exchange that has no headers. There a failure is told by closing.
func (o *output) writeBareToken(token *kmsg.SASLAuthenticateResponse) {
	if token.ErrorCode == 0 {
		o.pending = append(binary.BigEndian.AppendUint32(o.pending, uint32(len(token.SASLAuthBytes))), token.SASLAuthBytes...)
	}
}
