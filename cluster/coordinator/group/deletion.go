package group

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
)

// DeleteGroup removes a group that has no members, with its offsets. Its reply has no result.
func (m *Machine) DeleteGroup(now time.Time, ticket journal.Ticket, id string) journal.Effects {
	return m.Ask(now, ticket, id, func(g *Group) error {
		switch empty := g.membership.Status().Empty; {
		case !g.exists():
			return kerr.GroupIDNotFound
		case g.dead, empty && g.Saving():
			return kerr.CoordinatorNotAvailable
		case !empty:
			return kerr.NonEmptyGroup
		}
		g.delete(func(err error) { g.Reply(ticket, nil, err) })
		return nil
	})
}

// delete writes tombstones for a group and its offsets, including those still on their way to
// the log. The group is Dead meanwhile, so nothing else is written for it.
func (g *Group) delete(done func(error)) {
	g.dead = true
	g.membership.StopExpecting()
	partitions := slices.AppendSeq(slices.Collect(maps.Keys(g.offsets)), maps.Keys(g.unsettled))
	slices.SortFunc(partitions, TopicPartition.compare)
	records := g.tombstones(slices.Compact(partitions))
	for _, kind := range g.machine.kinds {
		records = append(records, kind.Tombstones(g)...)
	}
	g.Write(records, func(err error) {
		if err != nil {
			g.dead = false
		}
		done(err)
	})
}

func (g *Group) tombstones(partitions []TopicPartition) []journal.Record {
	records := make([]journal.Record, len(partitions))
	for i, partition := range partitions {
		records[i] = offsetTombstone(g.ID, partition)
	}
	return records
}

// DeleteOffsetsRequest removes a group's offsets in topics that it no longer reads.
type DeleteOffsetsRequest struct {
	Group      string
	Partitions []TopicPartition
}

// DeleteOffsets replies with a []error, one for each partition named.
func (m *Machine) DeleteOffsets(now time.Time, ticket journal.Ticket, r DeleteOffsetsRequest) journal.Effects {
	return m.Ask(now, ticket, r.Group, func(g *Group) error { return g.deleteOffsets(ticket, r.Partitions) })
}

func (g *Group) deleteOffsets(ticket journal.Ticket, partitions []TopicPartition) error {
	switch status := g.membership.Status(); {
	case g.ID == "":
		return kerr.InvalidGroupID
	case !g.exists():
		return kerr.GroupIDNotFound
	case g.dead:
		return kerr.CoordinatorNotAvailable
	case status.Offsetless:
		return ErrOffsetless
	case !status.Empty && status.Type == ClassicType && status.ProtocolType != ConsumerProtocolType:
		return kerr.NonEmptyGroup
	}
	results := make([]error, len(partitions))
	subscribed := g.membership.Subscription()
	doomed := map[TopicPartition]bool{}
	for i, partition := range partitions {
		if subscribed(partition.Topic) {
			results[i] = kerr.GroupSubscribedToTopic
		} else if _, stored := g.offsets[partition]; stored || g.unsettled[partition] > 0 {
			doomed[partition] = true
		}
	}
	sorted := slices.SortedFunc(maps.Keys(doomed), TopicPartition.compare)
	g.writeOffsets(nil, sorted, g.tombstones(sorted), func(err error) { g.Reply(ticket, results, err) })
	return nil
}
