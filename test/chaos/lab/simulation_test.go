package lab

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// pair is a simulated connection from node 1 to node 2.
type pair struct {
	*simulation
	server    *host
	address   string
	near, far net.Conn
}

func inSimulation(t *testing.T, test func(*testing.T, pair)) {
	synctest.Test(t, func(t *testing.T) {
		p := pair{simulation: newSimulation(newNetwork(), newTempo(false))}
		p.server = p.newHost()
		target := p.simulation.address()
		listener, err := p.server.listen(target)
		require.NoError(t, err)
		p.address = p.front(&Node{ID: 2}, QuorumLink, target, nil)
		p.near, err = p.newHost().dial(1, p.address)
		require.NoError(t, err)
		p.far, err = listener.Accept()
		require.NoError(t, err)
		test(t, p)
	})
}

func TestSimulatedBytesArriveWhenTheRulesLetThem(t *testing.T) {
	inSimulation(t, func(t *testing.T, p pair) {
		took := func(from, to net.Conn) time.Duration {
			began := time.Now()
			pass(t, from, to, "bytes")
			return time.Since(began).Truncate(time.Second)
		}
		time.AfterFunc(time.Minute, p.network.Impose(Rule{From: []Party{1}, To: []Party{2}, Links: AnyLink, Hold: true}))
		require.Zero(t, took(p.far, p.near))
		require.Equal(t, 59*time.Second, took(p.near, p.far), "the first exchange took an instant of the minute")

		lift := p.network.Impose(Rule{From: []Party{1}, To: []Party{2}, Links: AnyLink, Delay: 3 * time.Second})
		require.Equal(t, 3*time.Second, took(p.near, p.far))
		lift()

		p.server.setPaused(true)
		time.AfterFunc(time.Hour, func() { p.server.setPaused(false) })
		require.Equal(t, time.Hour, took(p.near, p.far))
	})
}

func TestASimulatedReadEndsAtItsDeadline(t *testing.T) {
	inSimulation(t, func(t *testing.T, p pair) {
		time.AfterFunc(time.Second, func() { _ = p.near.SetReadDeadline(time.Now().Add(time.Second)) })
		began := time.Now()
		_, err := p.near.Read(make([]byte, 1))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		require.Equal(t, 2*time.Second, time.Since(began))
	})
}

func TestWhatADeadHostSentArrivesAndItsAddressRefuses(t *testing.T) {
	inSimulation(t, func(t *testing.T, p pair) {
		_, err := io.WriteString(p.far, "last words")
		require.NoError(t, err)
		p.server.unplug()
		got, err := io.ReadAll(p.near)
		require.NoError(t, err)
		require.Equal(t, "last words", string(got))
		began := time.Now()
		_, err = p.newHost().dial(1, p.address)
		require.ErrorIs(t, err, syscall.ECONNREFUSED)
		require.Positive(t, time.Since(began), "or a client that retries at once would stop the clock")
	})
}

func TestASimulatedCutOrDroppedReplyLosesWhatIsUnderWay(t *testing.T) {
	for _, harm := range []func(*Network){
		func(n *Network) { n.Cut(2) },
		func(n *Network) { n.Impose(Rule{From: []Party{2}, To: []Party{1}, Links: AnyLink, DropReplies: 1}) },
	} {
		inSimulation(t, func(t *testing.T, p pair) {
			_, err := io.WriteString(p.far, "reply")
			require.NoError(t, err)
			harm(p.network)
			got, _ := io.ReadAll(p.near)
			require.Empty(t, got)
			_, err = io.WriteString(p.near, "request")
			require.ErrorIs(t, err, syscall.EPIPE)
		})
	}
}
