package group

import (
	"time"

	"github.com/tarnlog/tarn/cluster/auth/acl"
)

// ConsumerType is the type of a group whose partitions the coordinator assigns (KIP-848).
const ConsumerType = "consumer"

// The member epochs that have a meaning of their own.
const (
	JoinEpoch        = 0
	LeaveEpoch       = -1
	StaticLeaveEpoch = -2 // The member will be back, and keeps its partitions for a session.
)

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

// ConsumerHeartbeatRequest joins, stays in or leaves a consumer group, as its epoch says. A field that
// is nil has not changed since the member's last request.
type ConsumerHeartbeatRequest struct {
	Group string
	Identity
	Epoch            int32
	ClientID         string
	ClientHost       string
	Client           acl.Client
	Rack             *string
	RebalanceTimeout *time.Duration
	Topics           []string
	Regex            *string
	Assignor         *string
	Owned            []TopicPartitions

	MayLackMemberID bool // The client expects to be given an id when it joins.
}

// ConsumerHeartbeatResult tells a member where it stands.
type ConsumerHeartbeatResult struct {
	MemberID string
	Epoch    int32
	Interval time.Duration
	// Assignment is all that the member may read. It is nil if the member has been told already.
	Assignment *[]TopicPartitions
}

// ConsumerHeartbeat replies with a ConsumerHeartbeatResult, once all that it says is durable.
func (m *Machine) ConsumerHeartbeat(now time.Time, ticket Ticket, r ConsumerHeartbeatRequest) Effects {
	return m.Ask(now, ticket, ConsumerType, r.Group, r)
}

// ConsumerDescription is a consumer group as administrators see it.
type ConsumerDescription struct {
	State       State
	Epoch       int32
	TargetEpoch int32
	Assignor    string
	Members     []ConsumerMemberDescription
}

// ConsumerMemberDescription is one member in a ConsumerDescription.
type ConsumerMemberDescription struct {
	Identity
	Rack       *string
	Epoch      int32
	ClientID   string
	ClientHost string
	Topics     []string
	Regex      string
	Classic    bool
	Assignment []TopicPartitions
	Target     []TopicPartitions
}

// DescribeConsumers replies with a ConsumerDescription, once all that it says is durable. A classic
// group gets GROUP_ID_NOT_FOUND.
func (m *Machine) DescribeConsumers(now time.Time, ticket Ticket, id string) Effects {
	return m.Ask(now, ticket, ConsumerType, id, ConsumerDescribeRequest{})
}

// ConsumerDescribeRequest is what DescribeConsumers asks of the consumer kind.
type ConsumerDescribeRequest struct{}
