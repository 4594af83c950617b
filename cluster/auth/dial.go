package auth

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	bearer "github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tarnlog/tarn/cluster/auth/oauth"
	"github.com/tarnlog/tarn/cluster/client"
)

// Login is what a client logs in with.
type Login struct {
	Mechanism      Mechanism
	User, Password string
	Tokens         *oauth.Source // For OAUTHBEARER, which has no user or password.
}

// name returns who logs in. With tokens, that is "" until one has been obtained.
func (l Login) name() string {
	if l.Tokens != nil {
		return l.Tokens.User()
	}
	return l.User
}

// Client returns the client's side of the mechanism.
func (l Login) Client() sasl.Mechanism {
	switch l.Mechanism {
	case OAuthBearer:
		return bearer.Oauth(func(ctx context.Context) (bearer.Auth, error) {
			token, err := l.Tokens.Token(ctx)
			return bearer.Auth{Token: token}, err
		})
	case ScramSHA256:
		return scram.Auth{User: l.User, Pass: l.Password}.AsSha256Mechanism()
	case ScramSHA512:
		return scram.Auth{User: l.User, Pass: l.Password}.AsSha512Mechanism()
	}
	return plain.Auth{User: l.User, Pass: l.Password}.AsMechanism()
}

// converse runs the client's side of an exchange. ask sends a message and returns the answer.
func (l Login) converse(ctx context.Context, ask func([]byte) ([]byte, error)) error {
	session, message, err := l.Client().Authenticate(ctx, "")
	for done := false; err == nil && !done; {
		if message, err = ask(message); err == nil {
			done, message, err = session.Challenge(message)
		}
	}
	return err
}

// LogIn authenticates a new connection to a Kafka listener. It returns how long the session lasts,
// or 0 if it does not end. The caller bounds the wait.
func (l Login) LogIn(ctx context.Context, conn io.ReadWriter) (lifetime time.Duration, err error) {
	reply, err := client.Exchange(conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: string(l.Mechanism)}, MaxTokenBytes)
	if err != nil {
		return 0, err
	}
	if offer := reply.(*kmsg.SASLHandshakeResponse); offer.ErrorCode != 0 {
		return 0, fmt.Errorf("the listener takes the SASL mechanisms %v: %w", offer.SupportedMechanisms, kerr.ErrorForCode(offer.ErrorCode))
	}
	err = l.converse(ctx, func(message []byte) ([]byte, error) {
		reply, err := client.Exchange(conn, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}, MaxTokenBytes)
		if err != nil {
			return nil, err
		}
		answer := reply.(*kmsg.SASLAuthenticateResponse)
		lifetime = time.Duration(answer.SessionLifetimeMillis) * time.Millisecond
		return answer.SASLAuthBytes, kerr.ErrorForCode(answer.ErrorCode)
	})
	return lifetime, err
}

// DialBroker connects to this listener on another broker, as this node.
func (l *Listener) DialBroker(ctx context.Context, address string) (net.Conn, error) {
	began, lifetime := time.Now(), time.Duration(0)
	conn, err := l.dial(ctx, address, func(conn net.Conn) (err error) {
		lifetime, err = l.Login.LogIn(ctx, conn)
		return err
	})
	if err == nil && lifetime > 0 {
		conn = client.Expiring{Conn: conn, Due: began.Add(lifetime / 4 * 3)}
	}
	return conn, err
}

func (l *Listener) dial(ctx context.Context, address string, logIn func(net.Conn) error) (conn net.Conn, err error) {
	conn, err = l.guard.Dial(ctx, "tcp", address)
	if err == nil && l.certificates != nil {
		conn, err = l.certificates.encrypt(ctx, conn, address)
	}
	if err != nil || !l.Protocol.HasSASL() {
		return conn, err
	}
	disarm := context.AfterFunc(ctx, func() { conn.Close() })
	if err = logIn(conn); !disarm() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("log in at %s as %s by %s: %w", address, l.Login.name(), l.Login.Mechanism, err)
	}
	return conn, nil
}
