package tables

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
)

// TableWriters says which nodes may work on a table. The brokers' settings say where it is, since they
// tell clients, and a node with other settings would write a second table somewhere else.
type TableWriters struct {
	// Nodes lists, by id, the live nodes that share the work.
	Nodes []metadata.NodeID
	// Problem says why there is none.
	Problem string
	// BrokersDiffer says that the table has no one place, as during a rolling change of catalog.
	BrokersDiffer bool

	// excluded says why each live compactor that is not in Nodes is left out.
	excluded map[metadata.NodeID]string
	// forbidden says that every broker is known to have no catalog, so that nothing waits for a table.
	forbidden bool
}

// tableSetups is what one node knows of the table settings of the nodes that have a store.
type tableSetups struct {
	brokers, compactors []*metadata.Node
	// known lacks the nodes that have not published theirs, which in format 1 is all the others.
	known        map[metadata.NodeID]settings.TableSetup
	usesRegistry bool
}

// WritersOfTables returns who writes the tables that use the schema registry, or those that do not, as
// the node self with these settings sees it.
func WritersOfTables(image *metadata.Image, self metadata.NodeID, v *settings.Values, usesRegistry bool) TableWriters {
	s := tableSetups{known: map[metadata.NodeID]settings.TableSetup{}, usesRegistry: usesRegistry}
	for id, defaults := range image.Defaults {
		s.known[id] = defaults.Settings
	}
	s.known[self] = v.TableSetup()
	for _, n := range image.SortedNodes() {
		if n.HasStore && n.Broker {
			s.brokers = append(s.brokers, n) // One that is down counts, or the last one up would decide alone.
		}
		if n.HasStore && n.Compactor && !n.Fenced {
			s.compactors = append(s.compactors, n)
		}
	}
	// In format 1 no compactor can show that it is fit, and tables must not stop for as long as that lasts.
	standIn := image.Format() < metadata.Format2 && len(s.compactors) > 0
	return s.writers(standIn || settings.TarnCompactionOnBrokers.Of(v))
}

func (s tableSetups) isUnknown(n *metadata.Node) bool {
	_, known := s.known[n.ID]
	return !known
}

func (s tableSetups) writers(onBrokers bool) TableWriters {
	heard := slices.DeleteFunc(slices.Clone(s.brokers), s.isUnknown)
	if len(heard) == 0 {
		return TableWriters{Problem: "no broker has published its table settings, which takes format 2"}
	}
	if difference := s.differenceAmong(heard); difference != "" {
		problem := "the table waits until all registered brokers agree: " + difference
		return TableWriters{BrokersDiffer: true, Problem: problem}
	}
	wanted := s.known[heard[0].ID]
	if wanted.ForbidsTables() {
		allHeard := len(heard) == len(s.brokers)
		return TableWriters{Problem: "the brokers have tarn.iceberg.catalog=none", forbidden: allHeard}
	}

	w := TableWriters{excluded: map[metadata.NodeID]string{}}
	var reasons []string
	for _, n := range s.compactors {
		reason := s.whyUnfit(n, wanted)
		if reason == "" {
			w.Nodes = append(w.Nodes, n.ID)
			continue
		}
		w.excluded[n.ID] = reason
		reasons = append(reasons, reason)
	}
	switch {
	case len(w.Nodes) > 0:
	case onBrokers:
		w.Nodes = s.liveBrokers()
	default:
		const waits = "tarn.compaction.on.brokers is false, and no compactor has the brokers' table settings"
		w.Problem = strings.Join(append([]string{waits}, reasons...), "; ")
	}
	return w
}

func (s tableSetups) differenceAmong(brokers []*metadata.Node) string {
	first := brokers[0].ID
	for _, n := range brokers[1:] {
		key, own, firsts := s.known[n.ID].Difference(s.known[first], s.usesRegistry)
		if key != "" {
			return fmt.Sprintf("%s is %s on node %d and %s on node %d", key, own, n.ID, firsts, first)
		}
	}
	return ""
}

// whyUnfit returns "" for a compactor that writes the table which the brokers want.
func (s tableSetups) whyUnfit(n *metadata.Node, wanted settings.TableSetup) string {
	if s.isUnknown(n) {
		return fmt.Sprintf("node %d has not published its table settings, which takes format 2", n.ID)
	}
	key, own, brokers := s.known[n.ID].Difference(wanted, s.usesRegistry)
	if key == "" {
		return ""
	}
	return fmt.Sprintf("%s is %s on node %d and %s on the brokers", key, own, n.ID, brokers)
}

// liveBrokers returns the brokers that write tables when no compactor can. One that knows only format 1
// does not while any compactor is alive, so it then gets no share if there is a newer one.
func (s tableSetups) liveBrokers() []metadata.NodeID {
	var all, newer []metadata.NodeID
	for _, n := range s.brokers {
		if n.Fenced {
			continue
		}
		all = append(all, n.ID)
		if n.Format >= metadata.Format2 {
			newer = append(newer, n.ID)
		}
	}
	if len(s.compactors) > 0 && len(newer) > 0 {
		return newer
	}
	return all
}

// UsesRegistry reports whether a table depends on the schema registry's address.
func UsesRegistry(topic *settings.Topic) bool { return topic.Table.ValueFormat == "registry" }

func (c *compactor) tableWriters(usesRegistry bool) TableWriters {
	return WritersOfTables(c.State.Image(), c.Node, c.Settings(), usesRegistry)
}

// writes reports whether a table falls to this node.
func (c *compactor) writes(table string, w TableWriters) bool {
	return len(w.Nodes) > 0 && writerOf(table, w.Nodes) == c.Node
}

// tidies reports whether the upkeep of all tables falls to this node.
func (c *compactor) tidies(s standing) bool {
	nodes := c.tableWriters(false).Nodes
	return s.epoch != 0 && len(nodes) > 0 && nodes[0] == c.Node
}

// noteExclusion logs why this node leaves a table alone, when the reason is new. "" says that it leaves none.
func (c *compactor) noteExclusion(reason string) {
	if reason != "" && reason != c.tables.exclusion {
		c.Log.Warn().Str("reason", reason).Msg("this node is leaving tables unwritten or to others")
	}
	c.tables.exclusion = reason
}
