package peer

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/tarnlog/tarn/storage/pause"
)

const (
	minRedialDelay = 10 * time.Millisecond
	maxRedialDelay = 250 * time.Millisecond
)

// Contact is the outcome of the latest attempt to dial an address. It is zero before the first.
type Contact struct {
	Answered bool   // the handshake succeeded, or the address is this process's own
	Node     NodeID // who answered

	Err            error     // why it failed; see ErrOtherCluster and ErrDuplicate
	DuplicateSince time.Time // when the current run of ErrDuplicate began
}

// dialer keeps a link to one address.
type dialer struct {
	stop    context.CancelFunc
	hurry   chan struct{}
	contact Contact // guarded by Mesh.mu
}

// Keep sets the addresses that the mesh stays linked to, dialling again whenever a link closes.
func (m *Mesh) Keep(addresses []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return
	}
	for address, d := range m.dialers {
		if !slices.Contains(addresses, address) {
			d.stop()
			delete(m.dialers, address)
		}
	}
	for _, address := range addresses {
		if m.dialers[address] == nil {
			ctx, stop := context.WithCancel(m.ctx)
			d := &dialer{stop: stop, hurry: make(chan struct{}, 1)}
			m.dialers[address] = d
			m.running.Go(func() { m.keepLinked(ctx, d, address) })
		}
	}
}

// Contact tells what was found at an address given to Keep.
func (m *Mesh) Contact(address string) Contact {
	m.mu.Lock()
	defer m.mu.Unlock()
	if d := m.dialers[address]; d != nil {
		return d.contact
	}
	return Contact{}
}

// Identify dials an address once, and returns the id of the node that answers.
func (m *Mesh) Identify(ctx context.Context, address string) (NodeID, error) {
	conn, answer, err := m.greet(ctx, address, true)
	if err != nil {
		return 0, err
	}
	conn.Close()
	return answer.Node, nil
}

func (m *Mesh) keepLinked(ctx context.Context, d *dialer, address string) {
	backoff := pause.Backoff{Shortest: minRedialDelay, Longest: maxRedialDelay}
	for {
		delay := backoff.Next()
		l, err := m.connect(ctx, address)
		switch {
		case errors.Is(err, errSelf):
			m.record(d, Contact{Answered: true, Node: m.config.Node})
			return
		case err != nil:
			m.record(d, Contact{Err: err})
			m.complain(err, address, "Cannot link to a controller")
		default:
			m.record(d, Contact{Answered: true, Node: l.remote.Node})
			began := time.Now()
			m.serve(l)
			if time.Since(began) > delay {
				backoff.Reset()
				continue // At once: whether this dial is refused tells a dead node from a cut link.
			}
		}
		if !sleep(ctx, delay, d.hurry) {
			return
		}
	}
}

func (m *Mesh) record(d *dialer, contact Contact) {
	m.mu.Lock()
	before := d.contact
	if errors.Is(contact.Err, ErrDuplicate) {
		if contact.DuplicateSince = before.DuplicateSince; contact.DuplicateSince.IsZero() {
			contact.DuplicateSince = time.Now()
		}
	}
	d.contact = contact
	m.mu.Unlock()
	if contact.Answered || before.Err == nil {
		m.config.Changed()
	}
}

// hurryDialers ends the pause of every dialer that is failing. The caller holds m.mu.
func (m *Mesh) hurryDialers() {
	for _, d := range m.dialers {
		if d.contact.Err != nil {
			select {
			case d.hurry <- struct{}{}:
			default:
			}
		}
	}
}
