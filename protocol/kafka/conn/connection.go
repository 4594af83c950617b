package conn

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/auth/acl"
)

const (
	maxPipelined    = 512
	readBufferBytes = 8 << 10
	// hangUpGrace is how long a request goes on after its client has stopped sending. Some clients
	// close their side and still read.
	hangUpGrace = time.Second
	// closeLinger is how long we discard what a client still sends. Closing with unread bytes resets
	// the connection, and the client could lose the last replies.
	closeLinger = 200 * time.Millisecond
)

// Conn is one client. Its reader takes requests in and starts the produces; its writer runs
// the other requests and sends every reply.
type Conn struct {
	Listener string
	Login    Login
	Origin   msg.Origin
	// Ctx ends soon after the client hangs up or the server begins to shut down.
	Ctx context.Context
	// Reading ends when no more requests will be taken.
	Reading context.Context

	server             *Server
	handler            Handler
	conn               net.Conn
	host               netip.Addr
	cancel, endReading context.CancelFunc

	// The reader's.
	reader       *bufio.Reader
	lastClientID string
	largestFrame int
	meter        *governor.Meter

	calls     chan *Call
	inFlight  atomic.Int32
	exclusive sync.WaitGroup // Counts the request, other than Produce, that is under way.
	waiting   chan struct{}  // Holds a value while a request waits for that one.

	mutedUntil atomic.Pointer[time.Time]
	pace       pace
	writing    sync.Mutex // Guards out.
	out        output
}

func newConnection(server *Server, listener string, conn net.Conn) *Conn {
	secured := server.System.Authorizer.Guard.Listener(listener)
	conn = secured.Wrap(conn)
	c := &Conn{
		Listener: listener, Login: Login{listener: secured, principal: auth.Anonymous},
		server: server, handler: server.newHandler(), conn: conn, reader: bufio.NewReaderSize(conn, readBufferBytes),
		calls: make(chan *Call, maxPipelined), waiting: make(chan struct{}, 1),
		out: output{conn: conn, encrypted: secured.Protocol.HasTLS()},
	}
	c.host = acl.ClientAt(auth.Anonymous, conn.RemoteAddr().String()).Host
	c.pace.hurry, c.out.hold, c.out.release = make(chan struct{}, 1), c.holdReply, c.releaseReply
	c.Ctx, c.cancel = context.WithCancel(context.Background())
	c.Reading, c.endReading = context.WithCancel(c.Ctx)
	return c
}

// RemoteAddr is the client's address.
func (c *Conn) RemoteAddr() net.Addr { return c.conn.RemoteAddr() }

// Waiting yields a value when a request waits for the one that is under way.
func (c *Conn) Waiting() <-chan struct{} { return c.waiting }

func (c *Conn) serve() {
	defer c.abort()
	var writer sync.WaitGroup
	writer.Go(c.write)
	err := c.read()
	c.endReading()
	close(c.calls)
	if bad, ok := errors.AsType[badRequest](err); ok && !errors.Is(bad.error, context.Canceled) {
		c.server.Complaint.Warn().Err(bad.error).Stringer("client", c.RemoteAddr()).Msg("closing a connection")
	}
	grace := time.AfterFunc(hangUpGrace, c.cancel)
	defer grace.Stop()
	writer.Wait()

	if half, ok := c.conn.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		_ = c.conn.SetReadDeadline(time.Now().Add(closeLinger))
		_, _ = io.Copy(io.Discard, c.reader)
	}
}

// StopReading closes the connection once the requests already taken have been answered.
func (c *Conn) StopReading() {
	if c.Reading.Err() == nil {
		c.endReading()
		_ = c.conn.SetReadDeadline(time.Unix(1, 0)) // Wakes the reader.
	}
}

func (c *Conn) abort() {
	c.cancel()
	c.conn.Close()
}

// badRequest is the reason for closing a connection whose client broke the protocol.
type badRequest struct{ error }

func badRequestf(format string, args ...any) error { return badRequest{fmt.Errorf(format, args...)} }

