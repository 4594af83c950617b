package sequencer

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// Copying is how the body of a classic partition stands.
type Copying struct {
	// Begun says that the body knows where the partition starts. Until then it takes no upload.
	Begun bool `cbor:"1,keyasint,omitempty"`
	// Awaits is a raft index that the bucket's copy of the metadata must have before the next upload, or 0.
	// Without it, a recovery could not tell that the upload continues the body.
	Awaits uint64 `cbor:"2,keyasint,omitempty"`
	// UploadedMs is the time of the last upload, and HighWatermark the partition's then.
	UploadedMs    int64        `cbor:"3,keyasint,omitempty"`
	HighWatermark batch.Offset `cbor:"4,keyasint,omitempty"`
	// GapEnd is set from a recovery until the next upload. If the replicas turn out to be lost, the
	// partition goes on at this offset.
	GapEnd batch.Offset `cbor:"5,keyasint,omitempty"`
	// Below BackfillTo, log compaction had removed tombstones before the body began, and each replica had done so
	// in its own time. So all of that stretch must come from one replica, BackfillBy. Otherwise the body could get
	// a value from one, and not the tombstone that another has removed along with it.
	BackfillTo batch.Offset    `cbor:"6,keyasint,omitempty"`
	BackfillBy metadata.NodeID `cbor:"7,keyasint,omitempty"`
	// Filled says that the body has at some time caught up with the partition.
	Filled bool `cbor:"8,keyasint,omitempty"`
	// InDoubt is set from a recovery until a leader shows whether the replicas have survived. If not, Lost is set until the next.
	InDoubt bool `cbor:"9,keyasint,omitempty"`
	Lost    bool `cbor:"10,keyasint,omitempty"`
}

// Backfilling reports whether the body would begin again under another leader.
func (x Index) Backfilling() bool { return x.End < x.Copying.BackfillTo }

// TakesFrom reports whether a node that leads the partition may upload to the body as it is. If not, it must
// first propose an Advance.
func (x Index) TakesFrom(node metadata.NodeID) bool {
	return x.Copying.Begun && (!x.Backfilling() || x.Copying.BackfillBy == node)
}

// Leader is a classic partition, and the epoch at which the sender of a record leads it.
type Leader struct {
	_         struct{} `cbor:",toarray"`
	Partition metadata.PartitionID
	Epoch     batch.LeaderEpoch
}

// ErrDeposed is the outcome for a partition that the sender of a record no longer leads, or that is no longer copied.
var ErrDeposed = refusal.New(kerr.NotLeaderForPartition, "the partition has another leader by now, or is no longer copied to the bucket")

// led returns the body of a copied partition, if the leader is the current one.
func (s *Sequencer) led(image *metadata.Image, leader Leader) (*partition, error) {
	described := image.Partition(leader.Partition)
	if described == nil || described.Copy == metadata.NotCopied || described.LeaderEpoch != leader.Epoch {
		return nil, ErrDeposed
	}
	return s.editOrNew(leader.Partition), nil
}

// Advance brings the start of classic partitions' bodies up to that of the partitions, and begins the bodies
// that need it. Its result is an []error with an entry for each.
type Advance struct {
	TimeMs int64      `cbor:"1,keyasint"`
	Starts []NewStart `cbor:"2,keyasint"`
}

