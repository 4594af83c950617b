package txn

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The format is Kafka's, and docs/reference/formats/transactions.md describes it.
const (
	keyVersion   = 0
	valueVersion = 1
	// previousEpochTag holds the epoch of Status.Previous, which Kafka keeps in memory only.
	previousEpochTag = 10000
	// serialTag holds Status.Serial, and trackedTag is there if Status.Tracked holds.
	serialTag  = 10001
	trackedTag = 10002
	// BumpingVersion is the transaction.version in which each transaction ends with a new epoch.
	BumpingVersion = 2

	lastEpoch = math.MaxInt16
)

// State is how far an id's latest transaction has got.
type State = kmsg.TransactionState

// The states of a transaction.
const (
	Empty          = kmsg.TransactionStateEmpty
	Ongoing        = kmsg.TransactionStateOngoing
	PrepareCommit  = kmsg.TransactionStatePrepareCommit
	PrepareAbort   = kmsg.TransactionStatePrepareAbort
	CompleteCommit = kmsg.TransactionStateCompleteCommit
	CompleteAbort  = kmsg.TransactionStateCompleteAbort
)

// Producer is one incarnation of a producer.
type Producer struct {
	ID    int64
	Epoch int16
}

// NoProducer is what a client sends that has no producer id yet.
var NoProducer = Producer{ID: -1, Epoch: -1}

// Exhausted reports whether the producer needs a new id, rather than another epoch.
func (p Producer) Exhausted() bool { return p.Epoch >= lastEpoch-1 }

// Partition names a partition.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) compare(other Partition) int {
	return cmp.Or(cmp.Compare(p.Topic, other.Topic), cmp.Compare(p.Index, other.Index))
}

// Status is what the log says of a transactional id.
type Status struct {
	Producer Producer
	// Previous is what the same client was before its last change of epoch, which it may not have
	// heard of. It is NoProducer once it has, or if another client has taken over.
	Previous Producer
	// NextID is the producer id from when the decided transaction is complete, or -1.
	NextID int64

	State      State
	Partitions []Partition // Sorted.
	Bumps      bool        // The transaction follows KIP-890's flow.
	Timeout    time.Duration
	StartMs    int64 // -1 before the first transaction.
	UpdatedMs  int64

	// Serial is that of the id's latest tracked Commit, or 0. Tracked says that this is its latest decision.
	Serial  int64
	Tracked bool
}

// Open reports whether the transaction has begun, and some partition may lack its marker.
func (s *Status) Open() bool { return s.State == Ongoing || s.decided() }

func (s *Status) decided() bool { return s.State == PrepareCommit || s.State == PrepareAbort }

// CheckID refuses a transactional id that cannot be stored.
func CheckID(id string) error {
	if id == "" || len(id) > math.MaxInt16 {
		return refusal.New(kerr.InvalidRequest, "a transactional id takes 1 to %d bytes, not %d", math.MaxInt16, len(id))
	}
	return nil
}

// Replay takes in a batch that is durable in the log.
func (m *Machine) Replay(b batch.Batch) error { return journal.EachRecord(b, m.Apply) }

// Apply takes in a record that is durable in the log, keeping none of its bytes.
func (m *Machine) Apply(r journal.Record) error {
	var key kmsg.TxnMetadataKey
	if len(r.Key) >= 2 && binary.BigEndian.Uint16(r.Key) != keyVersion {
		return nil // A kind of record that a later release adds.
	}
	if err := key.ReadFrom(r.Key); err != nil {
		return fmt.Errorf("decode a transaction's key: %w", err)
	}
	e := m.entryOrNew(key.TransactionalID)
	if e.stored, e.delivering, e.delivered = nil, false, false; r.Value == nil {
		if !e.writing {
			delete(m.entries, e.id)
		}
		return nil
	}
	status, err := decode(r.Value)
	if e.stored = status; err != nil {
		return fmt.Errorf("decode transactional id %q: %w", e.id, err)
	}
	return nil
}

func decode(encoded []byte) (*Status, error) {
	if len(encoded) >= 2 && binary.BigEndian.Uint16(encoded) > valueVersion {
		return nil, fmt.Errorf("value version %d is unknown: this Tarn reads 0 to %d", binary.BigEndian.Uint16(encoded), valueVersion)
	}
	value := kmsg.NewTxnMetadataValue()
	if err := value.ReadFrom(encoded); err != nil {
		return nil, err
	}
	if value.State < Empty || value.State > CompleteAbort {
		return nil, fmt.Errorf("state %d is never stored", value.State)
	}
	s := &Status{
		Producer: Producer{value.ProducerID, value.ProducerEpoch}, Previous: NoProducer, NextID: value.NextProducerID,
		State: value.State, Bumps: value.ClientTransactionVersion >= BumpingVersion,
		Timeout: time.Duration(value.TimeoutMillis) * time.Millisecond, StartMs: value.StartTimestamp, UpdatedMs: value.LastUpdateTimestamp,
	}
	value.UnknownTags.Each(func(tag uint32, field []byte) {
		switch {
		case tag == previousEpochTag && len(field) == 2:
			s.Previous = Producer{value.PreviousProducerID, int16(binary.BigEndian.Uint16(field))}
		case tag == serialTag && len(field) == 8:
			s.Serial = int64(binary.BigEndian.Uint64(field))
		case tag == trackedTag:
			s.Tracked = true
		}
	})
	for _, topic := range value.Topics {
		for _, index := range topic.Partitions {
			s.Partitions = append(s.Partitions, Partition{topic.Topic, index})
		}
	}
	s.Partitions = union(nil, s.Partitions)
	return s, nil
}

// encode returns the record for a status, or for nil a tombstone.
func encode(id string, s *Status) journal.Record {
	key := kmsg.TxnMetadataKey{Version: keyVersion, TransactionalID: id}
	if s == nil {
		return journal.Record{Key: key.AppendTo(nil)}
	}
	value := kmsg.NewTxnMetadataValue()
	value.Version, value.ProducerID, value.ProducerEpoch = valueVersion, s.Producer.ID, s.Producer.Epoch
	value.PreviousProducerID, value.NextProducerID, value.State = s.Previous.ID, s.NextID, s.State
	value.TimeoutMillis, value.StartTimestamp, value.LastUpdateTimestamp = int32(s.Timeout.Milliseconds()), s.StartMs, s.UpdatedMs
	if s.Bumps {
		value.ClientTransactionVersion = BumpingVersion
	}
	if s.Previous != NoProducer {
		value.UnknownTags.Set(previousEpochTag, binary.BigEndian.AppendUint16(nil, uint16(s.Previous.Epoch)))
	}
	if s.Serial != 0 {
		value.UnknownTags.Set(serialTag, binary.BigEndian.AppendUint64(nil, uint64(s.Serial)))
	}
	if s.Tracked {
		value.UnknownTags.Set(trackedTag, nil)
	}
	for topic, indexes := range ByTopic(s.Partitions) {
		value.Topics = append(value.Topics, kmsg.TxnMetadataValueTopic{Topic: topic, Partitions: indexes})
	}
	return journal.Record{Key: key.AppendTo(nil), Value: value.AppendTo(nil)}
}
