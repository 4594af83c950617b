package lab

import (
	"context"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tarnlog/tarn/storage/object/miniotest"
	"github.com/tarnlog/tarn/storage/object/s3"
	"github.com/tarnlog/tarn/test/internal/emulator"
)

// Backend is a kind of object store.
type Backend string

// The object stores.
const (
	// DirBackend is a directory behind a small S3 server of the lab's own.
	DirBackend Backend = "dir"
	// MinIOBackend is a real MinIO.
	MinIOBackend Backend = "minio"
	// GCSBackend is an emulator of Google Cloud Storage.
	GCSBackend Backend = "gcs"
	// AzureBackend is an emulator of Azure Blob Storage.
	AzureBackend Backend = "azure"
	// LocalBackend is Tarn's LOCAL back end. No proxy stands before it, so it has no faults.
	LocalBackend Backend = "local"
	// MemoryBackend is a bucket in memory behind the lab's own S3 server, for a simulation.
	MemoryBackend Backend = "memory"
)

// StoreRule harms the requests that some nodes make of the object store.
type StoreRule struct {
	Nodes []*Node
	// Chance is the share of their requests that it harms.
	Chance float64

	Delay   time.Duration // Before the request takes effect, even if its sender gives up meanwhile.
	Outage  bool          // The connection is closed unanswered.
	Refuse  bool          // The answer asks for fewer requests, as 503 SlowDown does.
	DenyPut bool          // A PUT lands, and is answered with 500.
	CutGet  bool          // A GET's body ends half-way.
	// FlipGet is asked of each GET that succeeds whether one byte of its answer is to be wrong.
	FlipGet func(key string) bool
}

// Store is the object store, and the proxies through which the nodes reach it.
type Store struct {
	world    world
	dir      string
	memory   *memoryBucket    // Nil but for MemoryBackend.
	config   s3.Config        // All but the endpoint, which is each node's own.
	emulator *emulator.Server // Nil but for GCSBackend and AzureBackend, which have no config.
	dialect  dialect
	upstream http.Handler // Nil for LocalBackend.
	rule     atomic.Pointer[StoreRule]
	serving  atomic.Int64 // How many requests are under way.
	traps    traps
	// observe, unless nil, is told of each request that no rule harms. It is set before any node starts.
	observe func(id int, request Request)
	closers []func()
}

func startStore(ctx context.Context, w world, backend Backend, dir string) (*Store, error) {
	s := &Store{world: w, dir: dir, dialect: s3Dialect}
	switch backend {
	case LocalBackend:
	case DirBackend:
		s.config, s.upstream = s3.Config{Bucket: "tarn", AccessKey: "tarn", SecretKey: "unchecked"}, dirServer{dir}
	case MemoryBackend:
		s.memory = &memoryBucket{objects: map[string]memoryObject{}}
		s.config, s.upstream = s3.Config{Bucket: "tarn", AccessKey: "tarn", SecretKey: "unchecked"}, s.memory
	case MinIOBackend:
		server, err := miniotest.Launch(ctx, dir)
		if err != nil {
			return s, err
		}
		s.config, s.closers = server.Config, append(s.closers, server.Stop)
		return s, s.forwardTo(server.Config.Endpoint)
	case GCSBackend:
		return s, s.emulate(ctx, emulator.GCS, gcsDialect)
	case AzureBackend:
		return s, s.emulate(ctx, emulator.Azure, azureDialect)
	default:
		return s, fmt.Errorf("there is no object store %q", backend)
	}
	return s, nil
}

func (s *Store) emulate(ctx context.Context, kind emulator.Kind, spoken dialect) error {
	server, err := kind.Launch(ctx, s.dir)
	if err != nil {
		return err
	}
	s.emulator, s.dialect, s.closers = server, spoken, append(s.closers, server.Stop)
	return s.forwardTo(server.Origin)
}

func (s *Store) forwardTo(origin string) error {
	target, err := url.Parse(origin)
	if err != nil {
		return err
	}
	proxy := httputil.NewSingleHostReverseProxy(target) // It keeps the Host header, which is signed.
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	s.upstream = proxy
	return nil
}

// settingsFor starts a node's proxy, and returns the settings that lead to it.
func (s *Store) settingsFor(id int) (map[string]string, error) {
	if s.upstream == nil {
		return map[string]string{"ursa.storage.enable": "true", "ursa.storage.path": s.dir}, nil
	}
	listener, err := s.world.listen()
	if err != nil {
		return nil, err
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(id, w, r) })}
	go func() { _ = server.Serve(listener) }() // Ends with the server.
	s.closers = append(s.closers, func() { server.Close() })
	if s.emulator != nil {
		return s.emulator.Settings("http://" + listener.Addr().String()), nil
	}
	return map[string]string{
		"ursa.storage.enable":               "true",
		"ursa.storage.backend.type":         "S3",
		"ursa.storage.s3.endpoint":          "http://" + listener.Addr().String(),
		"ursa.storage.s3.bucket":            s.config.Bucket,
		"ursa.storage.s3.access.key":        s.config.AccessKey,
		"ursa.storage.s3.secret.key":        s.config.SecretKey,
		"ursa.storage.s3.path.style.access": "true",
	}, nil
}

// Impose applies a rule, in place of any other, until the function that it returns is called.
func (s *Store) Impose(rule StoreRule) (lift func()) {
	s.rule.Store(&rule)
	return func() { s.rule.CompareAndSwap(&rule, nil) }
}

// idle returns nil if no request is under way, not even one whose sender has died.
func (s *Store) idle() error {
	if count := s.serving.Load(); count > 0 {
		return fmt.Errorf("the store is still serving %d requests", count)
	}
	return nil
}

func (s *Store) serve(id int, w http.ResponseWriter, r *http.Request) {
	s.serving.Add(1)
	defer s.serving.Add(-1)
	rule := s.rule.Load()
	if rule == nil || rand.Float64() >= rule.Chance || !slices.ContainsFunc(rule.Nodes, func(n *Node) bool { return n.ID == id }) {
		s.forward(id, w, r)
		return
	}
	time.Sleep(rule.Delay)
	r = r.WithContext(context.WithoutCancel(r.Context()))
	switch {
	case rule.Outage:
		panic(http.ErrAbortHandler)
	case rule.Refuse:
		s.dialect.slowDown(w)
	case rule.DenyPut && isUpload(r):
		s.upstream.ServeHTTP(httptest.NewRecorder(), r)
		s.dialect.fail(w)
	case rule.CutGet && r.Method == http.MethodGet:
		whole := httptest.NewRecorder()
		s.upstream.ServeHTTP(whole, r)
		maps.Copy(w.Header(), whole.Header())
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Next(whole.Body.Len() / 2))
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	case rule.FlipGet != nil && r.Method == http.MethodGet:
		s.serveFlipped(id, w, r, rule.FlipGet)
	case rule.FlipGet != nil:
		s.forward(id, w, r)
	default:
		s.upstream.ServeHTTP(w, r)
	}
}

func (s *Store) close() {
	for _, closer := range s.closers {
		closer()
	}
}
