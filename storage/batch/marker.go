package batch

import (
	"encoding/binary"
	"math"
)

// NoProducer is the id in the marker that ends a gap in a partition's offsets. It is never issued.
const NoProducer = math.MaxInt64

// MarkerBytes is the size of the batch that Marker.Batch builds.
const MarkerBytes = HeaderBytes + 17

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
}

// Batch returns the marker as a control batch at offset 0.
func (m Marker) Batch(timestamp int64) Batch {
	key := []byte{0, 0, 0, abortKind} // A version, then the kind.
	if m.Commit {
		key[3] = commitKind
	}
	value := binary.BigEndian.AppendUint32([]byte{0, 0}, uint32(m.CoordinatorEpoch))
	b, err := Build([]Record{{Timestamp: timestamp, Key: key, Value: value}},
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
		if len(r.Key) >= 4 && len(r.Value) >= 6 {
			kind := binary.BigEndian.Uint16(r.Key[2:])
			m = Marker{b.ProducerID(), b.ProducerEpoch(), kind == commitKind, int32(binary.BigEndian.Uint32(r.Value[2:]))}
			ok = kind == commitKind || kind == abortKind
		}
		return false
	})
	return m, ok && err == nil
}
