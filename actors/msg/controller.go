package msg

import (
	"time"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Propose asks the controller to commit a record. The answer is the record's result or rejection,
// and comes after this node has applied it. Any other error is REQUEST_TIMED_OUT and wraps
// quorum.ErrNotStored or quorum.ErrUnknown.
type Propose struct {
	Reply[any]
	Record  state.Record
	Timeout time.Duration
}

// UpdateReplica asks the controller to commit a replica's news, together with that of others. It
// keeps trying, so the answer is always definite.
type UpdateReplica struct {
	Reply[struct{}]
	Update metadata.ReplicaUpdate
}

// NewProducerID asks the controller for a producer id that was never issued.
type NewProducerID struct {
	Reply[int64]
}

// Flush asks the flusher to store a diskless partition's batch, and to answer the Append.
type Flush struct {
	*Append
	Partition metadata.PartitionID
	// UnsettledUntil is how long a new producer's first batch may yet turn up at another broker.
	UnsettledUntil time.Time
	// Interval is how long after the start of the last flush the batch's own is due.
	Interval time.Duration
}
