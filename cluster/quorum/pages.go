package quorum

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"slices"
)

// Bolt has checksums only on its two meta pages, and trusts the rest. A flipped bit in a page's header can
// hide entries, or crash the process on a goroutine of bolt's own, its checker's included. So the tree of
// pages is walked here, with every length checked, before bolt is given the file.
const (
	pageHeaderBytes = 16 // id u64 | flags u16 | count u16 | overflow u32
	// In a branch: position u32 | key length u32 | page u64.
	// In a leaf: flags u32 | position u32 | key length u32 | value length u32.
	elementBytes      = 16
	bucketHeaderBytes = 16 // root page u64 | sequence u64, then the page itself if the root is 0
	metaBytes         = 56 // followed by their FNV-1a

	branchPage, leafPage = 1, 2
	bucketElement        = 1
)

var (
	native = binary.NativeEndian

	knownBuckets = []string{"conf", "logs"}
	knownKeys    = []string{keyIdentity, keyCurrentTerm, voteTermKey, voteCandidateKey}
)

// pageWalk visits the pages that a bolt file's latest transaction uses.
type pageWalk struct {
	file      *os.File
	pageBytes int64
	pages     uint64 // In use or free.
	seen      map[uint64]bool
}

// bucketWalk is the state of the walk within one bucket.
type bucketWalk struct {
	name    string // Empty for the bucket of buckets.
	lastKey []byte
	floor   []byte // The key by which a branch has just led here. No key below it may be lower.
}

// checkPages returns what is wrong with the structure of a bolt file that no process has open. A file is
// unused if a crash came before its buckets were made.
func checkPages(path string) (used bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	w, buckets := &pageWalk{file: file, seen: map[uint64]bool{}}, new(bucketWalk)
	root, err := w.readMeta()
	if err == nil {
		err = w.page(root, buckets)
	}
	if err != nil {
		return false, fmt.Errorf("%s: %w", path, err)
	}
	return buckets.lastKey != nil, nil
}

// readMeta insists on both meta pages. Bolt would fall back on the older, and so forget a vote or an entry.
func (w *pageWalk) readMeta() (root uint64, err error) {
	var latest uint64
	for page := range int64(2) {
		data, err := w.read(page*w.pageBytes+pageHeaderBytes, metaBytes+8)
		if err != nil {
			return 0, err
		}
		sum := fnv.New64a()
		sum.Write(data[:metaBytes])
		if sum.Sum64() != native.Uint64(data[metaBytes:]) {
			return 0, fmt.Errorf("meta page %d does not match its checksum", page)
		}
		if transaction := native.Uint64(data[48:]); transaction >= latest {
			latest, root, w.pages = transaction, native.Uint64(data[16:]), native.Uint64(data[40:])
		}
		w.pageBytes = int64(native.Uint32(data[8:]))
	}
	return root, nil
}

func (w *pageWalk) read(position, length int64) ([]byte, error) {
	data := make([]byte, length)
	_, err := w.file.ReadAt(data, position)
	if errors.Is(err, io.EOF) {
		return nil, errors.New("the file is cut short")
	}
	return data, err
}

func (w *pageWalk) page(id uint64, in *bucketWalk) error {
	if id < 2 || id >= w.pages {
		return fmt.Errorf("page %d does not exist", id)
	}
	header, err := w.read(int64(id)*w.pageBytes, pageHeaderBytes)
	if err != nil {
		return err
	}
	last := id + uint64(native.Uint32(header[12:]))
	if native.Uint64(header) != id || last >= w.pages {
		return fmt.Errorf("page %d has a wrong header", id)
	}
	for part := id; part <= last; part++ {
		if w.seen[part] {
			return fmt.Errorf("page %d is used twice", part)
		}
		w.seen[part] = true
	}
	data, err := w.read(int64(id)*w.pageBytes, int64(last-id+1)*w.pageBytes)
	if err != nil {
		return err
	}
	return w.elements(id, data, in)
}

// elements checks that a page's keys and values lie back to back after its elements, as bolt writes them.
func (w *pageWalk) elements(id uint64, page []byte, in *bucketWalk) error {
	malformed := fmt.Errorf("page %d is malformed", id)
	if len(page) < pageHeaderBytes {
		return malformed
	}
	kind, count := native.Uint16(page[8:]), int64(native.Uint16(page[10:]))
	next := pageHeaderBytes + count*elementBytes
	if kind != branchPage && kind != leafPage || next > int64(len(page)) {
		return malformed
	}
	// Nothing follows the header of a page that is truly empty.
	if count == 0 && (kind == branchPage || bytes.Count(page[next:], []byte{0}) < len(page[next:])) {
		return malformed
	}
	for i := range count {
		at := pageHeaderBytes + i*elementBytes
		field := func(n int64) int64 { return int64(native.Uint32(page[at+4*n:])) }
		position, keyBytes, valueBytes := field(1), field(2), field(3)
		if kind == branchPage {
			position, keyBytes, valueBytes = field(0), field(1), 0
		}
		if at+position != next || next+keyBytes+valueBytes > int64(len(page)) {
			return malformed
		}
		key, value := page[next:][:keyBytes], page[next+keyBytes:][:valueBytes]
		next += keyBytes + valueBytes

		var err error
		if kind == branchPage {
			err = w.branch(id, key, native.Uint64(page[at+8:]), in)
		} else {
			err = w.entry(id, field(0), key, value, in)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *pageWalk) branch(id uint64, key []byte, child uint64, in *bucketWalk) error {
	if bytes.Compare(key, in.lastKey) <= 0 || bytes.Compare(key, in.floor) < 0 {
		return fmt.Errorf("page %d has its keys out of order", id)
	}
	in.floor = key
	return w.page(child, in)
}

func (w *pageWalk) entry(id uint64, flags int64, key, value []byte, in *bucketWalk) error {
	expected := bytes.Compare(key, in.lastKey) > 0 && bytes.Compare(key, in.floor) >= 0
	in.lastKey = key
	switch in.name {
	case "":
		isBucket := flags == bucketElement && len(value) >= bucketHeaderBytes
		expected = expected && isBucket && slices.Contains(knownBuckets, string(key))
	case "conf":
		expected = expected && flags == 0 && slices.Contains(knownKeys, string(key))
	default:
		expected = expected && flags == 0 && len(key) == 8
	}
	if !expected {
		return fmt.Errorf("page %d has the key %.40q, which does not belong there", id, key)
	}
	if in.name != "" {
		return nil
	}
	inner := &bucketWalk{name: string(key)}
	if root := native.Uint64(value); root != 0 {
		return w.page(root, inner)
	}
	return w.elements(id, value[bucketHeaderBytes:], inner)
}
