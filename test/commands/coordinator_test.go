package commands

import (
	"encoding/binary"
	"io"
	"net"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/test/tarntest"
)

func TestCommandsWaitForAGroupToHaveACoordinator(t *testing.T) {
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { proxy.Close() })
	sh, c := newShell(t, tarntest.Set("advertised.listeners", "PLAINTEXT://"+proxy.Addr().String()))
	sh.servers = proxy.Addr().String()
	var refusals atomic.Int32
	go func() {
		for client, err := proxy.Accept(); err == nil; client, err = proxy.Accept() {
			go relayWithoutCoordinators(client, c.Addr(), &refusals)
		}
	}()
	sh.pipe("1\n", "produce t")

	for _, step := range []struct{ line, prints string }{
		{consumeAll + " --group g", `^1\n$`},
		{"consume t --from-beginning --max-messages 1 --group h", `(?m)^1$`},
		{"lag --group g", `\ng +t +0 +0 `},
		{"lag", `\nh +t +0 +0 `},
	} {
		refusals.Store(2)
		require.Regexp(t, step.prints, sh.run(step.line), step.line)
		require.Negative(t, refusals.Load(), step.line)
	}
}

// relayWithoutCoordinators answers some FindCoordinator requests as Kafka does until it has an offsets topic.
func relayWithoutCoordinators(client net.Conn, address string, refusals *atomic.Int32) {
	defer client.Close()
	broker, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer broker.Close()
	for request := readFrame(client); request != nil; request = readFrame(client) {
		if !writeFrame(broker, request) {
			return
		}
		reply := readFrame(broker)
		if reply != nil && kmsg.Key(binary.BigEndian.Uint16(request)) == kmsg.FindCoordinator && refusals.Add(-1) >= 0 {
			const headerBytes = 5 // The correlation id, and no tags.
			response := kmsg.FindCoordinatorResponse{Version: int16(binary.BigEndian.Uint16(request[2:]))}
			if response.ReadFrom(reply[headerBytes:]) != nil {
				return
			}
			for i, found := range response.Coordinators {
				response.Coordinators[i] = kmsg.FindCoordinatorResponseCoordinator{Key: found.Key, NodeID: -1, ErrorCode: kerr.CoordinatorNotAvailable.Code}
			}
			reply = response.AppendTo(reply[:headerBytes])
		}
		if reply == nil || !writeFrame(client, reply) {
			return
		}
	}
}

// readFrame returns nil once the connection has ended.
func readFrame(conn net.Conn) []byte {
	var size uint32
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return nil
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(conn, frame); err != nil {
		return nil
	}
	return frame
}

func writeFrame(conn net.Conn, frame []byte) bool {
	_, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err == nil
}
