// Package wal is the format of write-ahead log objects, and of their keys.
//
// One object holds record batches of many partitions, byte for byte as they were given, with each
// partition's batches adjacent and in arrival order. All numbers are big-endian.
//
//	| header | batch ... | extent ... | footer |
//
//	header: magic "TWAL" (4), format version (4)
//	extent: topic id (16), partition (4), position (4), length (4); one per batch
//	footer: extent count (4), CRC-32C of the header, the extents and the count (4)
//
// Batches carry their own checksums. An object holds no offsets and proves no commit: only the
// metadata says which of its batches are part of a log. See docs/formats/wal.md.
package wal

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
)

// Version is the format that Pack writes, and the only one that is read.
const Version = 1

const (
	magic       = "TWAL"
	headerBytes = 8
	extentBytes = 28
	footerBytes = 8
)

var (
	// ErrCorrupt means that the bytes are not an intact WAL object. The caller adds the key.
	ErrCorrupt = errors.New("corrupt WAL object")
	// ErrUnknownVersion means that another release of Tarn wrote the object.
	ErrUnknownVersion = errors.New("unknown WAL format version")
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Entry is one batch to pack.
type Entry struct {
	Topic     [16]byte
	Partition int32
	Batch     []byte
}

// Extent says where one batch lies in an object.
type Extent struct {
	Topic            [16]byte
	Partition        int32
	Position, Length uint32
}

// Size returns the exact length of an object that holds this many batches of this many bytes in all.
func Size(entries int, batchBytes int) int {
	return headerBytes + batchBytes + entries*extentBytes + footerBytes
}

// Pack copies the entries into a pooled buffer, which the caller then owns. positions[i] is where
// entries[i].Batch lies in it. The caller keeps the object under 4 GiB.
func Pack(entries []Entry) (object *buffer.Buffer, positions []uint32) {
	order, batchBytes := make([]int, len(entries)), 0
	for i := range entries {
		order[i] = i
		batchBytes += len(entries[i].Batch)
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := &entries[i], &entries[j]
		return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Partition, b.Partition), i-j)
	})
	size := Size(len(entries), batchBytes)
	if uint64(size) > math.MaxUint32 {
		panic(fmt.Sprintf("wal: an object of %d bytes is too large for its positions", size))
	}

	object, positions = buffer.Get(size), make([]uint32, len(entries))
	out := binary.BigEndian.AppendUint32(append(object.Bytes[:0], magic...), Version)
	for _, i := range order {
		positions[i] = uint32(len(out))
		out = append(out, entries[i].Batch...)
	}
	directoryStart := len(out)
	for _, i := range order {
		out = append(out, entries[i].Topic[:]...)
		out = binary.BigEndian.AppendUint32(out, uint32(entries[i].Partition))
		out = binary.BigEndian.AppendUint32(out, positions[i])
		out = binary.BigEndian.AppendUint32(out, uint32(len(entries[i].Batch)))
	}
	out = binary.BigEndian.AppendUint32(out, uint32(len(entries)))
	object.Bytes = binary.BigEndian.AppendUint32(out, checksum(out[:headerBytes], out[directoryStart:]))
	return object, positions
}

// CheckHeader checks the magic and the version, which lie in an object's first 8 bytes.
func CheckHeader(object []byte) error {
	if len(object) < headerBytes || string(object[:len(magic)]) != magic {
		return corrupt(0, "it does not start with a %s header", magic)
	}
	if version := binary.BigEndian.Uint32(object[len(magic):]); version != Version {
		return fmt.Errorf("%w %d: this release reads version %d", ErrUnknownVersion, version, Version)
	}
	return nil
}

// Directory lists the batches of a whole object, in the order in which they lie. Every extent is
// within the object. The batches' own checksums are left to their reader.
func Directory(object []byte) ([]Extent, error) {
	if err := CheckHeader(object); err != nil {
		return nil, err
	}
	footerStart := len(object) - footerBytes
	if footerStart < headerBytes {
		return nil, corrupt(len(object), "it ends before its footer")
	}
	count := binary.BigEndian.Uint32(object[footerStart:])
	if int64(count)*extentBytes > int64(footerStart-headerBytes) {
		return nil, corrupt(footerStart, "%d extents do not fit in %d bytes", count, len(object))
	}
	directoryStart, checksumStart := footerStart-int(count)*extentBytes, len(object)-crc32.Size
	if checksum(object[:headerBytes], object[directoryStart:checksumStart]) != binary.BigEndian.Uint32(object[checksumStart:]) {
		return nil, corrupt(directoryStart, "the directory does not match its checksum")
	}

	extents, end := make([]Extent, count), int64(headerBytes)
	for i := range extents {
		at := directoryStart + i*extentBytes
		extents[i] = Extent{
			Topic:     [16]byte(object[at:]),
			Partition: int32(binary.BigEndian.Uint32(object[at+16:])),
			Position:  binary.BigEndian.Uint32(object[at+20:]),
			Length:    binary.BigEndian.Uint32(object[at+24:]),
		}
		if int64(extents[i].Position) != end {
			return nil, corrupt(at, "extent %d starts at %d instead of %d", i, extents[i].Position, end)
		}
		end += int64(extents[i].Length)
	}
	if end != int64(directoryStart) {
		return nil, corrupt(directoryStart, "the directory says that the batches end at %d", end)
	}
	return extents, nil
}

// Checksum returns the CRC-32C of a whole object, mostly from its batches' own. A store that checks it
// thus checks the bytes against the batches as they were admitted.
func Checksum(object []byte) (uint32, error) {
	extents, err := Directory(object)
	if err != nil {
		return 0, err
	}
	crc, rest := crc32.Checksum(object[:headerBytes], castagnoli), object[headerBytes:]
	for _, e := range extents {
		crc, rest = batch.Batch(rest[:e.Length]).ExtendCRC(crc), rest[e.Length:]
	}
	return crc32.Update(crc, castagnoli, rest), nil
}

func checksum(header, directory []byte) uint32 {
	return crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, directory)
}

func corrupt(position int, format string, args ...any) error {
	return fmt.Errorf("%w: at byte %d: %s", ErrCorrupt, position, fmt.Sprintf(format, args...))
}
