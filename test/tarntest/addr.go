package tarntest

import (
	"fmt"
	"math/rand/v2"
	"net"
	"regexp"
	"testing"
	"time"
)

// Ports come from below the range that the kernel gives to outgoing connections, which could take
// one while its node is down.
const firstPort, portCount = 12000, 20000

// FreeAddr returns a loopback address that nothing listens on, and that no other call, in any
// process, returns until the test ends.
func FreeAddr(t testing.TB) string {
	t.Helper()
	var err error
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(portCount))
		var claim net.PacketConn // Holding the UDP port of the same number is the reservation.
		if claim, err = net.ListenPacket("udp", address); err != nil {
			continue
		}
		var listener net.Listener
		if listener, err = net.Listen("tcp", address); err != nil {
			claim.Close()
			continue
		}
		listener.Close()
		t.Cleanup(func() { claim.Close() })
		return address
	}
	t.Fatalf("tarntest: no free port: %v", err)
	return ""
}

// releaseTimeout bounds the wait for a port. After it, the node's own start reports who has it.
const releaseTimeout = 3 * time.Second

var loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// awaitReleased waits until nothing listens on a node's ports. A child process holds a copy of every
// socket from its fork to its exec, so a listener that this process has closed can stay open for a moment,
// when another test is just starting a program.
func awaitReleased(settings map[string]string) {
	deadline := time.Now().Add(releaseTimeout)
	for _, address := range loopbackAddress.FindAllString(settings["listeners"]+" "+settings["tarn.http.listen"], -1) {
		for time.Now().Before(deadline) {
			conn, err := net.DialTimeout("tcp", address, releaseTimeout)
			if err != nil {
				break
			}
			conn.Close()
			time.Sleep(10 * time.Millisecond)
		}
	}
}
