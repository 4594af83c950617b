// Package current works out what records do to a table that has one row for each identity. It knows nothing of
// Iceberg: rows are numbers in numbered files.
//
// An Index says where each identity's row is. Settle says how much of a batch of changes can be applied yet, and
// Resolve which rows those changes add and which they delete.
package current

import (
	"crypto/sha256"
	"encoding/binary"
)

// KeyBytes is the size of an encoded Key.
const KeyBytes = 12

// Key stands for an identity. It is the first 96 bits of its SHA-256, so that among a billion identities the chance
// of any two sharing one is below 1 in 10^11.
type Key struct {
	high uint64
	low  uint32
}

// KeyOf returns an identity's key.
func KeyOf(identity []byte) Key {
	sum := sha256.Sum256(identity)
	return DecodeKey(sum[:])
}

// DecodeKey inverts Append.
func DecodeKey(from []byte) Key {
	return Key{binary.LittleEndian.Uint64(from), binary.LittleEndian.Uint32(from[8:])}
}

// Append encodes the key.
func (k Key) Append(to []byte) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(to, k.high), k.low)
}

// EarlierTopic is the Partition of a row that came from a topic which has since been replaced.
const EarlierTopic = -1

// Origin is as much as the order of changes needs to know about the record that made one.
type Origin struct {
	// Version is the record's timestamp, or under Debezium the event's.
	Version   int64 `json:"version"`
	Partition int32 `json:"partition"`
}

// Replaces reports whether a record takes effect on what another did that was applied before it. Within a partition
// that is always so, whatever the timestamps. Between two, the later version wins, and then the higher partition.
func (o Origin) Replaces(applied Origin) bool {
	switch {
	case o.Partition == applied.Partition || applied.Partition == EarlierTopic:
		return true
	case o.Partition == EarlierTopic:
		return false
	case o.Version != applied.Version:
		return o.Version > applied.Version
	}
	return o.Partition > applied.Partition
}

// Place is a row of a stored file. Files are numbered from 1, so the zero Place is nowhere.
type Place struct{ File, Row uint32 }

// NoRow is the Row of an entry that only remembers a deletion. Its File is the list that has the deletion.
const NoRow = ^uint32(0)

// IsRow is false for nowhere, and for a deletion.
func (p Place) IsRow() bool { return p.File != 0 && p.Row != NoRow }

// Entry says where an identity's row is, and which record it came from.
type Entry struct {
	Key Key
	Origin
	Place
}
