package metadata

import (
	"cmp"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// A promotion raises our leader epochs and producer ids above the source's, unless that would leave us too few.
const (
	highestSourceEpoch      = 1 << 30
	highestSourceProducerID = math.MaxInt64 / 2
)

// Origin says where a topic that a mirror created has come from. It never changes once it is in an image.
type Origin struct {
	// Mirror is empty once the topic has been promoted.
	Mirror string `cbor:"1,keyasint,omitempty"`
	// SourceID is the topic's id at the source, or zero if that has none.
	SourceID TopicID `cbor:"2,keyasint"`
	BeganMs  int64   `cbor:"3,keyasint,omitempty"`
	// Configs has those that were last taken from the source. One that is changed here stays until the source changes it.
	Configs map[string]string `cbor:"4,keyasint,omitempty"`
	// Partitions may be shorter than the topic's. Read it through Of.
	Partitions []PartitionOrigin `cbor:"5,keyasint,omitempty"`
}

// PartitionOrigin is what is remembered of the copying of one partition.
type PartitionOrigin struct {
	// From is the offset before which every record was deleted at the source, and is accounted for: it went
	// before the topic was created here, or is counted in Missed.
	From   batch.Offset `cbor:"1,keyasint,omitempty"`
	Missed int64        `cbor:"2,keyasint,omitempty"`
	// Halt, unless empty, says why nothing more is copied.
	Halt string `cbor:"3,keyasint,omitempty"`
	// MayLackTombstones says that the source compacted records which had waited for longer than it keeps tombstones.
	MayLackTombstones bool `cbor:"4,keyasint,omitempty"`
	// OwnFrom and OwnEpoch are the first offset and the first leader epoch after the promotion. OwnEpoch is 0 until then.
	OwnFrom  batch.Offset      `cbor:"5,keyasint,omitempty"`
	OwnEpoch batch.LeaderEpoch `cbor:"6,keyasint,omitempty"`
}

// IsMirrored reports whether only a mirror may write to the topic. The origin may be nil.
func (o *Origin) IsMirrored() bool { return o != nil && o.Mirror != "" }

// Of returns one partition's part. The origin may be nil.
func (o *Origin) Of(index int32) PartitionOrigin {
	if o == nil || int(index) >= len(o.Partitions) {
		return PartitionOrigin{}
	}
	return o.Partitions[index]
}

// RefuseWrites returns the answer to a client that writes to a mirrored topic.
func (t *Topic) RefuseWrites() error {
	return refusal.New(kerr.PolicyViolation, "topic %q is a copy that the mirror %q keeps, and is read-only until `tarn mirror promote %[2]s`",
		t.Name, t.Origin.Mirror)
}

// TopicsOfMirror lists, by name, the topics that a mirror keeps.
func (im *Image) TopicsOfMirror(name string) (topics []*Topic) {
	for topic := range im.index.mirrored.Values() {
		if topic.Origin.Mirror == name {
			topics = append(topics, topic)
		}
	}
	slices.SortFunc(topics, func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
	return topics
}

// editOrigin returns the draft's own copy of a topic's origin, with an entry for every partition.
func (d *draft) editOrigin(id TopicID) *Origin {
	topic := d.editTopic(id)
	origin := *topic.Origin
	origin.Partitions = make([]PartitionOrigin, len(topic.Partitions))
	copy(origin.Partitions, topic.Origin.Partitions)
	topic.Origin = &origin
	return &origin
}

// checkGrower lets only its mirror add partitions to a mirrored topic. A promotion that is under way then begins
// again, since the brokers have yet to copy those, and their groups' offsets.
func (d *draft) checkGrower(topic *Topic, mirror string) error {
	switch {
	case d.restoring || !topic.Origin.IsMirrored() && mirror == "":
		return nil
	case mirror == "":
		return refusal.New(kerr.PolicyViolation, "topic %q is a copy that the mirror %q keeps: add partitions at its source",
			topic.Name, topic.Origin.Mirror)
	}
	m, err := d.editMirror(mirror)
	if err != nil || !m.Copies() || !topic.Origin.IsMirrored() || topic.Origin.Mirror != mirror {
		return ErrConflict
	}
	if m.Phase == MirrorPromoting {
		m.Round, m.Promotion.Draining = d.raftIndex, false
	}
	return nil
}

// liftHalts has the partitions that have stopped compared with their source again.
func (d *draft) liftHalts(mirror string) {
	for _, topic := range d.TopicsOfMirror(mirror) {
		if !slices.ContainsFunc(topic.Origin.Partitions, func(p PartitionOrigin) bool { return p.Halt != "" }) {
			continue
		}
		origin := d.editOrigin(topic.ID)
		for i := range origin.Partitions {
			origin.Partitions[i].Halt = ""
		}
	}
}

// NoteMirrored records what has gone wrong with the copy of a partition. Repeating it changes nothing.
type NoteMirrored struct {
	Partition PartitionID `cbor:"1,keyasint"`
	Halt      string      `cbor:"2,keyasint,omitempty"`
	// Deleted has offsets that the source no longer has, and that were never copied.
	Deleted           Span `cbor:"3,keyasint,omitzero"`
	MayLackTombstones bool `cbor:"4,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*NoteMirrored) Needs() Format { return Format2 }

func (n *NoteMirrored) applyTo(d *draft) (any, error) {
	if d.Partition(n.Partition) == nil || !d.Topics.Get(n.Partition.Topic).Origin.IsMirrored() {
		return nil, ErrConflict
	}
	p := &d.editOrigin(n.Partition.Topic).Partitions[n.Partition.Index]
	if n.Deleted.End > p.From {
		p.Missed += int64(n.Deleted.End - max(n.Deleted.Start, p.From))
		p.From = n.Deleted.End
	}
	p.Halt = cmp.Or(p.Halt, n.Halt)
	p.MayLackTombstones = p.MayLackTombstones || n.MayLackTombstones
	return nil, nil
}

// Promote makes a mirror's topics take writes, given the end of each of their partitions. Every partition gets a
// leader epoch above any that it or its source has had, which also fences the last of the mirror's appends.
// It changes nothing, and returns ErrConflict, unless the ends are from the present leaders.
func (e Edit) Promote(name string, round uint64, ends map[PartitionID]MirroredEnd) error {
	d, topics := e.d, e.d.TopicsOfMirror(name)
	if m := d.Mirrors[name]; m == nil || m.Round != round || !m.IsDraining() || len(d.Undrained(topics, ends)) > 0 {
		return ErrConflict
	}
	m, _ := d.editMirror(name) // It exists.
	m.end(MirrorPromoted)
	m.CopiedACLs, m.CopiedQuotas = nil, nil
	for _, topic := range topics {
		origin := d.editOrigin(topic.ID)
		origin.Mirror, origin.Configs = "", nil
		for i, before := range topic.Partitions {
			end, p := ends[topic.PartitionID(int32(i))], *before
			p.LeaderEpoch = max(p.LeaderEpoch, min(end.SourceEpoch, highestSourceEpoch)) + 1
			if m.Promotion.Forced { // The source's epoch may not be known, or may have risen since it last answered.
				p.LeaderEpoch += lostLeaderEpochs
			}
			p.Version++
			p.Sealed = false
			e.put(end.Partition, &p)
			origin.Partitions[i].OwnFrom, origin.Partitions[i].OwnEpoch = end.End, p.LeaderEpoch
			m.Promotion.Aborted += end.Open
			if end.LastProducerID < highestSourceProducerID {
				d.NextProducerID = max(d.NextProducerID, end.LastProducerID+1)
			}
		}
	}
	return nil
}

// Undrained lists the partitions of some topics whose present leaders have yet to say where they end.
func (im *Image) Undrained(topics []*Topic, ends map[PartitionID]MirroredEnd) (undrained []PartitionID) {
	for _, topic := range topics {
		for i, p := range topic.Partitions {
			id := topic.PartitionID(int32(i))
			if end, known := ends[id]; !known || end.LeaderEpoch != p.LeaderEpoch {
				undrained = append(undrained, id)
			}
		}
	}
	return undrained
}
