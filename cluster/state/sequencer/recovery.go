package sequencer

import (
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// The methods in this file change a sequencer that is being recovered, offline. Each takes the raft
// index that its change is to count under.

// eraOffsets is more offsets than a partition uses between two recoveries. It is a round number, so
// that people can tell the offsets from after a recovery at a glance.
const eraOffsets = 1_000_000_000_000

// Redo repeats an event of the lost cluster's journal, given the batches of its object, if it has one.
// It checks no sequence, as the lost cluster has. It returns the batches that it appended.
func (s *Sequencer) Redo(image *metadata.Image, event Event, batches []Batch) (appended []Batch) {
	s.Applied = event.Index
	s.tell(event.TimeMs)
	for _, id := range event.Partitions {
		if _, err := s.partition(image, id); err == nil && event.Marker != nil {
			s.markDiskless(image, id, *event.Marker, event.Serial, event.TimeMs)
		}
	}
	if event.Object == nil {
		return nil
	}
	skipped := map[uint32]bool{}
	for _, position := range event.Skipped {
		skipped[position] = true
	}
	var added []Extent
	for _, b := range batches {
		if p, err := s.partition(image, b.Partition); err == nil && !skipped[b.Position] {
			s.append(p, *event.Object, b, event.TimeMs)
			added = append(added, p.Extents.last())
			appended = append(appended, b)
		}
	}
	s.enter(*event.Object, Entry{}, added)
	s.settle(*event.Object)
	return appended
}

// Leap puts a gap at the end of every partition, past any offset that the lost cluster, or the clusters
// of so many eras less one since, can have given out.
//
// A gap's last offset holds a marker of a producer that has never written. Consumers that stand in the
// gap read that, and so come to stand at the end, with no lag.
//
// A classic partition gets its gap only if its replicas turn out to be lost: see Resume.
func (s *Sequencer) Leap(index uint64, image *metadata.Image, eras int, timeMs int64) *metadata.Image {
	s.Applied = index
	s.tell(timeMs)
	edit, held := image.Edit(index), &HeldMarker{Marker: Marker{ProducerID: batch.NoProducer}, Added: index}
	for topic := range image.Topics.Values() {
		for i, described := range topic.Partitions {
			if !described.HasBody() {
				continue
			}
			id := topic.PartitionID(int32(i))
			p := s.editOrNew(id)
			end := ((max(p.End, p.Copying.GapEnd)+eraOffsets/2)/eraOffsets + batch.Offset(eras)) * eraOffsets
			if described.Mode() == metadata.Classic {
				p.Copying.GapEnd, p.Copying.Awaits = end, index
				p.Copying.InDoubt, p.Copying.Lost = true, false
				continue
			}
			edit.NoteGap(id, metadata.Blank{From: p.End, To: end})
			s.appendMarker(p, held, end, timeMs)
			p.Epochs = p.Epochs.With(described.LeaderEpoch, end)
		}
	}
	return edit.Finish()
}

// RedoUpload appends one range of an upload that the restored state does not know. It must begin at the body's
// end, unless the partition's start had passed that.
func (s *Sequencer) RedoUpload(image *metadata.Image, u *Upload, r Uploaded) {
	s.tell(u.TimeMs)
	p := s.editOrNew(r.Leader.Partition)
	s.cut(p, r.Start, 0)
	extent := s.extend(p, u, r)
	s.noteCommits(image, r)
	entry, entered := s.ledger.Lookup(u.Object)
	if !entered {
		entry = u.entry()
		entry.Added, entry.AddedMs = s.Applied, s.ClockMs
	}
	entry.LiveBytes += extent.Length
	entry.LiveExtents++
	entry.Died, entry.DiedMs = 0, 0
	s.dead.Delete(u.Object)
	s.put(u.Object, entry)
}

// RedoDeletions repeats the deletions in a record of a salvaged log, whoever leads the partitions by now.
func (s *Sequencer) RedoDeletions(image *metadata.Image, a *Advance) {
	for _, each := range a.Starts {
		id := each.Leader.Partition
		p := s.edit(id)
		switch {
		case p == nil || image.Partition(id) == nil:
		case p.Copying.Begun:
			s.deleteBefore(p, image, id, each.Start, 0)
		case image.Partition(id).Mode() == metadata.Diskless:
			s.deleteBefore(p, image, id, min(each.Start, p.End), 0)
		}
	}
}

// RedoHandOver repeats a hand-over, after the uploads that led up to it. It reports whether the body lacks some of
// those, and has a gap in their place.
func (s *Sequencer) RedoHandOver(image *metadata.Image, event Event, log SealedLog) (next *metadata.Image, incomplete bool) {
	id := log.Leader.Partition
	if image.Partition(id) == nil {
		return image, false
	}
	s.Applied = event.Index
	edit, p := image.Edit(event.Index), s.editOrNew(id)
	if log.Start > p.End {
		s.cut(p, log.Start, 0)
	}
	incomplete = p.End < log.End
	if incomplete {
		edit.NoteGap(id, metadata.Blank{From: p.End, To: log.End})
		s.appendMarker(p, &HeldMarker{Marker: Marker{ProducerID: batch.NoProducer}, Added: event.Index}, log.End, event.TimeMs)
	}
	s.takeOver(p, image, edit, log)
	return edit.Finish(), incomplete
}

// Stray is a batch of which the lost cluster's journal says nothing. It may have been acknowledged.
type Stray struct {
	Batch
	Object Object
}

// Adopt appends stray batches, in the order given, unless their producers' state shows that they are
// duplicates or were refused. It returns those that it appended. Each object takes a raft index of its
// own, from firstIndex on.
func (s *Sequencer) Adopt(firstIndex uint64, image *metadata.Image, strays []Stray, timeMs int64) (adopted []Stray) {
	s.tell(timeMs)
	var objects []Object
	added := map[Object][]Extent{}
	for _, stray := range strays {
		p, err := s.partition(image, stray.Partition)
		if err != nil {
			continue
		}
		if _, duplicate, err := s.check(p, stray.Batch, stray.Object); duplicate || err != nil {
			continue
		}
		s.append(p, stray.Object, stray.Batch, timeMs)
		if added[stray.Object] == nil {
			objects = append(objects, stray.Object)
		}
		added[stray.Object] = append(added[stray.Object], p.Extents.last())
		adopted = append(adopted, stray)
	}
	for i, object := range objects {
		s.Applied = firstIndex + uint64(i)
		s.enter(object, Entry{}, added[object])
	}
	return adopted
}

// mayFollowLoss reports whether the batches that are missing before one, in its producer's sequence, may
// have been lost with the cluster. That holds until the producer has written again since.
func (s *Sequencer) mayFollowLoss(p *partition, stamp producer.Stamp) bool {
	known, _ := p.producers.DescribeOne(stamp.ID)
	return s.LostMs != 0 && known.LastWriteMs <= s.LostMs && p.producers.IsAhead(stamp)
}

// BeginEra ends a recovery of a cluster that was seen to reach a raft index. The journal starts afresh.
func (s *Sequencer) BeginEra(index, seen uint64) {
	s.journal = Journal{After: index}
	s.RecoveredFrom = seen
}
