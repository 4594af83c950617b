// Package api serves the read-only JSON under /api/v1/, which the console draws.
//
// A broker answers for the whole cluster: from its own copy of the metadata, and by asking the other
// brokers in its own name. So each route filters what it has learned by the caller's ACLs. The JSON
// is a public interface, which docs/reference/http.md describes.
package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/decode/schemas"
	"github.com/tarnlog/tarn/protocol/web/access"
)

const (
	concurrentRequests = 16
	// askTimeout is how long an answer waits for a broker, or the quorum, before it does without.
	askTimeout = 3 * time.Second
	// readTimeout is how long it waits for records, which may come from the object store.
	readTimeout = 15 * time.Second
)

var (
	errNotFound   = errors.New("not found")
	errBadRequest = errors.New("bad request")
	errNoBrokers  = errors.New("no broker is live")
)

// Config is what the routes report on.
type Config struct {
	// System returns the node's actors, or why it does not serve.
	System func() (*actors.System, error)
	// Ask sends a request, whose version is set, to a broker. It is nil on a node that is no broker.
	Ask func(ctx context.Context, broker metadata.NodeID, request kmsg.Request) (kmsg.Response, error)
	// Registry has the schemas that records name.
	Registry *schemas.Registry
}

type server struct {
	Config
	turns  chan struct{}
	stocks shared[*stock]
	groups shared[measured]
}

// call is one request.
type call struct {
	*http.Request
	server *server
	caller access.Caller
	system *actors.System
	view   *supervisor.View
}

// Handler returns the routes.
func Handler(config Config) http.Handler {
	s, mux := &server{Config: config, turns: make(chan struct{}, concurrentRequests)}, http.NewServeMux()
	for path, handle := range map[string]func(call) (any, error){
		"cluster":                call.cluster,
		"topics":                 call.topics,
		"topics/{topic}":         call.topic,
		"topics/{topic}/records": call.records,
		"groups":                 call.groups,
		"volumes":                call.volumes,
		"tables":                 call.tables,
		"mirrors":                call.mirrors,
	} {
		mux.Handle("GET /api/v1/"+path, s.serve(handle))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		access.Refuse(w, http.StatusNotFound, errors.New("the API has no such route"))
	})
	return mux
}

func (s *server) serve(handle func(call) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch answer, err := s.answer(r, handle); {
		case err == nil:
			access.Reply(w, http.StatusOK, answer)
		case errors.Is(err, access.ErrDenied):
			access.Refuse(w, http.StatusForbidden, err)
		case errors.Is(err, errNotFound):
			access.Refuse(w, http.StatusNotFound, err)
		case errors.Is(err, errBadRequest):
			access.Refuse(w, http.StatusBadRequest, err)
		default:
			access.Refuse(w, http.StatusServiceUnavailable, err)
		}
	}
}

func (s *server) answer(r *http.Request, handle func(call) (any, error)) (any, error) {
	if s.Ask == nil {
		return nil, fmt.Errorf("%w: this node is not a broker, and only brokers serve the console and its API", errNotFound)
	}
	system, err := s.System()
	if err != nil {
		return nil, err
	}
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-r.Context().Done():
		return nil, r.Context().Err()
	}
	return handle(call{Request: r, server: s, caller: access.CallerOf(r), system: system, view: system.View()})
}

func (c call) maySee(topic string) bool { return c.caller.OnTopic(acl.Describe, topic) == nil }

// namedTopic returns the topic in the path. Whether it exists is told only to those who may use it.
func (c call) namedTopic(operation acl.Operation) (*supervisor.Topic, error) {
	name := c.PathValue("topic")
	if err := c.caller.OnTopic(operation, name); err != nil {
		return nil, err
	}
	if topic := c.view.TopicByName(name); topic != nil {
		return topic, nil
	}
	return nil, fmt.Errorf("%w: there is no topic %.300q", errNotFound, name)
}

// ids returns a list that is never null in JSON.
func ids(nodes metadata.NodeSet) []metadata.NodeID { return append([]metadata.NodeID{}, nodes...) }
