// Package registry serves the built-in schema registry in Confluent's Schema Registry API.
//
// A handler decodes, authorizes, asks the registrar and encodes. rights.go has what each needs under ACLs.
package registry

import (
	"context"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/actors/registrar"
	"github.com/tarnlog/tarn/cluster/registrystate"
	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/protocol/web/access"
)

// Root is the path that clients are given.
const Root = "/registry"

const (
	// maxBodyBytes leaves room for the escapes in a schema of the largest size.
	maxBodyBytes = 4 * registry.MaxSchemaBytes
	// Requests with a body and those without take turns separately, so that consumers can fetch schemas while
	// registrations wait for the quorum or the bucket.
	concurrentReads, concurrentWrites = 64, 16
	requestTimeout                    = 20 * time.Second
)

// Config is what the routes serve.
type Config struct {
	// Registrar returns the node's registrar, or why it has none to offer now.
	Registrar func() (*registrar.Registrar, error)
	Metrics   *Metrics // Nil counts nothing.
}

// routes lists the endpoints, with the names under which they are counted.
var routes = []struct {
	pattern, operation string
	handle             func(call) (any, error)
}{
	{"GET /{$}", "read", func(call) (any, error) { return struct{}{}, nil }},
	{"GET /contexts", "read", func(call) (any, error) { return []string{"."}, nil }},
	{"GET /schemas/types", "read", func(call) (any, error) { return []string{"AVRO", "JSON", "PROTOBUF"}, nil }},
	{"GET /schemas", "read", listSchemas},
	{"GET /schemas/ids/{id}", "read", getSchema},
	{"GET /schemas/ids/{id}/schema", "read", getSchemaText},
	{"GET /schemas/ids/{id}/subjects", "read", listSubjectsOfSchema},
	{"GET /schemas/ids/{id}/versions", "read", listVersionsOfSchema},
	{"GET /schemas/guids/{guid}", "read", getSchema},
	{"GET /schemas/guids/{guid}/ids", "read", listIDsOfGUID},

	{"GET /subjects", "read", listSubjects},
	{"POST /subjects/{subject}", "lookup", lookUpVersion},
	{"DELETE /subjects/{subject}", "delete", deleteSubject},
	{"GET /subjects/{subject}/metadata", "read", getVersionByMetadata},
	{"GET /subjects/{subject}/versions", "read", listVersions},
	{"POST /subjects/{subject}/versions", "register", registerVersion},
	{"GET /subjects/{subject}/versions/{version}", "read", getVersion},
	{"DELETE /subjects/{subject}/versions/{version}", "delete", deleteVersion},
	{"GET /subjects/{subject}/versions/{version}/schema", "read", getVersionText},
	{"GET /subjects/{subject}/versions/{version}/referencedby", "read", listReferrers},
	{"POST /compatibility/subjects/{subject}/versions", "check", checkCompatibility},
	{"POST /compatibility/subjects/{subject}/versions/{version}", "check", checkCompatibility},

	{"GET /config", "read", getConfig},
	{"PUT /config", "configure", setConfig},
	{"DELETE /config", "configure", deleteConfig},
	{"GET /config/{subject}", "read", getConfig},
	{"PUT /config/{subject}", "configure", setConfig},
	{"DELETE /config/{subject}", "configure", deleteConfig},
	{"POST /schemas/reserved", "configure", reserveIDs},
	{"GET /mode", "read", getMode},
	{"PUT /mode", "configure", setMode},
	{"DELETE /mode", "configure", deleteMode},
	{"GET /mode/{subject}", "read", getMode},
	{"PUT /mode/{subject}", "configure", setMode},
	{"DELETE /mode/{subject}", "configure", deleteMode},
}

// Handler returns the routes under Root.
func Handler(config Config) http.Handler {
	mux := http.NewServeMux()
	reads, writes := semaphore.NewWeighted(concurrentReads), semaphore.NewWeighted(concurrentWrites)
	for _, route := range routes {
		method, path, _ := strings.Cut(route.pattern, " ")
		turns := writes
		if method == http.MethodGet {
			turns = reads
		}
		handler := config.serve(route.operation, turns, route.handle)
		// Confluent's registry takes each path with a closing slash too.
		path = Root + strings.TrimSuffix(path, "/{$}")
		mux.Handle(method+" "+path, handler)
		mux.Handle(method+" "+path+"/{$}", handler)
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		fail(w, registry.Refuse(http.StatusNotFound, "the registry has no such route"))
	})
	return mux
}

func (config Config) serve(operation string, turns *semaphore.Weighted, handle func(call) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		if turns.Acquire(ctx, 1) != nil {
			config.Metrics.count(operation, fail(w, registry.Refuse(http.StatusServiceUnavailable, "the registry is busy")))
			return
		}
		defer turns.Release(1)
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		answer, err := config.answer(r.WithContext(ctx), handle)
		// A client that stalls gives up its turn. A writer without deadlines has no client to wait for.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(requestTimeout))
		if err != nil {
			config.Metrics.count(operation, fail(w, err))
			return
		}
		config.Metrics.count(operation, http.StatusOK)
		reply(w, http.StatusOK, answer)
	}
}

func (config Config) answer(r *http.Request, handle func(call) (any, error)) (any, error) {
	found, err := config.Registrar()
	if err != nil {
		return nil, registry.Refuse(http.StatusServiceUnavailable, "%v", err)
	}
	if meant := r.Header.Get(registrystate.ClusterHeader); meant != "" && meant != found.ClusterID() {
		return nil, registry.Refuse(http.StatusMisdirectedRequest, "this is the registry of another cluster than the bootstrap broker's")
	}
	return handle(call{Request: r, query: r.URL.Query(), registrar: found, rights: rights{access.CallerOf(r)}})
}
