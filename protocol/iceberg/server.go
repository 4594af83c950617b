// Package iceberg serves the built-in catalog in Iceberg's REST protocol.
//
// It passes metadata and nothing else. Engines read and write a table's files themselves, with
// credentials of their own: none is ever handed out here. rights.go has what each route needs under ACLs.
package iceberg

import (
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/lake/catalog"
	"github.com/tarnlog/tarn/protocol/web/access"
)

const (
	// Root is the path that clients are given. The protocol adds /v1.
	Root = "/iceberg"
	// TokenPath is where engines trade credentials for a token, unless they are told otherwise.
	TokenPath = Root + "/v1/oauth/tokens"
)

const (
	maxBodyBytes         = 16 << 20
	maxTransactionTables = 100
	concurrentRequests   = 16
	transferTimeout      = time.Minute
)

// ErrOff says that the node has no built-in catalog.
var ErrOff = errors.New("this node serves no catalog: that takes a broker or compactor with ursa.storage.enable=true and tarn.iceberg.catalog=builtin")

var (
	errUnauthorized  = errors.New("changing the catalog takes the bearer token in tarn.iceberg.catalog.token")
	errUnknownRoute  = errors.New("the catalog has no such route")
	errUnprocessable = errors.New("a property cannot be both removed and updated")
)

// Config is what the routes serve.
type Config struct {
	// Catalog returns the catalog, or why there is none: ErrOff, or a cause that will pass.
	Catalog func() (*catalog.Builtin, error)
	// Image returns the metadata, which says whose table each is. It is called only under ACLs.
	Image func() *metadata.Image
	// Token, if set, is demanded of every request that changes something, unless a user makes it.
	Token string
	// Storage tells engines where the store is, unless they have settings of their own. It must hold no secret.
	Storage map[string]string
}

// call is one request.
type call struct {
	*http.Request
	catalog *catalog.Builtin
	caller  access.Caller
	image   func() *metadata.Image
}

// routes lists the endpoints as the protocol names them. A handler's nil answer is 204 No Content.
var routes = []struct {
	method, path string
	handle       func(call) (any, error)
}{
	{http.MethodGet, "/namespaces", listNamespaces},
	{http.MethodPost, "/namespaces", createNamespace},
	{http.MethodGet, "/namespaces/{namespace}", loadNamespace},
	{http.MethodHead, "/namespaces/{namespace}", loadNamespace},
	{http.MethodDelete, "/namespaces/{namespace}", dropNamespace},
	{http.MethodPost, "/namespaces/{namespace}/properties", editNamespace},
	{http.MethodGet, "/namespaces/{namespace}/tables", listTables},
	{http.MethodPost, "/namespaces/{namespace}/tables", createTable},
	{http.MethodPost, "/namespaces/{namespace}/register", registerTable},
	{http.MethodGet, "/namespaces/{namespace}/tables/{table}", loadTable},
	{http.MethodHead, "/namespaces/{namespace}/tables/{table}", loadTable},
	{http.MethodPost, "/namespaces/{namespace}/tables/{table}", commitTable},
	{http.MethodDelete, "/namespaces/{namespace}/tables/{table}", dropTable},
	{http.MethodPost, "/tables/rename", renameTable},
	{http.MethodPost, "/transactions/commit", commitTransaction},
}

// Handler returns the routes under Root.
func Handler(config Config) http.Handler {
	mux, turns := http.NewServeMux(), make(chan struct{}, concurrentRequests)
	var endpoints []string
	for _, route := range routes {
		endpoints = append(endpoints, route.method+" /v1/{prefix}"+route.path)
		mux.Handle(route.method+" "+Root+"/v1"+route.path, config.serve(turns, route.handle))
	}
	mux.Handle("GET "+Root+"/v1/config", config.serve(turns, func(call) (any, error) {
		return map[string]any{"defaults": notNull(config.Storage), "overrides": struct{}{}, "endpoints": endpoints}, nil
	}))
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fail(w, errUnknownRoute) })
	return http.NewCrossOriginProtection().Handler(mux) // A web page must not change a catalog on loopback.
}

