package current

import (
	"encoding/binary"
	"hash/crc32"
	"sort"
)

const (
	pageBytes = 8192
	// A page begins with its checksum and its number of entries, in the room of one entry.
	entryBytes  = 32
	pageEntries = pageBytes/entryBytes - 1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// page holds the entries of one range of keys, in order.
type page [pageBytes]byte

func (p *page) len() int { return int(binary.LittleEndian.Uint32(p[4:])) }

func (p *page) setLen(entries int) { binary.LittleEndian.PutUint32(p[4:], uint32(entries)) }

func (p *page) seal() { binary.LittleEndian.PutUint32(p[:], crc32.Checksum(p[4:], castagnoli)) }

func (p *page) isSound() bool {
	return binary.LittleEndian.Uint32(p[:]) == crc32.Checksum(p[4:], castagnoli)
}

func (p *page) slot(i int) []byte { return p[(i+1)*entryBytes:][:entryBytes] }

func (p *page) at(i int) Entry {
	s := p.slot(i)
	return Entry{
		Key:    DecodeKey(s),
		Origin: Origin{Version: int64(binary.LittleEndian.Uint64(s[12:])), Partition: int32(binary.LittleEndian.Uint32(s[20:]))},
		Place:  Place{File: binary.LittleEndian.Uint32(s[24:]), Row: binary.LittleEndian.Uint32(s[28:])},
	}
}

func (p *page) set(i int, e Entry) {
	s := p.slot(i)
	e.Key.Append(s[:0])
	binary.LittleEndian.PutUint64(s[12:], uint64(e.Version))
	binary.LittleEndian.PutUint32(s[20:], uint32(e.Partition))
	binary.LittleEndian.PutUint32(s[24:], e.File)
	binary.LittleEndian.PutUint32(s[28:], e.Row)
}

// search returns where a key is, or where it would go.
func (p *page) search(key Key) (i int, found bool) {
	i = sort.Search(p.len(), func(i int) bool { return compareKeys(DecodeKey(p.slot(i)), key) >= 0 })
	return i, i < p.len() && DecodeKey(p.slot(i)) == key
}

// insert needs a page that is not full.
func (p *page) insert(i int, e Entry) {
	count := p.len()
	copy(p[(i+2)*entryBytes:], p[(i+1)*entryBytes:(count+1)*entryBytes])
	p.set(i, e)
	p.setLen(count + 1)
}

// keepOnly drops the entries that are not wanted.
func (p *page) keepOnly(wanted func(Place) bool) {
	kept := 0
	for i := range p.len() {
		if e := p.at(i); wanted(e.Place) {
			p.set(kept, e)
			kept++
		}
	}
	p.setLen(kept)
}

func compareKeys(a, b Key) int {
	switch {
	case a == b:
		return 0
	case a.high < b.high || a.high == b.high && a.low < b.low:
		return -1
	}
	return 1
}
