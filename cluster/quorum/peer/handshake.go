package peer

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/fxamacker/cbor/v2"
)

// Each end opens with
//
//	"TARN" | version u16 | length u16 | hello, in CBOR
//
// the dialler first, after whatever the Door asks for. Fields can be added to hello without a new version.
const (
	magic            = "TARN"
	linkVersion      = 1
	maxHelloBytes    = 1024
	handshakeTimeout = 3 * time.Second
)

var (
	// ErrOtherCluster means that the node at an address belongs to another cluster.
	ErrOtherCluster = errors.New("the cluster ids differ")
	// ErrDuplicate means that the node at an address knows a live process with this node's id.
	ErrDuplicate = errors.New("duplicate node id")

	errSelf    = errors.New("the address is this node's own")
	errVersion = errors.New("unknown link version")
)

type hello struct {
	Node    NodeID `cbor:"1,keyasint"`
	Cluster string `cbor:"2,keyasint"`
	Process uint64 `cbor:"3,keyasint"`
	// Probe, from the dialler: it only wants to know who answers.
	Probe bool `cbor:"4,keyasint,omitempty"`
	// Duplicate, from the listener: the dialler's node id is in use.
	Duplicate bool `cbor:"5,keyasint,omitempty"`
	// Forbidden, from the listener, comes alone: why the dialler may not act as a node.
	Forbidden string `cbor:"6,keyasint,omitempty"`
}

func (m *Mesh) hello() hello {
	m.mu.Lock()
	defer m.mu.Unlock()
	return hello{Node: m.config.Node, Cluster: m.cluster, Process: m.process}
}

// connect dials an address and makes a link that lasts at most as long as ctx.
func (m *Mesh) connect(ctx context.Context, address string) (*link, error) {
	conn, answer, err := m.greet(ctx, address, false)
	switch {
	case err != nil:
		return nil, err
	case answer.Process == m.process:
		err = errSelf
	case answer.Duplicate:
		err = fmt.Errorf("%w: the controller at %s knows another running process with node.id %d",
			ErrDuplicate, address, m.config.Node)
	case !m.evict(answer):
		err = fmt.Errorf("the process at %s is a second one with node.id %d", address, answer.Node)
	default:
		return newLink(ctx, conn, answer, true)
	}
	conn.Close()
	return nil, err
}

// greet dials an address and exchanges hellos with a node that is not of another cluster.
func (m *Mesh) greet(ctx context.Context, address string, probe bool) (net.Conn, hello, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	conn, err := m.config.Dial(ctx, address)
	if err != nil {
		return nil, hello{}, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	greeting := m.hello()
	greeting.Probe = probe
	var answer hello
	if err = writeHello(conn, greeting); err == nil {
		answer, err = readHello(conn)
	}
	if err == nil && answer.Forbidden != "" {
		err = fmt.Errorf("refused: %q", answer.Forbidden)
	}
	if err != nil {
		conn.Close()
		return nil, hello{}, fmt.Errorf("greeting the controller at %s: %w", address, err)
	}
	if differ(greeting.Cluster, answer.Cluster) {
		conn.Close()
		return nil, hello{}, fmt.Errorf("%w: this node's data belongs to cluster %s, but the controller at %s belongs to cluster %s",
			ErrOtherCluster, greeting.Cluster, address, answer.Cluster)
	}
	return conn, answer, nil
}

// accept answers a dialler's hello. It returns no link, and closes raw, if none is wanted.
func (m *Mesh) accept(raw net.Conn) (l *link, err error) {
	ctx, cancel := context.WithTimeout(m.ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	defer func() {
		if l == nil {
			raw.Close()
		}
	}()

	conn, permitted, err := m.config.Door.enter(ctx, raw)
	if err != nil {
		m.complain(err, raw.RemoteAddr().String(), "A connection to the controller listener failed to authenticate")
		return nil, err
	}
	greeting, err := readHello(conn)
	if forbidden := permitted(); forbidden != nil && greeting.Process != m.process {
		if err == nil {
			m.complain(forbidden, raw.RemoteAddr().String(), "Refused a link")
			err = writeHello(conn, hello{Forbidden: fmt.Sprintf("%.200s", forbidden)})
		}
		return nil, errors.Join(forbidden, err)
	}
	answer := m.hello()
	switch {
	case errors.Is(err, errVersion): // Our hello tells it which version we speak.
	case err != nil:
		return nil, err
	case greeting.Probe || greeting.Process == m.process:
	case differ(greeting.Cluster, answer.Cluster):
		err = fmt.Errorf("%w: node %d belongs to cluster %s", ErrOtherCluster, greeting.Node, greeting.Cluster)
	case greeting.Node == m.config.Node || !m.evict(greeting):
		answer.Duplicate = true
		err = fmt.Errorf("%w %d", ErrDuplicate, greeting.Node)
	default:
		if err := writeHello(conn, answer); err != nil {
			return nil, err
		}
		if l, err = newLink(m.ctx, conn, greeting, false); err == nil && m.config.Door.Authenticate != nil {
			m.running.Go(func() { m.closeOnceForbidden(l, permitted) })
		}
		return l, err
	}
	return nil, errors.Join(err, writeHello(conn, answer))
}

func writeHello(w io.Writer, h hello) error {
	body, err := cbor.Marshal(h)
	if err != nil {
		return err
	}
	message := binary.BigEndian.AppendUint16([]byte(magic), linkVersion)
	message = binary.BigEndian.AppendUint16(message, uint16(len(body)))
	_, err = w.Write(append(message, body...))
	return err
}

func readHello(r io.Reader) (hello, error) {
	var head [8]byte
	if _, err := io.ReadFull(r, head[:4]); err != nil {
		return hello{}, err
	}
	if string(head[:4]) != magic {
		return hello{}, errors.New("the other end is not a Tarn node")
	}
	if _, err := io.ReadFull(r, head[4:]); err != nil {
		return hello{}, err
	}
	version, size := binary.BigEndian.Uint16(head[4:]), binary.BigEndian.Uint16(head[6:])
	if size > maxHelloBytes {
		return hello{}, fmt.Errorf("a hello of %d bytes is over the limit of %d", size, maxHelloBytes)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(r, body); err != nil {
		return hello{}, err
	}
	if version != linkVersion {
		return hello{}, fmt.Errorf("%w %d: this node speaks version %d", errVersion, version, linkVersion)
	}
	var h hello
	err := cbor.Unmarshal(body, &h)
	return h, err
}
