package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/protocol/kafka/fetch"
)

// api is a request that is served.
type api struct {
	versions
	rule   rule
	handle handler
	// fromBroker, if set, reports whether a request is one that brokers send each other.
	fromBroker func(*peer, kmsg.Request) bool
}

// versions is the oldest and the newest version of a request that are served.
type versions struct{ min, max int16 }

type handler func(*call, kmsg.Request) kmsg.Response

// apis has the requests by their keys. Each request's file registers it as the program starts, and
// nothing changes afterwards. ApiVersions is computed from it.
var apis [kmsg.MaxKey + 1]*api

// register serves the request that a handler takes.
func register[Request kmsg.Request, Response kmsg.Response](
	handle func(*call, Request) Response, offered versions, authorization rule,
) *api {
	var none Request
	key := none.Key()
	if authorization == nil || apis[key] != nil {
		panic(kmsg.NameForKey(key) + " must be registered once, with a rule")
	}
	untyped := func(c *call, request kmsg.Request) kmsg.Response { return handle(c, request.(Request)) }
	apis[key] = &api{versions: offered, rule: authorization, handle: untyped}
	return apis[key]
}

func served() map[kmsg.Key]conn.Versions {
	all := map[kmsg.Key]conn.Versions{}
	for key, a := range apis {
		if a != nil {
			all[kmsg.Key(key)] = conn.Versions{Min: a.min, Max: a.max}
		}
	}
	return all
}

// peer is the conn.Handler of one connection, and what its requests remember of each other.
type peer struct {
	server *Server
	window peerWindow

	// The reader's.
	writer       *governor.Writer
	lastDiskless disklessWrite
	follower     bool // The last fetch was a follower's.

	// The writer's. Requests other than Produce come one at a time, so they reuse one call.
	current call
	fetched fetch.Progress
}

func (s *peer) FromBroker(request kmsg.Request) bool {
	a := apis[request.Key()]
	return a.fromBroker != nil && a.fromBroker(s, request)
}

func (s *peer) Start(wire *conn.Call) conn.Pending { return startProduce(s, wire) }

func (s *peer) Handle(wire *conn.Call) kmsg.Response {
	s.current = newCall(s, wire)
	defer func() { s.current.wire = nil }() // Or an idle connection would keep its last request.
	return dispatch(&s.current, wire.Request)
}

// dispatch passes a request through its rule to its handler.
func dispatch(c *call, request kmsg.Request) kmsg.Response {
	a := apis[request.Key()]
	return a.rule(c, request, a.handle)
}

// changing wraps the handler of a request that changes the metadata. Its answer waits until the other
// brokers have the change too, since the client may ask any of them next.
func changing[Request, Response any](handle func(*call, Request) Response) func(*call, Request) Response {
	return func(c *call, request Request) Response {
		before := c.system.View()
		response := handle(c, request)
		spreadChangesSince(c, before)
		return response
	}
}

func spreadChangesSince(c *call, before *supervisor.View) {
	if c.system.View().Image != before.Image {
		c.system.Spread(c.ctx)
	}
}
