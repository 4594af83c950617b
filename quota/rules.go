package quota

import (
	"slices"
	"strings"
)

// Resource is something that is limited by the second.
type Resource uint8

// The resources. Rates are in bytes a second, but for RequestTime's, which are in nanoseconds.
const (
	Produce Resource = iota
	Fetch
	RequestTime
	// Storage is the bytes written to one volume. Its rate follows from the volume, not from Rules.
	Storage
)

func (r Resource) String() string { return [...]string{"produce", "fetch", "request", "storage"}[r] }

// NanosPerPercent converts a request quota, which is a percentage of one thread, to a rate.
const NanosPerPercent = 1e7

// noLimit is the rate from which on there is no limit. Configurations say so with the largest double.
const noLimit = 1e16

// Rates has a rate for each resource before Storage. 0 means that none is given.
type Rates [Storage]float64

// Client is who shares a budget, however many connections it has.
type Client struct{ Principal, ID string }

// Flow is one client's use of one resource.
type Flow struct {
	Client
	Resource Resource
	// Via is the listener, or for Storage the volume.
	Via string
}

// Budget names a rate that flows share. What it leaves empty, it does not tell apart.
type Budget struct {
	Resource Resource
	Via      string
	Entity   Entity
}

// Limit is a budget and its rate.
type Limit struct {
	Budget
	Rate float64
}

// Match is one half of an Entity: nothing, the default, or a name.
type Match string

// The matches that are not names.
const (
	Unmatched Match = ""
	Default   Match = "*"
)

// Named matches one name, which may be empty.
func Named(name string) Match { return Match("=" + name) }

// Name returns the name, if m is one.
func (m Match) Name() (string, bool) { return strings.CutPrefix(string(m), "=") }

// Entity is whom one of Kafka's client quotas is for.
type Entity struct{ User, ClientID Match }

// Rules is the rate limits of one broker. It never changes, and nil has none.
type Rules struct {
	Broker    Rates
	Listeners map[string]Rates
	// Excluded principals are exempt from the two above and from storage limits.
	Excluded []string
	Entities map[Entity]Rates
}

// Excludes reports whether a principal is on the list of exempt ones.
func (r *Rules) Excludes(principal string) bool {
	return r != nil && slices.Contains(r.Excluded, principal)
}

// Limits lists all that hold for a flow, whose resource must not be Storage.
func (r *Rules) Limits(f Flow) (limits []Limit) {
	if r == nil {
		return nil
	}
	add := func(budget Budget, rates Rates) {
		if budget.Resource = f.Resource; 0 < rates[f.Resource] && rates[f.Resource] < noLimit {
			limits = append(limits, Limit{budget, rates[f.Resource]})
		}
	}
	if !r.Excludes(f.Principal) {
		add(Budget{}, r.Broker)
		add(Budget{Via: f.Via}, r.Listeners[f.Via])
	}
	if len(r.Entities) == 0 {
		return limits
	}
	for entity, sharers := range f.entities {
		if rates := r.Entities[entity]; rates[f.Resource] > 0 {
			add(Budget{Entity: sharers}, rates)
			break
		}
	}
	return limits
}

// entities yields those whose quotas may be a client's, each with who would share the quota. As in Kafka, the
// first that has a key counts, and a default gives each name a budget of its own.
func (c Client) entities(yield func(entity, sharers Entity) bool) {
	user, id := Named(strings.TrimPrefix(c.Principal, "User:")), Named(c.ID)
	for _, byUser := range []Match{user, Default, Unmatched} {
		for _, byID := range []Match{id, Default, Unmatched} {
			if !yield(Entity{byUser, byID}, Entity{byUser.resolve(user), byID.resolve(id)}) {
				return
			}
		}
	}
}

func (m Match) resolve(name Match) Match {
	if m == Default {
		return name
	}
	return m
}
