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
	d := &draft{Image: *im, index: index, copied: map[TopicID]*Topic{}}
	d.Nodes, d.Topics = maps.Clone(im.Nodes), maps.Clone(im.Topics)
	result, err := change.applyTo(d)
	if err != nil {
		return im, nil, err
	}
	next := d.Image
	return &next, result, nil
}

// draft is an image under construction. Its Nodes and Topics maps are its own; what they point to
// is shared until edited.
type draft struct {
	Image
	index  uint64
	copied map[TopicID]*Topic
}

// editTopic returns the draft's own copy of a topic.
func (d *draft) editTopic(id TopicID) *Topic {
	if d.copied[id] == nil {
		topic := *d.Topics[id]
		topic.Partitions = slices.Clone(topic.Partitions)
		d.copied[id], d.Topics[id] = &topic, &topic
	}
	return d.copied[id]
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
	if !p.equal(before) {
		p.Version++
		d.editTopic(id.Topic).Partitions[id.Index] = &p
	}
}

// editReplicasOn edits every classic partition that has a replica on a node. The edits are
// independent, so the order of the map does not matter.
func (d *draft) editReplicasOn(node NodeID, edit func(PartitionID, *Partition)) {
	for _, topic := range d.Topics {
		for id, p := range topic.Classic() {
			if p.Replicas.Has(node) {
				d.editPartition(id, func(p *Partition) { edit(id, p) })
			}
		}
	}
}
