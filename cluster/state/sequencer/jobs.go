package sequencer

import (
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Worker is one of a compactor's lanes, each of which runs one job at a time.
type Worker struct {
	Node  metadata.NodeID    `cbor:"1,keyasint"`
	Epoch metadata.NodeEpoch `cbor:"2,keyasint"`
	Lane  uint8              `cbor:"3,keyasint,omitempty"`
}

// Job is a worker's claim on the objects that it is rewriting. Claims only keep compactors from
// doing the same work: Swap is safe without them. One lapses when its node is fenced or restarts.
type Job struct {
	Worker     Worker   `cbor:"1,keyasint"`
	Generation uint64   `cbor:"2,keyasint"`
	Objects    []Object `cbor:"3,keyasint"`
}

func (s *Sequencer) liveJobs(image *metadata.Image) []Job {
	return slices.DeleteFunc(slices.Clone(s.jobs), func(job Job) bool {
		node := image.Nodes[job.Worker.Node]
		return node == nil || node.Fenced || node.Epoch != job.Worker.Epoch
	})
}

func (s *Sequencer) jobsOfOthers(image *metadata.Image, worker Worker) []Job {
	return slices.DeleteFunc(s.liveJobs(image), func(job Job) bool { return job.Worker == worker })
}

// BeginJob claims objects, in place of the worker's last claim. It is rejected with
// metadata.ErrConflict if one is claimed or dead. Its result is a Grant.
type BeginJob struct {
	Worker  Worker   `cbor:"1,keyasint"`
	Objects []Object `cbor:"2,keyasint"`
	// Consolidates says that the objects are the WAL's.
	Consolidates bool `cbor:"3,keyasint,omitempty"`
}

// Grant is the go-ahead for a job.
type Grant struct {
	Generation     uint64 // For the objects that it writes.
	Consolidations uint64 // How many there were before it.
}

func (b *BeginJob) applyTo(s *Sequencer, image *metadata.Image) (any, []metadata.PartitionID, error) {
	others, claimed := s.jobsOfOthers(image, b.Worker), map[Object]bool{}
	for _, job := range others {
		for _, object := range job.Objects {
			claimed[object] = true
		}
	}
	if slices.ContainsFunc(b.Objects, func(object Object) bool { return claimed[object] || s.ledger.Get(object).Dead() }) {
		return nil, nil, metadata.ErrConflict
	}
	grant := Grant{Generation: s.Applied, Consolidations: s.Consolidations}
	s.jobs = append(others, Job{Worker: b.Worker, Generation: grant.Generation, Objects: b.Objects})
	if b.Consolidates {
		s.Consolidations++
	}
	return grant, nil, nil
}

// EndJob drops a worker's claim, and notes how far it has cleaned keys.
type EndJob struct {
	Worker  Worker             `cbor:"1,keyasint"`
	Cleaned []CleanedPartition `cbor:"2,keyasint,omitempty"`
}

// CleanedPartition is the key cleaner's progress in one partition.
type CleanedPartition struct {
	Partition metadata.PartitionID `cbor:"1,keyasint"`
	From      Cleaned              `cbor:"2,keyasint"`
	To        Cleaned              `cbor:"3,keyasint"`
}

func (e *EndJob) applyTo(s *Sequencer, image *metadata.Image) (any, []metadata.PartitionID, error) {
	s.jobs = s.jobsOfOthers(image, e.Worker)
	for _, cleaned := range e.Cleaned {
		if p := s.edit(cleaned.Partition); p != nil && p.Cleaned == cleaned.From && cleaned.To.To <= p.End {
			p.Cleaned = cleaned.To
		}
	}
	return nil, nil, nil
}

// Swap points ranges of the index at a compacted object. A range that has changed since it was
// read is skipped, and fails no other. Its result is the []metadata.PartitionID of those skipped.
type Swap struct {
	Object Object `cbor:"1,keyasint"`
	TimeMs int64  `cbor:"2,keyasint"`
	// AsOf is Counters.Applied of the index that the job read.
	AsOf    uint64 `cbor:"3,keyasint"`
	MergeAt uint64 `cbor:"4,keyasint,omitempty"`
	// Ranges each replace a run of whole extents. Those of one partition are adjacent, and in order.
	Ranges []Range `cbor:"5,keyasint"`
}

// Range is a row group of the object. The extent's Object is left out.
type Range struct {
	_         struct{} `cbor:",toarray"`
	Partition metadata.PartitionID
	Extent    Extent
}

func (w *Swap) applyTo(s *Sequencer, _ *metadata.Image) (any, []metadata.PartitionID, error) {
	if err := s.admit(w.Object, true, w.TimeMs); err != nil {
		return nil, nil, err
	}
	entry, changed := Entry{MergeAt: w.MergeAt}, map[*partition]bool{}
	var indexed []Extent
	var skipped []metadata.PartitionID
	for _, r := range w.Ranges {
		p, extent := s.edit(r.Partition), r.Extent
		extent.Object, extent.Marker = w.Object, nil
		entry.DataBytes += extent.Length
		if p == nil || extent.End <= p.Start {
			continue
		}
		replaced, unchanged := s.locate(p, extent, w.AsOf)
		if !unchanged {
			skipped = append(skipped, r.Partition)
			continue
		}
		s.release(p, replaced)
		p.Extents, changed[p] = p.Extents.replace(replaced[0].Base, extent), true
		s.count(p, extent, +1)
		indexed = append(indexed, extent)
	}
	s.enter(w.Object, entry, indexed)
	for p := range changed {
		p.forgetAborted()
		s.noteTrimmedHead(p)
	}
	return skipped, nil, nil
}

// locate finds the extents that a new one replaces. They are the ones that its job read if they
// cover the same offsets, but for any trimmed, and none was committed after asOf.
func (s *Sequencer) locate(p *partition, extent Extent, asOf uint64) (replaced []Extent, unchanged bool) {
	if extent.End > p.End || !extent.liesIn(extent.Object) {
		return nil, false
	}
	base := max(extent.Base, p.Start)
	replaced = p.Extents.Between(base, extent.End)
	if len(replaced) == 0 || max(replaced[0].Base, p.Start) != base || replaced[len(replaced)-1].End != extent.End {
		return nil, false
	}
	return replaced, !slices.ContainsFunc(replaced, func(old Extent) bool {
		return old.Object == extent.Object || s.ledger.Get(old.Object).Added > asOf
	})
}
