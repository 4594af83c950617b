package current

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
)

// pagesInMemory is how large an index gets before it takes a file. That is about 5,000 identities.
const pagesInMemory = 32

// pages is a fixed number of pages, which share the range of keys evenly and in order.
type pages struct {
	count  int
	memory []page
	// file has no name, so nothing is left of it once it is closed, by the garbage collector or a crash too.
	file *os.File
}

// newPages returns pages that must each be written before they are read.
func newPages(dir string, count int) (*pages, error) {
	if count <= pagesInMemory {
		return &pages{count: count, memory: make([]page, count)}, nil
	}
	file, err := os.CreateTemp(dir, "table-index-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &pages{count: count, file: file}, nil
}

func (p *pages) numberOf(key Key) int {
	number, _ := bits.Mul64(key.high, uint64(p.count))
	return int(number)
}

func (p *pages) read(number int, into *page) error {
	if p.file == nil {
		*into = p.memory[number]
		return nil
	}
	if _, err := p.file.ReadAt(into[:], int64(number)*pageBytes); err != nil {
		return err
	}
	if !into.isSound() {
		return fmt.Errorf("page %d of %s is damaged", number, p.file.Name())
	}
	return nil
}

func (p *pages) write(number int, from *page) error {
	if p.file == nil {
		p.memory[number] = *from
		return nil
	}
	from.seal()
	_, err := p.file.WriteAt(from[:], int64(number)*pageBytes)
	return err
}

func (p *pages) close() {
	if p.file != nil {
		_ = p.file.Close() // Nothing in it is needed any more.
	}
}
