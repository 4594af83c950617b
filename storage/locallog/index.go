package locallog

import (
	"errors"
	"hash/crc32"
	"io"
	"os"
	"sort"
)

const (
	offsetEntryBytes = 8  // A batch's last offset less the segment's base, and its position.
	timeEntryBytes   = 12 // The latest timestamp so far, and the relative last offset of its batch.

	windowEntries = 512
	// maxGapIndexBytes is the size from which an offset index takes no more entries for gaps. It is at times
	// read whole.
	maxGapIndexBytes = 16 << 20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errBadIndex = errors.New("the index does not match its checksum")
)

// indexSum describes an index in the checkpoint, because Kafka's format has no checksum of its own.
type indexSum struct {
	Entries  int32
	Checksum uint32
}

// index is a sorted list of entries of one size. New ones wait in memory for the next sync; the
// others are read from the file when needed, which is never held open.
type index struct {
	indexSum
	entryBytes int
	pending    []byte // The last entries, not yet in the file.
	tidy       bool   // The file exists and holds no more than the other entries.
	trusted    bool   // The file is known to match the checksum.

	window      []byte // The entries last read from the file.
	windowFirst int
}

func emptyIndex(entryBytes int) index { return index{entryBytes: entryBytes, trusted: true} }

func (x *index) sizeBytes() int64   { return int64(x.Entries) * int64(x.entryBytes) }
func (x *index) storedBytes() int64 { return x.sizeBytes() - int64(len(x.pending)) }

// added accounts for the bytes at the end of pending, from the given length on.
func (x *index) added(from int) {
	x.Entries += int32((len(x.pending) - from) / x.entryBytes)
	x.Checksum = crc32.Update(x.Checksum, castagnoli, x.pending[from:])
}

func (x *index) flushed() bool { return x.tidy && len(x.pending) == 0 }

// flush writes the pending entries. It does not sync them: if they are lost, the checksum tells.
func (x *index) flush(path string) error {
	if x.flushed() {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if info, err := file.Stat(); err != nil || info.Size() < x.storedBytes() {
		x.trusted = false
	}
	if _, err = file.WriteAt(x.pending, x.storedBytes()); err == nil && !x.tidy {
		err = file.Truncate(x.sizeBytes())
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	x.pending, x.tidy = nil, true
	return nil
}

// load returns every entry, checked against the checksum.
func (x *index) load(path string) ([]byte, error) {
	entries := make([]byte, x.storedBytes(), x.sizeBytes())
	if len(entries) > 0 {
		file, err := os.Open(path)
		if err != nil {
			return nil, asBadIndex(err)
		}
		defer file.Close()
		if _, err := file.ReadAt(entries, 0); err != nil {
			return nil, asBadIndex(err)
		}
	}
	entries = append(entries, x.pending...)
	if crc32.Checksum(entries, castagnoli) != x.Checksum {
		return nil, errBadIndex
	}
	x.trusted = true
	return entries, nil
}

// keep drops the entries from the first for which wanted is false, and returns the last one left.
// The file changes only at the next flush.
func (x *index) keep(path string, wanted func(entry []byte) bool) (last []byte, err error) {
	entries, err := x.load(path)
	if err != nil {
		return nil, err
	}
	n, last, _ := x.split(entries, wanted)
	*x = emptyIndex(x.entryBytes)
	x.pending = entries[:n*x.entryBytes]
	x.added(0)
	return last, nil
}

// search returns the last entry for which before is true and the one after it; either may be nil.
// They are valid until the next call.
func (x *index) search(path string, before func(entry []byte) bool) (last, next []byte, err error) {
	_, last, firstPending := x.split(x.pending, before)
	stored := int(x.storedBytes()) / x.entryBytes
	if last != nil || stored == 0 {
		return last, firstPending, nil
	}
	_, last, next = x.split(x.window, before)
	fromStart, toEnd := x.windowFirst == 0, x.windowFirst+len(x.window)/x.entryBytes == stored
	if len(x.window) == 0 || last == nil && !fromStart || next == nil && !toEnd {
		if err := x.moveWindow(path, stored, before); err != nil {
			x.window = nil
			return nil, nil, asBadIndex(err)
		}
		_, last, next = x.split(x.window, before)
	}
	if next == nil {
		next = firstPending
	}
	return last, next, nil
}

// moveWindow reads the entries round the place where before turns false, and more after it, for a
// reader that moves on.
func (x *index) moveWindow(path string, stored int, before func(entry []byte) bool) error {
	// Only an offset entry can be checked against the batch that it names, so only that file stays trusted.
	if !x.trusted || x.entryBytes != offsetEntryBytes {
		if _, err := x.load(path); err != nil {
			return err
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	low, high := 0, stored
	for probe := make([]byte, x.entryBytes); high-low >= windowEntries; {
		middle := (low + high) / 2
		if _, err := file.ReadAt(probe, int64(middle*x.entryBytes)); err != nil {
			return err
		}
		if before(probe) {
			low = middle
		} else {
			high = middle
		}
	}
	x.windowFirst = low
	x.window = make([]byte, min(4*windowEntries, stored-low)*x.entryBytes)
	_, err = file.ReadAt(x.window, int64(low*x.entryBytes))
	return err
}

// split counts the entries for which before is true, and returns the two at that border.
func (x *index) split(entries []byte, before func(entry []byte) bool) (n int, last, next []byte) {
	at := func(i int) []byte { return entries[i*x.entryBytes:][:x.entryBytes] }
	count := len(entries) / x.entryBytes
	n = sort.Search(count, func(i int) bool { return !before(at(i)) })
	if n > 0 {
		last = at(n - 1)
	}
	if n < count {
		next = at(n)
	}
	return n, last, next
}

// asBadIndex tells a missing or short file, which a rebuild cures, from a failing disk.
func asBadIndex(err error) error {
	if errors.Is(err, io.EOF) || ignoreMissing(err) == nil {
		return errBadIndex
	}
	return err
}

// present reports whether the file is long enough for the entries, and notes if it is longer.
func (x *index) present(path string) bool {
	info, err := os.Stat(path)
	x.tidy = err == nil && info.Size() == x.sizeBytes()
	return err == nil && info.Size() >= x.sizeBytes()
}
