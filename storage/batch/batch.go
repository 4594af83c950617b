// Package batch reads, validates and builds Kafka record batches, in record format v2 only.
//
// A batch is a view of bytes that its caller owns. Uncompressed batches are handled without
// allocating, and compressed ones with pooled decoders and buffers. No input makes the package
// panic or expand a batch beyond MaxExpandedBytes.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"math"
)

// Offset is a record's position in its partition.
type Offset int64

// LeaderEpoch counts the leaderships of a partition.
type LeaderEpoch int32

// Positions of the header's fields. The checksum covers everything from the attributes on, so the
// base offset and the leader epoch can change without it.
const (
	baseOffsetAt      = 0  // int64
	lengthAt          = 8  // int32: the bytes that follow this field
	leaderEpochAt     = 12 // int32
	magicAt           = 16 // int8
	checksumAt        = 17 // uint32: CRC-32C
	attributesAt      = 21 // int16
	lastOffsetDeltaAt = 23 // int32
	baseTimestampAt   = 27 // int64
	maxTimestampAt    = 35 // int64
	producerIDAt      = 43 // int64
	producerEpochAt   = 51 // int16
	baseSequenceAt    = 53 // int32
	countAt           = 57 // int32

	// HeaderBytes is the size of a batch without its records.
	HeaderBytes = 61
)

// Bits of the attributes' low byte.
const (
	codecBits        = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
	deleteHorizonBit = 0x40
)

const (
	magic       = 2
	prefixBytes = lengthAt + 4 // What the length field does not count.

	// NoTimestamp marks a record that carries no time.
	NoTimestamp = -1
)

// ErrPartial reports bytes that end before their batch does.
var ErrPartial = errors.New("the record batch is cut short")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Batch is one record batch as it travels and rests. The header accessors need only its first
// HeaderBytes.
type Batch []byte

// Next splits the first batch off buf. It checks the length and the magic, but not the checksum,
// and returns ErrPartial if buf ends early or is empty.
func Next(buf []byte) (b Batch, rest []byte, err error) {
	if len(buf) <= magicAt {
		return nil, buf, ErrPartial
	}
	b = buf
	if err := b.CheckHeader(); err != nil {
		return nil, buf, err
	}
	size := b.Size()
	if size > len(buf) {
		return nil, buf, ErrPartial
	}
	return b[:size:size], buf[size:], nil
}

// All yields the batches in buf, up to the first that Next refuses.
func All(buf []byte) iter.Seq[Batch] {
	return func(yield func(Batch) bool) {
		for rest := buf; ; {
			b, after, err := Next(rest)
			if err != nil || !yield(b) {
				return
			}
			rest = after
		}
	}
}

// CheckHeader reports whether b starts as a v2 batch does. It reads the length and the magic only.
func (b Batch) CheckHeader() error {
	if b[magicAt] != magic {
		return fmt.Errorf("the record batch has format version %d, not %d", int8(b[magicAt]), magic)
	}
	if b.Size() < HeaderBytes {
		return fmt.Errorf("the record batch claims %d bytes, less than its header", b.Size())
	}
	return nil
}

// Plausible is CheckHeader without the explanation, for searching through damaged bytes.
func (b Batch) Plausible() bool { return b[magicAt] == magic && b.Size() >= HeaderBytes }

// ChecksumHolds checks the checksum over all of b, whatever length its header claims.
func (b Batch) ChecksumHolds() bool { return uint32(b.int32At(checksumAt)) == b.checksum() }

// Verify checks that b is exactly one v2 batch and that its checksum holds.
func (b Batch) Verify() error {
	_, rest, err := Next(b)
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return fmt.Errorf("%d bytes follow the record batch", len(rest))
	}
	if !b.ChecksumHolds() {
		return fmt.Errorf("the record batch has checksum %08x, but its bytes give %08x", uint32(b.int32At(checksumAt)), b.checksum())
	}
	return nil
}

