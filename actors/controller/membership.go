package controller

import (
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Membership is what this run of the node intends, and how sure it is of its standing. It outlives
// the controller's incarnations, and is safe for concurrent use.
type Membership struct {
	node         metadata.Node
	born         time.Time
	registration atomic.Pointer[metadata.RegisterNode]
	leaving      atomic.Bool
	leaseEnd     atomic.Int64 // Since born.
}

// NewMembership starts a run of a node.
func NewMembership(node metadata.Node) *Membership {
	node.Process = rand.Uint64()
	return &Membership{node: node, born: time.Now()}
}

// Process returns the number that tells this run from the node's others.
func (m *Membership) Process() uint64 { return m.node.Process }

// Join has the controller register the node, with the given account of its disks, at the next
// MetadataChanged.
func (m *Membership) Join(dirs [][16]byte, record metadata.RegisterNode) {
	record.Node = m.node
	record.Node.Dirs = dirs
	m.registration.Store(&record)
}

// Leave has the controller fence the node at the next MetadataChanged.
func (m *Membership) Leave() { m.leaving.Store(true) }

// Epoch returns the epoch of this run in an image, or 0 if it is not registered there.
func (m *Membership) Epoch(image *metadata.Image) metadata.NodeEpoch {
	if node := image.Nodes[m.node.ID]; node != nil && node.Process == m.node.Process {
		return node.Epoch
	}
	return 0
}

// Active reports whether this run is registered and not fenced in an image.
func (m *Membership) Active(image *metadata.Image) bool {
	return m.Epoch(image) != 0 && !image.Nodes[m.node.ID].Fenced
}

// Leased reports that the node cannot have been fenced for its silence.
func (m *Membership) Leased() bool { return time.Since(m.born) < time.Duration(m.leaseEnd.Load()) }

// CutOff reports that the node's lease ran out at least so long ago.
func (m *Membership) CutOff(since time.Duration) bool {
	end := time.Duration(m.leaseEnd.Load())
	return end != 0 && time.Since(m.born) > end+since
}

type memberState struct {
	alarm      *shell.Alarm
	registered bool // This incarnation has seen the run registered.
	proposing  bool
	beating    bool
}

// maintainMembership proposes whatever brings the node's standing in line with its intent.
func (c *controller) maintainMembership() {
	image, m := c.State.Image(), c.Membership
	epoch, leaving := m.Epoch(image), m.leaving.Load()
	if epoch != 0 && !c.member.registered {
		c.member.registered = true
		if c.beat(); m.node.Broker {
			c.issueProducerIDs()
		}
	}
	var record state.Record
	switch registration := m.registration.Load(); {
	case c.member.proposing || registration == nil:
	// The view has yet to show that the node was fenced. Joining again now could renew the lease of leaders
	// that have not heard what they lost.
	case !leaving && !m.Active(image) && m.Active(c.Views.Settled().Image):
	case epoch != 0 && image.Nodes[m.node.ID].Fenced != leaving:
		if !leaving {
			c.Log.Warn().Msg("this node was fenced for its silence, and is joining again")
		}
		record = &metadata.FenceNode{Node: m.node.ID, Epoch: epoch, Fenced: leaving}
	case epoch != 0 || leaving:
	case !c.member.registered:
		record = registration
	case image.Nodes[m.node.ID] == nil: // Unregistered while it runs.
		record = &metadata.RegisterNode{Node: registration.Node, CleanEpoch: -1}
	}
	if record != nil {
		c.member.proposing = true
		c.proposeThen(record, func(any, error) {
			c.member.proposing = false
			c.maintainMembership()
		})
	}
}

// A heartbeat is the sender's epoch. Its answer is one byte: 1 if that run is not fenced.
const heartbeatBytes = 8

func (c *controller) beat() {
	if !c.member.registered {
		return
	}
	c.member.alarm.RingIn(c.timing.Heartbeat)
	if c.member.beating {
		return
	}
	c.member.beating = true
	m, image := c.Membership, c.State.Image()
	// A node that is back from being fenced is leased only once its own actors have heard what it lost.
	active, sent := m.Active(c.Views.Settled().Image), time.Since(m.born)
	payload := binary.BigEndian.AppendUint64(nil, uint64(m.Epoch(image)))
	c.self.Go(func(ctx context.Context) func() {
		ctx, cancel := context.WithTimeout(ctx, c.timing.Session/4)
		defer cancel()
		if answer, err := c.Quorum.Ask(ctx, payload); err == nil && active && len(answer) > 0 && answer[0] == 1 {
			m.leaseEnd.Store(int64(sent + c.timing.Lease()))
		}
		return func() { c.member.beating = false }
	})
}
