package msg

import (
	"time"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// The messages in this file concern classic replicas alone.

// AwaitCommit is answered by a leader once all that it has appended so far is committed.
type AwaitCommit struct {
	Reply[Span]
	LeaderEpoch batch.LeaderEpoch
	Deadline    time.Time
}

// Span is the half-open range of a log's offsets.
type Span struct {
	Start, End batch.Offset
}

// Inspect asks a replica about its files.
type Inspect struct {
	Reply[ReplicaFiles]
}

// ReplicaFiles answers Inspect.
type ReplicaFiles struct {
	Current Copy
	Future  *Copy // Set while the replica moves to another log directory.
}

// Copy is a replica's files in one log directory.
type Copy struct {
	Dir   string
	Bytes int64
	Lag   int64 // Offsets still to copy.
}

// MoveReplica starts moving a replica to another log directory, or calls a move off by naming the
// one that it is in.
type MoveReplica struct {
	Reply[struct{}]
	Dir string
}

// DirFailed tells a replica that a log directory can no longer be used.
type DirFailed struct {
	Dir   string
	Cause error
}

// DirsShort tells a replica which log directories are short of space, so that retention is urgent.
type DirsShort struct{ Dirs []string }

// Follow asks a fetcher for what comes after a follower's log. It stands until a Deliver answers
// it, a newer one replaces it, or Unfollow. It never changes once sent.
type Follow struct {
	Partition              metadata.PartitionID
	Follower               Receiver
	NodeEpoch              metadata.NodeEpoch
	LeaderEpoch, LastEpoch batch.LeaderEpoch
	Span
}

// Unfollow withdraws a Follow.
type Unfollow struct {
	Follow *Follow
}

// Deliver brings a follower its leader's answer. The reply is the follower's next Follow, or nil
// if it will send one later.
type Deliver struct {
	Reply[*Follow]
	For                  *Follow
	Records              []byte
	Start, HighWatermark batch.Offset
	Diverged             *replica.EpochEnd
	Err                  error
}

// MaxLookups is how many offsets one Outline may name.
const MaxLookups = 16

// Outline asks a classic partition's leader for the outline of its log, with marks at some offsets.
type Outline struct {
	Reply[lag.Outline]
	Lookups []batch.Offset
}

// YieldHold tells a classic replica that one of its partition's volumes is past a storage limit.
type YieldHold struct{}
