// Package kafka serves the Kafka protocol: connections, and one file for each request.
//
// A handler translates and nothing else: it decodes, asks the actors, and encodes. Replies leave in
// the order of their requests. Produce requests overlap with each other; any other request has its
// connection to itself, as in Kafka.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
)

const acceptPause = 50 * time.Millisecond

// Config is what a server works with.
type Config struct {
	System *actors.System
	// Governor, if set, replaces the system's.
	Governor *governor.Governor

	Log     zerolog.Logger
	Metrics prometheus.Registerer
}

// Server serves a broker's listeners.
type Server struct {
	Config
	apis      map[kmsg.Key]*route
	metrics   serverMetrics
	complaint zerolog.Logger // For what a client can cause at will.
	overtaken zerolog.Logger // Sampled apart, so that neither drowns the other.

	maxFrameBytes int
	pieces        pieceLimits
	idleTimeout   time.Duration
	// The budgets are apart so that produces waiting for followers cannot keep the followers' fetches out.
	produceBudget, otherBudget *budget
	records                    recordMemory
	sessions                   *fetchSessions
	patterns                   *semaphore.Weighted
	workspace                  *batch.Workspace
	admission                  *admission
	shortage                   shortage
	unread                     unreadReplies

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[*connection]struct{} // Nil once shutting down.
	running     sync.WaitGroup
}

// NewServer returns a server that has no listener yet.
func NewServer(config Config) *Server {
	values := config.System.View().Settings
	config.Governor = cmp.Or(config.Governor, config.System.Governor())
	s := &Server{
		Config:        config,
		metrics:       newServerMetrics(config.Metrics),
		complaint:     config.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second}),
		overtaken:     config.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second}),
		maxFrameBytes: int(settings.SocketRequestMaxBytes.Of(values)),
		pieces:        newPieceLimits(values),
		idleTimeout:   settings.ConnectionsMaxIdle.Of(values),
		workspace:     batch.NewWorkspace(int(settings.TarnBatchMaxUncompressedBytes.Of(values))),
		admission:     newAdmission(values),
		sessions:      newFetchSessions(values),
		patterns:      semaphore.NewWeighted(concurrentPatterns),
		connections:   map[*connection]struct{}{},
	}
	maxElements := int(settings.TarnRequestMaxElements.Of(values))
	s.produceBudget = newBudget(settings.QueuedMaxRequestBytes.Of(values), maxElements, s.beginWaiting)
	s.otherBudget = newBudget(settings.TarnQueuedOtherBytes.Of(values), maxElements, s.beginWaiting)
	s.records.capacity = settings.TarnFetchMemoryBytes.Of(values)
	s.records.free = semaphore.NewWeighted(s.records.capacity)
	s.unread.limit = settings.TarnUnreadRepliesBytes.Of(values)
	s.apis = s.metrics.routes()
	return s
}

// Serve takes connections from a named listener, in the background, until Shutdown.
func (s *Server) Serve(name string, listener net.Listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, listener)
	s.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil { // Most likely out of file descriptors, which passes.
				s.complaint.Error().Err(err).Msg("cannot accept a connection")
				time.Sleep(acceptPause)
				continue
			}
			s.admit(newConnection(s, name, conn))
		}
	})
}

func (s *Server) admit(c *connection) {
	values := s.System.View().Settings
	allowance := s.allowance(values, addressOf(c.conn))
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connections == nil {
		c.abort()
		return
	}
	if !s.enter(c, values, allowance) {
		return
	}
	s.connections[c] = struct{}{}
	s.metrics.connections.Inc()
	s.running.Go(func() {
		c.serve()
		s.metrics.connections.Dec()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.connections, c)
		s.leave(c)
	})
}

// Shutdown stops taking requests, and waits until those already taken have been answered. When ctx
// ends first, it cuts the connections.
func (s *Server) Shutdown(ctx context.Context) {
	s.mu.Lock()
	connections := s.connections
	s.connections = nil
	for _, listener := range s.listeners {
		listener.Close()
	}
	s.mu.Unlock()

	for c := range connections {
		c.stopReading()
	}
	done := make(chan struct{})
	go func() { s.running.Wait(); close(done) }()
	select {
	case <-done:
	case <-ctx.Done():
		for c := range connections {
			c.abort()
		}
	}
	s.sessions.close()
}
