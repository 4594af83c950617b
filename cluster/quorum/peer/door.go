package peer

import (
	"context"
	"errors"
	"io"
	"net"
	"time"
)

// recheckInterval is how long a link can outlive its dialler's permission.
const recheckInterval = time.Second

// Door guards a listener. The zero value lets everyone in.
type Door struct {
	// Authenticate comes before the hellos. It returns the connection to go on with, and who dialled.
	Authenticate func(ctx context.Context, conn net.Conn) (net.Conn, string, error)
	// Permit says why a principal may not act as a node, in words that the dialler is told.
	Permit func(principal string, from net.Addr) error
}

// enter returns the connection to go on with, and the check of its dialler's permission.
func (d Door) enter(ctx context.Context, raw net.Conn) (conn net.Conn, permitted func() error, err error) {
	if d.Authenticate == nil {
		return raw, func() error { return nil }, nil
	}
	conn, principal, err := d.Authenticate(ctx, raw)
	return conn, func() error { return d.Permit(principal, raw.RemoteAddr()) }, err
}

// closeOnceForbidden returns when the link has closed.
func (m *Mesh) closeOnceForbidden(l *link, permitted func() error) {
	for sleep(l.ctx, recheckInterval, nil) {
		if err := permitted(); err != nil {
			m.config.Log.Warn().Err(err).Int32("peer", int32(l.remote.Node)).Msg("Closing a link")
			l.close()
		}
	}
}

// complain logs a failed handshake, unless it only shows that the other end is away.
func (m *Mesh) complain(err error, address, message string) {
	failed, isNetwork := errors.AsType[*net.OpError](err)
	away := isNetwork && failed.Op != "remote error" // That one is a TLS alert.
	for _, cause := range []error{io.EOF, context.Canceled, context.DeadlineExceeded} {
		away = away || errors.Is(err, cause)
	}
	if !away {
		m.complaint.Warn().Err(err).Str("address", address).Msg(message)
	}
}
