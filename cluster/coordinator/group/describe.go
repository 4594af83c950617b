package group

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/refusal"
)

// State is a group's state, spelled as on the wire.
type State string

// The states of a group.
const (
	Empty               State = "Empty"               // No members; offsets may remain.
	PreparingRebalance  State = "PreparingRebalance"  // Waiting for the members to join.
	CompletingRebalance State = "CompletingRebalance" // Waiting for the assignment to be durable.
	Assigning           State = "Assigning"           // The target assignment is out of date.
	Reconciling         State = "Reconciling"         // Some member has yet to reach the target.
	Stable              State = "Stable"
	Dead                State = "Dead" // Waiting for its deletion to be durable.
)

// ClassicType is the type of a group that rebalances with JoinGroup and SyncGroup.
const ClassicType = "classic"

// Description is a group as administrators see it. Only a stable group shows its protocol and its
// members' metadata.
type Description struct {
	State        State
	ProtocolType string
	Protocol     string
	Members      []MemberDescription
}

// MemberDescription is one member in a Description.
type MemberDescription struct {
	Identity
	ClientID   string
	ClientHost string
	Metadata   []byte
	Assignment []byte
}

// Describe returns a group's description, or GROUP_ID_NOT_FOUND.
func (m *Machine) Describe(id string) (Description, error) {
	g := m.groups[id]
	if g == nil {
		return Description{}, refusal.New(kerr.GroupIDNotFound, "there is no group %q", id)
	}
	description, err := g.membership.Describe()
	if err == nil && g.dead {
		description.State = Dead
	}
	return description, err
}

// Filter selects groups by state and by type, ignoring case. An empty list selects all.
type Filter struct {
	States []string
	Types  []string
}

// Selects reports whether a group of this state and type passes.
func (f Filter) Selects(state State, kind string) bool {
	return selects(f.States, string(state)) && selects(f.Types, kind)
}

// Listing is one line in a list of groups.
type Listing struct {
	Group        string
	State        State
	Type         string
	ProtocolType string
}

// List returns the groups that pass the filter, sorted by name.
func (m *Machine) List(filter Filter) (listings []Listing) {
	passes := map[Listing]bool{} // By state and type, so that a long filter is not searched for every group.
	for _, g := range m.groups {
		listing := g.listing()
		class := Listing{State: listing.State, Type: listing.Type}
		if _, known := passes[class]; !known {
			passes[class] = filter.Selects(class.State, class.Type)
		}
		if passes[class] {
			listings = append(listings, listing)
		}
	}
	slices.SortFunc(listings, func(a, b Listing) int { return strings.Compare(a.Group, b.Group) })
	return listings
}

func (g *Group) listing() Listing {
	status := g.membership.Status()
	if g.dead {
		return Listing{Group: g.ID, State: Dead, Type: ClassicType, ProtocolType: status.ProtocolType}
	}
	return Listing{Group: g.ID, State: g.membership.State(), Type: status.Type, ProtocolType: status.ProtocolType}
}

func selects(names []string, name string) bool {
	return len(names) == 0 || slices.ContainsFunc(names, func(each string) bool {
		return strings.EqualFold(strings.TrimSpace(each), name)
	})
}
