package flusher

import (
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/producer"
)

// Each object carries notes, from which a recovery works out what became of the objects that the last
// copy of the metadata does not know. See docs/reference/formats/wal.md.

// flow is one producer's batches for one partition.
type flow struct {
	partition metadata.PartitionID
	producer  int64
}

// beginNotes returns the notes for the flusher's latest object, without those on its batches. It
// returns none while the cluster has format 1.
func (f *flusher) beginNotes() (*state.Notes, *metadata.Image) {
	notes, image := f.Notes(time.Now().UnixMilli())
	if notes == nil {
		return nil, image
	}
	oldestOpen := f.sequence
	if at := slices.IndexFunc(f.queue, (*flush).mayBeAcknowledged); at >= 0 {
		oldestOpen = f.queue[at].object.Sequence
	}
	notes.Settled = &sequencer.Object{Node: int32(f.Node), Sequence: oldestOpen - 1}
	return notes, image
}

func (fl *flush) mayBeAcknowledged() bool {
	return fl.committing || fl.uploadErr == nil && slices.ContainsFunc(fl.entries, func(e *entry) bool { return !e.answered })
}

// notesFor returns the notes for the newest flush, whose batches have their positions, or nil.
func (f *flusher) notesFor(fl *flush) *state.Notes {
	notes, image := f.beginNotes()
	if notes == nil {
		return nil
	}
	fl.carried = notes.AsOf
	for _, e := range fl.entries {
		topic := image.Topics.Get(e.Partition.Topic)
		if topic != nil && topic != f.described[topic.ID] && topic != fl.described[topic.ID] {
			fl.described[topic.ID] = topic
			notes.Topics = append(notes.Topics, state.NoteOf(topic))
		}
	}
	if len(notes.Topics) > 0 && len(f.described) > image.Topics.Len() { // Some have been deleted.
		clear(f.described)
	}

	beginning := f.beginningFlows()
	notes.Copied = map[uint32]*sequencer.Copied{}
	for _, e := range fl.entries {
		if e.stored.Copied != nil {
			notes.Copied[e.stored.Position] = e.stored.Copied
			continue
		}
		stamp := producer.Stamp(e.stored.Producer)
		followsFirst := stamp.FirstSequence != 0 && beginning[flow{e.Partition, stamp.ID}]
		b := &e.stored
		b.KnownOnly = followsFirst || e.mustBeKnown(fl.began)
		if b.KnownOnly || stamp.Transactional {
			notes.Terms = append(notes.Terms, state.BatchTerms{Position: b.Position, Guard: b.Guard, KnownOnly: b.KnownOnly})
		}
	}
	return notes
}

// beginningFlows finds the flows whose very first batch is on its way. If that one fails, so will the rest.
func (f *flusher) beginningFlows() map[flow]bool {
	flows := map[flow]bool{}
	for _, fl := range f.queue {
		for _, e := range fl.entries {
			if p := e.stored.Producer; p.ID >= 0 && p.FirstSequence == 0 {
				flows[flow{e.Partition, p.ID}] = true
			}
		}
	}
	return flows
}
