package metadata

import (
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
)

// A partition whose mode is not its topic's goes through these steps. Each is one record, so whoever is in
// charge after a crash carries on from there.
//
//	to diskless:  copied ──SealPartitions──▶ sealed ──sequencer.HandOver──▶ diskless
//	to classic:   diskless ──sequencer.PlaceReplicas──▶ classic and offloaded
//
// A seal ends with the leader epoch, or when the topic changes its mind. Every change of mode raises the epoch.

// SealPartitions stops classic partitions from taking writes, or lets them again. It passes over those that the
// node does not lead, and seals only those that are to become diskless.
type SealPartitions struct {
	Node       NodeID        `cbor:"1,keyasint"`
	Partitions []PartitionID `cbor:"2,keyasint"`
	Sealed     bool          `cbor:"3,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*SealPartitions) Needs() Format { return Format2 }

func (s *SealPartitions) applyTo(d *draft) (any, error) {
	for _, id := range s.Partitions {
		if p := d.Partition(id); p != nil && p.Leader == s.Node && d.Topics.Get(id.Topic).Diskless {
			d.editPartition(id, func(p *Partition) { p.Sealed = s.Sealed })
		}
	}
	return nil, nil
}

// Edit is an image that is being changed together with the sequencer, whose records check that they may.
type Edit struct{ d *draft }

// Edit begins a change at a raft index.
func (im *Image) Edit(index uint64) Edit { return Edit{im.newDraft(index)} }

// Finish returns the changed image.
func (e Edit) Finish() *Image { return e.d.finish() }

// Partition returns a partition as it has been changed so far, or nil.
func (e Edit) Partition(id PartitionID) *Partition { return e.d.Partition(id) }

// MakeDiskless takes a partition's replicas away, and gives it a leader epoch.
func (e Edit) MakeDiskless(id PartitionID, epoch batch.LeaderEpoch) {
	before := e.Partition(id)
	if topic := e.d.editTopic(id.Topic); !topic.Diskless { // A recovery knows of the hand-over, and not of its cause.
		topic.Factor = max(topic.Factor, before.ReplicationFactor())
	}
	e.put(id, &Partition{Leader: NoNode, LeaderEpoch: epoch, Version: before.Version + 1, Notes: before.Notes})
}

// MakeClassic gives a diskless partition replicas. The live ones are in sync although they are empty, as the body
// has every record. It reports false, and changes nothing, if they cannot be used.
func (e Edit) MakeClassic(id PartitionID, replicas NodeSet) bool {
	before, live := e.Partition(id), replicas.Where(e.d.IsLive)
	if len(live) == 0 || e.d.CheckReplicas(replicas) != nil {
		return false
	}
	e.put(id, &Partition{
		Replicas: replicas, ISR: live, Leader: live[0], LeaderEpoch: before.LeaderEpoch + 1,
		Version: before.Version + 1, Notes: before.Notes, Copy: Offloaded,
	})
	return true
}

// Offload notes that a classic partition's replicas lack records that its body has.
func (e Edit) Offload(id PartitionID) {
	e.d.editPartition(id, func(p *Partition) { p.Copy = Offloaded })
}

// NoteFormerBody remembers the offsets of a body that has been dropped.
func (e Edit) NoteFormerBody(id PartitionID, body Span) {
	p := *e.Partition(id)
	p.FormerBody = body
	e.put(id, &p)
}

// NoteGap remembers offsets that a partition has passed over, as its records there may have been lost.
func (e Edit) NoteGap(id PartitionID, gap Blank) {
	p := *e.Partition(id)
	var notes RetentionNotes
	if p.Notes != nil {
		notes = *p.Notes
	}
	notes.Gaps = append(slices.Clip(notes.Gaps), gap)
	p.Notes = &notes
	e.put(id, &p)
}

func (e Edit) put(id PartitionID, p *Partition) { e.d.editTopic(id.Topic).Partitions[id.Index] = p }