// BaseOffset is the offset at which the batch starts.
func (b Batch) BaseOffset() Offset { return Offset(b.int64At(baseOffsetAt)) }

// LastOffset is the last offset that the batch covers.
func (b Batch) LastOffset() Offset { return b.BaseOffset() + Offset(b.int32At(lastOffsetDeltaAt)) }

// EndOffset is the first offset after the batch.
func (b Batch) EndOffset() Offset { return b.LastOffset() + 1 }

// LeaderEpoch is the epoch of the leader that appended the batch.
func (b Batch) LeaderEpoch() LeaderEpoch { return LeaderEpoch(b.int32At(leaderEpochAt)) }

// Size is the length of the whole batch, as its header claims.
func (b Batch) Size() int { return prefixBytes + int(b.int32At(lengthAt)) }

// Count is the number of records. After key cleaning it is less than the offsets covered.
func (b Batch) Count() int32 { return b.int32At(countAt) }

// BaseTimestamp returns the time from which those of the records count. A producer gives that of its first record.
func (b Batch) BaseTimestamp() int64 { return b.int64At(baseTimestampAt) }

// MaxTimestamp is the latest time among the records, in milliseconds since 1970.
func (b Batch) MaxTimestamp() int64 { return b.int64At(maxTimestampAt) }

// ProducerID is negative unless an idempotent producer wrote the batch.
func (b Batch) ProducerID() int64 { return b.int64At(producerIDAt) }

// ProducerEpoch is the incarnation of the producer.
func (b Batch) ProducerEpoch() int16 { return int16(binary.BigEndian.Uint16(b[producerEpochAt:])) }

// BaseSequence is the producer's number for the first record, or negative if there is none.
func (b Batch) BaseSequence() int32 { return b.int32At(baseSequenceAt) }

// LastSequence is the producer's number for the last record, or -1. Sequences wrap at 2^31.
func (b Batch) LastSequence() int32 {
	if b.BaseSequence() < 0 {
		return -1
	}
	return (b.BaseSequence() + b.int32At(lastOffsetDeltaAt)) & math.MaxInt32
}

// Codec is the compression of the records.
func (b Batch) Codec() Codec { return Codec(b.flags() & codecBits) }

// Transactional reports whether the batch belongs to a transaction.
func (b Batch) Transactional() bool { return b.flags()&transactionalBit != 0 }

// Control reports whether the batch holds a broker's marker and no user records.
func (b Batch) Control() bool { return b.flags()&controlBit != 0 }

// LogAppendTime reports whether MaxTimestamp stands for the time of every record.
func (b Batch) LogAppendTime() bool { return b.flags()&logAppendTimeBit != 0 }

// Rebase gives the batch its place in a log. The checksum stays valid.
func (b Batch) Rebase(base Offset, epoch LeaderEpoch) {
	b.putInt64(baseOffsetAt, int64(base))
	b.putInt32(leaderEpochAt, int32(epoch))
}

// RebasedBytes is how much of a batch Rebase needs and changes.
const RebasedBytes = leaderEpochAt + 4

// seal makes the length and the checksum agree with the bytes.
func (b Batch) seal() {
	b.putInt32(lengthAt, int32(len(b)-prefixBytes))
	b.putInt32(checksumAt, int32(b.checksum()))
}

func (b Batch) checksum() uint32 { return crc32.Checksum(b[attributesAt:], castagnoli) }

func (b Batch) flags() byte         { return b[attributesAt+1] }
func (b Batch) setFlags(flags byte) { b[attributesAt+1] = flags }

func (b Batch) int32At(at int) int32     { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b Batch) int64At(at int) int64     { return int64(binary.BigEndian.Uint64(b[at:])) }
func (b Batch) putInt32(at int, v int32) { binary.BigEndian.PutUint32(b[at:], uint32(v)) }
func (b Batch) putInt64(at int, v int64) { binary.BigEndian.PutUint64(b[at:], uint64(v)) }
