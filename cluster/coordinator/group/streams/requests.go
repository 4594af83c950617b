package streams

import (
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The member epochs that have a meaning of their own.
const (
	JoinEpoch  = 0
	LeaveEpoch = -1
)

// maxProfileBytes bounds what a member says about itself in one field, or in all its tags.
const maxProfileBytes = group.MaxStringBytes

// Endpoint is where an application answers interactive queries.
type Endpoint struct {
	Host string
	Port uint16
}

// Assignment is a member's tasks.
type Assignment struct {
	Active, Standby []kmsg.TaskIDs
}

// HeartbeatRequest joins, stays in or leaves a streams group, as its epoch says. A field that
// is nil has not changed since the member's last request.
type HeartbeatRequest struct {
	Group      string
	MemberID   string
	Epoch      int32
	ClientID   string
	ClientHost string

	Topology         *topology.Topology // Only a member that joins has one.
	Rack             *string
	RebalanceTimeout *time.Duration
	Process          *string
	Endpoint         *Endpoint
	Tags             map[string]string
	Owned            *Assignment

	EndpointsEpoch int32 // Of the last HeartbeatResult.Endpoints that the member has had.
	Shutdown       bool  // All members are to stop.
}

// HeartbeatResult tells a member where it stands.
type HeartbeatResult struct {
	Epoch    int32
	Interval time.Duration
	Statuses []topology.Status
	// Assignment is all that the member may run. It is nil if the member has been told already.
	Assignment *Assignment
	// Endpoints says which partitions can be queried where. It is nil if the member has been told already.
	Endpoints      []Hosted
	EndpointsEpoch int32
	// Missing is the internal topics that the caller should create in the member's name.
	Missing []kmsg.TopicInfo
}

func (r HeartbeatRequest) check() error {
	blank := func(text *string) bool { return text != nil && strings.TrimSpace(*text) == "" }
	long := func(text *string) bool { return text != nil && len(*text) > maxProfileBytes }
	tagBytes := 0
	for key, value := range r.Tags {
		tagBytes += len(key) + len(value)
	}
	joining := r.Epoch == JoinEpoch
	var fault string
	switch {
	case blank(&r.MemberID):
		fault = "the member id is empty"
	case blank(&r.Group):
		fault = "the group id is empty"
	case blank(r.Rack):
		fault = "the rack is empty, rather than null"
	case slices.ContainsFunc([]*string{&r.Group, &r.MemberID, r.Rack, r.Process}, long),
		r.Endpoint != nil && long(&r.Endpoint.Host), tagBytes > maxProfileBytes:
		fault = "an id, the rack, the endpoint or the client's tags are longer than 32767 bytes"
	case r.Epoch < LeaveEpoch:
		fault = "the member epoch is below -1"
	case joining && r.RebalanceTimeout == nil:
		fault = "a member that joins must give its rebalance timeout"
	case joining && (r.Owned == nil || len(r.Owned.Active)+len(r.Owned.Standby) > 0):
		fault = "a member that joins must give empty lists of tasks"
	case joining != (r.Topology != nil):
		fault = "a member must give its topology when it joins, and only then"
	default:
		return nil
	}
	return refusal.New(kerr.InvalidRequest, "%s", fault)
}
