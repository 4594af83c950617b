package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Identity is who a request claims to come from. Only a static member has an instance id.
type Identity struct {
	MemberID   string
	InstanceID *string
}

// Group is what groups of all kinds have. Its exported methods are for the kinds: they are a
// Membership's only way to the clock, the log and the clients.
type Group struct {
	ID         string
	machine    *Machine
	membership Membership

	// What the log holds. Only Apply changes these.
	offsets map[TopicPartition]storedOffset
	stored  map[RecordKey][]byte // The records of every kind of group.

	unsettled Counts[TopicPartition] // How many writes to each offset are in flight, or await a marker.
	dead      bool
	cleanupAt time.Time
	alarm     alarm
	saving
}

// group returns the named group. If there is none, it returns an empty one that the machine does not
// keep until it is created.
func (m *Machine) group(id string) *Group {
	g := m.groups[id]
	if g == nil {
		g = &Group{ID: id, machine: m, offsets: map[TopicPartition]storedOffset{}, unsettled: Counts[TopicPartition]{}}
		g.resume()
	}
	return g
}

// resume replaces the group's membership with the one that its records describe.
func (g *Group) resume() {
	for _, kind := range g.machine.kinds {
		g.membership = kind.Resume(g)
		if g.membership != nil {
			return
		}
	}
}

func (g *Group) exists() bool { return g.machine.groups[g.ID] != nil }

// Exists reports whether the group has been created, as one of any kind.
func (g *Group) Exists() bool { return g.exists() }

// Create makes the group exist, if it does not yet, at a client's request. A full machine refuses that,
// though it loads the groups in the log however many they are.
func (g *Group) Create() error {
	count, limit := len(g.machine.groups), g.Config().MaxGroups
	if !g.exists() && limit > 0 && count >= limit {
		return refusal.New(kerr.PolicyViolation,
			"the coordinator has %d groups, and tarn.coordinator.max.groups is %d", count, limit)
	}
	g.keep()
	return nil
}

// keep adds the group to the machine, unless it is there, and returns it.
func (g *Group) keep() *Group {
	if !g.exists() {
		g.machine.groups[g.ID] = g
		if started := !g.Now().IsZero(); started {
			g.scheduleCleanup()
		}
	}
	return g
}

// forgetIfUnused drops a group of which neither the log nor any client knows.
func (g *Group) forgetIfUnused() {
	if len(g.stored) == 0 && len(g.offsets) == 0 && len(g.unsettled) == 0 && g.idle() {
		g.machine.alarms.cancel(g)
		delete(g.machine.groups, g.ID)
	}
}

// idle reports whether the group has no member, and expects none.
func (g *Group) idle() bool {
	status := g.membership.Status()
	return status.Empty && !status.Expecting
}

// onlyStoresOffsets reports whether the group is alive and has never had a member.
func (g *Group) onlyStoresOffsets() bool {
	status := g.membership.Status()
	return !g.dead && status.Empty && status.ProtocolType == ""
}

// Dead reports whether the group waits for its deletion to be durable. Nothing may be written for it.
func (g *Group) Dead() bool { return g.dead }

// Membership returns the group's members, of whatever kind it is at present.
func (g *Group) Membership() Membership { return g.membership }

// Become changes the group's kind at once. The caller must then save it.
func (g *Group) Become(membership Membership) { g.membership = membership }

// Config returns the machine's configuration, which must not be changed.
func (g *Group) Config() *Config { return &g.machine.config }

// Reply answers a request.
func (g *Group) Reply(ticket journal.Ticket, result any, err error) {
	g.machine.reply(ticket, result, err)
}

// Counts is a tally that holds no zeros.
type Counts[K comparable] map[K]int

// Add changes a key's count.
func (c Counts[K]) Add(key K, delta int) {
	c[key] += delta
	if c[key] == 0 {
		delete(c, key)
	}
}
