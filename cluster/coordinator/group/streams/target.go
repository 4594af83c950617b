package streams

import (
	"slices"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/epochs"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/tasks"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
)

// basis is all that a target depends on, besides the members.
type basis struct {
	topicsHash int64
	ready      bool
	standbys   int
}

// sizing is a group's topology, laid out over the topics of one catalog.
type sizing struct {
	catalog    *group.Catalog
	topicsHash int64
	*topology.Layout
	taskCounts map[string]int32 // By subtopology. It is empty if the layout has an obstacle.
}

func (z *sizing) partitions(name string) int32 {
	topic, _ := z.catalog.Lookup(name)
	return topic.Partitions
}

// resize brings the layout up to date with the topics that exist.
func (s *membership) resize() {
	z := &s.sizing
	catalog := s.host.Config().Catalog()
	if z.catalog == catalog {
		return
	}
	z.catalog = catalog
	hash := epochs.HashOf(catalog.Existing(topology.Topics(s.topology.Subtopologies)))
	if z.Layout != nil && hash == z.topicsHash {
		return
	}
	z.topicsHash, z.Layout = hash, s.topology.Lay(z.partitions)
	z.taskCounts = map[string]int32{}
	for _, subtopology := range z.Tasks {
		z.taskCounts[subtopology.ID] = subtopology.Tasks
	}
}

// refresh raises the epoch if members, topics or the number of standbys have changed.
func (s *membership) refresh() {
	s.resize()
	current := basis{topicsHash: s.sizing.topicsHash, ready: s.sizing.Obstacle == nil, standbys: s.settings().Standbys}
	if !s.outdated && current == s.basis {
		return
	}
	if s.basis.ready && current.topicsHash != s.basis.topicsHash {
		for _, m := range s.members { // The same tasks may now cover other partitions.
			s.noteHosting(m)
		}
	}
	s.Epoch++
	s.basis, s.outdated = current, false
	s.dirty.Touch("", epochType)
}

// delay returns why the target may not be computed yet, or nothing if it may.
func (s *membership) delay() string {
	settings, now := s.settings(), s.host.Now()
	// Neither wait may outlast its setting, even if the clock has been put back.
	if left := s.gatherUntil.Sub(now); left > 0 && left <= settings.InitialDelay {
		return "The group waits for more members, for its streams.initial.rebalance.delay.ms."
	}
	if waited := now.Sub(s.AssignedAt); s.TargetEpoch != s.Epoch && waited >= 0 && waited < settings.AssignmentInterval {
		return "The group's last assignment is more recent than its streams.assignment.interval.ms."
	}
	return ""
}

// retarget computes the target for the group's epoch, unless it has one. Call refresh first.
// A group that is not ready has no tasks, so its members give up those that they have.
func (s *membership) retarget() {
	if s.TargetEpoch == s.Epoch {
		return
	}
	members := s.sortedMembers()
	threads := make([]tasks.Member, len(members))
	for i, m := range members {
		threads[i] = tasks.Member{Process: m.Process, Previous: shareOf(m.Target)}
	}
	for i, share := range tasks.Sticky(s.sizing.Tasks, threads, s.basis.standbys) {
		m, target := members[i], rolesIn(share)
		if !slices.Equal(target, m.Target) {
			m.Target = target
			s.dirty.Touch(m.id, memberTargetType)
		}
	}
	s.TargetEpoch, s.AssignedAt = s.Epoch, s.host.Now()
	s.dirty.Touch("", targetEpochType)
}

// reconcile moves a member towards its target, and reports whether that changed its assignment.
func (s *membership) reconcile(m *member, owned roles) (changed bool) {
	if !s.Reconciled(&m.MemberOf) {
		s.dirty.Touch(m.id, memberAssignmentType)
	}
	return s.Reconcile(&m.MemberOf, owned)
}
