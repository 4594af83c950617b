package auth

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/tarnlog/tarn/storage/pause"
)

// On a controller listener with SASL, the dialler's first message names the mechanism, and each of
// its messages has an answer:
//
//	tag u8 | length u16 | bytes
const (
	tokenTag   = 'S'
	refusalTag = 'E' // The bytes say why, and the connection ends.
)

// DialLink connects to this listener on a controller, as this node.
func (l *Listener) DialLink(ctx context.Context, address string) (net.Conn, error) {
	return l.dial(ctx, address, func(conn net.Conn) error {
		ask := func(message []byte) ([]byte, error) {
			if err := writeToken(conn, tokenTag, message); err != nil {
				return nil, err
			}
			return readToken(conn)
		}
		if _, err := ask([]byte(l.Login.Mechanism)); err != nil {
			return err
		}
		return l.Login.converse(ctx, ask)
	})
}

// AcceptLink secures a connection to a controller listener, and returns who has dialled. The caller
// closes raw when ctx ends, and after an error.
func (l *Listener) AcceptLink(ctx context.Context, raw net.Conn) (conn net.Conn, principal string, err error) {
	conn = l.Wrap(raw)
	if principal, err = l.Handshake(ctx, conn); err != nil || !l.Protocol.HasSASL() {
		return conn, principal, err
	}
	var exchange Exchange
	for principal = ""; principal == ""; {
		message, err := readToken(conn)
		if err != nil {
			return nil, "", err
		}
		var reply []byte
		if exchange == nil {
			exchange, err = l.Begin(Mechanism(message))
		} else {
			reply, principal, err = exchange.Step(message)
		}
		if err != nil {
			l.DelayFailure(ctx)
			return nil, "", errors.Join(err, writeToken(conn, refusalTag, []byte(err.Error())))
		}
		if err := writeToken(conn, tokenTag, reply); err != nil {
			return nil, "", err
		}
	}
	return conn, principal, nil
}

// DelayFailure waits before a client hears that its login failed, which slows guessing down.
func (l *Listener) DelayFailure(ctx context.Context) { pause.For(ctx, l.guard.FailureDelay) }

func writeToken(w io.Writer, tag byte, token []byte) error {
	if len(token) > MaxTokenBytes {
		return tooLong(len(token))
	}
	_, err := w.Write(append(binary.BigEndian.AppendUint16([]byte{tag}, uint16(len(token))), token...))
	return err
}

func readToken(r io.Reader) ([]byte, error) {
	var head [3]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	tag, size := head[0], int(binary.BigEndian.Uint16(head[1:]))
	switch {
	case tag != tokenTag && tag != refusalTag:
		return nil, errors.New("the other end does not speak SASL: the nodes must agree on the controller listener's protocol")
	case size > MaxTokenBytes:
		return nil, tooLong(size)
	}
	token := make([]byte, size)
	if _, err := io.ReadFull(r, token); err != nil {
		return nil, err
	}
	if tag == refusalTag {
		return nil, fmt.Errorf("refused: %.200q", token)
	}
	return token, nil
}

func tooLong(size int) error {
	return fmt.Errorf("a SASL message of %d bytes is over the limit of %d", size, MaxTokenBytes)
}
