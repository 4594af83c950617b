package conn

import (
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func framed(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)
}

func write(t *testing.T, conn net.Conn, bytes []byte) {
	_, err := conn.Write(bytes)
	require.NoError(t, err)
}

func requireClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := io.Copy(io.Discard, conn)
	require.NoError(t, err)
}

func shedFor(server *Server, reason string) int {
	return int(testutil.ToFloat64(server.Stats.shed.WithLabelValues(reason)))
}

// wideFetch names a topic that does not exist many times, so its reply is larger than itself.
func wideFetch(partitions int) *kmsg.FetchRequest {
	topic := kmsg.FetchRequestTopic{Topic: "t"}
	for i := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{Partition: int32(i)})
	}
	return &kmsg.FetchRequest{Version: 11, ReplicaID: -1, SessionEpoch: -1, Topics: []kmsg.FetchRequestTopic{topic}}
}

func TestSilentClientsAreClosedInTheirTime(t *testing.T) {
	system := emptySystem(t, "connections.max.idle.ms=120000")
	for patience, sent := range map[time.Duration][]byte{2 * time.Minute: {0}, frameSilence: framed(produceOf(100_000))[:50_000]} {
		synctest.Test(t, func(t *testing.T) {
			conn, began := connect(t, throttledServer(t, system)), time.Now()
			write(t, conn, sent)
			requireClosed(t, conn)
			require.Equal(t, patience, time.Since(began))
		})
	}
}

func TestAStalledRequestGivesWayOnceAnotherWaitsButASlowOneDoesNot(t *testing.T) {
	system := emptySystem(t, "queued.max.request.bytes=1000000")
	request := framed(produceOf(900_000))
	for bytesPerSecond, shed := range map[int]int{10: 1, 2 * slowestBytesPerSecond: 0} {
		synctest.Test(t, func(t *testing.T) {
			server := throttledServer(t, system)
			slow := connect(t, server)
			write(t, slow, request[:100_000])
			time.Sleep(stallPatience / 2)
			done := make(chan error)
			go func() {
				var err error
				for rest := request[100_000:]; len(rest) > 0 && err == nil; time.Sleep(time.Second / 10) {
					var n int
					n, err = slow.Write(rest[:min(len(rest), bytesPerSecond/10)])
					rest = rest[n:]
				}
				done <- err
			}()
			began := time.Now()
			exchange(t, connect(t, server), produceOf(1000))
			require.Zero(t, time.Since(began), "a small request needs no budget")
			exchange(t, connect(t, server), produceOf(900_000))
			require.Less(t, time.Since(began), 5*time.Second)
			require.Equal(t, shed == 1, <-done != nil)
			require.Equal(t, shed, shedFor(server, "stalled_request"))
			slow.Close()
		})
	}
}

func TestHugeFramesLeaveHalfTheBudgetToOthers(t *testing.T) {
	system := emptySystem(t, "queued.max.request.bytes=8388608")
	start := framed(produceOf(50 << 20))[:freeFrameBytes+100]
	synctest.Test(t, func(t *testing.T) {
		server, began := throttledServer(t, system), time.Now()
		for range 20 {
			conn := connect(t, server)
			go func() { _, _ = conn.Write(start) }() // Ends when the connection does.
		}
		synctest.Wait()
		exchange(t, connect(t, server), produceOf(1<<20))
		require.Zero(t, time.Since(began))
		exchange(t, connect(t, server), produceOf(20<<20))
		time.Sleep(time.Minute)
	})
}

func TestAClientThatNeverReadsGivesWayOnceAnotherWaits(t *testing.T) {
	system := emptySystem(t, "tarn.request.max.elements=1000")
	synctest.Test(t, func(t *testing.T) {
		server, request := throttledServer(t, system), produceOf(0)
		request.Topics[0].Partitions = make([]kmsg.ProduceRequestTopicPartition, 400)
		deaf := connect(t, server)
		for range 3 {
			send(t, deaf, request)
			synctest.Wait()
		}
		began := time.Now()
		exchange(t, connect(t, server), request)
		require.Less(t, time.Since(began), 2*stallPatience)
		require.Equal(t, 1, shedFor(server, "unread_replies"))
		time.Sleep(time.Second)
	})
}

func TestUnreadRepliesAreBoundedAndTheOldestGoFirst(t *testing.T) {
	system := emptySystem(t, "tarn.unread.replies.bytes=500000")
	synctest.Test(t, func(t *testing.T) {
		server := throttledServer(t, system)
		var conns []net.Conn
		for range 6 {
			conns = append(conns, connect(t, server))
			send(t, conns[len(conns)-1], wideFetch(4000))
			time.Sleep(time.Second)
		}
		require.Equal(t, 2, shedFor(server, "unread_replies"))
		for i, conn := range conns {
			_, err := conn.Read(make([]byte, 1))
			require.Equal(t, i < 2, err != nil, "connection %d", i)
			conn.Close()
		}
		synctest.Wait()
		require.Zero(t, server.unread.bytes.Load())
	})
}

func TestARequestWithTooManyElementsClosesItsConnection(t *testing.T) {
	system := emptySystem(t, "tarn.request.max.elements=1000")
	synctest.Test(t, func(t *testing.T) {
		var logged strings.Builder
		server := throttledServer(t, system)
		server.Complaint = server.Complaint.Output(&logged).Level(0)
		conn := connect(t, server)
		exchange(t, conn, wideFetch(999))
		send(t, conn, wideFetch(1000))
		requireClosed(t, conn)
		require.Contains(t, logged.String(), "tarn.request.max.elements")
	})
}

func TestARequestWithTooLongAStringClosesItsConnection(t *testing.T) {
	system := emptySystem(t)
	synctest.Test(t, func(t *testing.T) {
		conn, request := connect(t, throttledServer(t, system)), wideFetch(1)
		request.Version, request.Topics[0].Topic = 12, strings.Repeat("n", maxStringBytes)
		exchange(t, conn, request)
		request.Topics[0].Topic += "n"
		send(t, conn, request)
		requireClosed(t, conn)
	})
}
