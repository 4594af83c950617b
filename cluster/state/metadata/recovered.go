package metadata

import (
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
)

// What a lost cluster is taken to have used, at most, beyond what its last known image shows.
const (
	lostLeaderEpochs = 1 << 20
	lostProducerIDs  = 1 << 40
)

// Recovered returns the image that a lost cluster goes on from, some eras after this one.
//
// Who was in sync may have changed since this image, so every replica becomes an unclean candidate
// and the longest log wins. Forgetting the nodes' directories keeps a wiped replica a candidate too:
// if all are empty, one of them leads.
func (im *Image) Recovered(eras int, timeMs int64) *Image {
	var nodes []*Node
	for _, before := range im.Nodes {
		node := *before
		node.Fenced, node.Process, node.Dirs = true, 0, nil
		nodes = append(nodes, &node)
	}
	var topics []*Topic
	for before := range im.Topics.Values() {
		topic := *before
		topic.Partitions = slices.Clone(topic.Partitions)
		for i, p := range before.Partitions {
			next := &Partition{
				Replicas: p.Replicas, Origin: p.Origin, Target: p.Target, Version: p.Version + 1, Copy: p.Copy, FormerBody: p.FormerBody,
				Leader: NoNode, LeaderEpoch: p.LeaderEpoch + batch.LeaderEpoch(eras*lostLeaderEpochs),
				Unclean: p.Replicas.Where(func(id NodeID) bool { return im.Nodes[id] != nil }),
			}
			next.Notes = p.Notes.onlyRecoveries()
			if p.HasBody() { // Its offsets are never given out again.
				next.Notes = p.Notes
			}
			if p.Mode() == Classic && !IsInternal(topic.Name) {
				next.Notes = next.Notes.awaitingSurvival(timeMs, next.LeaderEpoch-1)
			}
			topic.Partitions[i] = next
		}
		topics = append(topics, &topic)
	}
	globals := im.Globals
	globals.OwnerOrder = nil // No broker is live.
	globals.Mirrors = stoppedMirrors(globals.Mirrors)
	globals.NextProducerID += int64(eras) * lostProducerIDs
	globals.RaisedFormat = max(globals.RaisedFormat, Format2) // The first has no way to leave a gap in a partition's offsets.
	recovered := NewImage(globals, nodes, topics).WithTables(im.StoredTables())
	recovered.Registry = im.Registry.Recovered(eras)
	return recovered
}

// AwaitingTheLost lists the partitions that have a live replica and no leader, because they wait to
// hear from a broker that has not been back since a recovery.
func (im *Image) AwaitingTheLost() []PartitionID {
	lost := func(id NodeID) bool { return im.Nodes[id] == nil || im.Nodes[id].Process == 0 }
	return classicWhere(im.index.unsettled, func(_ *Topic, p *Partition) bool {
		return p.Leader == NoNode && slices.ContainsFunc(p.Unclean, lost) &&
			slices.ContainsFunc(p.Replicas, func(id NodeID) bool { return im.CanServe(p, id) })
	})
}

// Restored is a change that a recovery repeats. The lost cluster made it, so no mirror has a say. It is never stored.
type Restored struct{ Change }

func (r Restored) applyTo(d *draft) (any, error) {
	d.restoring = true
	return r.Change.applyTo(d)
}
