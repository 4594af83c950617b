package delivery

import (
	"encoding/base64"
	"strconv"
	"time"

	"github.com/tarnlog/tarn/storage/batch"
)

// Unset is the start offset of a group that has yet to fetch from a partition.
const Unset batch.Offset = -1

// Key names a share-partition: one group's progress in one partition.
type Key struct {
	Group     string   `cbor:"1,keyasint"`
	Topic     [16]byte `cbor:"2,keyasint"`
	Partition int32    `cbor:"3,keyasint"`
}

// String spells the key as Kafka does when it picks the coordinator.
func (k Key) String() string {
	return k.Group + ":" + base64.RawURLEncoding.EncodeToString(k.Topic[:]) + ":" + strconv.Itoa(int(k.Partition))
}

// Holder is who has a lock.
type Holder struct {
	Member string `cbor:"1,keyasint,omitempty"`
	// Via stands for the process of the broker through which the member took the lock.
	Via uint64 `cbor:"2,keyasint,omitempty"`
	// Session is the number of the member's session there. A later session has a higher one.
	Session int64 `cbor:"3,keyasint,omitempty"`
}

// covers reports whether another holder is the same member at the same broker, in this session or an earlier one.
func (h Holder) covers(other Holder) bool {
	return other.Member == h.Member && other.Via == h.Via && other.Session <= h.Session
}

// Action is what a Request asks for.
type Action uint8

// The actions. Brokers send them to each other, so the numbers must not change.
const (
	Look        Action = iota // Only return the Result.
	Initialize                // Create the share-partition, unless it exists.
	Reset                     // Replace all its state with Start, StateEpoch and LeaderEpoch.
	Delete                    // Remove it, if it exists.
	Acquire                   // Lock records of the Offer for the Holder.
	Acknowledge               // Apply the Holder's Acks: all of them, or none.
	Abandon                   // Release what the Holder has taken, in its session or in an earlier one at that broker.
	Arrive                    // Release what the Holder's member took through other brokers, whose sessions it has lost.
	Inspect                   // As Look, and return the Spans too.
	Amend                     // Move the start up to Start, and overwrite the Restored offsets, unless StateEpoch is old.
)

// Request is one action on one share-partition.
type Request struct {
	Key    Key    `cbor:"1,keyasint"`
	Action Action `cbor:"2,keyasint,omitempty"`
	Holder Holder `cbor:"3,keyasint,omitzero"`

	Offer *Offer `cbor:"4,keyasint,omitempty"`
	Acks  []Ack  `cbor:"5,keyasint,omitempty"`

	Start      batch.Offset `cbor:"6,keyasint,omitempty"`
	StateEpoch int32        `cbor:"7,keyasint,omitempty"`
	Restored   []Span       `cbor:"8,keyasint,omitempty"`
	// LeaderEpoch, unless nil, is the partition's at the time of a Reset. If its log is later shortened, Start follows.
	LeaderEpoch *batch.LeaderEpoch `cbor:"9,keyasint,omitempty"`
}

// Range is the offsets from First up to, and not including, End.
type Range struct {
	_          struct{} `cbor:",toarray"`
	First, End batch.Offset
}

// Offer is what a broker has read of a partition, and is ready to send.
type Offer struct {
	// Range is what was read. Those of its offsets that lie in none of the Batches have nothing to deliver:
	// they are markers, aborted records or gaps.
	Range   Range   `cbor:"1,keyasint"`
	Batches []Range `cbor:"2,keyasint,omitempty"` // In order.
	// LogStart is the partition's first offset.
	LogStart batch.Offset `cbor:"3,keyasint,omitempty"`
	// MaxRecords is how many the member wants. Unless it is Strict, it gets the whole of the last batch.
	MaxRecords int  `cbor:"4,keyasint,omitempty"`
	Strict     bool `cbor:"5,keyasint,omitempty"`

	// Begin says that the Range starts where the group's reset policy puts it, should its start be Unset.
	Begin bool `cbor:"6,keyasint,omitempty"`
	// LeaderEpoch is the partition's. If the share-partition was last read in an earlier one, the broker must have
	// looked up where that epoch ends in its log, and says so in Checked and CheckedEnd. That end is -1 if unknown.
	LeaderEpoch batch.LeaderEpoch `cbor:"7,keyasint,omitempty"`
	Checked     batch.LeaderEpoch `cbor:"8,keyasint,omitempty"`
	CheckedEnd  batch.Offset      `cbor:"9,keyasint,omitempty"`
}

// Verdict is what a member says of a record, numbered as on the wire.
type Verdict int8

// The verdicts.
const (
	Gap Verdict = iota // There is no record at the offset.
	Accept
	Release
	Reject
	Renew
)

// Ack is one verdict on some offsets. Those of a request are in order, and do not overlap.
type Ack struct {
	_       struct{} `cbor:",toarray"`
	Range   Range
	Verdict Verdict
}

// State is how a record stands, numbered as in Kafka.
type State int8

// The states. The last two are final.
const (
	Available    State = 0
	Acquired     State = 1
	Acknowledged State = 2
	Archived     State = 4
)

func (s State) final() bool { return s >= Acknowledged }

// Span is some offsets that stand alike.
type Span struct {
	Range      Range `cbor:"1,keyasint"`
	State      State `cbor:"2,keyasint,omitempty"`
	Deliveries int16 `cbor:"3,keyasint,omitempty"`
}

// AppendSpan adds a span to a list, and joins it to the last one if it continues that and stands alike.
func AppendSpan(spans []Span, next Span) []Span {
	if len(spans) > 0 {
		last := &spans[len(spans)-1]
		if last.Range.End == next.Range.First && last.State == next.State && last.Deliveries == next.Deliveries {
			last.Range.End = next.Range.End
			return spans
		}
	}
	return append(spans, next)
}

// Result is how a share-partition stands after a request. All that it says is durable.
type Result struct {
	// Version rises with every change.
	Version int64 `cbor:"1,keyasint,omitempty"`
	// Start is the oldest offset that is not finished, or Unset. Finished counts those after it that are.
	Start    batch.Offset `cbor:"2,keyasint,omitempty"`
	Finished int64        `cbor:"3,keyasint,omitempty"`
	// Next is the first offset that could be acquired, and Room how many could be at most.
	Next batch.Offset `cbor:"4,keyasint,omitempty"`
	Room int64        `cbor:"5,keyasint,omitempty"`
	// ExpiresIn is the time until the first lock ends, or 0 if there is none.
	ExpiresIn time.Duration `cbor:"6,keyasint,omitempty"`
	// Contested says that there are locks which were taken through another broker than the request's.
	Contested bool `cbor:"7,keyasint,omitempty"`
	// LeaderEpoch is that in which the partition was last read, or -1.
	LeaderEpoch batch.LeaderEpoch `cbor:"8,keyasint,omitempty"`
	StateEpoch  int32             `cbor:"9,keyasint,omitempty"`

	// Spans is what Acquire has locked, or for Inspect all that has been delivered from Start on.
	Spans []Span `cbor:"10,keyasint,omitempty"`
	// Forgotten says that Start is Unset, but that the group may have had one, which the log has lost.
	Forgotten bool `cbor:"11,keyasint,omitempty"`
}

// Limits are the settings in force for one group.
type Limits struct {
	LockDuration  time.Duration
	DeliveryLimit int16
	// MaxInFlight is how far past the start offset records are handed out.
	MaxInFlight int64
	MayRenew    bool
}
