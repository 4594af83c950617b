// Package epochs moves the members of a group to a target assignment, without ever letting two of them
// hold the same partition (KIP-848). It is for the kinds of group that the coordinator assigns.
//
// A group's epoch rises whenever members, subscriptions or topics change. An assignor then computes the
// target, and each member moves to its share at its own pace: it gives up what it loses, takes the
// target's epoch, and gains each partition once nobody else holds it.
//
// What is said of partitions here holds for any Unit of work, such as the tasks of a streams group.
package epochs

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
	"github.com/tarnlog/tarn/cluster/coordinator/group/flexible"
	"github.com/tarnlog/tarn/storage/refusal"
)

// First is the epoch of a new group, whose empty target is thus one that a member can be at.
const First = 1

// Unit is what a group shares out among its members.
type Unit[U any] interface {
	comparable
	Compare(U) int
}

// These are for the groups that share out partitions.
type (
	Holdings = HoldingsOf[assignor.Partition]
	Member   = MemberOf[assignor.Partition]
	Group    = GroupOf[assignor.Partition]
)

// HoldingsOf is a set of partitions, each with the member epoch from which it has been held.
type HoldingsOf[U Unit[U]] map[U]int32

// Has reports whether the set has a partition.
func (h HoldingsOf[U]) Has(p U) bool {
	_, found := h[p]
	return found
}

// Sorted lists the partitions.
func (h HoldingsOf[U]) Sorted() []U {
	return slices.SortedFunc(maps.Keys(h), U.Compare)
}

// MemberOf is how far one member has come.
type MemberOf[U Unit[U]] struct {
	Target               []U // Sorted.
	Epoch, PreviousEpoch int32
	Assigned             HoldingsOf[U]
	Revoking             HoldingsOf[U] // What it has been told to give up, and may still be reading.
	Awaiting             bool          // Others hold part of its target.
	// ActBy is when it must have taken its next step, such as giving partitions up. Zero if it need not.
	ActBy time.Time
	// Claims lists what the member keeps from everyone else while it holds a unit. If it is nil, that is
	// just the unit. It must not change while the member's holdings are counted.
	Claims func(U) []U
}

// The states in the record of a member's assignment.
const (
	stable = iota
	revoking
	awaiting
)

// AppendProgress encodes the epochs and the state with which the record of a member's assignment begins.
func (m *MemberOf[U]) AppendProgress(value []byte) []byte {
	state := int8(stable)
	if len(m.Revoking) > 0 {
		state = revoking
	} else if m.Awaiting {
		state = awaiting
	}
	return kbin.AppendInt8(kbin.AppendInt32(kbin.AppendInt32(value, m.Epoch), m.PreviousEpoch), state)
}

// ReadHoldings reads a set of units. Those that have no epoch of their own get the one given.
type ReadHoldings[U Unit[U]] func(r *flexible.Reader, epoch int32) HoldingsOf[U]

// ReadAssignment reads the record of a member's assignment: what AppendProgress wrote, and then its holdings.
func (m *MemberOf[U]) ReadAssignment(r *flexible.Reader, read ReadHoldings[U]) {
	m.Epoch, m.PreviousEpoch, m.Awaiting = r.Int32(), r.Int32(), r.Int8() != stable
	m.Assigned, m.Revoking = read(r, m.Epoch), read(r, m.Epoch)
	r.Tags(nil)
}

// ReadTarget reads the record of a member's share of the target.
func (m *MemberOf[U]) ReadTarget(r *flexible.Reader, read ReadHoldings[U]) {
	m.Target = read(r, 0).Sorted()
	r.Tags(nil)
}

// Held returns the member's partitions. What it has been asked to give up is still its own.
func (m *MemberOf[U]) Held() HoldingsOf[U] {
	held := HoldingsOf[U]{}
	maps.Copy(held, m.Assigned)
	maps.Copy(held, m.Revoking)
	return held
}

// HeldSince reports whether the member has held a partition ever since an epoch.
func (m *MemberOf[U]) HeldSince(p U, epoch int32) bool {
	since, held := m.Assigned[p]
	if !held {
		since, held = m.Revoking[p]
	}
	return held && since <= epoch
}

