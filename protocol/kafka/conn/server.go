// Package conn carries the Kafka protocol: it admits connections and logs them in, reads requests
// within the node's memory and the clients' quotas, and writes the replies. A Handler answers them.
//
// Replies leave in the order of their requests. Produce requests overlap with each other; any other
// request has its connection to itself, as in Kafka.
package conn

import (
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
)

const acceptPause = 50 * time.Millisecond

// Config is what a server works with.
type Config struct {
	System  *actors.System
	Log     zerolog.Logger
	Metrics prometheus.Registerer
}

// Server serves a broker's listeners.
type Server struct {
	Config
	Governor  *governor.Governor
	Stats     Stats
	Complaint zerolog.Logger // For what a client can cause at will.

	routes        map[kmsg.Key]*route
	newHandler    func() Handler
	maxFrameBytes int
	pieces        pieceLimits
	idleTimeout   time.Duration
	// The budgets are apart so that produces waiting for followers cannot keep the followers' fetches out.
	produceBudget, otherBudget *budget
	records                    recordMemory
	admission                  *admission
	shortage                   shortage
	unread                     unreadReplies

	mu          sync.Mutex
	listeners   []net.Listener
	connections map[*Conn]struct{} // Nil once shutting down.
	running     sync.WaitGroup
}

// Versions is the oldest and the newest version of a request that are served.
type Versions struct{ Min, Max int16 }

// route is a request that is served. Its layouts and its metric are made when first used.
type route struct {
	Versions
	key     kmsg.Key
	layouts []func() layout // By version.
	seconds func() prometheus.Observer
}

// NewServer returns a server that has no listener yet. It calls newHandler for each connection.
func NewServer(config Config, served map[kmsg.Key]Versions, newHandler func() Handler) *Server {
	values := config.System.View().Settings
	s := &Server{
		Config:        config,
		Governor:      config.System.Governor,
		Stats:         newStats(config.Metrics),
		Complaint:     config.Log.Sample(&zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second}),
		routes:        map[kmsg.Key]*route{},
		newHandler:    newHandler,
		maxFrameBytes: int(settings.SocketRequestMaxBytes.Of(values)),
		pieces:        newPieceLimits(values),
		idleTimeout:   settings.ConnectionsMaxIdle.Of(values),
		admission:     newAdmission(values),
		connections:   map[*Conn]struct{}{},
	}
	maxElements := int(settings.TarnRequestMaxElements.Of(values))
	s.produceBudget = newBudget(settings.QueuedMaxRequestBytes.Of(values), maxElements, s.beginWaiting)
	s.otherBudget = newBudget(settings.TarnQueuedOtherBytes.Of(values), maxElements, s.beginWaiting)
	s.records.capacity = settings.TarnFetchMemoryBytes.Of(values)
	s.records.free = semaphore.NewWeighted(s.records.capacity)
	s.unread.limit = settings.TarnUnreadRepliesBytes.Of(values)
	for key, versions := range served {
		seconds := sync.OnceValue(func() prometheus.Observer { return s.Stats.seconds.WithLabelValues(key.Name()) })
		s.routes[key] = &route{Versions: versions, key: key, layouts: layoutsOf(key, versions.Max), seconds: seconds}
	}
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
				s.Complaint.Error().Err(err).Msg("cannot accept a connection")
				time.Sleep(acceptPause)
				continue
			}
			c := newConnection(s, name, conn)
			if s.keepToRates(c) {
				s.admit(c)
			}
		}
	})
}

func (s *Server) admit(c *Conn) {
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
	s.Stats.connections.Inc()
	s.running.Go(func() {
		c.serve()
		s.Stats.connections.Dec()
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
		c.StopReading()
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
}
