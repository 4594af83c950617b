// Package flip damages one byte of a file in a node's directories, and tells later whether that damage
// is still there. It reads the files by their documented formats and asks no node, so a repair that a
// node only claims does not count.
package flip

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
)

// Kind is a kind of file, or a part of one.
type Kind struct {
	Name string
	// AtRest marks damage that Tarn promises to survive only if it finds it at start-up.
	AtRest bool

	pattern string // Of the files, within a log directory.
	aim     func(random *rand.Rand, content []byte) (spot, bool)
	// holds reports whether a file still has a stretch of damaged bytes where they count.
	holds func(content, damaged []byte) bool
	// travels says that replication and log compaction could carry the damage to other files.
	travels bool
}

// spot is a change of one byte, within a stretch by which the damage can be recognised later.
type spot struct {
	from, at, to int
	mask         byte
}

// Kinds returns every kind of file in docs/reference/formats that has any bytes.
func Kinds() []Kind {
	const replica, snapshot = "*-*[0-9]/", "raft/snapshots/*[0-9]/"
	whole := func(name, pattern string) Kind {
		return Kind{Name: name, pattern: pattern, aim: anywhere(anyMask), holds: bytes.HasPrefix}
	}
	kinds := []Kind{
		whole("index", replica+"*.index"),
		whole("timeindex", replica+"*.timeindex"),
		whole("txnindex", replica+"*.txnindex"),
		whole("producers", replica+"*.producers"),
		whole("checkpoint", replica+"tarn.state"),
		whole("partition.metadata", replica+"partition.metadata"),
		whole("cleaned", replica+"*.cleaned"),
		whole("swap", replica+"*.swap"),
		whole("tarn.replicas", "tarn.replicas"),
		whole("tarn.clean", "tarn.clean"),
		whole("meta.properties", "meta.properties"),
		whole("snapshot-state", snapshot+"state.bin"),
		whole("snapshot-meta", snapshot+"meta.json"),
		whole("snapshot-seal", snapshot+"meta.seal"),
		// No other node has a copy of this file, so only one bit of it can be put right.
		{Name: "tarn.identity", pattern: "tarn.identity", aim: anywhere(oneBit), holds: bytes.HasPrefix},
	}
	kinds = append(kinds, segmentKinds(replica+"*.log")...)
	return append(kinds, raftLogKinds("raft/raft.db")...)
}

func oneBit(random *rand.Rand) byte { return 1 << random.IntN(8) }

// anyMask changes one bit as often as it changes any number of them.
func anyMask(random *rand.Rand) byte {
	if random.IntN(2) == 0 {
		return oneBit(random)
	}
	return byte(1 + random.IntN(255))
}

func anywhere(mask func(*rand.Rand) byte) func(*rand.Rand, []byte) (spot, bool) {
	return func(random *rand.Rand, content []byte) (spot, bool) {
		if len(content) == 0 {
			return spot{}, false
		}
		return spot{at: random.IntN(len(content)), to: len(content), mask: mask(random)}, true
	}
}

// Flaw is a byte that has been flipped.
type Flaw struct {
	Kind Kind
	// File is the path within its log directory.
	File string

	spot    spot
	damaged []byte
}

func (f *Flaw) String() string {
	return fmt.Sprintf("%s: byte %d of %s ^ %#02x", f.Kind.Name, f.spot.at, f.File, f.spot.mask)
}

// Flip damages one file of the kind in a node's log directories, but none that spared names. It returns
// nil if there is none.
func (k Kind) Flip(random *rand.Rand, dirs []string, spared func(file string) bool) (*Flaw, error) {
	files := matching(dirs, k.pattern)
	random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
	for _, file := range files {
		if spared(file.name) {
			continue
		}
		flaw, err := k.flipIn(random, file)
		if flaw != nil || err != nil && !errors.Is(err, fs.ErrNotExist) {
			return flaw, err
		}
	}
	return nil, nil
}

func (k Kind) flipIn(random *rand.Rand, file located) (*Flaw, error) {
	content, err := os.ReadFile(file.path())
	if err != nil {
		return nil, err
	}
	s, found := k.aim(random, content)
	if !found {
		return nil, nil
	}
	opened, err := os.OpenFile(file.path(), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	stretch := make([]byte, s.to-s.from)
	_, err = opened.ReadAt(stretch, int64(s.from))
	if err != nil || !bytes.Equal(stretch, content[s.from:s.to]) {
		return nil, nil // The node has just cut or replaced the file.
	}
	stretch[s.at-s.from] ^= s.mask
	_, err = opened.WriteAt(stretch[s.at-s.from:][:1], int64(s.at))
	return &Flaw{Kind: k, File: file.name, spot: s, damaged: stretch}, err
}

// Gone returns nil if the damage is no longer in the log directories of its own node, and has reached
// none of the others.
func (f *Flaw) Gone(own, others []string) error {
	files := matching(own, f.File)
	if f.Kind.travels {
		siblings := filepath.Join(filepath.Dir(f.File), "*"+filepath.Ext(f.File))
		files = append(matching(own, siblings), matching(others, siblings)...)
	}
	for _, file := range files {
		content, err := os.ReadFile(file.path())
		if err != nil {
			return fmt.Errorf("look for the damage (%s): %w", f, err)
		}
		if f.Kind.holds(content, f.damaged) {
			return fmt.Errorf("%s has the damage (%s)", file.path(), f)
		}
	}
	return nil
}

// located is a file within a log directory.
type located struct{ dir, name string }

func (l located) path() string { return filepath.Join(l.dir, l.name) }

func matching(dirs []string, pattern string) (files []located) {
	for _, dir := range dirs {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // It fails only on a malformed pattern.
		for _, name := range names {
			files = append(files, located{dir, name})
		}
	}
	return files
}
