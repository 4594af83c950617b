package quorum

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc64"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"

	"github.com/hashicorp/raft"

	"github.com/tarnlog/tarn/storage/datadir"
	"github.com/tarnlog/tarn/storage/findings"
)

// Names in a snapshot's folder. The library writes the first two.
const (
	metaFile     = "meta.json"
	stateFile    = "state.bin"
	metaSealFile = "meta.seal"
)

// Scrub reads the running node's log and snapshot, and returns how much that was. If either is damaged,
// it takes a new snapshot of the state in memory, which needs neither and replaces both.
func (q *Quorum) Scrub() (readBytes, entries int64) {
	q.scrubValues()
	read, damage := q.store.scrub()
	if damage != nil {
		q.config.Log.Error().Err(damage).Msg("The metadata log is damaged; taking a snapshot in its place")
		q.config.Findings.Found(findings.Raft, q.config.Dir, damage)
		if q.raft.Snapshot().Error() == nil { // Otherwise raft has logged it, and the next pass tries again.
			_, damage = q.store.scrub()
		}
	}
	if damage == nil {
		q.config.Findings.Repaired(q.config.Dir, "replaced by a new snapshot")
	}
	return read.bytes, read.entries
}

// scrubValues writes the term, the vote or the identity again from memory, if it is damaged.
func (q *Quorum) scrubValues() {
	damage, err := q.store.mendValues()
	if damage != nil {
		q.config.Log.Error().Err(errors.Join(damage, err)).Msg("The metadata log has a damaged value; writing it again")
		q.config.Findings.Found(findings.Raft, q.store.path, damage)
	}
	if err == nil {
		q.config.Findings.Repaired(q.store.path, "written again")
	}
}

// scrubOnDemand repairs what raft has run into, most likely while it read for a follower that is behind.
func (q *Quorum) scrubOnDemand() {
	for q.pause(q.store.replaceable, never) {
		q.Scrub()
		q.pause(nil, q.config.ElectionTimeout)
	}
}

// checked is what a check has read.
type checked struct {
	bytes, entries int64
	latest         position // Of the latest sound snapshot.
	faulty         string   // The folder of a snapshot that failed the check.
}

func (s *store) scrub() (checked, error) {
	read, snapshotErr := s.scrubSnapshot()
	logErr := s.scrubLog(&read)
	return read, errors.Join(snapshotErr, logErr)
}

// scrubSnapshot moves a damaged snapshot aside. With a wrong index, it could outlast the one that replaces it.
func (s *store) scrubSnapshot() (checked, error) {
	s.finishing.Lock()
	defer s.finishing.Unlock()
	read, err := checkSnapshots(s.snapshotDir)
	switch {
	case err == nil && read.latest.Index < s.snapshotted().Index:
		return read, fmt.Errorf("%s lacks the latest snapshot", s.snapshotDir)
	case !isDamage(err):
		return read, nil
	}
	return read, errors.Join(err, os.Rename(read.faulty, asidePath(filepath.Dir(s.snapshotDir))))
}

func (s *store) scrubLog(read *checked) (damage error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil { // That is how bolt reports a bad page.
			damage = fmt.Errorf("%s: %v", s.path, cause)
		}
	}()
	first, errFirst := s.db.FirstIndex()
	last, errLast := s.db.LastIndex()
	if errFirst != nil || errLast != nil {
		return nil
	}
	for index := first; index <= last; index++ {
		var entry raft.Log
		err := s.readEntry(index, &entry)
		if isAbsence(err) { // The log has been trimmed or cut meanwhile.
			break
		}
		if err != nil {
			return fmt.Errorf("%s: entry %d: %w", s.path, index, err)
		}
		read.bytes += entryBytes(&entry)
		read.entries++
	}
	return nil
}

// checkSnapshots reads the finished snapshots.
func checkSnapshots(dir string) (read checked, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return read, nil
	}
	for _, entry := range entries {
		if !entry.IsDir() || strings.HasSuffix(entry.Name(), ".tmp") {
			continue
		}
		folder := filepath.Join(dir, entry.Name())
		meta, err := checkSnapshot(folder)
		// A crash can interrupt the deletion of a snapshot that a later one has replaced.
		if errors.Is(err, fs.ErrNotExist) && len(entries) > 1 {
			continue
		}
		if err != nil {
			read.faulty = folder
			return read, fmt.Errorf("%s: %w", folder, err)
		}
		read.bytes += meta.Size
		if meta.Index > read.latest.Index {
			read.latest = position{Term: meta.Term, Index: meta.Index}
		}
	}
	return read, err
}

// snapshotMeta is the library's meta.json.
type snapshotMeta struct {
	raft.SnapshotMeta
	CRC []byte
}

func checkSnapshot(folder string) (meta snapshotMeta, err error) {
	text, err := os.ReadFile(filepath.Join(folder, metaFile))
	if err != nil {
		return meta, err
	}
	stored, err := os.ReadFile(filepath.Join(folder, metaSealFile))
	if err == nil && !bytes.Equal(stored, appendSeal(nil, text, nil)) {
		return meta, fmt.Errorf("%s does not match %s", metaFile, metaSealFile)
	}
	if err := json.Unmarshal(text, &meta); err != nil {
		return meta, fmt.Errorf("%s: %w", metaFile, err)
	}
	if meta.ID != filepath.Base(folder) || !strings.HasPrefix(meta.ID, fmt.Sprintf("%d-%d-", meta.Term, meta.Index)) {
		return meta, fmt.Errorf("%s describes another snapshot", metaFile)
	}
	state, err := os.Open(filepath.Join(folder, stateFile))
	if err != nil {
		return meta, err
	}
	defer state.Close()
	sum := crc64.New(crc64.MakeTable(crc64.ECMA))
	_, err = io.Copy(sum, state)
	if err == nil && !bytes.Equal(meta.CRC, binary.BigEndian.AppendUint64(nil, sum.Sum64())) {
		err = fmt.Errorf("%s does not match its checksum", stateFile)
	}
	return meta, err
}

// sealMeta gives a finished snapshot's meta.json, which lists the members, the checksum that the library
// leaves out. A snapshot without one is only checked less well.
func sealMeta(folder string) {
	if text, err := os.ReadFile(filepath.Join(folder, metaFile)); err == nil {
		_ = datadir.ReplaceFile(filepath.Join(folder, metaSealFile), appendSeal(nil, text, nil))
	}
}
