package state

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/wal"
)

// NewerObject is a WAL object that a restored state does not know.
type NewerObject struct {
	Object sequencer.Object
	// Notes is nil for an object of format 1, or one whose directory is damaged.
	Notes *Notes
	// Batches has those that are sound, in the order in which they lie.
	Batches []sequencer.Batch
	// Damaged says that the object held more than could be read.
	Damaged bool
	// StoredMs is when the store took the object, by the store's clock.
	StoredMs int64
}

// packedAt returns a raft index that the writer had applied when it packed the object.
func (o *NewerObject) packedAt() uint64 {
	if o.Notes != nil {
		return max(o.Object.Generation, o.Notes.AsOf)
	}
	return o.Object.Generation
}

// replay works out what became of the newer objects, and repeats it on a restored state.
type replay struct {
	*State
	// pending holds the objects that have not been placed yet.
	pending map[wal.ID]*NewerObject
	// uploads has the ranges of newer uploads that have not been placed yet, by partition.
	uploads map[metadata.PartitionID][]uploadedRange
	// excused has the excuses of the journal so far.
	excused []sequencer.Lack
	// reached is the raft index up to which every offset that was given out is known.
	reached uint64
	// settled lists, by node, objects that were never acknowledged unless they were committed by reached.
	// The same goes for the earlier objects of their runs.
	settled map[int32][]sequencer.Object
	// someLost says that objects which may have been acknowledged are missing or damaged.
	someLost bool

	report Replayed
}

func newReplay(s *State, objects []*NewerObject) *replay {
	r := &replay{State: s, pending: map[wal.ID]*NewerObject{}, reached: s.applied, settled: map[int32][]sequencer.Object{}}
	r.report.Partitions = map[metadata.PartitionID]ReplayedRecords{}
	for _, o := range objects {
		r.pending[o.Object.ID()] = o
	}
	for _, object := range s.sequencer.Settled() {
		r.settle(object)
	}
	for object := range s.sequencer.Survey(s.Image()).Ledger.Keys() { // All that a state of format 1 has to go by.
		if !object.Packed() {
			r.settle(object)
		}
	}
	return r
}

func (r *replay) settle(object sequencer.Object) {
	if !r.isSettled(object) {
		superseded := func(earlier sequencer.Object) bool { return earlier.UpTo(object) }
		r.settled[object.Node] = append(slices.DeleteFunc(r.settled[object.Node], superseded), object)
	}
}

func (r *replay) isSettled(object sequencer.Object) bool {
	return slices.ContainsFunc(r.settled[object.Node], object.UpTo)
}

// notesInOrder lists the notes of the pending objects, from the oldest.
func (r *replay) notesInOrder() (all []*Notes) {
	for _, o := range r.inOrder() {
		if o.Notes != nil {
			all = append(all, o.Notes)
		}
	}
	slices.SortStableFunc(all, func(a, b *Notes) int { return cmp.Compare(a.AsOf, b.AsOf) })
	return all
}

// inOrder lists the pending objects in the likeliest order of their writing. Those of one flusher are
// in its own order, which is certain.
func (r *replay) inOrder() []*NewerObject {
	byFlusher := func(a, b *NewerObject) int {
		x, y := a.Object, b.Object
		return cmp.Or(cmp.Compare(x.Generation, y.Generation), cmp.Compare(x.Sequence, y.Sequence), cmp.Compare(x.Node, y.Node))
	}
	objects := slices.SortedFunc(maps.Values(r.pending), func(a, b *NewerObject) int {
		if a.Notes != nil && b.Notes != nil {
			return cmp.Or(cmp.Compare(a.Notes.AsOf, b.Notes.AsOf), cmp.Compare(a.Notes.TimeMs, b.Notes.TimeMs), byFlusher(a, b))
		}
		if a.Notes == nil && b.Notes == nil {
			return cmp.Or(cmp.Compare(a.StoredMs, b.StoredMs), byFlusher(a, b))
		}
		if a.Notes == nil { // The format only rises.
			return -1
		}
		return 1
	})
	sortWithin(objects, func(o *NewerObject) int32 { return o.Object.Node }, byFlusher)
	return objects
}

