package quorum

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/raft"
)

var errStaleSnapshot = errors.New("a later snapshot has been installed meanwhile")

// snapshotted returns the position of the last entry that the latest snapshot covers.
func (s *store) snapshotted() position { return *s.latest.Load() }

// loadSnapshots finds the latest snapshot, checks the log against it, and finishes what a crash
// interrupted.
func (s *store) loadSnapshots() error {
	found, err := s.snapshots.List()
	if err != nil {
		return fmt.Errorf("listing %s: %w", s.snapshotDir, err)
	}
	var latest position
	if len(found) > 0 {
		latest = position{Term: found[0].Term, Index: found[0].Index}
	}
	s.latest.Store(&latest)
	if err := s.verifyLog(); err != nil {
		return err
	}
	folders, err := os.ReadDir(s.snapshotDir)
	if err != nil {
		return err
	}
	for _, folder := range folders {
		path := filepath.Join(s.snapshotDir, folder.Name())
		if strings.HasSuffix(path, ".tmp") {
			if err := os.RemoveAll(path); err != nil {
				return err
			}
		} else if len(found) == 0 && folder.IsDir() {
			return fmt.Errorf("%s: meta.json is missing, damaged or of an unknown version", path)
		}
	}
	if latest.Index == 0 || s.holds(latest) {
		return nil
	}
	return s.trim(latest)
}

func (s *store) List() ([]*raft.SnapshotMeta, error) { return s.snapshots.List() }

// Open checks the snapshot's checksum before it returns.
func (s *store) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, source, err := s.snapshots.Open(id)
	if err != nil {
		err = fmt.Errorf("%s: %w", filepath.Join(s.snapshotDir, id), err)
		// A snapshot vanishes when a later one is finished, and running out of descriptors passes.
		_, ofTheSystem := errors.AsType[*os.PathError](err)
		if !ofTheSystem && !s.askToReplace(s.snapshotted().Index) {
			s.corrupt(DamageError{err})
		}
	}
	return meta, source, err
}

func (s *store) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration,
	membersIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.snapshots.Create(version, index, term, members, membersIndex, transport)
	if err != nil {
		s.removeUnbegun()
		return nil, err
	}
	return &trimmingSink{SnapshotSink: sink, store: s, covers: position{Term: term, Index: index}}, nil
}

// removeUnbegun deletes the folders that Create leaves on a full disk, one for each attempt.
func (s *store) removeUnbegun() {
	folders, _ := filepath.Glob(filepath.Join(s.snapshotDir, "*.tmp"))
	for _, folder := range folders {
		if _, err := os.Stat(filepath.Join(folder, "state.bin")); errors.Is(err, os.ErrNotExist) {
			_ = os.RemoveAll(folder) // Or else at the next start.
		}
	}
}

// trimmingSink trims the log once its snapshot is durable, be that our own or the leader's.
type trimmingSink struct {
	raft.SnapshotSink
	store  *store
	covers position
}

func (t *trimmingSink) Close() error {
	s := t.store
	s.finishing.Lock()
	defer s.finishing.Unlock()
	if t.covers.Index < s.snapshotted().Index {
		return errors.Join(errStaleSnapshot, t.Cancel())
	}
	if err := t.SnapshotSink.Close(); err != nil {
		return err
	}
	sealMeta(filepath.Join(s.snapshotDir, t.ID()))
	s.latest.Store(&t.covers)
	err := s.trim(t.covers)
	if isFull(err) && !s.holds(t.covers) {
		err = s.space.insist(func() error { return s.trim(t.covers) })
	}
	if err != nil && !s.holds(t.covers) {
		s.corrupt(err) // The log disagrees with the snapshot until the next start trims it.
	}
	return err
}

func (s *store) holds(p position) bool {
	var entry raft.Log
	return s.GetLog(p.Index, &entry) == nil && entry.Term == p.Term
}

// trim deletes the entries that a snapshot covers, but for the last trailingBytes. If the log does
// not lead up to the snapshot, its entries may never have been committed, and none is kept.
func (s *store) trim(covered position) error {
	last := covered.Index
	if s.holds(covered) {
		for kept := int64(0); last > 0 && kept <= s.trailingBytes; last-- {
			var entry raft.Log
			if s.GetLog(last, &entry) != nil {
				break
			}
			kept += entryBytes(&entry)
		}
	}
	if err := s.db.DeleteRange(0, last); err != nil {
		return fmt.Errorf("trimming %s: %w", s.path, err)
	}
	return nil
}
