package peer

import (
	"net"
	"sync/atomic"
	"time"
)

// heardConn notes when bytes last arrived on a connection.
type heardConn struct {
	net.Conn
	opened time.Time
	heard  atomic.Int64 // Nanoseconds after opened.
}

func (c *heardConn) Read(into []byte) (int, error) {
	count, err := c.Conn.Read(into)
	if count > 0 {
		c.heard.Store(int64(time.Since(c.opened)))
	}
	return count, err
}

func (c *heardConn) silence() time.Duration {
	return time.Since(c.opened) - time.Duration(c.heard.Load())
}

// keepAlive pings the other end whenever it has gone quiet, and closes the link if it does not answer. So a
// link in use has no pings, and an idle one has only the dialler's. If bytes are lost in just one direction,
// the end that hears nothing closes the link.
func (l *link) keepAlive(conn *heardConn) {
	patience := pingInterval
	if !l.dialled {
		patience += pingInterval / 4
	}
	for sleep(l.ctx, patience-conn.silence(), l.session.CloseChan()) && !l.session.IsClosed() {
		if conn.silence() < patience {
			continue
		}
		if _, err := l.session.Ping(); err != nil {
			l.session.Close()
		}
	}
}
