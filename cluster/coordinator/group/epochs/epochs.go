// Package epochs moves the members of a group to a target assignment, without ever letting two of them
// hold the same partition (KIP-848). It is for the kinds of group that the coordinator assigns.
//
// A group's epoch rises whenever members, subscriptions or topics change. An assignor then computes the
// target, and each member moves to its share at its own pace: it gives up what it loses, takes the
// target's epoch, and gains each partition once nobody else holds it.
package epochs

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/storage/refusal"
)

// First is the epoch of a new group, whose empty target is thus one that a member can be at.
const First = 1

// Holdings is a set of partitions, each with the member epoch from which it has been held.
type Holdings map[assignor.Partition]int32

// Has reports whether the set has a partition.
func (h Holdings) Has(p assignor.Partition) bool {
	_, found := h[p]
	return found
}

// Sorted lists the partitions.
func (h Holdings) Sorted() []assignor.Partition {
	return slices.SortedFunc(maps.Keys(h), assignor.Partition.Compare)
}

// Member is how far one member has come.
type Member struct {
	Target               []assignor.Partition // Sorted.
	Epoch, PreviousEpoch int32
	Assigned             Holdings
	Revoking             Holdings // What it has been told to give up, and may still be reading.
	Awaiting             bool     // Others hold part of its target.
	// ActBy is when it must have taken its next step, such as giving partitions up. Zero if it need not.
	ActBy time.Time
}

// Held returns the member's partitions. What it has been asked to give up is still its own.
func (m *Member) Held() Holdings {
	held := Holdings{}
	maps.Copy(held, m.Assigned)
	maps.Copy(held, m.Revoking)
	return held
}

// HeldSince reports whether the member has held a partition ever since an epoch.
func (m *Member) HeldSince(p assignor.Partition, epoch int32) bool {
	since, held := m.Assigned[p]
	if !held {
		since, held = m.Revoking[p]
	}
	return held && since <= epoch
}

// CheckEpoch accepts the previous epoch too, from a member that has only missed a reply.
func (m *Member) CheckEpoch(epoch int32, owned Holdings) error {
	missedReply := epoch < m.Epoch && epoch == m.PreviousEpoch && owned != nil
	for p := range owned {
		missedReply = missedReply && m.Assigned.Has(p)
	}
	if epoch != m.Epoch && !missedReply {
		return refusal.New(kerr.FencedMemberEpoch,
			"the member is at epoch %d, not %d: it must give up its partitions and rejoin", m.Epoch, epoch)
	}
	return nil
}

// Group is a group's epochs, and which partitions its members hold.
type Group struct {
	Epoch       int32
	TargetEpoch int32
	AssignedAt  time.Time // When the target was computed.

	holders group.Counts[assignor.Partition] // How many members have each partition, or have yet to give it up.
}

// NewGroup returns a group at the first epoch.
func NewGroup() Group {
	return Group{Epoch: First, TargetEpoch: First, holders: group.Counts[assignor.Partition]{}}
}

// CountHoldings adds a member's partitions to those that are held, or with -1 takes them out.
func (g *Group) CountHoldings(m *Member, by int) {
	for _, set := range []Holdings{m.Assigned, m.Revoking} {
		for p := range set {
			g.holders.Add(p, by)
		}
	}
}

// Reconciled reports whether a member has reached the target.
func (g *Group) Reconciled(m *Member) bool {
	return m.Epoch == g.TargetEpoch && !m.Awaiting && len(m.Revoking) == 0
}

// Reconcile moves a member as far towards its target as is safe, and reports whether that changed its
// assignment. owned is what it says it has; nil means that it has not said, so it may have anything.
//
// This is the only place where a member gains a partition, and only one that nobody holds.
func (g *Group) Reconcile(m *Member, owned Holdings) (changed bool) {
	if g.Reconciled(m) || mayOwnAny(owned, m.Revoking) {
		return false
	}
	g.Release(m)
	for p, since := range m.Assigned {
		if _, stays := slices.BinarySearchFunc(m.Target, p, assignor.Partition.Compare); !stays {
			delete(m.Assigned, p)
			m.Revoking[p] = since
			changed = true
		}
	}
	if mayOwnAny(owned, m.Revoking) {
		return true
	}
	g.Release(m)

	if m.Epoch != g.TargetEpoch {
		m.PreviousEpoch, m.Epoch = m.Epoch, g.TargetEpoch
	}
	m.Awaiting = false
	for _, p := range m.Target {
		if g.holders[p] == 0 {
			m.Assigned[p], g.holders[p] = m.Epoch, 1
			changed = true
		} else if !m.Assigned.Has(p) {
			m.Awaiting = true
		}
	}
	return changed
}

func mayOwnAny(owned, partitions Holdings) bool {
	for p := range partitions {
		if owned == nil || owned.Has(p) {
			return true
		}
	}
	return false
}

// Release frees the partitions that a member was told to give up.
func (g *Group) Release(m *Member) {
	for p := range m.Revoking {
		g.holders.Add(p, -1)
	}
	clear(m.Revoking)
	m.ActBy = time.Time{}
}

// Blocked reports whether another member holds part of this one's target.
func (g *Group) Blocked(m *Member) bool {
	heldByAnother := func(p assignor.Partition) bool { return g.holders[p] > 0 && !m.Assigned.Has(p) }
	return slices.ContainsFunc(m.Target, heldByAnother)
}
