package group

import (
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// Kind is one kind of group, as its package describes it to a Machine.
// Its own requests are functions of that package, built on Machine.Ask or Machine.Serve.
type Kind struct {
	// RecordTypes are the numbers that the keys of its records begin with.
	RecordTypes []int16
	// LastingTypes are those of its records that still hold when the log has come back from the bucket.
	LastingTypes []int16
	// EncodeKey returns the key of a record of those types.
	EncodeKey func(groupID string, key RecordKey) []byte
	// Check fails if it cannot read a record of those types, and otherwise says where the record belongs.
	Check func(journal.Record) (groupID string, key RecordKey, err error)
	// Resume builds a group's membership from its stored records, and gives each member a full session.
	// It returns nil if the records do not make a group of this kind.
	Resume func(*Group) Membership
	// Tombstones returns the records that delete whatever this kind has stored for a group.
	Tombstones func(*Group) []journal.Record
}

// Membership is the part of a group that depends on its kind: its members, and what they are assigned.
type Membership interface {
	// Status is asked for on every commit, so it must not visit the members. State may.
	Status() Status
	State() State
	// Subscription returns a test of whether any member may be reading a topic.
	Subscription() func(topic string) bool
	// AdmitCommit and AdmitReader check that a member may write and read the group's offsets.
	AdmitCommit(CommitRequest) error
	AdmitReader(Reader) error

	// Deadlines lists the moments at which Wake has work to do. Zero times are ignored.
	Deadlines() []time.Time
	Wake()
	// StopExpecting forgets the members that were given an id and have not joined, as the group is being deleted.
	StopExpecting()

	// A client can send the requests of the classic protocol to any group, so every kind answers them.
	// A method that takes a ticket replies to it, now or later, unless it returns an error.
	Join(journal.Ticket, JoinRequest) error
	Sync(journal.Ticket, SyncRequest) error
	Heartbeat(HeartbeatRequest) error
	Leave(journal.Ticket, []Identity)
	Describe() (Description, error)
}

// Status is what decides whether a group and its offsets may be changed from outside, expire or be deleted.
type Status struct {
	Type         string
	ProtocolType string // Empty in a group that only stores offsets.
	Empty        bool
	EmptySince   time.Time // Zero if unknown.
	Expecting    bool      // Some client has been given a member id, and has yet to join with it.
	Rebalancing  bool      // What the members subscribe to is not settled.
	Offsetless   bool      // It keeps its progress elsewhere. So it takes no commit, and never expires.
}
