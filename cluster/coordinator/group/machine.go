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
// This package has what all groups share: requests, offsets, timers, saving and deletion. Members and
// their assignments belong to a group's Kind, which is a package of its own behind Membership.
package group

import (
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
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
	// ResumeAt returns where a group goes on that committed an offset at some time, since a recovery may have
	// shortened the partition. While that is not known, it also returns the recovery's time. It may be nil.
	ResumeAt func(partition TopicPartition, offset, committedMs int64) (resumed, awaitedMs int64)
	// Mirrored reports whether a mirror keeps a partition. If one did until its promotion, end is where the
	// copy ended, and otherwise -1. It may be nil if Follow is never called.
	Mirrored func(TopicPartition) (mirrored bool, end int64)
	// Holds reports whether a topic's retention waits for a group. Its offsets there never
	// expire, or it could not go on from the records that were kept for it.
	Holds func(group, topic string) bool
	// UniqueID returns a string that it has never returned before, on any broker: a member id's suffix.
	UniqueID func() string
	// Catalog returns the current topics: the same pointer for as long as they stay the same.
	Catalog func() *Catalog
	// Consumers returns the settings in force for a consumer group.
	Consumers func(group string) ConsumerSettings
	// Shares returns those for a share group, which has no choice of assignor and no other kind to change to.
	Shares func(group string) ConsumerSettings
	// Streams returns the settings in force for a streams group.
	Streams func(group string) StreamsSettings
}

// ConsumerSettings are the settings in force for one consumer group.
type ConsumerSettings struct {
	SessionTimeout     time.Duration
	HeartbeatInterval  time.Duration
	AssignmentInterval time.Duration // The least time between two target assignments.
	MaxSize            int
	Assignors          []string // The first is the default.
	// Upgrade and Downgrade let a group that has members change from and to the classic type.
	Upgrade, Downgrade bool
}

// Machine holds the groups of one partition. Fill a new one with Apply, then call Start. It keeps
// the slices in the requests it is given, and never changes those in the results it returns.
type Machine struct {
	config Config
	kinds  []Kind
	groups map[string]*Group
	alarms alarms

	transactions transactions

	writes      []*pendingWrite // In log order, with consecutive ids.
	lastWriteID journal.WriteID

	now     time.Time       // Of the call in progress.
	effects journal.Effects // Of the call in progress.
}

// New returns a machine with no groups. The last of the kinds must resume any group that the others do not.
func New(config Config, kinds []Kind) *Machine {
	return &Machine{config: config, kinds: kinds, groups: map[string]*Group{}, transactions: newTransactions()}
}

// Start ends recovery. Every member of a settled generation gets a full session in which to find
// this coordinator, so a stable group carries on without a rebalance.
func (m *Machine) Start(now time.Time) journal.Effects {
	m.now = now
	for _, g := range m.groups {
		g.scheduleCleanup()
		g.resume()
	}
	return m.takeEffects()
}

// Ask runs a request on a group, which may be of any kind or not exist yet. The request replies to its
// ticket, now or later, unless it returns an error.
func (m *Machine) Ask(now time.Time, ticket journal.Ticket, id string, request func(*Group) error) journal.Effects {
	m.now = now
	m.refuseIf(ticket, request(m.group(id)))
	return m.takeEffects()
}

// Serve is Ask for a request that must wait while the group is suspended.
func (m *Machine) Serve(now time.Time, ticket journal.Ticket, id string, request func(*Group) error) journal.Effects {
	m.now = now
	m.group(id).Serve(ticket, request)
	return m.takeEffects()
}

// refuseIf answers a request with an error, unless that is nil.
func (m *Machine) refuseIf(ticket journal.Ticket, err error) {
	if err != nil {
		m.reply(ticket, nil, err)
	}
}

func (m *Machine) reply(ticket journal.Ticket, result any, err error) {
	m.effects.Replies = append(m.effects.Replies, journal.Reply{Ticket: ticket, Result: result, Err: err})
}

func (m *Machine) takeEffects() journal.Effects {
	effects := m.effects
	m.effects = journal.Effects{}
	effects.Deadline = m.alarms.next()
	return effects
}
