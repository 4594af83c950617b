package quorum

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/tarnlog/tarn/storage/datadir"
)

// Names in the node's raft folder.
const (
	logFile        = "raft.db"
	snapshotFolder = "snapshots"
)

// position names a log entry.
type position struct {
	Term, Index uint64
}

// store is raft's log, stable store and snapshot store. To the libraries' stores it adds a checksum
// on every entry and value, and trimming by bytes.
type store struct {
	path          string
	snapshotDir   string
	db            *raftboltdb.BoltStore
	snapshots     *raft.FileSnapshotStore
	trailingBytes int64       // of log kept behind a snapshot, for followers that are a little late
	corrupt       func(error) // told of damage
	space         space
	values        values
	recent        recent

	// Damage to what the state machine has applied is not fatal, as a new snapshot can replace it. It
	// pokes replaceable. applied is nil unless the node runs.
	applied     *atomic.Uint64
	replaceable chan struct{}

	finishing sync.Mutex               // held while a snapshot becomes the latest
	latest    atomic.Pointer[position] // the latest snapshot's; zero if there is none

	voteTerm atomic.Uint64 // of the vote that raft is storing; see storeVote
}

func openStore(dir string, trailingBytes int64, logger hclog.Logger, corrupt func(error)) (_ *store, err error) {
	s := &store{
		path: filepath.Join(dir, logFile), snapshotDir: filepath.Join(dir, snapshotFolder),
		trailingBytes: trailingBytes, corrupt: corrupt,
	}
	s.space.path, s.space.logger = s.path, logger
	defer func() {
		if damage := recover(); damage != nil { // That is how bolt reports a bad page.
			err = fmt.Errorf("%s is damaged: %v", s.path, damage)
		}
		if err != nil && s.db != nil {
			s.db.Close()
		}
	}()
	if err := makePrivate(dir); err != nil {
		return nil, err
	}
	_, absent := os.Stat(s.path)
	if s.snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, 1, logger); err != nil {
		return nil, fmt.Errorf("opening %s: %w", s.snapshotDir, err)
	}
	s.db, err = raftboltdb.New(raftboltdb.Options{
		Path:        s.path,
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", s.path, err)
	}
	if absent != nil {
		if err := errors.Join(datadir.Sync(dir), datadir.Sync(filepath.Dir(dir))); err != nil {
			return nil, err
		}
	}
	s.space.hold()
	s.rememberValues()
	if err := s.loadSnapshots(); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *store) close() error { return s.db.Close() }

// verifyLog reads every entry that follows the snapshot, because raft panics on one it cannot read.
func (s *store) verifyLog() error {
	last, err := s.db.LastIndex()
	if err != nil {
		return fmt.Errorf("reading %s: %w", s.path, err)
	}
	for index := s.snapshotted().Index + 1; index <= last; index++ {
		if err := s.GetLog(index, new(raft.Log)); errors.Is(err, raft.ErrLogNotFound) {
			return fmt.Errorf("%s: entry %d is missing, and no snapshot in %s covers it", s.path, index, s.snapshotDir)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// end returns the position of the last entry, whether the log or the snapshot holds it.
func (s *store) end() position {
	var entry raft.Log
	if last, err := s.db.LastIndex(); err == nil && last > s.snapshotted().Index && s.GetLog(last, &entry) == nil {
		return position{Term: entry.Term, Index: entry.Index}
	}
	return s.snapshotted()
}

func (s *store) FirstIndex() (uint64, error) { return s.db.FirstIndex() }

func (s *store) LastIndex() (uint64, error) { return s.db.LastIndex() }

func (s *store) DeleteRange(first, last uint64) error {
	s.space.truncated.Store(true)
	s.recent.clear()
	return s.db.DeleteRange(first, last)
}

func (s *store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs puts each entry's seal in its Extensions.
func (s *store) StoreLogs(entries []*raft.Log) error {
	sealed := make([]*raft.Log, len(entries))
	for i, e := range entries {
		sealed[i] = &raft.Log{
			Index: e.Index, Term: e.Term, Type: e.Type, Data: e.Data,
			Extensions: appendSeal(nil, entryHead(e.Index, e), e.Data),
		}
	}
	err := s.db.StoreLogs(sealed)
	// After an error a leader steps down and a follower is sent the entries again. But a follower
	// that has just cut its tail would go on believing that it has it.
	if s.space.truncated.Swap(false) && isFull(err) {
		err = s.space.insist(func() error { return s.db.StoreLogs(sealed) })
	}
	if err != nil {
		return fmt.Errorf("appending to %s: %w", s.path, err)
	}
	s.recent.add(entries)
	s.space.hold()
	return nil
}

// GetLog takes a damaged entry that the snapshot covers for one that has been trimmed. A follower that
// needs it is then sent the snapshot.
func (s *store) GetLog(index uint64, entry *raft.Log) error {
	if index > s.snapshotted().Index && s.recent.get(index, entry) { // Only what a snapshot covers is trimmed.
		return nil
	}
	err := s.readEntry(index, entry)
	switch {
	case err == nil || isAbsence(err):
		return err
	case index <= s.snapshotted().Index:
		return raft.ErrLogNotFound
	case s.askToReplace(index):
		return fmt.Errorf("%s: entry %d: %w", s.path, index, err)
	}
	return s.damaged(fmt.Sprintf("entry %d", index), err)
}

func (s *store) readEntry(index uint64, entry *raft.Log) error {
	if err := s.db.GetLog(index, entry); err != nil {
		return err
	}
	if err := checkSeal(entry.Extensions, entryHead(index, entry), entry.Data); err != nil {
		return err
	}
	entry.Index, entry.Extensions = index, nil
	return nil
}

// askToReplace reports whether a new snapshot would cover a damaged entry or snapshot, and if so asks for one.
func (s *store) askToReplace(index uint64) bool {
	if s.applied == nil || s.applied.Load() < index {
		return false
	}
	poke(s.replaceable)
	return true
}

func isAbsence(err error) bool {
	return errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, bolterrors.ErrDatabaseNotOpen)
}

func entryHead(index uint64, entry *raft.Log) []byte {
	head := binary.BigEndian.AppendUint64(make([]byte, 0, 17), index)
	return append(binary.BigEndian.AppendUint64(head, entry.Term), byte(entry.Type))
}

// Get returns nil for a key that was never set.
func (s *store) Get(key []byte) ([]byte, error) {
	if string(key) == voteCandidateKey {
		return s.votedFor()
	}
	return s.read(key)
}

func (s *store) Set(key, value []byte) error {
	if string(key) == voteCandidateKey {
		return s.storeVote(value)
	}
	return s.write(key, value)
}

// GetUint64 reads what SetUint64 wrote. Zero and absent are the same.
func (s *store) GetUint64(key []byte) (uint64, error) {
	value, err := s.Get(key)
	number, _ := binary.Uvarint(value)
	return number, err
}

// SetUint64 waits for a full disk, because raft panics if it cannot store its term.
func (s *store) SetUint64(key []byte, number uint64) error {
	if string(key) == voteTermKey {
		s.voteTerm.Store(number)
		return nil
	}
	var value []byte
	if number != 0 {
		value = binary.AppendUvarint(nil, number)
	}
	return s.space.insist(func() error { return s.Set(key, value) })
}

func (s *store) damaged(where string, cause error) error {
	err := DamageError{fmt.Errorf("%s: %s: %w", s.path, where, cause)}
	s.corrupt(err)
	return err
}
