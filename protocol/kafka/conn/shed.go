package conn

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A client that stalls harms nobody until memory is short. Then it has stallPatience, and loses its
// connection, so that what it holds goes to those that wait.
const (
	stallPatience = time.Second
	shedInterval  = 250 * time.Millisecond
	// briskBytesPerSecond is the rate at which a client that holds a share must take its replies.
	briskBytesPerSecond = 1 << 20
)

// origin carries a reading of the monotonic clock.
var origin = time.Now()

// instant returns a time as a number that fits an atomic, and is never 0. Unlike Unix nanoseconds it stays
// right when the wall clock is set, which would close sound connections or spare stalled ones.
func instant(t time.Time) int64 { return origin.UnixNano() + int64(t.Sub(origin)) }

// pace is how a client keeps up. Times are instants, and 0 while we do not wait for it.
type pace struct {
	// sentUpTo is the time that the bytes of a half-read frame with a share of a budget have paid for,
	// at slowestBytesPerSecond.
	sentUpTo atomic.Int64
	shares   atomic.Int32  // Counts the unanswered calls that hold part of a budget.
	hurry    chan struct{} // Tells a parked fetch that holds some to answer now.
	shed     atomic.Bool
}

// received credits bytes of a frame. A burst earns nothing for later.
func (p *pace) received(bytes int) {
	if upTo := p.sentUpTo.Load(); upTo != 0 {
		p.sentUpTo.Store(min(upTo+int64(bytes)*int64(time.Second/slowestBytesPerSecond), instant(time.Now())))
	}
}

// shortage counts the requests that wait for a budget.
type shortage struct {
	mu      sync.Mutex
	waiters int
	timer   *time.Timer // Nil unless it is set.
}

// beginWaiting makes the server look for stalled clients until the wait is done.
func (s *Server) beginWaiting() (done func()) {
	short := &s.shortage
	short.mu.Lock()
	defer short.mu.Unlock()
	short.waiters++
	if short.timer == nil {
		short.timer = time.AfterFunc(shedInterval, s.relieveShortage)
	}
	return func() {
		short.mu.Lock()
		defer short.mu.Unlock()
		short.waiters--
	}
}

func (s *Server) relieveShortage() {
	short := &s.shortage
	short.mu.Lock()
	if short.waiters == 0 {
		short.timer = nil
		short.mu.Unlock()
		return
	}
	short.timer.Reset(shedInterval)
	short.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	late := instant(time.Now().Add(-stallPatience))
	for c := range s.connections {
		sent, due := c.pace.sentUpTo.Load(), c.out.due.Load()
		switch {
		case sent != 0 && sent < late:
			s.shed(c, "stalled_request", "it has stalled in the middle of a request while others wait for memory")
		case c.pace.shares.Load() == 0:
		case due != 0 && due < late:
			s.shed(c, "unread_replies", "it does not read its replies while others wait for memory")
		default:
			select {
			case c.pace.hurry <- struct{}{}:
			default:
			}
		}
	}
}

// unreadReplies is the memory of the large replies that are being written.
type unreadReplies struct {
	limit int64
	bytes atomic.Int64
}

// holdReply counts a reply that is about to be written. If that makes too many, it closes the
// connections that have been writing theirs for longest.
func (c *Conn) holdReply(bytes int) {
	s := c.server
	counted := min(int64(bytes), s.unread.limit/4) // One huge reply must not put out all the others.
	c.out.heldSince.Store(instant(time.Now()))
	c.out.held.Add(counted)
	if s.unread.bytes.Add(counted) <= s.unread.limit {
		return
	}
	type holder struct {
		*Conn
		since int64
	}
	var holders []holder
	s.mu.Lock()
	defer s.mu.Unlock()
	for other := range s.connections {
		if other != c && other.out.held.Load() > 0 {
			holders = append(holders, holder{other, other.out.heldSince.Load()})
		}
	}
	slices.SortFunc(holders, func(a, b holder) int { return cmp.Compare(a.since, b.since) })
	for _, h := range holders {
		allowed := s.unread.limit
		if instant(time.Now().Add(-shedInterval)) < h.since { // It may be reading as fast as it can.
			allowed *= 2
		}
		if s.unread.bytes.Load() <= allowed {
			return
		}
		h.releaseReply()
		s.shed(h.Conn, "unread_replies", "its replies are unread, and all such take more than tarn.unread.replies.bytes")
	}
}

func (c *Conn) releaseReply() {
	if c.out.held.Load() > 0 {
		c.server.unread.bytes.Add(-c.out.held.Swap(0))
	}
}

// shed closes a connection because of a limit.
func (s *Server) shed(c *Conn, reason, cause string) {
	if c.pace.shed.Swap(true) {
		return
	}
	s.Stats.shed.WithLabelValues(reason).Inc()
	s.Complaint.Warn().Stringer("client", c.RemoteAddr()).Msg("closing a connection: " + cause)
	go c.abort() // Closing can wait for the client, under TLS.
}
