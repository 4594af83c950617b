package conn

import (
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/quota"
)

// Handler answers the requests of one connection.
type Handler interface {
	// FromBroker reports whether a request is one that brokers send each other. The reader asks.
	FromBroker(kmsg.Request) bool
	// Start sets a Produce request going, on the reader, and does not wait for its batches.
	Start(*Call) Pending
	// Handle answers any other request, on the writer. No other request is under way meanwhile.
	Handle(*Call) kmsg.Response
}

// Pending is a Produce request that has been started.
type Pending interface {
	// Ready reports whether Finish would return at once.
	Ready() bool
	// Finish waits for the reply, which is nil if the client wants none.
	Finish() kmsg.Response
}

// Call is one request on its way through a connection.
type Call struct {
	Conn     *Conn
	Client   acl.Client
	ClientID string
	Received time.Time
	Request  kmsg.Request
	Meter    *governor.Meter // Nil if no quota applies.

	// Unread is the refusal of a piece whose records were too large to read.
	Unread error
	// Faults counts the records of a Produce request that have been refused, in its earlier pieces too.
	Faults int

	route         *route
	correlationID int32
	frame         frame
	share         share
	produce       Pending // Set once a Produce request has been started.
	piece         *piece  // Set if the call is only a part of its request.
	bare          bool    // It is a SASL message that came without a Kafka header.
	throttled     bool
	held          time.Duration // By storage limits or a transaction's coordinator, if request time is limited.
}

func (c *Conn) newCall(key kmsg.Key, correlationID int32, f frame) *Call {
	return &Call{
		Conn: c, Client: acl.Client{Principal: c.Login.principal, Host: c.host}, Received: time.Now(),
		route: c.server.routes[key], correlationID: correlationID, frame: f,
	}
}

// parse decodes a frame. An error closes the connection, as there is no way to say what was wrong.
func (c *Conn) parse(f frame) (*Call, error) {
	r := kbin.Reader{Src: f.bytes}
	key, version := kmsg.Key(r.Int16()), r.Int16()
	in := c.newCall(key, r.Int32(), f)
	if version < in.route.Min || version > in.route.Max {
		if key != kmsg.ApiVersions {
			return nil, fmt.Errorf("%s version %d is not supported", key.Name(), version)
		}
		in.Request = &kmsg.ApiVersionsRequest{Version: math.MaxInt16}
		return in, nil
	}
	if length := r.Int16(); length > 0 {
		if id := r.Span(int(length)); string(id) != c.lastClientID {
			c.lastClientID = string(id)
		}
		in.ClientID = c.lastClientID
	}
	in.Request = key.Request()
	in.Request.SetVersion(version)
	if in.Request.IsFlexible() {
		kmsg.SkipTags(&r)
	}
	err := r.Complete()
	if err == nil {
		err = in.reserveElements(r.Src)
	}
	if err == nil {
		err = in.Request.ReadFrom(r.Src)
	}
	if err != nil {
		in.releaseShare()
		return nil, fmt.Errorf("malformed %s request, version %d: %w", key.Name(), version, err)
	}
	return in, nil
}

// start waits for a request's turn and holds it to its client's quotas. It then hands a Produce to the
// handler. Any other request is left to the writer, which calls handle.
func (c *Call) start() {
	c.chooseMeter()
	var decoding time.Duration
	if c.Meter.Limits(quota.RequestTime) {
		decoding = time.Since(c.Received)
	}
	c.Conn.awaitTurn()
	c.Conn.inFlight.Add(1)
	c.payToStart(decoding)
	if c.route.key != kmsg.Produce {
		c.Conn.exclusive.Add(1)
		return
	}
	began := c.BeginWork()
	c.produce = c.Conn.handler.Start(c)
	c.EndWork(began.Add(c.held), MaxOwnWork)
}

func (c *Call) isFetch() bool { return c.route.key == kmsg.Fetch || c.route.key == kmsg.ShareFetch }

// handle has the handler answer a request other than Produce.
func (c *Call) handle() kmsg.Response {
	if !c.isFetch() { // A fetch knows which of its time is work.
		defer c.EndWork(c.BeginWork(), maxHandlerWork)
	}
	return c.Conn.handler.Handle(c)
}
