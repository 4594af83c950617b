package auth

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Login is what a client logs in with.
type Login struct {
	Mechanism      Mechanism
	User, Password string
}

// Client returns the client's side of the mechanism.
func (l Login) Client() sasl.Mechanism {
	switch l.Mechanism {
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
	var offer kmsg.SASLHandshakeResponse
	if err := roundTrip(conn, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: string(l.Mechanism)}, &offer); err != nil {
		return 0, err
	}
	if offer.ErrorCode != 0 {
		return 0, fmt.Errorf("the listener takes the SASL mechanisms %v: %w", offer.SupportedMechanisms, kerr.ErrorForCode(offer.ErrorCode))
	}
	err = l.converse(ctx, func(message []byte) ([]byte, error) {
		var answer kmsg.SASLAuthenticateResponse
		if err := roundTrip(conn, &kmsg.SASLAuthenticateRequest{Version: 1, SASLAuthBytes: message}, &answer); err != nil {
			return nil, err
		}
		lifetime = time.Duration(answer.SessionLifetimeMillis) * time.Millisecond
		return answer.SASLAuthBytes, kerr.ErrorForCode(answer.ErrorCode)
	})
	return lifetime, err
}

// roundTrip is for versions that are not flexible. It reads no byte beyond the reply.
func roundTrip(conn io.ReadWriter, request kmsg.Request, response kmsg.Response) error {
	if _, err := conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("tarn-broker")).AppendRequest(nil, request, 0)); err != nil {
		return err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	if size < 4 || size > MaxTokenBytes {
		return fmt.Errorf("the reply claims %d bytes", size)
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(conn, frame); err != nil {
		return err
	}
	response.SetVersion(request.GetVersion())
	return response.ReadFrom(frame[4:])
}

// DialBroker connects to this listener on another broker, as this node.
func (l *Listener) DialBroker(ctx context.Context, address string) (net.Conn, error) {
	began, lifetime := time.Now(), time.Duration(0)
	conn, err := l.dial(ctx, address, func(conn net.Conn) (err error) {
		lifetime, err = l.Login.LogIn(ctx, conn)
		return err
	})
	if err == nil && lifetime > 0 {
		conn = expiring{conn, began.Add(lifetime / 4 * 3)}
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
		return nil, fmt.Errorf("log in at %s as %s by %s: %w", address, l.Login.User, l.Login.Mechanism, err)
	}
	return conn, nil
}

// expiring is a connection whose login does not last.
type expiring struct {
	net.Conn
	due time.Time
}

// Stale reports whether the login of a connection from DialBroker is about to end. The caller should
// then dial again before its next request.
func Stale(conn net.Conn) bool {
	e, ok := conn.(expiring)
	return ok && time.Now().After(e.due)
}
