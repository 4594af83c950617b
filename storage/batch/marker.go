package batch

import (
	"encoding/binary"
	"math"
)

// NoProducer is the id in the marker that ends a gap in a partition's offsets. It is never issued.
const NoProducer = math.MaxInt64

// MarkerBytes is the size of the batch that Marker.Batch builds for a marker without a serial.
const MarkerBytes = HeaderBytes + 17

// The lengths of a marker's value as Kafka writes it, and of the serial and the coordinator that may follow.
const (
	markerValueBytes = 6
	serialBytes      = 12
)

// The kinds of control record that end a transaction.
const (
	abortKind  = 0
	commitKind = 1
)

// Marker ends a producer's transaction in one partition. It takes one offset.
type Marker struct {
	ProducerID       int64
	ProducerEpoch    int16
	Commit           bool
	CoordinatorEpoch int32
	// Serial tells a commit from its producer's others, if a recovery has to. Otherwise it is 0. It is the time of the decision
	// in milliseconds, or else one above the last. Coordinator is then the partition of __transaction_state that has the decision.
	Serial      int64
	Coordinator int32
}

// AppendSerial appends the serial and the coordinator, if the marker has them.
func (m Marker) AppendSerial(to []byte) []byte {
	if m.Serial == 0 {
		return to
	}
	to = binary.BigEndian.AppendUint64(to, uint64(m.Serial))
	return binary.BigEndian.AppendUint32(to, uint32(m.Coordinator))
}

// ReadSerial inverts AppendSerial.
func (m *Marker) ReadSerial(from []byte) {
	if len(from) == serialBytes {
		m.Serial, m.Coordinator = int64(binary.BigEndian.Uint64(from)), int32(binary.BigEndian.Uint32(from[8:]))
	}
}

// Batch returns the marker as a control batch at offset 0.
func (m Marker) Batch(timestamp int64) Batch {
	key := []byte{0, 0, 0, abortKind} // A version, then the kind.
	if m.Commit {
		key[3] = commitKind
	}
	value := binary.BigEndian.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch))
	b, err := Build([]Record{{Timestamp: timestamp, Key: key, Value: m.AppendSerial(value)}},
		Options{Producer: &Producer{ID: m.ProducerID, Epoch: m.ProducerEpoch, BaseSequence: -1, Transactional: true}})
	if err != nil {
		panic(err) // Only compression can fail.
	}
	b.setFlags(b.flags() | controlBit)
	b.seal()
	return b
}

// Marker returns the marker in b, unless b is no control batch or has been emptied by the cleaner.
// Of a batch that is not a control batch it needs only the header.
func (b Batch) Marker() (m Marker, ok bool) {
	if !b.Control() {
		return m, false
	}
	err := b.walk(nil, func(r Record) bool {
		if len(r.Key) >= 4 && len(r.Value) >= markerValueBytes {
			kind := binary.BigEndian.Uint16(r.Key[2:])
			m = Marker{
				ProducerID: b.ProducerID(), ProducerEpoch: b.ProducerEpoch(), Commit: kind == commitKind,
				CoordinatorEpoch: int32(binary.BigEndian.Uint32(r.Value[2:])),
			}
			m.ReadSerial(r.Value[markerValueBytes:])
			ok = kind == commitKind || kind == abortKind
		}
		return false
	})
	return m, ok && err == nil
}
