// Package kafka serves the Kafka protocol, with one file for each request: its versions, how it is
// authorized, and its handler. dispatch.go leads a request there, and package conn is the transport.
//
// A handler translates and nothing else: it authorizes, asks the actors, and encodes.
package kafka

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/protocol/kafka/conn"
	"github.com/tarnlog/tarn/protocol/kafka/fetch"
	"github.com/tarnlog/tarn/protocol/kafka/sharefetch"
	"github.com/tarnlog/tarn/protocol/kafka/window"
	"github.com/tarnlog/tarn/storage/batch"
)

// Config is what a server works with.
type Config conn.Config

// Server serves a broker's listeners. Beside the transport, it has what the handlers share.
type Server struct {
	*conn.Server
	fetches      *fetch.Service
	shareFetches *sharefetch.Service
	patterns     *semaphore.Weighted
	workspace    *batch.Workspace
	windows      *window.Reporter
}

// NewServer returns a server that has no listener yet.
func NewServer(config Config) *Server {
	s := &Server{
		patterns:  semaphore.NewWeighted(concurrentPatterns),
		workspace: batch.NewWorkspace(int(settings.TarnBatchMaxUncompressedBytes.Of(config.System.View().Settings))),
		windows:   window.NewReporter(config.Log, config.Metrics),
	}
	newPeer := func() conn.Handler { return &peer{server: s, writer: s.Governor.NewWriter()} }
	s.Server = conn.NewServer(conn.Config(config), served(), newPeer)
	s.fetches = fetch.NewService(s.Server)
	s.shareFetches = sharefetch.NewService(s.Server)
	return s
}

// Shutdown shuts the transport down, and then ends the fetch and share sessions.
func (s *Server) Shutdown(ctx context.Context) {
	s.Server.Shutdown(ctx)
	s.fetches.Close()
	s.shareFetches.Close()
}
