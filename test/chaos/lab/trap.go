package lab

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
)

// Request is a sort of request for WAL objects, compacted ones or a table's files.
type Request int

// The sorts of request.
const (
	otherRequest Request = iota
	GetObject
	PutWAL
	PutCompacted
	// PutUpload stores records of classic partitions. Its object is named as a compacted one is.
	PutUpload
	DeleteObject
	ListObjects
	PutRows
	PutTableMetadata
	// PutLetterManifest follows a table's commit, and precedes that of its dead letters.
	PutLetterManifest
)

func (d dialect) classify(r *http.Request) (_ Request, key string) {
	key = d.key(r)
	name := key + r.URL.Query().Get("prefix")
	wal := strings.Contains(name, "/wal/")
	switch {
	case isUpload(r) && strings.Contains(key, "/tables/"):
		return classifyTablePut(key), key
	case !wal && !strings.Contains(name, "/compacted/"):
		return otherRequest, key
	case key == "":
		return ListObjects, key
	case r.Method == http.MethodGet:
		return GetObject, key
	case r.Method == http.MethodDelete:
		return DeleteObject, key
	case wal:
		return PutWAL, key
	case hasNotes(r):
		return PutUpload, key
	}
	return PutCompacted, key
}

// hasNotes reports whether a request's object has the notes for a recovery in its footer, as only an upload does.
// It leaves the body to be read again.
func hasNotes(r *http.Request) bool {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		panic(http.ErrAbortHandler) // Its sender has died.
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return bytes.Contains(body, []byte("tarn.notes"))
}

func classifyTablePut(key string) Request {
	switch letters := strings.Contains(key, "_dlt-"); {
	case letters && strings.HasSuffix(key, ".avro"):
		return PutLetterManifest
	case letters:
	case strings.HasSuffix(key, ".parquet"):
		return PutRows
	case strings.HasSuffix(key, ".metadata.json"):
		return PutTableMetadata
	}
	return otherRequest
}

// Trap waits for one request of some nodes.
type Trap struct {
	Nodes   []*Node
	Request Request
	// Landed lets the request succeed in the store, and catches its answer.
	Landed bool
}

// Caught is a request that stands still in the proxy until Pass or Drop is called.
type Caught struct {
	Node *Node
	Key  string

	pass   chan bool
	passed chan struct{}
}

// Pass lets the request go on, and returns once it has been answered.
func (c *Caught) Pass() {
	c.pass <- true
	<-c.passed
}

// Drop closes the request's connection unanswered.
func (c *Caught) Drop() { c.pass <- false }

type armedTrap struct {
	Trap
	sprung    chan *Caught
	abandoned <-chan struct{}
}

// traps is those that are armed.
type traps struct {
	mu    sync.Mutex
	armed []*armedTrap
}

// Catch returns the first request that walks into a trap, or nil if ctx ends first.
func (s *Store) Catch(ctx context.Context, trap Trap) *Caught {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	armed := &armedTrap{Trap: trap, sprung: make(chan *Caught), abandoned: ctx.Done()}
	s.traps.mu.Lock()
	s.traps.armed = append(slices.DeleteFunc(s.traps.armed, (*armedTrap).spent), armed)
	s.traps.mu.Unlock()
	select {
	case caught := <-armed.sprung:
		return caught
	case <-ctx.Done():
		return nil
	}
}

func (t *armedTrap) spent() bool {
	select {
	case <-t.abandoned:
		return true
	default:
		return false
	}
}

func (t *traps) find(id int, request Request) (*armedTrap, *Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, trap := range t.armed {
		if i := slices.IndexFunc(trap.Nodes, func(n *Node) bool { return n.ID == id }); i >= 0 && trap.Request == request && !trap.spent() {
			return trap, trap.Nodes[i]
		}
	}
	return nil, nil
}

// forward passes a request that no rule harms to the store, by way of any trap that is set for it.
func (s *Store) forward(id int, w http.ResponseWriter, r *http.Request) {
	request, key := s.dialect.classify(r)
	if s.observe != nil {
		s.observe(id, request)
	}
	trap, node := s.traps.find(id, request)
	if trap == nil {
		s.upstream.ServeHTTP(w, r)
		return
	}
	answer := httptest.NewRecorder()
	if trap.Landed {
		s.upstream.ServeHTTP(answer, r)
	}
	if answer.Code < http.StatusMultipleChoices {
		caught := &Caught{Node: node, Key: key, pass: make(chan bool), passed: make(chan struct{})}
		defer close(caught.passed)
		select {
		case trap.sprung <- caught:
			if !<-caught.pass {
				panic(http.ErrAbortHandler)
			}
		case <-trap.abandoned:
		}
	}
	if !trap.Landed {
		s.upstream.ServeHTTP(answer, r)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	_, _ = w.Write(answer.Body.Bytes()) // The node may be dead.
	_ = http.NewResponseController(w).Flush()
}
