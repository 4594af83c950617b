package lab

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// Bytes take one tick or two, so that a fault can find them on their way. They arrive on a tick, so that
// requests meet and are batched, as they are on a busy node.
const tick = 2 * time.Millisecond

// simulation is the world inside one testing/synctest bubble: nodes are goroutines, time is virtual,
// and connections are queues in memory. Its addresses look like loopback's, but no socket is opened.
type simulation struct {
	network *Network
	tempo   *Tempo
	// outside is the host of the clients and of the object store, which never fails.
	outside *host
	// stillness is held by the one goroutine that may call synctest.Wait.
	stillness chan struct{}

	mu        sync.Mutex // Also guards the hosts.
	lastPort  int
	fronts    map[string]front
	listeners map[string]*listener
}

// front is where an address leads that goes through the Network's rules.
type front struct {
	node   Party
	link   Link
	target string
}

func newSimulation(network *Network, tempo *Tempo) *simulation {
	s := &simulation{
		network: network, tempo: tempo, stillness: make(chan struct{}, 1),
		lastPort: 27000, fronts: map[string]front{}, listeners: map[string]*listener{},
	}
	s.outside = s.newHost()
	return s
}

func (s *simulation) address() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastPort++
	return fmt.Sprint("127.0.0.1:", s.lastPort)
}

func (s *simulation) front(n *Node, link Link, target string, _ identifier) string {
	address := s.address()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fronts[address] = front{node: n.Party(), link: link, target: target}
	return address
}

func (s *simulation) failure() error { return nil }

func (s *simulation) listen() (net.Listener, error) { return s.outside.listen(s.address()) }

func (s *simulation) dialer(caller Party) dialFunc {
	return func(_ context.Context, _, address string) (net.Conn, error) {
		s.tempo.awaitMorning() // Or the clients would spend the night on retries.
		return s.outside.dial(caller, address)
	}
}

func (s *simulation) close() { s.outside.unplug() }

// host is what one process has of the network.
type host struct {
	*simulation
	sockets   map[*socket]bool
	unplugged bool
	// pause is nil, or is closed when the process is resumed. Nothing passes to or from it until then.
	pause chan struct{}
}

func (s *simulation) newHost() *host { return &host{simulation: s, sockets: map[*socket]bool{}} }

func (h *host) listen(address string) (net.Listener, error) {
	const backlog = 1024
	at, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unplugged || h.listeners[address] != nil {
		return nil, fmt.Errorf("listen at %s: %w", address, syscall.EADDRINUSE)
	}
	l := &listener{host: h, address: net.TCPAddrFromAddrPort(at), waiting: make(chan *socket, backlog)}
	h.listeners[address] = l
	return l, nil
}

// dial takes time to fail. franz-go asks for a producer id again at once if every broker refuses it, and
// virtual time would never reach their restart.
func (h *host) dial(caller Party, address string) (net.Conn, error) {
	conn, err := h.connect(caller, address)
	if err != nil {
		time.Sleep(2 * tick)
	}
	return conn, err
}

func (h *host) connect(caller Party, address string) (net.Conn, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	route, ruled := h.fronts[address]
	if !ruled {
		route.target = address
	}
	l := h.listeners[route.target]
	if h.unplugged || l == nil || len(l.waiting) == cap(l.waiting) {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: os.NewSyscallError("connect", syscall.ECONNREFUSED)}
	}

	latency := tick * time.Duration(1+rand.IntN(4)/3)
	if !ruled && h == h.outside {
		latency = 0 // The lab's own questions must not delay the fault that asks them.
	}
	forward := flow{from: caller, to: route.node, link: route.link}
	out := newPipe(h, l.host, forward, latency)
	back := newPipe(l.host, h, flow{from: route.node, to: caller, link: route.link, reply: true}, latency)
	own := &net.TCPAddr{IP: l.address.IP, Port: 32768 + rand.N(32768)}
	near := &socket{host: h, in: back, out: out, local: own, remote: l.address}
	far := &socket{host: l.host, in: out, out: back, local: l.address, remote: own}
	c := &connection{forward: forward, near: out, far: back, closed: make(chan struct{})}
	out.connection, back.connection = c, c
	if ruled {
		out.forget = h.network.track(c)
		back.forget = out.forget
	}
	h.sockets[near], l.host.sockets[far] = true, true
	l.waiting <- far
	return near, nil
}

// unplug does what the kernel does for a process that has ended: it closes its listeners and sockets.
func (h *host) unplug() {
	var open []interface{ Close() error }
	h.mu.Lock()
	h.unplugged = true
	for _, l := range h.listeners {
		if l.host == h {
			open = append(open, l)
		}
	}
	for s := range h.sockets {
		open = append(open, s)
	}
	h.mu.Unlock()
	for _, each := range open {
		each.Close()
	}
	h.setPaused(false)
}

func (h *host) setPaused(paused bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if paused && h.pause == nil {
		h.pause = make(chan struct{})
	} else if !paused && h.pause != nil {
		close(h.pause)
		h.pause = nil
	}
}

// pauseOf returns the pause of either of two hosts, or nil if both run.
func pauseOf(a, b *host) <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.pause != nil {
		return a.pause
	}
	return b.pause
}

// listener is a net.Listener in a simulation.
type listener struct {
	host    *host
	address *net.TCPAddr
	waiting chan *socket // Closed with the listener.
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Accept() (net.Conn, error) {
	s, open := <-l.waiting
	if !open {
		return nil, net.ErrClosed
	}
	return s, nil
}

func (l *listener) Close() error {
	l.host.mu.Lock()
	if l.host.listeners[l.address.String()] != l {
		l.host.mu.Unlock()
		return net.ErrClosed
	}
	delete(l.host.listeners, l.address.String())
	close(l.waiting)
	l.host.mu.Unlock()
	for s := range l.waiting {
		s.Close()
	}
	return nil
}
