package msg

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The messages in this file go to partition actors. Both modes take the same ones.

// AnyEpoch is the leader epoch of a sender that does not know or care.
const AnyEpoch batch.LeaderEpoch = -1

// ErrOpening says that a replica cannot serve yet. Its beacons signal when it can.
var ErrOpening = refusal.New(kerr.NotLeaderForPartition, "the replica's log is still being opened")

// Append stores a batch that has passed Workspace.Admit or, in a classic partition, a marker.
type Append struct {
	Reply[Appended]
	Batch batch.Batch
	// AllReplicas asks for an answer only once the batch is committed (acks=all).
	AllReplicas bool
	Deadline    time.Time
	LeaderEpoch batch.LeaderEpoch
	Stream      Stream
	Terms       producer.Terms // For a transactional batch.
	// WithinLimit asks for a refusal if the leader's volume has reached its storage limit.
	WithinLimit bool
	// CopiedAfter is set by a mirror, to where the partition must end. The batch then keeps its offsets, and its
	// producer is not checked. A classic partition takes any number of such batches in one Append.
	CopiedAfter *batch.Offset
	// Lender, if set, owns the memory of Batch.
	Lender interface{ BatchReturned() }
}

// LetGoOfBatch says, before the answer, that the batch's bytes are no longer needed.
func (m *Append) LetGoOfBatch() {
	if lender := m.Lender; lender != nil {
		m.Batch, m.Lender = nil, nil
		lender.BatchReturned()
	}
}

// Appended says where a batch lies. For a duplicate, that is where it was first stored.
type Appended struct {
	Base, Start batch.Offset
	Timestamp   int64 // The batch's latest.
}

// Read asks for the batches from an offset. It never waits for more to be written.
type Read struct {
	Reply[Batches]
	Offset   batch.Offset
	MaxBytes int
	// AtLeastOne waives MaxBytes for the first batch.
	AtLeastOne  bool
	LeaderEpoch batch.LeaderEpoch
	// LastEpoch is that of the record before Offset, as the reader has it, or AnyEpoch.
	LastEpoch batch.LeaderEpoch
	// Start is where a follower's own log starts.
	Start batch.Offset
	// Verify asks for the batches to be checked before they are sent, as the reader may be stuck on one.
	Verify bool
	Reader *Reader
}

// Reader is who sent a Read.
type Reader struct {
	// Replica is the follower's id, or NoNode for a consumer.
	Replica      metadata.NodeID
	ReplicaEpoch metadata.NodeEpoch
	// FollowerWillDo says that the consumer knows how to read from a follower; Rack, from which.
	FollowerWillDo bool
	Rack           string
	// Committed asks for nothing past the last stable offset, and for the aborted transactions.
	Committed bool
	// SkipsOpening asks for ErrOpening, and not to wait, while the replica's log is being opened.
	SkipsOpening bool
	// Salvages asks for whatever intact batches a classic replica's files hold. See SalvagerID.
	Salvages bool
	// Deadline bounds any wait for the quorum.
	Deadline time.Time
}

// Batches answers a Read. Start is also set beside OFFSET_OUT_OF_RANGE. Beside
// OFFSET_MOVED_TO_TIERED_STORAGE, which only a follower gets, it is the start of the leader's log.
type Batches struct {
	Records              Records // Nil if there are none. The reader must release them.
	Start, HighWatermark batch.Offset
	Stable               batch.Offset
	// Diverged is set when the reader holds records that this log does not.
	Diverged *replica.EpochEnd
	// Redirect is set when the consumer should read from a follower in its rack, or go back from that to the leader.
	Redirect *metadata.NodeID
	// Urgent says that the reader should hear this answer at once, though it may hold no records.
	Urgent bool
	// Withheld says that records were left out, so asking again may help before any signal comes.
	Withheld bool
}

// Records is a run of whole batches, wherever they lie.
type Records interface {
	// Size is their length in bytes. Before Load it may be an estimate, and after it 0.
	Size() int
	// More reports whether batches follow that a further Read would return.
	More() bool
	// Remote reports whether Load may wait on the network. Such records are sent from memory.
	Remote() bool
	// Expect says that Load will soon be called, so that the loads of one fetch can share their requests to the bucket.
	Expect()
	// Load brings the batches into memory. Records that are not Remote can be sent without it.
	Load(ctx context.Context) error
	// Check looks for damage in records that are sent without Load.
	Check() error
	// Bytes returns what Load brought. It may have to copy that.
	Bytes() []byte
	// AppendTo appends the same in one or more pieces, without a copy.
	AppendTo(net.Buffers) net.Buffers
	// Aborted lists their aborted transactions, for a reader that asked. If Remote, only after Load.
	Aborted() []producer.Transaction
	SendTo(w io.Writer) error
	Release()
}

// The timestamps that ListOffsets gives a meaning of their own.
const (
	Latest                = -1
	Earliest              = -2
	MaxTimestamp          = -3
	EarliestLocal         = -4
	LatestTiered          = -5
	EarliestPendingUpload = -6
)

// Locate finds the first committed record at or after a time. Negative times are listed above.
type Locate struct {
	Reply[Located]
	Timestamp   int64
	LeaderEpoch batch.LeaderEpoch
	Committed   bool // Only what lies below the last stable offset counts.
}

// Located answers Locate.
type Located struct {
	Offset    batch.Offset
	Timestamp int64
	Epoch     batch.LeaderEpoch
}

// Nowhere is the answer to a Locate that finds nothing.
var Nowhere = Located{Offset: -1, Timestamp: -1, Epoch: -1}

// EndOfEpoch asks where a leader epoch's records end.
type EndOfEpoch struct {
	Reply[replica.EpochEnd]
	Epoch, LeaderEpoch batch.LeaderEpoch
}

// Trim deletes the records before Start, or with -1 all that are committed. The answer is the
// partition's start, and comes once that is durable.
type Trim struct {
	Reply[batch.Offset]
	Start    batch.Offset
	Deadline time.Time
	// Copied says that a mirror follows its source's start, which it may whatever the topic's cleanup.policy.
	Copied bool
}

// Guard asks how a producer stands, before a transactional write of its is verified.
type Guard struct {
	Reply[Guarded]
	ProducerID    int64
	ProducerEpoch int16
	// Verified says that the coordinator has since confirmed this epoch, so the last one has its markers.
	Verified bool
}

// Guarded answers Guard.
type Guarded struct {
	Guard     batch.Offset // See producer.Terms.
	MarkedEnd batch.Offset // A lower guard is refused.
	Open      bool         // The producer has a transaction open here, so its coordinator need not be asked.
}

// Producers asks for the producers that a partition remembers.
type Producers struct {
	Reply[[]producer.Description]
}

// Assign tells a partition actor that its assignment has changed.
type Assign struct{}