// NewStart is where a partition starts, which may be past its body's end.
type NewStart struct {
	Leader Leader       `cbor:"1,keyasint"`
	Start  batch.Offset `cbor:"2,keyasint,omitempty"`
	// LogStart is where the leader's log starts. What lies between there and Start can still be uploaded, for a table.
	LogStart batch.Offset `cbor:"3,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*Advance) Needs() metadata.Format { return metadata.Format2 }

func (a *Advance) applyTo(s *Sequencer, image *metadata.Image) (_ any, moved []metadata.PartitionID, _ error) {
	s.tell(a.TimeMs)
	errs := make([]error, len(a.Starts))
	for i, each := range a.Starts {
		id := each.Leader.Partition
		p, err := s.led(image, each.Leader)
		errs[i] = err
		if err != nil {
			continue
		}
		if described := image.Partition(id); !p.TakesFrom(described.Leader) {
			s.begin(p, described, each.LogStart)
		}
		if logStart := min(each.LogStart, each.Start); logStart > p.End { // What lies between can never be uploaded.
			s.cut(p, logStart, 0)
		}
		s.deleteBefore(p, image, id, each.Start, 0)
		moved = append(moved, id)
	}
	return errs, moved, nil
}

// begin makes a body empty, and ready for the records of the partition's leader from an offset on.
func (s *Sequencer) begin(p *partition, described *metadata.Partition, logStart batch.Offset) {
	deletedTo := max(p.Start, p.Hidden)
	s.emptyAt(p, max(logStart, p.Start))
	p.hide(deletedTo)
	p.Cleaned = Cleaned{}
	p.Copying = Copying{Begun: true, Awaits: s.Applied, GapEnd: p.Copying.GapEnd}
	if len(described.Replicas) > 1 && described.CopiedTo > p.End {
		p.Copying.BackfillTo, p.Copying.BackfillBy = described.CopiedTo, described.Leader
	}
}

// Upload adds the row groups of an object to the bodies of classic partitions. It takes a range only from the
// current leader, and only if it continues the body. Its result is the []metadata.PartitionID of those refused.
type Upload struct {
	Object Object `cbor:"1,keyasint"`
	TimeMs int64  `cbor:"2,keyasint"`
	// MergeAt is as in Entry. Tick is Counters.Consolidations when the round of uploads began: all the brokers'
	// rounds of one interval together move that clock on by one.
	MergeAt uint64     `cbor:"3,keyasint,omitempty"`
	Tick    uint64     `cbor:"4,keyasint,omitempty"`
	Ranges  []Uploaded `cbor:"5,keyasint"`
}

// Uploaded is one row group of committed batches, and what they do to the rest of the body's state.
type Uploaded struct {
	Leader Leader `cbor:"1,keyasint"`
	// Extent begins at the body's end. Its Object is left out.
	Extent Extent `cbor:"2,keyasint"`
	Epochs Epochs `cbor:"3,keyasint,omitempty"`
	// Producers has those that wrote the batches, as they stand afterwards, or is nil.
	Producers *producer.Table `cbor:"4,keyasint,omitempty"`
	// Aborted has the transactions that began before the extent, and are aborted in it.
	Aborted []Aborted `cbor:"5,keyasint,omitempty"`
	// AfterLoss says that batches are missing before these, so that what the body knows of producers is void.
	AfterLoss bool `cbor:"6,keyasint,omitempty"`
	// Start is the body's, and HighWatermark the partition's, as the leader saw them. They are for a recovery.
	Start         batch.Offset `cbor:"7,keyasint,omitempty"`
	HighWatermark batch.Offset `cbor:"8,keyasint,omitempty"`
	// Parts has the commit markers with a serial. Decisions has the records that list their partitions, if this is a
	// partition of the transactions topic.
	Parts     []Part     `cbor:"9,keyasint,omitempty"`
	Decisions []Decision `cbor:"10,keyasint,omitempty"`
	// Pending has the groups of all the transactions that are open at the extent's end, if this is a partition of the offsets topic.
	Pending []PendingOffsets `cbor:"11,keyasint,omitempty"`
}

// Needs returns the format that added the record.
func (*Upload) Needs() metadata.Format { return metadata.Format2 }

func (u *Upload) applyTo(s *Sequencer, image *metadata.Image) (_ any, moved []metadata.PartitionID, _ error) {
	if err := s.admit(u.Object, true, u.TimeMs); err != nil {
		return nil, nil, err
	}
	var indexed []Extent
	var refused []metadata.PartitionID
	for _, r := range u.Ranges {
		id := r.Leader.Partition
		p, err := s.led(image, r.Leader)
		if err != nil || !p.TakesFrom(image.Partition(id).Leader) || r.Extent.Base != p.End || !r.Extent.liesIn(u.Object) {
			refused = append(refused, id)
			continue
		}
		indexed = append(indexed, s.extend(p, u, r))
		s.noteCommits(image, r)
		moved = append(moved, id)
	}
	s.enter(u.Object, u.entry(), indexed)
	if u.MergeAt != 0 {
		s.Consolidations = max(s.Consolidations, u.Tick+1)
	}
	moved = append(slices.Compact(moved), s.settleCommits(image)...)
	s.forgetIdleCommitters()
	return refused, moved, nil
}

func (u *Upload) entry() Entry {
	entry := Entry{MergeAt: u.MergeAt}
	for _, r := range u.Ranges {
		entry.DataBytes += r.Extent.Length
	}
	return entry
}

// extend appends an uploaded range to a body, and returns its extent, which the caller enters in the ledger.
func (s *Sequencer) extend(p *partition, u *Upload, r Uploaded) Extent {
	extent := r.Extent
	extent.Object, extent.Marker = u.Object, nil
	p.End, p.Extents = extent.End, p.Extents.Append(extent)
	s.count(p, extent, +1)
	for _, each := range r.Epochs {
		p.Epochs = p.Epochs.With(each.Epoch, each.Start)
	}
	p.Aborted = append(p.Aborted, r.Aborted...)
	if r.AfterLoss {
		p.forgetProducers()
	}
	p.mergeProducers(r.Producers)
	p.Pending = r.Pending
	p.Copying.Awaits, p.Copying.GapEnd, p.Copying.InDoubt = 0, 0, false
	p.Copying.Filled = p.Copying.Filled || p.End >= r.HighWatermark
	p.Copying.UploadedMs, p.Copying.HighWatermark = u.TimeMs, r.HighWatermark
	return extent
}

// mergeProducers takes a table that may be nil.
func (p *partition) mergeProducers(newer *producer.Table) {
	if newer != nil {
		p.editProducers().Merge(newer)
		p.firstOpen, p.hasOpen = p.producers.FirstOpen()
	}
}

func (p *partition) forgetProducers() {
	p.producers, p.frozen = new(producer.Table), false
	p.firstOpen, p.hasOpen = 0, false
}