func (c *Conn) read() error {
	defer c.survivePanic()
	if err := c.shakeHands(); err != nil {
		return err
	}
	if !c.Login.authenticated() {
		c.Login.overdue = time.AfterFunc(loginTimeout, c.abort)
		defer c.Login.overdue.Stop()
	}
	for c.Reading.Err() == nil && !c.Origin.Broken() {
		key, err := c.takeRequest()
		if err != nil {
			return err
		}
		if err := c.followLogin(key); err != nil {
			return err
		}
	}
	return nil
}

// takeRequest reads the next request and sets it going.
func (c *Conn) takeRequest() (kmsg.Key, error) {
	f, err := c.readFrame()
	if err != nil {
		return 0, err
	}
	if f.unreadBytes > 0 {
		return kmsg.Produce, c.readPieces(f)
	}
	in, err := c.parse(f)
	if err != nil {
		f.release()
		return 0, badRequest{err}
	}
	key := in.route.key
	c.begin(in)
	return key, nil
}

// begin starts a call and sees to it that it is answered.
func (c *Conn) begin(in *Call) {
	in.start()
	if !c.answerAtOnce(in) {
		c.calls <- in
	}
}

func (c *Conn) awaitTurn() {
	c.waiting <- struct{}{}
	c.exclusive.Wait()
	select {
	case <-c.waiting:
	default:
	}
	c.sitOutPause() // This request may have been read before a fetch was charged.
}

// answerAtOnce has the reader answer a Produce that is done, if no request comes before or after it.
// A large reply is left to the writer, so that reading goes on while the client takes it.
func (c *Conn) answerAtOnce(in *Call) bool {
	small := in.produce != nil && in.share.elements == 0
	if !small || !in.produce.Ready() || c.inFlight.Load() > 1 || c.reader.Buffered() > 0 || !c.writing.TryLock() {
		return false
	}
	defer c.writing.Unlock()
	c.reply(in)
	return true
}

// write answers every call, even after the client has gone, because each holds resources.
func (c *Conn) write() {
	for in := range c.calls {
		c.writing.Lock()
		c.reply(in)
		c.writing.Unlock()
	}
}

// reply answers a call in its turn. Replies that are ready together share a system call.
func (c *Conn) reply(in *Call) {
	if in.produce == nil || !in.produce.Ready() {
		c.out.flush()
	}
	c.answer(in)
	c.inFlight.Add(-1)
	if len(c.calls) == 0 {
		c.out.flush()
	}
	if c.out.err != nil || c.Origin.Broken() {
		c.StopReading()
	}
}

func (c *Conn) answer(in *Call) {
	defer c.survivePanic()
	defer in.releaseShare()
	var response kmsg.Response
	if in.produce != nil {
		response = in.produce.Finish()
	} else {
		defer c.exclusive.Done()
		defer in.frame.release()
		response = in.handle()
	}
	if in.piece != nil {
		response = in.piece.collect(response)
		if !in.piece.last {
			return
		}
	}
	in.route.seconds().Observe(time.Since(in.Received).Seconds())
	if r, ok := response.(kmsg.SetThrottleResponse); ok && in.throttled {
		r.SetThrottle(in.throttleMillis())
	}
	if !in.isFetch() {
		defer in.EndWork(in.BeginWork(), MaxOwnWork)
	}
	if in.bare {
		c.out.writeBareToken(response.(*kmsg.SASLAuthenticateResponse))
		return
	}
	switch r := response.(type) {
	case nil: // acks=0
	case recordsReply:
		defer r.Carried().Release()
		in.LeaveBudget() // Records can take long to send.
		c.out.writeRecords(in.correlationID, r)
	case *kmsg.ApiVersionsResponse: // Sets its own version, and its header never has tags.
		c.out.writeResponse(in.correlationID, r, false)
	default:
		r.SetVersion(in.Request.GetVersion())
		c.out.writeResponse(in.correlationID, r, r.IsFlexible())
	}
}

// survivePanic confines a bug in a handler to the connection that met it.
func (c *Conn) survivePanic() {
	if cause := recover(); cause != nil {
		c.server.Log.Error().Str("stack", string(debug.Stack())).Msgf("request handler panicked: %v", cause)
		c.abort()
	}
}