// CheckEpoch accepts the previous epoch too, from a member that has only missed a reply.
func (m *MemberOf[U]) CheckEpoch(epoch int32, owned HoldingsOf[U]) error {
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

// GroupOf is a group's epochs, and which partitions its members hold.
type GroupOf[U Unit[U]] struct {
	Epoch       int32
	TargetEpoch int32
	AssignedAt  time.Time // When the target was computed.

	holders group.Counts[U] // How many members have each claim, or have yet to give it up.
}

// AppendTargetEpoch encodes the record of the target's epoch.
func (g *GroupOf[U]) AppendTargetEpoch(value []byte, tags *kmsg.Tags) []byte {
	flexible.SetNumber(tags, 0, flexible.MillisOf(g.AssignedAt))
	return kbin.AppendInt32(value, g.TargetEpoch)
}

// ReadTargetEpoch reads what AppendTargetEpoch wrote.
func (g *GroupOf[U]) ReadTargetEpoch(r *flexible.Reader) {
	g.TargetEpoch = r.Int32()
	r.Tags(flexible.Fields{0: func(r *flexible.Reader) { g.AssignedAt = time.UnixMilli(r.Int64()) }})
}

// NewGroup returns a group at the first epoch.
func NewGroup() Group { return NewGroupOf[assignor.Partition]() }

// NewGroupOf is NewGroup for any unit.
func NewGroupOf[U Unit[U]]() GroupOf[U] {
	return GroupOf[U]{Epoch: First, TargetEpoch: First, holders: group.Counts[U]{}}
}

// CountHoldings adds a member's partitions to those that are held, or with -1 takes them out.
func (g *GroupOf[U]) CountHoldings(m *MemberOf[U], by int) {
	for _, set := range []HoldingsOf[U]{m.Assigned, m.Revoking} {
		for p := range set {
			g.count(m, p, by)
		}
	}
}

// count adds the claims that come with one of a member's units, or takes them out.
func (g *GroupOf[U]) count(m *MemberOf[U], unit U, by int) {
	if m.Claims == nil {
		g.holders.Add(unit, by)
		return
	}
	for _, claim := range m.Claims(unit) {
		g.holders.Add(claim, by)
	}
}

// free reports whether nobody has any of the claims that a member needs for a unit.
func (g *GroupOf[U]) free(m *MemberOf[U], unit U) bool {
	if m.Claims == nil {
		return g.holders[unit] == 0
	}
	return !slices.ContainsFunc(m.Claims(unit), func(claim U) bool { return g.holders[claim] > 0 })
}

// Reconciled reports whether a member has reached the target.
func (g *GroupOf[U]) Reconciled(m *MemberOf[U]) bool {
	return m.Epoch == g.TargetEpoch && !m.Awaiting && len(m.Revoking) == 0
}

// Reconcile moves a member as far towards its target as is safe, and reports whether that changed its
// assignment. owned is what it says it has; nil means that it has not said, so it may have anything.
//
// This is the only place where a member gains a partition, and only one that nobody holds.
func (g *GroupOf[U]) Reconcile(m *MemberOf[U], owned HoldingsOf[U]) (changed bool) {
	if g.Reconciled(m) || mayOwnAny(owned, m.Revoking) {
		return false
	}
	g.Release(m)
	for p, since := range m.Assigned {
		if _, stays := slices.BinarySearchFunc(m.Target, p, U.Compare); !stays {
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
		if g.free(m, p) {
			m.Assigned[p] = m.Epoch
			g.count(m, p, 1)
			changed = true
		} else if !m.Assigned.Has(p) {
			m.Awaiting = true
		}
	}
	return changed
}

func mayOwnAny[U Unit[U]](owned, partitions HoldingsOf[U]) bool {
	for p := range partitions {
		if owned == nil || owned.Has(p) {
			return true
		}
	}
	return false
}

// Release frees the partitions that a member was told to give up.
func (g *GroupOf[U]) Release(m *MemberOf[U]) {
	for p := range m.Revoking {
		g.count(m, p, -1)
	}
	clear(m.Revoking)
	m.ActBy = time.Time{}
}

// Blocked reports whether another member holds part of this one's target.
func (g *GroupOf[U]) Blocked(m *MemberOf[U]) bool {
	heldByAnother := func(p U) bool { return !g.free(m, p) && !m.Assigned.Has(p) }
	return slices.ContainsFunc(m.Target, heldByAnother)
}
