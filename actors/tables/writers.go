package tables

import (
	"fmt"
	"hash/crc64"
	"slices"
	"strings"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Writers says which nodes may work on a table. The brokers' settings say where it is, since they
// tell clients, and a node with other settings would write a second table somewhere else.
type Writers struct {
	// Nodes lists, by id, the live nodes that share the work.
	Nodes []metadata.NodeID
	// Problem says why there is none.
	Problem string
	// BrokersDiffer says that the table has no one place, as during a rolling change of catalog.
	BrokersDiffer bool
	// Forbidden says that every broker is known to have no catalog, so that nothing waits for a table.
	Forbidden bool

	// excluded says why each live compactor that is not in Nodes is left out.
	excluded map[metadata.NodeID]string
}

// tableSetups is what one node knows of the table settings of the nodes that have a store.
type tableSetups struct {
	brokers, compactors []*metadata.Node
	// known lacks the nodes that have not published theirs, which in format 1 is all the others.
	known        map[metadata.NodeID]settings.TableSetup
	usesRegistry bool
}

// WritersOf returns who writes the tables that use the schema registry, or those that do not, as
// the node self with these settings sees it.
func WritersOf(image *metadata.Image, self metadata.NodeID, v *settings.Values, usesRegistry bool) Writers {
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

func (s tableSetups) writers(onBrokers bool) Writers {
	heard := slices.DeleteFunc(slices.Clone(s.brokers), s.isUnknown)
	if len(heard) == 0 {
		return Writers{Problem: "no broker has published its table settings, which takes format 2"}
	}
	if difference := s.differenceAmong(heard); difference != "" {
		problem := "the table waits until all registered brokers agree: " + difference
		return Writers{BrokersDiffer: true, Problem: problem}
	}
	wanted := s.known[heard[0].ID]
	if wanted.ForbidsTables() {
		allHeard := len(heard) == len(s.brokers)
		return Writers{Problem: "the brokers have tarn.iceberg.catalog=none", Forbidden: allHeard}
	}

	w := Writers{excluded: map[metadata.NodeID]string{}}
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
func UsesRegistry(topic *settings.Topic) bool { return topic.Table.UsesRegistry() }

// tablesOf returns, by topic, the names of the tables that fall to a node. If the node has to leave any
// unwritten or to others, it says why.
func (s situation) tablesOf(node metadata.NodeID) (names map[metadata.TopicID]string, exclusion string) {
	names = map[metadata.TopicID]string{}
	for id, progress := range s.image.Progress.All() {
		names[id] = progress.Table
	}
	for topic := range s.image.TopicsWithTables() {
		names[topic.ID] = topic.Table
	}
	plain, withRegistry := WritersOf(s.image, node, s.values, false), WritersOf(s.image, node, s.values, true)
	for id, name := range names {
		writers := plain
		if topic := s.image.StoredTopic(id); topic != nil && UsesRegistry(s.values.Topic(topic.Configs)) {
			writers = withRegistry
		}
		exclusion = max(exclusion, writers.excluded[node], writers.Problem) // The same one, in whatever order.
		if s.epoch == 0 || len(writers.Nodes) == 0 || writerOf(name, writers.Nodes) != node {
			delete(names, id)
		}
	}
	return names, exclusion
}

// writerOf shares tables among nodes. Two writers at once only waste work.
func writerOf(table string, candidates []metadata.NodeID) metadata.NodeID {
	return metadata.Owners(candidates).Pick(func(id metadata.NodeID) uint64 {
		sum := crc64.Checksum(fmt.Append(nil, id, " ", table), crc64.MakeTable(crc64.ECMA))
		return (sum ^ sum>>31) * 0x9e3779b97f4a7c15
	})
}

// tidies reports whether the upkeep of all tables falls to this node.
func (c *Config) tidies() bool {
	image := c.State.Image()
	nodes := WritersOf(image, c.Node, c.Settings(), false).Nodes
	return c.Epoch(image) != 0 && len(nodes) > 0 && nodes[0] == c.Node
}
