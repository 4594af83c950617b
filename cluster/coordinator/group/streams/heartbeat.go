package streams

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Heartbeat replies with a HeartbeatResult, once all that it says is durable.
func Heartbeat(m *group.Machine, now time.Time, ticket journal.Ticket, r HeartbeatRequest) journal.Effects {
	return m.Serve(now, ticket, r.Group, func(host *group.Group) error { return heartbeat(host, ticket, r) })
}

func heartbeat(host *group.Group, ticket journal.Ticket, r HeartbeatRequest) error {
	if err := r.check(); err != nil {
		return err
	}
	if host.Dead() {
		return kerr.CoordinatorNotAvailable
	}
	if r.Epoch == JoinEpoch {
		return join(host, ticket, r)
	}
	s, err := membershipOf(host)
	if err != nil {
		return err
	}
	m, err := s.identify(r.MemberID)
	if err != nil {
		return err
	}
	if r.Epoch == LeaveEpoch {
		s.hearShutdown(r)
		s.dismiss(m)
		s.saveAndReply(ticket, HeartbeatResult{Epoch: LeaveEpoch})
		return nil
	}
	owned := r.Owned.roles()
	if err := cmp.Or(m.CheckEpoch(r.Epoch, owned), s.checkTasks(m, owned)); err != nil {
		return err
	}
	s.saveAndReply(ticket, s.advance(m, r, owned))
	return nil
}

func join(host *group.Group, ticket journal.Ticket, r HeartbeatRequest) error {
	s, err := adopt(host, r.Topology)
	if err != nil {
		return err
	}
	// A member whose topology has an older epoch is let in, and told that it is stale.
	if r.Topology.Epoch >= s.topology.Epoch && !r.Topology.Equal(s.topology) {
		return refusal.New(kerr.InvalidRequest,
			"the topology is not the one that group %.200q began with, which cannot change: use another application.id, or delete the group", host.ID)
	}
	m := s.members[r.MemberID]
	if m == nil {
		if maxSize := s.settings().MaxSize; len(s.members) >= maxSize {
			return refusal.New(kerr.GroupMaxSizeReached, "group.streams.max.size allows %d members", maxSize)
		}
		m = s.admit(r.MemberID)
	}
	s.saveAndReply(ticket, s.advance(m, r, roles{}))
	return nil
}

// checkTasks refuses a member that says it has a task which the topology lacks. One that it was given
// before a topic shrank is no fault of its own.
func (s *membership) checkTasks(m *member, owned roles) error {
	s.resize()
	if s.sizing.Obstacle != nil {
		return nil
	}
	for r := range owned {
		exists := r.Partition >= 0 && r.Partition < s.sizing.taskCounts[r.Subtopology]
		if !exists && !m.Assigned.Has(r) && !m.Revoking.Has(r) {
			return refusal.New(kerr.InvalidRequest, "the topology has no task %d in subtopology %.100q", r.Partition, r.Subtopology)
		}
	}
	return nil
}

// advance takes in what a member says, and moves it towards its target.
func (s *membership) advance(m *member, r HeartbeatRequest, owned roles) HeartbeatResult {
	joining := r.Epoch == JoinEpoch
	moved := s.hearProfile(m, r)
	s.hearShutdown(r)
	s.refresh()
	delay := s.delay()
	if delay == "" {
		s.retarget()
	}
	changed := s.reconcile(m, owned)
	s.setTimers(m)
	if changed || moved {
		s.noteHosting(m)
	}

	result := HeartbeatResult{
		Epoch: m.Epoch, Interval: s.settings().HeartbeatInterval, Statuses: s.statuses(m, delay),
		EndpointsEpoch: s.endpoints.epoch, Missing: s.sizing.Missing,
	}
	// A member that says it has other tasks than it was given may have missed a reply.
	behind := owned != nil && !maps.EqualFunc(owned, m.Assigned, func(_, _ int32) bool { return true })
	if joining || changed || behind {
		result.Assignment = new(assignmentOf(m.Assigned.Sorted()))
	}
	if r.EndpointsEpoch != s.endpoints.epoch || joining && m.Endpoint != nil {
		result.Endpoints = s.hosted()
	}
	return result
}

// hearProfile takes in what a member says about itself, and reports whether its endpoint has changed.
func (s *membership) hearProfile(m *member, r HeartbeatRequest) (moved bool) {
	next := m.Profile
	next.ClientID, next.ClientHost = r.ClientID, r.ClientHost
	next.Rack = cmp.Or(r.Rack, m.Rack)
	next.Endpoint = cmp.Or(r.Endpoint, m.Endpoint)
	next.Process = *cmp.Or(r.Process, &m.Process)
	next.RebalanceTimeout = *cmp.Or(r.RebalanceTimeout, &m.RebalanceTimeout)
	if r.Topology != nil {
		next.TopologyEpoch = r.Topology.Epoch
	}
	if len(r.Tags) > 0 {
		next.Tags = r.Tags
	} else if r.Tags != nil {
		next.Tags = nil
	}
	if reflect.DeepEqual(next, m.Profile) {
		return false
	}
	moved = !reflect.DeepEqual(next.Endpoint, m.Endpoint)
	// The member's claims name its process, so they are counted anew.
	s.CountHoldings(&m.MemberOf, -1)
	m.Profile = next
	s.CountHoldings(&m.MemberOf, 1)
	s.noteChangeOf(m)
	return moved
}

func (s *membership) hearShutdown(r HeartbeatRequest) {
	if r.Shutdown && s.stopper == "" {
		s.stopper = r.MemberID
		s.dirty.Touch("", epochType)
	}
}

func (s *membership) statuses(m *member, delay string) (statuses []topology.Status) {
	if m.TopologyEpoch < s.topology.Epoch {
		detail := fmt.Sprintf("The member's topology has epoch %d, and the group's has %d.", m.TopologyEpoch, s.topology.Epoch)
		statuses = append(statuses, topology.Status{Code: topology.StaleTopology, Detail: detail})
	}
	if delay != "" {
		statuses = append(statuses, topology.Status{Code: topology.AssignmentDelayed, Detail: delay})
	}
	if s.sizing.Obstacle != nil {
		statuses = append(statuses, *s.sizing.Obstacle)
	}
	if s.stopper != "" {
		detail := fmt.Sprintf("Member %.200s met a fatal error, and asked the whole application to shut down.", s.stopper)
		statuses = append(statuses, topology.Status{Code: topology.ShutdownApplication, Detail: detail})
	}
	return statuses
}
