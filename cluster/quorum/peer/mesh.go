// Package peer keeps a node's links to other nodes and carries calls over them.
//
// A link is one TCP connection: a handshake, then yamux streams. Either end may call the other, so
// a node that only dials needs no listener. Each call has a stream to itself, and none waits for
// another's reply.
//
// Invariants: all links held to one node id lead to the same process; no link is made between nodes
// that name different clusters; everything read has a size limit.
package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

const (
	maxPendingHandshakes = 128
	acceptRetryDelay     = 50 * time.Millisecond
)

// NodeID is a node's node.id.
type NodeID int32

// ErrNoLink means that a call was not sent, because there is no link to its node.
var ErrNoLink = errors.New("no link to the node")

// Config describes one node's end of the mesh. Door and Dial secure it.
type Config struct {
	Node     NodeID
	Cluster  string       // "" until the node knows it; see SetCluster
	Listener net.Listener // nil for a node that only dials; closed with the mesh
	Door     Door

	// Dial opens a connection. nil means TCP, resolving the name each time.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Handle answers a call and may block; ctx ends with the link. An error reaches the caller as a
	// refusal with the same code and text.
	Handle func(ctx context.Context, from NodeID, request Request) ([]byte, error)
	// Changed reports that Linked, Unreachable or Contact may have new answers. It must not block.
	Changed func()
	// Gone reports that the last link to a node has closed. It must not block.
	Gone func(NodeID)

	Log zerolog.Logger
}

// Request is one call.
type Request struct {
	Kind    uint16
	Payload []byte // at most MaxPayloadBytes

	// Body, if any, is streamed after the payload and is exactly BodyBytes long.
	Body      io.Reader
	BodyBytes int64
}

// Mesh is a node's set of links. Its methods are safe for concurrent use.
type Mesh struct {
	config    Config
	process   uint64 // tells this process from any other with the same node id
	ctx       context.Context
	stop      context.CancelFunc
	running   sync.WaitGroup
	complaint zerolog.Logger // for failures that repeat with every dial

	mu      sync.Mutex
	cluster string
	links   map[NodeID][]*link // those that we dialled come first
	dialers map[string]*dialer
}

// New returns a mesh that accepts nothing before Start, and dials nothing before Keep.
func New(config Config) *Mesh {
	if config.Dial == nil {
		config.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	m := &Mesh{
		config:    config,
		process:   rand.Uint64(),
		complaint: config.Log.Sample(&zerolog.BurstSampler{Burst: 5, Period: 30 * time.Second}),
		cluster:   config.Cluster,
		links:     map[NodeID][]*link{},
		dialers:   map[string]*dialer{},
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	return m
}

// Start begins to accept links.
func (m *Mesh) Start() {
	if m.config.Listener != nil {
		m.running.Go(m.listen)
	}
}

// Close closes the listener and every link, and waits for running handlers.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.stop()
	m.mu.Unlock()
	if m.config.Listener != nil {
		m.config.Listener.Close()
	}
	m.running.Wait()
}

// SetCluster names this node's cluster, and closes the links to nodes that named another.
func (m *Mesh) SetCluster(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.cluster = id
	for _, links := range m.links {
		for _, l := range links {
			if differ(id, l.remote.Cluster) {
				l.close()
			}
		}
	}
}

// Linked reports whether there is a link to the node.
func (m *Mesh) Linked(node NodeID) bool { return m.linkTo(node) != nil }

// Unreachable reports that there is no link to the node, and that this is more than a dropped
// connection: if we had dialled it, dialling again has failed.
func (m *Mesh) Unreachable(node NodeID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, d := range m.dialers {
		if d.contact.Answered && d.contact.Node == node {
			return false
		}
	}
	return len(m.links[node]) == 0
}

// Call sends a request and waits for its reply. After ErrNoLink the request was not sent; a
// *refusal.Error is the handler's; after any other error the handler may have run.
func (m *Mesh) Call(ctx context.Context, node NodeID, request Request) ([]byte, error) {
	l := m.linkTo(node)
	if l == nil {
		return nil, fmt.Errorf("calling node %d: %w", node, ErrNoLink)
	}
	reply, err := l.call(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("calling node %d: %w", node, err)
	}
	return reply, nil
}

func (m *Mesh) linkTo(node NodeID) *link {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.links[node] {
		if !l.session.IsClosed() {
			return l
		}
	}
	return nil
}

func (m *Mesh) listen() {
	pending := make(chan struct{}, maxPendingHandshakes)
	for {
		conn, err := m.config.Listener.Accept()
		if err != nil {
			if errors.Is(err, net.ErrClosed) || !sleep(m.ctx, acceptRetryDelay, nil) {
				return
			}
			continue
		}
		pending <- struct{}{}
		m.running.Go(func() {
			l, err := m.accept(conn)
			<-pending
			if err != nil {
				m.config.Log.Debug().Err(err).Stringer("from", conn.RemoteAddr()).Msg("Turned down a connection")
			} else if l != nil {
				m.serve(l)
			}
		})
	}
}

// evict makes way for the process that sent greeting. It closes the links to any other process with
// that node id, unless that one still answers: then it reports false.
func (m *Mesh) evict(greeting hello) bool {
	m.mu.Lock()
	rivals := slices.DeleteFunc(slices.Clone(m.links[greeting.Node]), func(l *link) bool {
		return l.remote.Process == greeting.Process
	})
	m.mu.Unlock()
	if anyAnswers(rivals) {
		return false
	}
	for _, l := range rivals {
		l.close()
		m.remove(l)
	}
	return true
}

// add registers a link. It reports false if another process or cluster got in during the handshake.
func (m *Mesh) add(l *link) bool {
	m.mu.Lock()
	held := m.links[l.remote.Node]
	if differ(m.cluster, l.remote.Cluster) || len(held) > 0 && held[0].remote.Process != l.remote.Process {
		m.mu.Unlock()
		return false
	}
	if l.dialled {
		m.links[l.remote.Node] = slices.Insert(held, 0, l)
	} else {
		m.links[l.remote.Node] = append(held, l)
		m.hurryDialers() // It may be a node that we have been failing to reach.
	}
	m.mu.Unlock()
	m.config.Changed()
	return true
}

func (m *Mesh) remove(l *link) {
	node := l.remote.Node
	m.mu.Lock()
	before := len(m.links[node])
	m.links[node] = slices.DeleteFunc(m.links[node], func(held *link) bool { return held == l })
	left := len(m.links[node])
	if left == 0 {
		delete(m.links, node)
	}
	m.mu.Unlock()
	if left == before || m.ctx.Err() != nil {
		return
	}
	if left == 0 {
		m.config.Gone(node)
	}
	m.config.Changed()
}

// serve answers a link's calls until it closes.
func (m *Mesh) serve(l *link) {
	defer l.close()
	if m.add(l) {
		l.serve(&m.running, m.config.Handle)
		m.remove(l)
	}
}

// differ reports whether two cluster ids are both known and not the same.
func differ(a, b string) bool { return a != "" && b != "" && a != b }

// sleep waits for the delay or for wake. It reports false if ctx ended first.
func sleep(ctx context.Context, delay time.Duration, wake <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-wake:
	case <-time.After(delay):
	}
	return true
}
