package conn

import (
	"net"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// NewKafkaServer returns a server that has the real handlers. Their package imports this one, so it is
// set from outside, in handlers_test.go.
var NewKafkaServer func(Config) *Server

func ServedVersions(t *testing.T, key kmsg.Key) Versions { return plainServer(t).routes[key].Versions }

func WriteRecords(to net.Conn, correlationID int32, reply recordsReply) error {
	out := output{conn: to}
	out.writeRecords(correlationID, reply)
	return out.err
}

func plainServer(t testing.TB) *Server {
	return NewKafkaServer(Config{System: emptySystem(t), Log: zerolog.Nop(), Metrics: prometheus.NewRegistry()})
}
