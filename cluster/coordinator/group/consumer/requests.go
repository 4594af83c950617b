package consumer

import (
	"time"

	"github.com/tarnlog/tarn/cluster/auth/acl"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
)

// Type is the type of a group whose partitions the coordinator assigns (KIP-848).
const Type = "consumer"

// The member epochs that have a meaning of their own.
const (
	JoinEpoch        = 0
	LeaveEpoch       = -1
	StaticLeaveEpoch = -2 // The member will be back, and keeps its partitions for a session.
)

// HeartbeatRequest joins, stays in or leaves a consumer group, as its epoch says. A field that
// is nil has not changed since the member's last request.
type HeartbeatRequest struct {
	Group string
	group.Identity
	Epoch            int32
	ClientID         string
	ClientHost       string
	Client           acl.Client
	Rack             *string
	RebalanceTimeout *time.Duration
	Topics           []string
	Regex            *string
	Assignor         *string
	Owned            []group.TopicPartitions

	MayLackMemberID bool // The client expects to be given an id when it joins.
}

// HeartbeatResult tells a member where it stands.
type HeartbeatResult struct {
	MemberID string
	Epoch    int32
	Interval time.Duration
	// Assignment is all that the member may read. It is nil if the member has been told already.
	Assignment *[]group.TopicPartitions
}

// Description is a consumer group as administrators see it.
type Description struct {
	State       group.State
	Epoch       int32
	TargetEpoch int32
	Assignor    string
	Members     []MemberDescription
}

// MemberDescription is one member in a Description.
type MemberDescription struct {
	group.Identity
	Rack       *string
	Epoch      int32
	ClientID   string
	ClientHost string
	Topics     []string
	Regex      string
	Classic    bool
	Assignment []group.TopicPartitions
	Target     []group.TopicPartitions
}
