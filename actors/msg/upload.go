package msg

import (
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
)

// The messages in this file concern classic partitions that are copied to the bucket.

// Unsent asks a leader for its committed batches from an offset on, or from its log's start if that is later.
// They include those that a user has deleted and a table has yet to read. With MaxBytes 0 it reads nothing.
type Unsent struct {
	Reply[Committed]
	From     batch.Offset
	MaxBytes int
}

// Committed answers Unsent.
type Committed struct {
	Records                 Records // Nil if there are none. The sender must release them.
	AppendedMs              int64   // The records were in the log by then.
	LeaderEpoch             batch.LeaderEpoch
	LogStart, HighWatermark batch.Offset
	// Unsure says that the leader is new, and that more may be committed than it knows yet.
	Unsure bool
}

// Surrender asks the leader of a sealed partition, whose log is wholly committed, what the sequencer needs in
// order to take over. The answer names at most MaxProducers.
type Surrender struct {
	Reply[sequencer.SealedLog]
	MaxProducers int
}

// BodyMoved tells a replica that the start or the end of its partition's body may have moved.
type BodyMoved struct{}

// DirsCrowded tells a replica which log directories are near the point at which writes are held back.
type DirsCrowded struct{ Dirs []string }
