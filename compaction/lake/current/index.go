package current

import (
	"errors"
	"math/rand/v2"
	"slices"
)

// roomyEntries is how full pages are made on average. Hardly any overflows before they have a quarter more.
const roomyEntries = 150

var errPageFull = errors.New("a page is full")

// Index maps keys to entries. It is a hash table in a file, which is read and written in batches, in the order of
// its pages. It is a cache: nothing in it outlives the process. After an error it must be closed. It is not safe for
// concurrent use.
//
// Entries are never deleted one by one. They stop counting when their place does, and go when room is needed.
type Index struct {
	dir    string
	isLive func(Place) bool
	// scrambler is odd, so multiplying by it keeps keys apart. Being secret, it keeps producers from aiming at one page.
	scrambler uint64
	pages     *pages
}

// NewIndex returns an empty index, whose file will be in a directory. isLive says which places still count.
func NewIndex(dir string, isLive func(Place) bool) *Index {
	return &Index{dir: dir, isLive: isLive, scrambler: rand.Uint64() | 1, pages: &pages{count: 1, memory: make([]page, 1)}}
}

// Close frees the file.
func (x *Index) Close() { x.pages.close() }

func (x *Index) scrambled(key Key) Key { return Key{key.high * x.scrambler, key.low} }

// Reserve makes room for a number of entries in all, which saves growing step by step.
func (x *Index) Reserve(entries int64) error {
	if entries <= int64(x.pages.count)*roomyEntries*5/4 {
		return nil
	}
	return x.grow(max(int(entries/roomyEntries)+1, x.pages.count*3/2))
}

// Find returns the live entry of each key, or one that is nowhere.
func (x *Index) Find(keys []Key) ([]Entry, error) {
	type question struct {
		key Key
		at  int
	}
	questions := make([]question, len(keys))
	for i, key := range keys {
		questions[i] = question{x.scrambled(key), i}
	}
	slices.SortFunc(questions, func(a, b question) int { return compareKeys(a.key, b.key) })

	entries, p, loaded := make([]Entry, len(keys)), new(page), -1
	for _, q := range questions {
		if number := x.pages.numberOf(q.key); number != loaded {
			if err := x.pages.read(number, p); err != nil {
				return nil, err
			}
			loaded = number
		}
		if i, found := p.search(q.key); found && x.isLive(p.at(i).Place) {
			entries[q.at] = p.at(i)
		}
		entries[q.at].Key = keys[q.at]
	}
	return entries, nil
}

// Put adds entries, and spoils the slice. Where a key has a live entry already, replaces says whether the new one
// takes its place.
func (x *Index) Put(entries []Entry, replaces func(added, present Entry) bool) error {
	for i := range entries {
		entries[i].Key = x.scrambled(entries[i].Key)
	}
	slices.SortFunc(entries, func(a, b Entry) int { return compareKeys(a.Key, b.Key) })
	p := new(page)
	for len(entries) > 0 {
		number := x.pages.numberOf(entries[0].Key)
		if err := x.pages.read(number, p); err != nil {
			return err
		}
		full := false
		for len(entries) > 0 && x.pages.numberOf(entries[0].Key) == number && !full {
			full = !x.putInPage(p, entries[0], replaces)
			if !full {
				entries = entries[1:]
			}
		}
		err := x.pages.write(number, p)
		if err == nil && full {
			err = x.grow(x.pages.count*3/2 + 1)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// putInPage reports false if there is no room.
func (x *Index) putInPage(p *page, e Entry, replaces func(added, present Entry) bool) bool {
	i, found := p.search(e.Key)
	if found {
		if present := p.at(i); !x.isLive(present.Place) || replaces(e, present) {
			p.set(i, e)
		}
		return true
	}
	if p.len() == pageEntries {
		p.keepOnly(x.isLive)
		i, _ = p.search(e.Key)
	}
	if p.len() == pageEntries {
		return false
	}
	p.insert(i, e)
	return true
}

// Each visits the origins and places of the live entries, in no useful order.
func (x *Index) Each(visit func(Origin, Place)) error {
	return x.each(func(e Entry) error {
		visit(e.Origin, e.Place)
		return nil
	})
}

func (x *Index) each(visit func(Entry) error) error {
	p := new(page)
	for number := range x.pages.count {
		if err := x.pages.read(number, p); err != nil {
			return err
		}
		for i := range p.len() {
			e := p.at(i)
			if !x.isLive(e.Place) {
				continue
			}
			if err := visit(e); err != nil {
				return err
			}
		}
	}
	return nil
}

// grow moves the live entries to at least so many pages.
func (x *Index) grow(count int) error {
	for ; ; count += count/2 + 1 {
		larger, err := newPages(x.dir, count)
		if err != nil {
			return err
		}
		err = x.copyTo(larger)
		if err == nil {
			x.pages.close()
			x.pages = larger
			return nil
		}
		larger.close()
		if !errors.Is(err, errPageFull) {
			return err
		}
	}
}

// copyTo reads and writes from start to end, since both sets of pages are in the order of the keys.
func (x *Index) copyTo(to *pages) error {
	p, number := new(page), 0
	moveOnTo := func(next int) error {
		for ; number < next; number++ {
			if err := to.write(number, p); err != nil {
				return err
			}
			p.setLen(0)
		}
		return nil
	}
	err := x.each(func(e Entry) error {
		if err := moveOnTo(to.numberOf(e.Key)); err != nil {
			return err
		}
		if p.len() == pageEntries {
			return errPageFull
		}
		p.insert(p.len(), e)
		return nil
	})
	if err != nil {
		return err
	}
	return moveOnTo(to.count)
}
