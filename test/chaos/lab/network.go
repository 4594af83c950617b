package lab

import (
	"fmt"
	"io"
	"slices"
	"sync"
	"time"
)

// Party is one end of a connection: a node, by its id, or the clients of a zone.
type Party int

// Stranger is a caller that no rule can name, such as a probe or a client without a zone.
const Stranger Party = 0

// Clients returns the party of the clients whose client.id names a zone.
func Clients(zone int) Party { return Party(-zone) }

func (p Party) String() string {
	if p < 0 {
		return "clients-" + ZoneName(int(-p))
	}
	return fmt.Sprint("node-", int(p))
}

// Link is a set of kinds of connection.
type Link uint8

// The kinds of connection.
const (
	QuorumLink Link = 1 << iota
	ReplicaLink
	ClientLink
	AnyLink = QuorumLink | ReplicaLink | ClientLink
)

// Rule harms the bytes that go from some parties to others, whichever of them dialled.
type Rule struct {
	From, To []Party
	Links    Link

	// Hold keeps the bytes back until the rule is lifted. They arrive then, even if their sender has
	// given up, as they can over TCP.
	Hold  bool
	Delay time.Duration
	// DropReplies is the chance that bytes for the party that dialled are dropped, and their
	// connection with them.
	DropReplies float64
}

// Reversed returns the rule for the other direction.
func (r Rule) Reversed() Rule {
	r.From, r.To = r.To, r.From
	return r
}

// flow is one direction of a connection.
type flow struct {
	from, to Party
	link     Link
	reply    bool
}

func (r Rule) covers(f flow) bool {
	return r.Links&f.link != 0 && slices.Contains(r.From, f.from) && slices.Contains(r.To, f.to)
}

// Network carries every connection to a node. It is safe for concurrent use.
type Network struct {
	mu      sync.Mutex
	rules   []*Rule
	changed chan struct{} // Closed, and replaced, when a rule is lifted.
	open    map[*connection]bool
}

type connection struct {
	forward   flow
	near, far io.Closer
	closed    chan struct{}
	once      sync.Once
}

func (c *connection) close() {
	c.once.Do(func() {
		close(c.closed)
		c.near.Close()
		c.far.Close()
	})
}

func newNetwork() *Network {
	return &Network{changed: make(chan struct{}), open: map[*connection]bool{}}
}

// Impose applies rules until the function that it returns is called.
func (n *Network) Impose(rules ...Rule) (lift func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var own []*Rule
	for _, rule := range rules {
		own = append(own, &rule)
	}
	n.rules = append(n.rules, own...)
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.rules = slices.DeleteFunc(n.rules, func(rule *Rule) bool { return slices.Contains(own, rule) })
		close(n.changed)
		n.changed = make(chan struct{})
	}
}

// Cut closes the connections that a party has at this moment.
func (n *Network) Cut(party Party) {
	n.closeWhere(func(f flow) bool { return f.from == party || f.to == party })
}

func (n *Network) close() { n.closeWhere(func(flow) bool { return true }) }

func (n *Network) closeWhere(doomed func(flow) bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for c := range n.open {
		if doomed(c.forward) {
			c.close()
		}
	}
}

// harm returns the sum of the rules for a flow, and a channel that closes when it may have eased.
func (n *Network) harm(f flow) (sum Rule, changed <-chan struct{}) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, rule := range n.rules {
		if rule.covers(f) {
			sum.Hold, sum.Delay = sum.Hold || rule.Hold, sum.Delay+rule.Delay
			sum.DropReplies = max(sum.DropReplies, rule.DropReplies)
		}
	}
	return sum, n.changed
}

func (n *Network) track(c *connection) (forget func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.open[c] = true
	return func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.open, c)
	}
}