func (config Config) serve(turns chan struct{}, handle func(call) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		builtin, err := config.Catalog()
		if err == nil && !config.allows(r) {
			err = errUnauthorized
		}
		if err != nil {
			fail(w, err)
			return
		}
		select {
		case turns <- struct{}{}:
			defer func() { <-turns }()
		case <-r.Context().Done():
			return
		}
		// A client that stalls gives up its turn. A writer without deadlines has no client to wait for.
		deadlines := http.NewResponseController(w)
		_ = deadlines.SetReadDeadline(time.Now().Add(transferTimeout))
		r.Body = http.MaxBytesReader(w, r.Body, maxBodyBytes)
		answer, err := handle(call{Request: r, catalog: builtin, caller: access.CallerOf(r), image: config.Image})
		_ = deadlines.SetWriteDeadline(time.Now().Add(transferTimeout))
		switch {
		case err != nil:
			fail(w, err)
		case answer == nil || r.Method == http.MethodHead:
			w.WriteHeader(http.StatusNoContent)
		default:
			reply(w, http.StatusOK, answer)
		}
	}
}

func (config Config) allows(r *http.Request) bool {
	return config.Token == "" || access.CallerOf(r).Authenticated || r.Method == http.MethodGet || r.Method == http.MethodHead ||
		subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+config.Token)) == 1
}

func reply(w http.ResponseWriter, status int, answer any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer) // The caller has gone.
}

var refusals = []struct {
	cause  error
	status int
	kind   string
}{
	{catalog.ErrNoTable, http.StatusNotFound, "NoSuchTableException"},
	{catalog.ErrNoNamespace, http.StatusNotFound, "NoSuchNamespaceException"},
	{catalog.ErrTableExists, http.StatusConflict, "AlreadyExistsException"},
	{catalog.ErrNamespaceExists, http.StatusConflict, "AlreadyExistsException"},
	{catalog.ErrNamespaceNotEmpty, http.StatusConflict, "NamespaceNotEmptyException"},
	{catalog.ErrConflict, http.StatusConflict, "CommitFailedException"},
	{catalog.ErrInvalid, http.StatusBadRequest, "BadRequestException"},
	{errUnprocessable, http.StatusUnprocessableEntity, "UnprocessableEntityException"},
	{errUnauthorized, http.StatusUnauthorized, "NotAuthorizedException"},
	{access.ErrDenied, http.StatusForbidden, "ForbiddenException"},
	{errUnknownRoute, http.StatusNotFound, "NotFoundException"},
	{ErrOff, http.StatusBadRequest, "BadRequestException"},
}

// fail answers anything but a refusal with 500, which tells a client that its commit may have been
// made. After a 503 some would send it again, and take the conflict with itself for a refusal.
func fail(w http.ResponseWriter, err error) {
	status, kind := http.StatusInternalServerError, "ServiceFailureException"
	for _, refusal := range refusals {
		if errors.Is(err, refusal.cause) {
			status, kind = refusal.status, refusal.kind
			break
		}
	}
	reply(w, status, map[string]any{"error": map[string]any{"message": err.Error(), "type": kind, "code": status}})
}

func (c call) decode(into any) error {
	if err := json.NewDecoder(c.Body).Decode(into); err != nil {
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			return fmt.Errorf("%w: a request's body has at most %d bytes", catalog.ErrInvalid, maxBodyBytes)
		}
		return fmt.Errorf("%w: %w", catalog.ErrInvalid, err)
	}
	return nil
}

func (c call) namespace() catalog.Name {
	return strings.Split(c.PathValue("namespace"), metadata.NameSeparator)
}

func (c call) table() catalog.Name { return append(c.namespace(), c.PathValue("table")) }
