// Package wal is the format of write-ahead log objects, and of their keys.
//
// One object holds record batches of many partitions, byte for byte as they were given, with each
// partition's batches adjacent and in arrival order. All numbers are big-endian.
//
//	| header | batch ... | notes | extent ... | footer |
//
//	header: magic "TWAL" (4), format version (4)
//	extent: topic id (16), partition (4), position (4), length (4); one per batch
//	footer: extent count (4), CRC-32C of the header, the notes, the extents and the count (4)
//
// Batches carry their own checksums. An object holds no offsets and proves no commit of its own: only
// the metadata says which of its batches are part of a log. The notes, which version 1 lacks, tell a
// recovery of earlier commits. See docs/reference/formats/wal.md.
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

// An object has version 2 if it has notes.
const (
	versionWithoutNotes = 1
	versionWithNotes    = 2
)

const (
	magic       = "TWAL"
	headerBytes = 8
	extentBytes = 28
	footerBytes = 8
	// A partition is quiet in an object if its batches there take less than quietBytes.
	quietBytes = 16 << 10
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

// Size returns the exact length of an object that holds this many batches of this many bytes in all,
// and no notes.
func Size(entries int, batchBytes int) int {
	return headerBytes + batchBytes + entries*extentBytes + footerBytes
}

// Layout is the place of each entry in an object that has yet to be packed.
type Layout struct {
	entries []Entry
	order   []int
	// Positions has, for each entry, where its batch will lie.
	Positions  []uint32
	batchBytes int
}

// Arrange finds the entries their places. The caller keeps the object under 4 GiB.
func Arrange(entries []Entry) Layout {
	l := Layout{entries: entries, order: make([]int, len(entries)), Positions: make([]uint32, len(entries))}
	for i := range entries {
		l.order[i] = i
	}
	slices.SortFunc(l.order, func(i, j int) int {
		a, b := &entries[i], &entries[j]
		return cmp.Or(bytes.Compare(a.Topic[:], b.Topic[:]), cmp.Compare(a.Partition, b.Partition), i-j)
	})
	l.order = l.quietFirst()
	for _, i := range l.order {
		l.Positions[i] = uint32(headerBytes + l.batchBytes)
		l.batchBytes += len(entries[i].Batch)
	}
	return l
}

// quietFirst returns the order with the partitions that have little in the object moved to its front. One short
// read then serves any number of their consumers.
func (l Layout) quietFirst() []int {
	var quiet, busy []int
	for rest := l.order; len(rest) > 0; {
		first, count, size := &l.entries[rest[0]], 0, 0
		for count < len(rest) && l.entries[rest[count]].Topic == first.Topic && l.entries[rest[count]].Partition == first.Partition {
			size += len(l.entries[rest[count]].Batch)
			count++
		}
		if size < quietBytes {
			quiet = append(quiet, rest[:count]...)
		} else {
			busy = append(busy, rest[:count]...)
		}
		rest = rest[count:]
	}
	return append(quiet, busy...)
}

// Pack copies the entries and the notes, if any, into a pooled buffer, which the caller then owns.
func (l Layout) Pack(notes []byte) *buffer.Buffer {
	size := Size(len(l.entries), l.batchBytes) + len(notes)
	if uint64(size) > math.MaxUint32 {
		panic(fmt.Sprintf("wal: an object of %d bytes is too large for its positions", size))
	}
	version := uint32(versionWithoutNotes)
	if len(notes) > 0 {
		version = versionWithNotes
	}

	object := buffer.Get(size)
	out := binary.BigEndian.AppendUint32(append(object.Bytes[:0], magic...), version)
	for _, i := range l.order {
		out = append(out, l.entries[i].Batch...)
	}
	batchesEnd := len(out)
	out = append(out, notes...)
	for _, i := range l.order {
		out = append(out, l.entries[i].Topic[:]...)
		out = binary.BigEndian.AppendUint32(out, uint32(l.entries[i].Partition))
		out = binary.BigEndian.AppendUint32(out, l.Positions[i])
		out = binary.BigEndian.AppendUint32(out, uint32(len(l.entries[i].Batch)))
	}
	out = binary.BigEndian.AppendUint32(out, uint32(len(l.entries)))
	object.Bytes = binary.BigEndian.AppendUint32(out, checksum(out[:headerBytes], out[batchesEnd:]))
	return object
}

// Pack arranges and packs an object without notes. positions[i] is where entries[i].Batch lies in it.
func Pack(entries []Entry) (object *buffer.Buffer, positions []uint32) {
	layout := Arrange(entries)
	return layout.Pack(nil), layout.Positions
}

// CheckHeader checks the magic and the version, which lie in an object's first 8 bytes.
func CheckHeader(object []byte) error {
	if len(object) < headerBytes || string(object[:len(magic)]) != magic {
		return corrupt(0, "it does not start with a %s header", magic)
	}
	if version := versionOf(object); version != versionWithoutNotes && version != versionWithNotes {
		return fmt.Errorf("%w %d: this release reads versions up to %d", ErrUnknownVersion, version, versionWithNotes)
	}
	return nil
}

func versionOf(object []byte) uint32 { return binary.BigEndian.Uint32(object[len(magic):]) }

// Directory lists the batches of a whole object, in the order in which they lie. Every extent is
// within the object. The batches' own checksums are left to their reader.
func Directory(object []byte) ([]Extent, error) {
	extents, _, err := Open(object)
	return extents, err
}

// Open is Directory, and also returns the object's notes.
func Open(object []byte) (extents []Extent, notes []byte, err error) {
	err = CheckHeader(object)
	if err == nil {
		return openAs(object[:headerBytes], object)
	}
	if !errors.Is(err, ErrUnknownVersion) {
		return nil, nil, err
	}
	for _, version := range []uint32{versionWithoutNotes, versionWithNotes} {
		// The checksum covers the header, so it holds for no other version than the one that was written.
		if _, _, other := openAs(binary.BigEndian.AppendUint32([]byte(magic), version), object); other == nil {
			return nil, nil, corrupt(len(magic), "its version has changed to %d", versionOf(object))
		}
	}
	return nil, nil, err
}

// openAs reads an object as if it began with a header.
func openAs(header, object []byte) (extents []Extent, notes []byte, err error) {
	footerStart := len(object) - footerBytes
	if footerStart < headerBytes {
		return nil, nil, corrupt(len(object), "it ends before its footer")
	}
	count := binary.BigEndian.Uint32(object[footerStart:])
	if int64(count)*extentBytes > int64(footerStart-headerBytes) {
		return nil, nil, corrupt(footerStart, "%d extents do not fit in %d bytes", count, len(object))
	}

	directoryStart, end := footerStart-int(count)*extentBytes, int64(headerBytes)
	extents = make([]Extent, count)
	for i := range extents {
		at := directoryStart + i*extentBytes
		extents[i] = Extent{
			Topic:     [16]byte(object[at:]),
			Partition: int32(binary.BigEndian.Uint32(object[at+16:])),
			Position:  binary.BigEndian.Uint32(object[at+20:]),
			Length:    binary.BigEndian.Uint32(object[at+24:]),
		}
		if int64(extents[i].Position) != end {
			return nil, nil, corrupt(at, "extent %d starts at %d instead of %d", i, extents[i].Position, end)
		}
		end += int64(extents[i].Length)
	}
	hasNotes := end < int64(directoryStart)
	if end > int64(directoryStart) || hasNotes != (versionOf(header) == versionWithNotes) {
		return nil, nil, corrupt(directoryStart, "the directory says that the batches end at %d", end)
	}
	checksumStart := len(object) - crc32.Size
	if checksum(header, object[end:checksumStart]) != binary.BigEndian.Uint32(object[checksumStart:]) {
		return nil, nil, corrupt(int(end), "the directory does not match its checksum")
	}
	return extents, object[end:directoryStart], nil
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

func checksum(header, trailer []byte) uint32 {
	return crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, trailer)
}

func corrupt(position int, format string, args ...any) error {
	return fmt.Errorf("%w: at byte %d: %s", ErrCorrupt, position, fmt.Sprintf(format, args...))
}
