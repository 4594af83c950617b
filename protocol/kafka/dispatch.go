package kafka

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors"
)

// api is a request that is served.
type api struct {
	versions
	rule   rule
	handle handler
}

// versions is the oldest and the newest version of a request that are served.
type versions struct{ min, max int16 }

type handler func(*call, kmsg.Request) kmsg.Response

// apis has the requests by their keys. Each request's file registers it as the program starts, and
// nothing changes afterwards. ApiVersions is computed from it.
var apis [kmsg.MaxKey + 1]*api

// register serves the request that a handler takes.
func register[Request kmsg.Request, Response kmsg.Response](
	handle func(*call, Request) Response, served versions, authorization rule,
) *api {
	var none Request
	key := none.Key()
	if authorization == nil || apis[key] != nil {
		panic(kmsg.NameForKey(key) + " must be registered once, with a rule")
	}
	untyped := func(c *call, request kmsg.Request) kmsg.Response { return handle(c, request.(Request)) }
	apis[key] = &api{versions: served, rule: authorization, handle: untyped}
	return apis[key]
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

func spreadChangesSince(c *call, before *actors.View) {
	if c.system.View().Image != before.Image {
		c.system.Spread(c.ctx)
	}
}
