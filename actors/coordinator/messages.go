package coordinator

import (
	"time"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/group"
)

// TopicsDeleted tells a coordinator to drop the offsets of topics that no longer exist.
type TopicsDeleted struct{}

// Join asks to be in a group's next generation.
type Join struct {
	msg.Reply[group.JoinResult]
	Request group.JoinRequest
}

func (m *Join) serve(c *coordinator) {
	c.perform(c.machine.Join(time.Now(), ticket(c, &m.Reply), m.Request))
}

// Sync asks for a member's assignment.
type Sync struct {
	msg.Reply[group.SyncResult]
	Request group.SyncRequest
}

func (m *Sync) serve(c *coordinator) {
	c.perform(c.machine.Sync(time.Now(), ticket(c, &m.Reply), m.Request))
}

// Heartbeat keeps a member's session alive.
type Heartbeat struct {
	msg.Reply[struct{}]
	Request group.HeartbeatRequest
}

func (m *Heartbeat) serve(c *coordinator) {
	m.Answer(struct{}{}, c.machine.Heartbeat(time.Now(), m.Request))
}

// Leave removes members.
type Leave struct {
	msg.Reply[[]error]
	Request group.LeaveRequest
}

func (m *Leave) serve(c *coordinator) {
	c.perform(c.machine.Leave(time.Now(), ticket(c, &m.Reply), m.Request))
}

// Commit stores offsets.
type Commit struct {
	msg.Reply[[]error]
	Request group.CommitRequest
}

func (m *Commit) serve(c *coordinator) {
	c.perform(c.machine.Commit(time.Now(), ticket(c, &m.Reply), m.Request))
}

// Fetch asks for committed offsets.
type Fetch struct {
	msg.Reply[[]group.Offset]
	Request group.FetchRequest
}

func (m *Fetch) serve(c *coordinator) {
	if err := c.machine.AdmitFetch(m.Request); err != nil {
		m.Fail(err)
		return
	}
	m.Answer(c.machine.Fetch(m.Request), nil)
}

// DeleteOffsets removes some of a group's offsets.
type DeleteOffsets struct {
	msg.Reply[[]error]
	Request group.DeleteOffsetsRequest
}

func (m *DeleteOffsets) serve(c *coordinator) {
	c.perform(c.machine.DeleteOffsets(time.Now(), ticket(c, &m.Reply), m.Request))
}

// DeleteGroup removes a group and its offsets.
type DeleteGroup struct {
	msg.Reply[struct{}]
	Group string
}

func (m *DeleteGroup) serve(c *coordinator) {
	c.perform(c.machine.DeleteGroup(time.Now(), ticket(c, &m.Reply), m.Group))
}

// Describe asks for a group's state and members.
type Describe struct {
	msg.Reply[group.Description]
	Group string
}

func (m *Describe) serve(c *coordinator) { m.Answer(c.machine.Describe(m.Group)) }

// List asks for the coordinator's groups.
type List struct {
	msg.Reply[[]group.Listing]
	Filter group.Filter
}

func (m *List) serve(c *coordinator) { m.Answer(c.machine.List(m.Filter), nil) }

// Standings asks for the offsets of all the coordinator's groups.
type Standings struct {
	msg.Reply[[]group.Standing]
}

func (m *Standings) serve(c *coordinator) { m.Answer(c.machine.Standings(), nil) }

// CopyOffsets asks for the offsets of all the coordinator's groups, as records for the bucket.
type CopyOffsets struct {
	msg.Reply[OffsetsCopy]
	KeepsOffsets func(topic string) bool
}

// OffsetsCopy is what group.Machine's CopyOffsets returns.
type OffsetsCopy struct {
	Records []group.Record
	Needed  bool
}

func (m *CopyOffsets) serve(c *coordinator) {
	records, needed := c.machine.CopyOffsets(m.KeepsOffsets)
	m.Answer(OffsetsCopy{Records: records, Needed: needed}, nil)
}
