package metadata

import (
	"maps"
	"slices"
)

// Change is a record that alters the metadata.
type Change interface {
	applyTo(d *draft) (result any, err error)
}

// Apply returns the image that follows from the change at a raft index, with the change's result.
// A rejected change returns the same image.
func (im *Image) Apply(index uint64, change Change) (*Image, any, error) {
	next, result, err := im.applyUnlimited(index, change)
	if err == nil && im.Format() >= Format2 {
		err = checkGrowth(im, next, change)
	}
	if err != nil {
		return im, nil, err
	}
	return next, result, nil
}

func (im *Image) applyUnlimited(index uint64, change Change) (*Image, any, error) {
	d := im.newDraft(index)
	result, err := change.applyTo(d)
	if err != nil {
		return im, nil, err
	}
	return d.finish(), result, nil
}

// draft is an image under construction. Its Nodes map is its own; the nodes and the topics are shared until
// they are edited. Until it is finished, looking a topic up by anything but its id goes by the old image.
type draft struct {
	Image
	raftIndex uint64
	base      *Image
	// edited has the draft's own copy of each topic that it has touched, or nil for one that it has deleted.
	edited map[TopicID]*Topic
	// restoring says that the change is Restored.
	restoring bool
}

func (im *Image) newDraft(raftIndex uint64) *draft {
	d := &draft{Image: *im, raftIndex: raftIndex, base: im, edited: map[TopicID]*Topic{}}
	d.Nodes = maps.Clone(im.Nodes)
	return d
}

// finish returns the image that the draft has become.
func (d *draft) finish() *Image {
	next := d.Image
	for id, topic := range d.edited {
		next.index.replace(d.base.Topics.Get(id), topic)
	}
	if len(d.edited) > 0 {
		next.delta = delta{from: d.base.Topics, changed: slices.Collect(maps.Keys(d.edited))}
	}
	return &next
}

// putTopic adds a topic, or replaces one. The draft may go on changing it.
func (d *draft) putTopic(topic *Topic) {
	d.edited[topic.ID] = topic
	d.Topics = d.Topics.With(topic.ID, topic)
}

func (d *draft) removeTopic(id TopicID) {
	d.edited[id] = nil
	d.Topics = d.Topics.Without(id)
}

// editTopic returns the draft's own copy of a topic.
func (d *draft) editTopic(id TopicID) *Topic {
	if d.edited[id] == nil {
		topic := *d.Topics.Get(id)
		topic.Partitions = slices.Clone(topic.Partitions)
		d.putTopic(&topic)
	}
	return d.edited[id]
}

// editPartition lets edit change a copy of a classic partition, then finishes a reassignment or
// elects a leader if that has become possible. If anything differs, the copy gets a new version.
func (d *draft) editPartition(id PartitionID, edit func(*Partition)) {
	before := d.Partition(id)
	p := *before
	edit(&p)
	d.elect(&p)
	p.shedDamaged()
	d.elect(&p) // The new leader may be the replica that a reassignment waits for.
	p.finishReassignment()
	d.elect(&p)
	if p.LeaderEpoch != before.LeaderEpoch {
		p.Sealed = false
	}
	if !p.equal(before) {
		p.Version++
		d.editTopic(id.Topic).Partitions[id.Index] = &p
	}
}

// editReplicasOn edits every classic partition that has a replica on a node.
func (d *draft) editReplicasOn(node NodeID, edit func(PartitionID, *Partition)) {
	for topic := range d.Topics.Values() {
		for id, p := range topic.Classic() {
			if p.Replicas.Has(node) {
				d.editPartition(id, func(p *Partition) { edit(id, p) })
			}
		}
	}
}