// sortWithin sorts the items of each group among the places that the group's items have.
func sortWithin[T any, G comparable](items []T, groupOf func(T) G, compare func(a, b T) int) {
	groups := map[G][]T{}
	for _, item := range items {
		groups[groupOf(item)] = append(groups[groupOf(item)], item)
	}
	for _, members := range groups {
		slices.SortStableFunc(members, compare)
	}
	for i, item := range items {
		group := groupOf(item)
		items[i] = groups[group][0]
		groups[group] = groups[group][1:]
	}
}

// followJournal repeats the commits and markers that the notes tell of, at their old offsets, for as
// long as none is missing.
func (r *replay) followJournal(all []*Notes) {
	for _, notes := range all {
		if notes.AsOf <= r.reached {
			continue
		}
		if notes.Journal.After > r.reached || !r.redo(notes) {
			break
		}
	}
	for _, notes := range all {
		if notes.AsOf > r.reached {
			r.someLost = true
		} else if notes.Settled != nil {
			r.settle(*notes.Settled)
		}
	}
}

// redo repeats the events that are new. It reports false if it stopped at an object that is not whole,
// or not as its event has it.
func (r *replay) redo(notes *Notes) bool {
	known := r.reached
	for _, event := range notes.Journal.Events {
		if event.Index <= known {
			continue
		}
		for _, log := range event.HandedOver {
			r.redoHandOver(event, log)
		}
		r.excused = append(r.excused, event.Excused...)
		var batches []sequencer.Batch
		if event.Object != nil {
			o := r.pending[event.Object.ID()]
			if o == nil || o.Damaged || len(o.Batches)-len(event.Skipped) != event.Appended {
				return false
			}
			batches = o.Batches
			delete(r.pending, event.Object.ID())
			r.settle(o.Object)
		}
		for _, b := range r.sequencer.Redo(r.Image(), event, batches) {
			r.report.count(b, false)
		}
		r.reached = event.Index
	}
	r.reached = notes.AsOf
	return true
}

// dropOrphans forgets the pending objects that the lost cluster cannot have acknowledged. Those that
// were packed before their node last started were committed by then, or never.
func (r *replay) dropOrphans() {
	maps.DeleteFunc(r.pending, func(_ wal.ID, o *NewerObject) bool {
		node := r.Image().Nodes[metadata.NodeID(o.Object.Node)]
		return r.isSettled(o.Object) || node != nil && o.packedAt() < uint64(node.Epoch)
	})
	for _, o := range r.pending {
		r.someLost = r.someLost || o.Damaged
	}
}

// strays lists the batches of the pending objects. Each producer's are in the order of its sequence.
func (r *replay) strays() (strays []sequencer.Stray) {
	for _, o := range r.inOrder() {
		terms := map[uint32]BatchTerms{}
		if o.Notes != nil && !r.someLost { // They go by batches and markers that may be among the lost.
			for _, t := range o.Notes.Terms {
				terms[t.Position] = t
			}
		}
		for _, b := range o.Batches {
			// The restored state has all that was committed before a deletion which it knows of.
			if deleted := r.Image().Deleted.Get(b.Partition.Topic); deleted != nil && deleted.Index <= r.applied {
				continue
			}
			b.Guard = math.MaxInt64
			if t, listed := terms[b.Position]; listed {
				b.Guard, b.KnownOnly = t.Guard, t.KnownOnly
			}
			strays = append(strays, sequencer.Stray{Batch: b, Object: o.Object})
		}
	}
	type flow struct {
		partition metadata.PartitionID
		producer  int64
	}
	sortWithin(strays, func(s sequencer.Stray) flow { return flow{s.Partition, s.Producer.ID} }, func(a, b sequencer.Stray) int {
		if a.Producer.ID < 0 {
			return 0
		}
		// Sequences wrap at 2^31. Doubling their difference makes it wrap with an int32's sign.
		ahead := (a.Producer.FirstSequence - b.Producer.FirstSequence) << 1
		return cmp.Or(cmp.Compare(a.Producer.Epoch, b.Producer.Epoch), cmp.Compare(ahead, 0))
	})
	return strays
}
