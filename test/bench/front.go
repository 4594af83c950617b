package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// storeDelay is added to every request, as MinIO on loopback answers sooner than S3 would.
const storeDelay = 50 * time.Millisecond

const (
	stallEvery = 100
	stallTime  = 3 * time.Second
)

// front is one node's way to MinIO. It delays each request, and keeps a note of it.
type front struct {
	*httptest.Server

	// stalling makes one request in stallEvery, of each method, take stallTime longer.
	stalling atomic.Bool

	// serving is read-locked for each request, whose note can come after its client has had the reply.
	serving sync.RWMutex

	mu       sync.Mutex
	notes    []storeRequest
	byMethod map[string]int
}

type storeRequest struct {
	method, path string
	tookMs       float64
	askedBytes   int // In its Range header.
}

func (r storeRequest) isWAL(method string) bool {
	return r.method == method && strings.Contains(r.path, "/wal/")
}

func (r storeRequest) isCompacted(method string) bool {
	return r.method == method && strings.Contains(r.path, "/compacted/")
}

func newFront(endpoint string) (*front, error) {
	target, err := url.Parse(endpoint)
	if err != nil {
		return nil, err
	}
	f, proxy := &front{byMethod: map[string]int{}}, httputil.NewSingleHostReverseProxy(target) // It keeps the Host header, which is signed.
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	f.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.serving.RLock()
		defer f.serving.RUnlock()
		began := time.Now()
		time.Sleep(f.delayOf(r))
		proxy.ServeHTTP(w, r)
		first, last := 0, -1
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last) // Only a GET of an object has one.
		f.mu.Lock()
		defer f.mu.Unlock()
		f.notes = append(f.notes, storeRequest{r.Method, r.URL.Path, time.Since(began).Seconds() * 1000, last - first + 1})
	}))
	return f, nil
}

func (f *front) delayOf(r *http.Request) time.Duration {
	if !f.stalling.Load() {
		return storeDelay
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.byMethod[r.Method]++
	if f.byMethod[r.Method]%stallEvery == stallEvery/2 {
		return storeDelay + stallTime
	}
	return storeDelay
}

// take returns the requests that have begun since it was last called, once they have ended.
func (f *front) take() []storeRequest {
	f.serving.Lock()
	defer f.serving.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	notes := f.notes
	f.notes = nil
	return notes
}

// walTimesMs returns how long each request for a WAL object took, delay included.
func walTimesMs(requests []storeRequest, method string) (timesMs []float64) {
	for _, r := range requests {
		if r.isWAL(method) {
			timesMs = append(timesMs, r.tookMs)
		}
	}
	return timesMs
}
