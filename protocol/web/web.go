// Package web serves a node's HTTP routes.
//
// Health, and the metrics that name no topic or group, are open to whoever reaches them. Every other route
// lies behind the refusal of cross-site requests and behind the gate, and asks the request's
// access.Caller what it may show.
package web

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"net/http/pprof"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/protocol/iceberg"
	"github.com/tarnlog/tarn/protocol/registry"
	"github.com/tarnlog/tarn/protocol/web/access"
	"github.com/tarnlog/tarn/protocol/web/console"
)

// Config is what the routes report on.
type Config struct {
	// Ready returns nil once the node is registered and caught up with raft, or else the reason.
	Ready func() error
	// Digest returns the raft index of the last record applied, and a hash of the state there.
	Digest func() (index uint64, sum []byte, err error)
	// Survey returns the cluster's id, and its indexes and ledger of objects.
	Survey  func() (clusterID string, survey *sequencer.Survey, err error)
	Metrics prometheus.Gatherer
	// TopicName returns the name of the topic with an id, or "" if there is none.
	TopicName func(id string) string

	Gate *access.Gate
	// API serves the rest of /api/, Catalog all under /iceberg/, and Registry all under /registry/.
	API, Catalog, Registry http.Handler
	Pprof                  bool
}

// open returns the routes that need no credentials.
func open(config Config) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if err := config.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	mux.Handle("GET /metrics", metricsRoute(config))
	return mux
}

// Handler returns all the routes.
func Handler(config Config) http.Handler {
	guarded := http.NewServeMux()
	console.Mount(guarded)
	guarded.Handle("GET /api/v1/state", access.OnlyWith(acl.Describe, inTurns(config.digest)))
	guarded.Handle("GET /api/v1/objects", access.OnlyWith(acl.Describe, inTurns(config.ledger)))
	guarded.Handle("GET /api/", config.API)
	guarded.Handle(iceberg.Root+"/", config.Catalog)
	if config.Pprof { // Without the command line, which may hold secrets.
		for name, route := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
			guarded.Handle("GET /debug/pprof/"+name, access.OnlyWith(acl.Alter, route))
		}
	}

	mux := open(config)
	mux.Handle("POST "+iceberg.TokenPath, sameSiteOnly(http.HandlerFunc(config.Gate.IssueToken)))
	schemas := registry.InOwnWords(sameSiteOnly(config.Gate.Guard(config.Registry)))
	mux.Handle(registry.Root, schemas)
	mux.Handle(registry.Root+"/", schemas)
	mux.Handle("/", sameSiteOnly(config.Gate.Guard(guarded)))
	return mux
}

// inTurns serves an answer that reads the whole state. Requests take turns, so however many there are
// they use one core.
func inTurns(answer func() (any, error)) http.HandlerFunc {
	var turn sync.Mutex
	return func(w http.ResponseWriter, r *http.Request) {
		turn.Lock()
		defer turn.Unlock()
		if r.Context().Err() != nil {
			return
		}
		found, err := answer()
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		access.Reply(w, http.StatusOK, found)
	}
}

// digest answers /api/v1/state.
func (c Config) digest() (any, error) {
	index, sum, err := c.Digest()
	return map[string]any{"index": index, "sha256": hex.EncodeToString(sum)}, err
}
