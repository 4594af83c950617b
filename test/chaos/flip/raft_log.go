package flip

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
)

// The raft log is a bolt file, most of which is free pages and the slack at the end of the others. Damage
// there would harm nothing and never be repaired, so a flip aims at what the latest transaction uses.
const (
	pageHeaderBytes, elementBytes, bucketHeaderBytes = 16, 16, 16
	metaBytes                                        = 64
	branchPage, bucketElement                        = 1, 1
)

var native = binary.NativeEndian

type span struct{ from, to int }

// boltFile is the parts of a bolt file that are in use.
type boltFile struct {
	content   []byte
	pageBytes int

	pages  []span // Each to the end of its last value.
	frames []span // Pages' headers, tables of elements and keys, and the two meta pages.
	pairs  map[string][]pair
}

// pair is a key and its value, which lie back to back.
type pair struct{ key, value, end int }

func raftLogKinds(pattern string) []Kind {
	return []Kind{
		{Name: "raft-entry", pattern: pattern, aim: aimAtEntry, holds: boltHolds},
		{Name: "raft-value", pattern: pattern, aim: aimAtValue, holds: boltHolds},
		// Bolt trusts the pages of a file that it has open, and may end the process.
		{Name: "raft-page", pattern: pattern, aim: aimAtFrame, holds: boltHolds, AtRest: true},
	}
}

// aimAtEntry takes an entry's data and its seal, with their names and lengths in MessagePack. It leaves
// out the other fields, since raft does not use them all.
func aimAtEntry(random *rand.Rand, content []byte) (spot, bool) {
	file, _ := walkBolt(content)
	entries := file.pairs["logs"]
	if len(entries) == 0 {
		return spot{}, false
	}
	p := entries[random.IntN(len(entries))]
	entry := content[p.value:p.end]
	first, limit := bytes.Index(entry, []byte("\xa4Data")), bytes.LastIndex(entry, []byte("\xa5Index"))
	if first < 0 || limit < first || bytes.Contains(entry, []byte("\xa4Data\xc0")) { // That one has no data.
		return spot{}, false
	}
	return spot{from: p.key, at: p.value + first + random.IntN(limit-first), to: p.end, mask: oneBit(random)}, true
}

// aimAtValue takes the term, the vote or the node's identity.
func aimAtValue(random *rand.Rand, content []byte) (spot, bool) {
	file, _ := walkBolt(content)
	values := file.pairs["conf"]
	if len(values) == 0 {
		return spot{}, false
	}
	p := values[random.IntN(len(values))]
	return spot{from: p.key, at: p.value + random.IntN(p.end-p.value), to: p.end, mask: anyMask(random)}, true
}

func aimAtFrame(random *rand.Rand, content []byte) (spot, bool) {
	file, sound := walkBolt(content)
	if !sound {
		return spot{}, false
	}
	frame := file.frames[random.IntN(len(file.frames))]
	at := frame.from + random.IntN(frame.to-frame.from)
	page := file.pages[slices.IndexFunc(file.pages, func(p span) bool { return p.from <= at && at < p.to })]
	return spot{from: page.from, at: at, to: page.to, mask: anyMask(random)}, true
}

// boltHolds also says so of a file that it cannot follow. If the node was only writing it, the next look
// will tell.
func boltHolds(content, damaged []byte) bool {
	file, sound := walkBolt(content)
	return !sound || slices.ContainsFunc(file.pages, func(p span) bool {
		return bytes.Contains(content[p.from:p.to], damaged) || bytes.HasPrefix(content[p.from:], damaged)
	})
}

// walkBolt returns an empty file, and false, if a position leads outside the content.
func walkBolt(content []byte) (file *boltFile, sound bool) {
	defer func() {
		if recover() != nil {
			file, sound = &boltFile{}, false
		}
	}()
	content = slices.Clip(content)
	file = &boltFile{content: content, pairs: map[string][]pair{}}
	file.pageBytes = file.uint32At(pageHeaderBytes + 8)
	root, latest := 0, -1
	for _, page := range []int{0, file.pageBytes} {
		meta := span{page + pageHeaderBytes, page + pageHeaderBytes + metaBytes}
		file.pages, file.frames = append(file.pages, meta), append(file.frames, meta)
		if transaction := file.uint64At(meta.from + 48); transaction > latest {
			root, latest = file.uint64At(meta.from+16), transaction
		}
	}
	file.page(root, "")
	return file, true
}

func (f *boltFile) uint32At(at int) int { return int(native.Uint32(f.content[at:])) }

func (f *boltFile) uint64At(at int) int { return int(native.Uint64(f.content[at:])) }

func (f *boltFile) page(id int, bucket string) {
	start := id * f.pageBytes
	if slices.ContainsFunc(f.pages, func(p span) bool { return p.from == start }) {
		panic("the pages form a cycle")
	}
	place := len(f.pages)
	f.pages = append(f.pages, span{from: start})
	end := f.elements(start, bucket)
	f.pages[place].to = start + len(f.content[start:end])
}

// elements visits a page, which for a small bucket lies within a value, and returns where it ends.
func (f *boltFile) elements(start int, bucket string) (end int) {
	kind, count := native.Uint16(f.content[start+8:]), int(native.Uint16(f.content[start+10:]))
	end = start + pageHeaderBytes + count*elementBytes
	f.frames = append(f.frames, span{start, start + pageHeaderBytes}, span{start, end})
	for i := range count {
		at := start + pageHeaderBytes + i*elementBytes
		if kind == branchPage {
			key := at + f.uint32At(at)
			end = key + f.uint32At(at+4)
			f.frames = append(f.frames, span{key, end})
			f.page(f.uint64At(at+8), bucket)
			continue
		}
		p := pair{key: at + f.uint32At(at+4)}
		p.value = p.key + f.uint32At(at+8)
		p.end = p.value + f.uint32At(at+12)
		end = p.end
		if i == 0 || i == count-1 { // More of the keys would leave the headers little chance.
			f.frames = append(f.frames, span{p.key, p.value})
		}
		switch {
		case f.uint32At(at) != bucketElement:
			f.pairs[bucket] = append(f.pairs[bucket], p)
		case f.uint64At(p.value) == 0:
			f.elements(p.value+bucketHeaderBytes, string(f.content[p.key:p.value]))
		default:
			f.page(f.uint64At(p.value), string(f.content[p.key:p.value]))
		}
	}
	return end
}
