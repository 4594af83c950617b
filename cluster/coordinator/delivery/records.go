package delivery

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/tarnlog/tarn/storage/batch"
)

// docs/reference/formats/shares.md describes the records.
const (
	// snapshotType begins the key of a share-partition's record. Kafka's own types are 0 and 1.
	snapshotType    = 1000
	snapshotVersion = 0
)

func encodeKey(key Key) []byte {
	encoded := kbin.AppendString(kbin.AppendInt16(nil, snapshotType), key.Group)
	return kbin.AppendInt32(kbin.AppendUuid(encoded, key.Topic), key.Partition)
}

// decodeKey reports false for a record of another type.
func decodeKey(encoded []byte) (key Key, known bool, err error) {
	r := kbin.Reader{Src: encoded}
	if r.Int16() != snapshotType {
		return key, false, nil
	}
	key = Key{Group: r.String(), Topic: r.Uuid(), Partition: r.Int32()}
	return key, true, r.Complete()
}

// encode returns the whole state, so the log needs only the last record of each key.
func (q *queue) encode() []byte {
	value := kbin.AppendInt16(make([]byte, 0, 256), snapshotVersion)
	value = kbin.AppendInt64(value, q.version)
	value = kbin.AppendInt32(value, q.stateEpoch)
	value = kbin.AppendInt32(value, int32(q.leaderEpoch))
	value = kbin.AppendInt64(value, int64(q.start))
	value = kbin.AppendArrayLen(value, len(q.runs))
	numbers := map[Holder]int32{}
	for i, r := range q.runs {
		value = kbin.AppendVarlong(value, q.rangeOf(i).size())
		value = append(value, byte(r.state), byte(r.deliveries))
		if r.state != Acquired {
			continue
		}
		number, known := numbers[r.holder]
		if !known {
			number = int32(len(numbers))
			numbers[r.holder] = number
		}
		value = kbin.AppendVarint(kbin.AppendVarlong(value, r.expiresMs), number)
		if !known {
			value = binary.BigEndian.AppendUint64(kbin.AppendCompactString(value, r.holder.Member), r.holder.Via)
			value = kbin.AppendVarlong(value, r.holder.Session)
		}
	}
	return value
}

func decodeQueue(value []byte) (*queue, error) {
	r := kbin.Reader{Src: value}
	if version := r.Int16(); version != snapshotVersion {
		return nil, fmt.Errorf("value version %d is unknown: this Tarn reads %d", version, snapshotVersion)
	}
	q := &queue{version: r.Int64(), stateEpoch: r.Int32(), leaderEpoch: batch.LeaderEpoch(r.Int32())}
	q.start = batch.Offset(r.Int64())
	var holders []Holder
	for range r.ArrayLen() {
		next := run{end: q.end() + batch.Offset(r.Varlong())}
		next.state, next.deliveries = State(r.Int8()), int16(r.Int8())
		if next.end <= q.end() {
			return nil, errors.New("a run has no offsets")
		}
		if next.state == Acquired {
			next.expiresMs = r.Varlong()
			number := int(r.Varint())
			if number == len(holders) {
				holders = append(holders, Holder{Member: r.CompactString(), Via: uint64(r.Int64()), Session: r.Varlong()})
			}
			if number < 0 || number >= len(holders) {
				return nil, errors.New("a lock has no holder")
			}
			next.holder = holders[number]
		}
		q.runs = append(q.runs, next)
	}
	return q, r.Complete()
}
