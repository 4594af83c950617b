package lab

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	chunkBytes      = 32 << 10
	chunksInFlight  = 256
	maxGreetingSize = 64 << 10
)

// gate is the proxy in front of one of a node's listeners. It listens only while the node runs.
type gate struct {
	network         *Network
	link            Link
	node            Party
	address, target string
	caller          identifier
	listener        net.Listener
}

// identifier tells who has dialled, consuming none of their bytes.
type identifier func(net.Conn, *bufio.Reader) Party

func knownCaller(p Party) identifier { return func(net.Conn, *bufio.Reader) Party { return p } }

// kafkaCaller knows a follower by the id in its first fetch, and a client by the zone in its id.
func kafkaCaller(_ net.Conn, r *bufio.Reader) Party {
	size, err := r.Peek(4)
	if err != nil {
		return Stranger
	}
	frame, _ := r.Peek(4 + min(int(binary.BigEndian.Uint32(size)), maxGreetingSize-4))
	request := kbin.Reader{Src: frame[4:]}
	key, version, _, clientID := request.Int16(), request.Int16(), request.Int32(), request.NullableString()
	if clientID != nil {
		if clients := clientsNamedIn([]byte(*clientID)); clients != Stranger {
			return clients
		}
	}
	if fetch := (kmsg.FetchRequest{Version: version}); key == fetch.Key() && fetch.IsFlexible() {
		if kmsg.SkipTags(&request); fetch.ReadFrom(request.Src) == nil {
			return Party(max(fetch.ReplicaState.ID, 0))
		}
	}
	return Stranger
}

// helloCaller knows a client by the id that it offers as a protocol in its TLS hello, which is not
// yet encrypted.
func helloCaller(_ net.Conn, r *bufio.Reader) Party {
	const headerBytes = 5
	header, err := r.Peek(headerBytes)
	if err != nil {
		return Stranger
	}
	hello, _ := r.Peek(headerBytes + int(binary.BigEndian.Uint16(header[3:])))
	return clientsNamedIn(hello)
}

var zoneOfClient = regexp.MustCompile(`zone_id=z\d`)

func clientsNamedIn(text []byte) Party {
	if found := zoneOfClient.Find(text); found != nil {
		return Clients(int(found[len(found)-1] - '0'))
	}
	return Stranger
}

// processCaller knows a node by the process that has the other end, since under TLS all say the same.
func (l *Lab) processCaller(conn net.Conn, _ *bufio.Reader) Party {
	socket, err := diallingSocket(conn)
	if err != nil {
		l.History.Trouble("network", "unsettled", "cannot tell who dialled: %v", err)
	}
	for _, n := range l.Members() {
		if holds(int(n.pid.Load()), socket) {
			return n.Party()
		}
	}
	return Stranger // It has hung up already.
}

func (g *gate) open() error {
	listener, err := net.Listen("tcp", g.address)
	if err != nil {
		return err
	}
	g.listener = listener
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go g.serve(near)
		}
	}()
	return nil
}

func (g *gate) shut() {
	if g.listener != nil {
		g.listener.Close()
	}
}

func (g *gate) serve(near net.Conn) {
	defer near.Close()
	far, err := net.Dial("tcp", g.target)
	if err != nil {
		return
	}
	greeting := bufio.NewReaderSize(near, maxGreetingSize)
	caller := g.caller(near, greeting)
	c := &connection{forward: flow{from: caller, to: g.node, link: g.link}, near: near, far: far, closed: make(chan struct{})}
	defer g.network.track(c)()
	defer c.close()
	var pumps sync.WaitGroup
	pumps.Go(func() { g.network.pump(c, c.forward, far, greeting) })
	pumps.Go(func() { g.network.pump(c, flow{from: g.node, to: caller, link: g.link, reply: true}, near, far) })
	pumps.Wait()
}

// chunk is bytes on their way. An empty one is the end of the stream, which is held up like any other.
type chunk struct {
	bytes []byte
	sent  time.Time
}

// pump carries one direction of a connection, and closes the connection when that direction ends.
func (n *Network) pump(c *connection, f flow, to io.Writer, from io.Reader) {
	defer c.close()
	chunks := make(chan chunk, chunksInFlight)
	go func() {
		defer close(chunks)
		buffer := make([]byte, chunkBytes)
		for count := 1; count > 0; {
			count, _ = from.Read(buffer) // Any error is the end.
			select {
			case chunks <- chunk{bytes.Clone(buffer[:count]), time.Now()}:
			case <-c.closed:
				return
			}
		}
	}()
	for next := range chunks {
		if !n.admit(c, f, next.sent) || len(next.bytes) == 0 {
			return
		}
		if _, err := to.Write(next.bytes); err != nil {
			return
		}
	}
}

// admit waits until the rules let a chunk through. It reports false if they never will.
func (n *Network) admit(c *connection, f flow, sent time.Time) bool {
	for {
		harm, changed := n.harm(f)
		var due <-chan time.Time
		if wait := time.Until(sent.Add(harm.Delay)); !harm.Hold && wait <= 0 {
			return !f.reply || rand.Float64() >= harm.DropReplies
		} else if !harm.Hold {
			due = time.After(wait)
		}
		select {
		case <-due:
		case <-changed:
		case <-c.closed:
			return false
		}
	}
}
