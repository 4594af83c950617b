package client

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	connectionsPerLane = 32
	maxIdle            = time.Minute
	maxReplyBytes      = 16 << 20
)

// Courier carries a broker's own requests to other brokers. It is safe for concurrent use.
//
// A broker answers a connection's requests one at a time, and some of these wait for others. So each
// request has a connection to itself, and each kind of request its own bounded pool of them.
type Courier struct {
	// Dial opens a connection and logs in. It must be set before the first request.
	Dial func(ctx context.Context, address string) (net.Conn, error)

	mu     sync.Mutex
	lanes  map[route]*lane
	closed bool
}

type route struct {
	address string
	key     int16
}

type lane struct {
	turns chan struct{}
	idle  []idleConn // The last used comes last.
}

type idleConn struct {
	net.Conn
	since time.Time
}

// Ask sends a request, whose version must be set, and returns the reply. After an error
// it may have been carried out. Give ctx a deadline.
func (c *Courier) Ask(ctx context.Context, address string, request kmsg.Request) (kmsg.Response, error) {
	l := c.lane(route{address, request.Key()})
	select {
	case l.turns <- struct{}{}:
		defer func() { <-l.turns }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	conn := c.take(l)
	for ; Stale(conn); conn = c.take(l) {
		conn.Close()
	}
	if conn == nil {
		var err error
		if conn, err = c.Dial(ctx, address); err != nil {
			return nil, err
		}
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	response, err := Exchange(conn, request, maxReplyBytes)
	c.putBack(l, conn, stop() && err == nil)
	if err != nil {
		return nil, fmt.Errorf("send %s to %s: %w", kmsg.NameForKey(request.Key()), address, err)
	}
	return response, nil
}

func (c *Courier) lane(to route) *lane {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lanes == nil {
		c.lanes = map[route]*lane{}
	}
	if c.lanes[to] == nil {
		c.lanes[to] = &lane{turns: make(chan struct{}, connectionsPerLane)}
	}
	return c.lanes[to]
}

// take returns an idle connection, or nil. It closes those that the other end may soon.
func (c *Courier) take(l *lane) net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	for ; len(l.idle) > 0 && time.Since(l.idle[0].since) > maxIdle; l.idle = l.idle[1:] {
		l.idle[0].Close()
	}
	if len(l.idle) == 0 {
		return nil
	}
	last := l.idle[len(l.idle)-1]
	l.idle = l.idle[:len(l.idle)-1]
	return last.Conn
}

// putBack keeps a connection that is sound. If it is not, the lane's others have most likely gone too.
func (c *Courier) putBack(l *lane, conn net.Conn, sound bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l.idle = append(l.idle, idleConn{conn, time.Now()})
	if !sound || c.closed {
		l.closeIdle()
	}
}

func (l *lane) closeIdle() {
	for _, conn := range l.idle {
		conn.Close()
	}
	l.idle = nil
}

// Close closes the idle connections, and each of the others when its request ends.
func (c *Courier) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for _, l := range c.lanes {
		l.closeIdle()
	}
}
