package conn

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors"
	"github.com/tarnlog/tarn/actors/governor"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/transactions"
	"github.com/tarnlog/tarn/cluster/auth"
	"github.com/tarnlog/tarn/cluster/quorum"
	"github.com/tarnlog/tarn/cluster/settings"
)

// The connections run on a fake clock, so these tests measure pauses exactly and wait for none.

func TestAThrottledClientIsToldAtOnceAndThenNotServedForThePause(t *testing.T) {
	system := emptySystem(t)
	for bytes, pause := range map[int]time.Duration{21_000: 2 * time.Second, 1_000_000: maxPause} {
		synctest.Test(t, func(t *testing.T) {
			server := throttledServer(t, system, "produce=10000") // A newcomer is given 1,000 bytes.
			greedy, other, began := connect(t, server), connect(t, server), time.Now()

			assert.InDelta(t, pause.Milliseconds(), exchange(t, greedy, produceOf(bytes)).(*kmsg.ProduceResponse).ThrottleMillis, 10)
			exchange(t, other, kmsg.NewPtrApiVersionsRequest())
			assert.Zero(t, time.Since(began), "neither the reply nor another connection waits")

			send(t, greedy, kmsg.NewPtrApiVersionsRequest())
			assert.InDelta(t, pause, time.Since(began), float64(10*time.Millisecond), "not a byte is read during the pause")
		})
	}
}

func TestAClientInDebtIsHeldOnEveryConnectionAndThenRefused(t *testing.T) {
	system := emptySystem(t)
	synctest.Test(t, func(t *testing.T) {
		server, began := throttledServer(t, system, "produce=10000"), time.Now()
		code := func(bytes int) int16 {
			return exchange(t, connect(t, server), produceOf(bytes)).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode
		}
		require.Equal(t, kerr.UnknownTopicOrPartition.Code, code(31_000))
		require.Equal(t, kerr.UnknownTopicOrPartition.Code, code(200_000))
		require.InDelta(t, 3*time.Second, time.Since(began), float64(100*time.Millisecond))
		code(20_000)
		require.InDelta(t, 3*time.Second+maxHold, time.Since(began), float64(100*time.Millisecond), "it is answered before it would time out")

		unanswered := produceOf(20_000)
		unanswered.Acks, unanswered.Topics[0].Partitions = 0, nil
		conn := connect(t, server)
		send(t, conn, unanswered)
		exchange(t, conn, kmsg.NewPtrApiVersionsRequest())
		require.InDelta(t, 23*time.Second, time.Since(began), float64(200*time.Millisecond), "acks=0 waits until the debt is paid")
	})
}

func TestRequestTimeIsLimitedForAllButFollowersAndTheExcluded(t *testing.T) {
	system := emptySystem(t)
	consumer, follower := &kmsg.FetchRequest{Version: 11, ReplicaID: -1, SessionEpoch: -1}, &kmsg.FetchRequest{Version: 11, ReplicaID: 2, SessionEpoch: -1}
	for _, c := range []struct {
		request  kmsg.Request
		excluded string
		limited  bool
	}{{consumer, "User:other", true}, {follower, "User:other", false}, {consumer, auth.Anonymous, false}} {
		synctest.Test(t, func(t *testing.T) {
			conn := connect(t, throttledServer(t, system, "request=0.000001", "excluded.principal.name.list="+c.excluded))
			require.Equal(t, c.limited, exchange(t, conn, c.request).(*kmsg.FetchResponse).ThrottleMillis > 0)
		})
	}
}

func TestBrokersMarkersAndVerificationsAreNotThrottled(t *testing.T) {
	system := emptySystem(t)
	for request, limited := range map[kmsg.Request]bool{
		&kmsg.WriteTxnMarkersRequest{Version: 2}:    false,
		&kmsg.AddPartitionsToTxnRequest{Version: 5}: false,
		&kmsg.AddPartitionsToTxnRequest{Version: 3}: true,
	} {
		synctest.Test(t, func(t *testing.T) {
			conn, began := connect(t, throttledServer(t, system, "request=0.000001")), time.Now()
			exchange(t, conn, request)
			exchange(t, conn, request)
			assert.Equal(t, limited, time.Since(began) > 0, "%s version %d", kmsg.NameForKey(request.Key()), request.GetVersion())
		})
	}
}

func TestAFollowerThatHurriesItsFetchIsNotThrottled(t *testing.T) {
	system := emptySystem(t)
	synctest.Test(t, func(t *testing.T) {
		conn, began := connect(t, throttledServer(t, system, "request=0.000001")), time.Now()
		for range 2 {
			exchange(t, conn, &kmsg.FetchRequest{Version: 11, ReplicaID: 2, SessionEpoch: -1})
			exchange(t, conn, kmsg.NewPtrApiVersionsRequest())
		}
		require.Zero(t, time.Since(began))
	})
}

func produceOf(bytes int) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 8, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "t", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, bytes)}}},
	}}
}

// emptySystem returns a node that knows no topic, which is enough for requests that name none.
func emptySystem(t testing.TB, flags ...string) *actors.System {
	values, _, err := settings.Load(settings.Sources{Flags: flags})
	require.NoError(t, err)
	system, err := actors.Open(t.Context(), actors.Config{
		Settings: values, Log: zerolog.Nop(), Metrics: prometheus.NewRegistry(),
		Quorum: quorum.Config{Node: 1, Controller: true, Dir: filepath.Join(t.TempDir(), "raft"), Log: zerolog.Nop(), Metrics: prometheus.NewRegistry()},
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, system.Close()) })
	system.Transactions = transactions.New(system.Node, nil, nil, prometheus.NewRegistry()) // As Join would.
	return system
}

// throttledServer has a governor of its own, which runs on the test's clock.
func throttledServer(t *testing.T, system *actors.System, quotas ...string) *Server {
	var flags []string
	for _, quota := range quotas {
		flags = append(flags, "client.quota.callback.static."+quota)
	}
	values, _, err := settings.Load(settings.Sources{Flags: flags})
	require.NoError(t, err)
	metrics := prometheus.NewRegistry()
	stage := shell.NewStage(zerolog.Nop(), metrics)
	g := governor.Spawn(stage, governor.Config{Log: zerolog.Nop(), Metrics: metrics}, values)
	t.Cleanup(func() {
		<-g.Stop()
		stage.Close()
	})
	server := NewKafkaServer(Config{System: system, Log: zerolog.Nop(), Metrics: metrics})
	server.Governor = g
	return server
}

// connect returns a connection without buffers: a write ends when the server has read it.
func connect(t *testing.T, server *Server) net.Conn {
	client, served := net.Pipe()
	server.admit(newConnection(server, "PLAINTEXT", served))
	t.Cleanup(func() {
		client.Close()
		server.Shutdown(context.Background())
	})
	return client
}

func send(t *testing.T, conn net.Conn, request kmsg.Request) {
	_, err := conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("greedy")).AppendRequest(nil, request, 1))
	require.NoError(t, err)
}

func exchange(t *testing.T, conn net.Conn, request kmsg.Request) kmsg.Response {
	send(t, conn, request)
	var size int32
	require.NoError(t, binary.Read(conn, binary.BigEndian, &size))
	frame := make([]byte, size)
	_, err := io.ReadFull(conn, frame)
	require.NoError(t, err)
	response := request.ResponseKind()
	if frame = frame[4:]; response.IsFlexible() {
		frame = frame[1:] // No tags.
	}
	require.NoError(t, response.ReadFrom(frame))
	return response
}
