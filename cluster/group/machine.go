// Package group coordinates the consumer groups of one __consumer_offsets partition.
//
// A Machine has no I/O, goroutine or clock. Each call takes the time and returns the replies to
// send, the records to append and the moment to call Tick.
//
// Its state is of two kinds. Committed offsets and each group's last settled generation are durable:
// only Apply changes them, with records that the log already holds, in live traffic as in recovery.
// Sessions and rebalances in progress are not; a new machine starts from the settled generation and
// members rejoin. So no offset or assignment is shown to anyone before it is durable.
//
// A group is classic, and assigned by its leader, or else a consumerGroup, which the machine assigns.
package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Config holds the broker's group settings and the machine's windows on the world.
type Config struct {
	MinSessionTimeout      time.Duration
	MaxSessionTimeout      time.Duration
	InitialRebalanceDelay  time.Duration
	MaxGroupSize           int
	MaxGroups              int // Zero is no limit.
	MaxMetadataBytes       int
	OffsetRetention        func() time.Duration // The cluster may agree on another at any time.
	RetentionCheckInterval time.Duration

	// TopicID looks a topic up in the current metadata.
	TopicID func(name string) (id [16]byte, exists bool)
	// Holds, if set, reports whether a topic's retention waits for a group. Its offsets there never
	// expire, or it could not go on from the records that were kept for it.
	Holds func(group, topic string) bool
	// UniqueID returns a string that it has never returned before, on any broker: a member id's suffix.
	UniqueID func() string
	// Catalog returns the current topics: the same pointer for as long as they stay the same.
	Catalog func() *Catalog
	// Consumers returns the settings in force for a consumer group.
	Consumers func(group string) ConsumerSettings
}

// The terms in which a machine speaks with its caller.
type (
	Ticket  = journal.Ticket
	Reply   = journal.Reply
	Effects = journal.Effects
	Record  = journal.Record
	Write   = journal.Write
	WriteID = journal.WriteID
	Outcome = journal.Outcome
)

// Machine holds the groups of one partition. Fill a new one with Apply, then call Start. It keeps
// the slices in the requests it is given, and never changes those in the results it returns.
type Machine struct {
	config Config
	groups map[string]*group
	alarms alarms
	// sawOffset says that the log has a record of an offset, or of its deletion.
	sawOffset bool

	transactions transactions

	writes      []*pendingWrite // In log order, with consecutive ids.
	lastWriteID WriteID

	now     time.Time // Of the call in progress.
	effects Effects   // Of the call in progress.
}

// New returns a machine with no groups.
func New(config Config) *Machine {
	return &Machine{config: config, groups: map[string]*group{}, transactions: newTransactions()}
}

// Start ends recovery. Every member of a settled generation gets a full session in which to find
// this coordinator, so a stable group carries on without a rebalance.
func (m *Machine) Start(now time.Time) Effects {
	m.now = now
	for _, g := range m.groups {
		m.scheduleCleanup(g)
		m.resume(g)
	}
	return m.takeEffects()
}

// resume gives a group that has no members those of its records.
func (m *Machine) resume(g *group) {
	if g.stored[epochKey] != nil {
		m.resumeConsumers(g)
		return
	}
	g.restore()
	for _, member := range g.members {
		m.renewSession(g, member)
	}
	if len(g.members) > m.config.MaxGroupSize || len(g.members) > 0 && g.settled.Leader == nil {
		m.rebalance(g)
	}
}

// checkRoomFor refuses a client's request that would add a group to a full machine. Those in the log
// are loaded however many they are.
func (m *Machine) checkRoomFor(id string) error {
	if m.groups[id] == nil && m.config.MaxGroups > 0 && len(m.groups) >= m.config.MaxGroups {
		return refusal.New(kerr.PolicyViolation, "the coordinator has %d groups, and tarn.coordinator.max.groups is %d", len(m.groups), m.config.MaxGroups)
	}
	return nil
}

// groupOrNew returns the named group, which is new and empty if there was none.
func (m *Machine) groupOrNew(id string) *group {
	g := m.groups[id]
	if g == nil {
		g = newGroup(id)
		m.groups[id] = g
		if started := !m.now.IsZero(); started {
			m.scheduleCleanup(g)
		}
	}
	return g
}

// forgetIfUnused drops a group of which neither the log nor any client knows.
func (m *Machine) forgetIfUnused(g *group) {
	if g.settled == nil && len(g.stored) == 0 && len(g.offsets) == 0 && len(g.unsettled) == 0 && g.idle() {
		m.alarms.cancel(g)
		delete(m.groups, g.id)
	}
}

// liveGroup returns the group that a request from one of its members names.
func (m *Machine) liveGroup(id string) (*group, error) {
	switch g := m.groups[id]; {
	case id == "":
		return nil, kerr.InvalidGroupID
	case g == nil:
		return nil, kerr.UnknownMemberID
	case g.state == Dead:
		return nil, kerr.CoordinatorNotAvailable
	default:
		return g, nil
	}
}

func (m *Machine) reply(ticket Ticket, result any, err error) {
	m.effects.Replies = append(m.effects.Replies, Reply{Ticket: ticket, Result: result, Err: err})
}

func (m *Machine) takeEffects() Effects {
	effects := m.effects
	m.effects = Effects{}
	effects.Deadline = m.alarms.next()
	return effects
}
