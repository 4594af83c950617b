package locallog

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/datadir"
)

// changes counts what has happened to a log, so that a sync can tell what it covered.
type changes struct {
	any    uint64
	layout uint64 // Segments came or went, or the start moved.
}

func (c *changes) layoutChanged() { c.any, c.layout = c.any+1, c.layout+1 }

// progress describes the last sync that was finished.
type progress struct {
	changes
	number      uint64
	end         batch.Offset
	activeBase  batch.Offset // The segments below it were closed.
	established bool         // The folder itself, and its metadata file, are durable.
	provisional bool         // A power failure could bring back the checkpoint before, which also holds.
}

// Unsynced is the number of offsets that a power failure could take.
func (l *Log) Unsynced() int64 { return int64(l.End() - l.synced.end) }

// NeedsSync reports that a sync is due whatever the flush settings say: a segment has rolled or
// awaits deletion, or the start has moved.
func (l *Log) NeedsSync() bool { return l.changes.layout != l.synced.layout }

// Dirty reports whether anything has changed since the last sync, the high watermark included.
func (l *Log) Dirty() bool { return l.changes != l.synced.changes }

// Sync makes durable what a log held at BeginSync.
type Sync struct {
	disk     *disk
	progress progress
	end      atomic.Int64
	state    checkpoint
	segments []batch.Offset // To fsync.
	retired  []batch.Offset // To delete.
	swapped  []batch.Offset // Swap records to delete.
	first    bool           // The log has never been synced.
	refused  error          // The active segment's name leads to a file that lacks some of its batches.
	done     bool
}

// BeginSync captures the log's state without waiting for the disk. Hand the result to another
// goroutine to Run, and then to FinishSync. The log may be used in any way meanwhile.
func (l *Log) BeginSync() *Sync {
	l.lastSync = l.prepareSync(!l.NeedsSync())
	return l.lastSync
}

func (l *Log) prepareSync(provisional bool) *Sync {
	l.begun++
	refused := l.FollowReplacement()
	s := &Sync{
		disk: l.disk, refused: refused,
		progress: progress{
			changes: l.changes, number: l.begun, end: l.End(), activeBase: l.active().Base,
			established: true, provisional: provisional && l.synced.established,
		},
		state: checkpoint{
			checkpointHead: l.head(),
			segments:       make([]savedSegment, len(l.segments)),
			epochs:         slices.Clone(l.epochs),
			producers:      *l.producers.Clone(),
		},
		retired: slices.Clone(l.retired),
		swapped: slices.Clone(l.swapped),
		first:   !l.synced.established,
	}
	s.end.Store(int64(l.End()))
	for i, segment := range l.segments {
		if l.failed == nil {
			if err := segment.flush(l.disk.folder); err != nil {
				l.logger.Warn().Err(err).Msg("Keeping a segment's indexes in memory")
			}
		}
		s.state.segments[i] = segment.saved()
		if segment.End > l.synced.end || segment.SizeBytes == 0 && l.NeedsSync() {
			s.segments = append(s.segments, segment.Base)
		}
	}
	return s
}

func (l *Log) head() checkpointHead {
	return checkpointHead{TopicID: l.name.TopicID, Moves: l.moves, Start: l.start, HighWatermark: l.highWatermark, Cleaned: l.cleaned}
}

// FinishSync takes note of a Sync whose Run has returned. If it failed, the log stays dirty.
func (l *Log) FinishSync(s *Sync) {
	if l.lastSync == s {
		l.lastSync = nil
	}
	if s.done && s.disk == l.disk && s.progress.number > l.synced.number {
		l.synced = s.progress
		l.retired = slices.DeleteFunc(l.retired, func(base batch.Offset) bool { return slices.Contains(s.retired, base) })
		l.swapped = slices.DeleteFunc(l.swapped, func(base batch.Offset) bool { return slices.Contains(s.swapped, base) })
	}
}

// syncNow syncs on the caller's goroutine. A Sync that is under way ends first, or does nothing.
func (l *Log) syncNow() error {
	s := l.prepareSync(false)
	err := s.Run()
	l.FinishSync(s)
	return err
}

// End is the offset below which Run makes records durable. A truncation meanwhile lowers it.
func (s *Sync) End() batch.Offset { return batch.Offset(s.end.Load()) }

// Run fsyncs the records, writes the checkpoint and deletes retired segments, in that order.
func (s *Sync) Run() error {
	d := s.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if s.progress.number <= d.covered {
		s.done = true
		return nil
	}
	if err := cmp.Or(d.failed, s.refused); err != nil {
		return err
	}
	err := s.save()
	if errors.Is(err, syscall.ENOSPC) && len(s.retired) > 0 && d.failed == nil {
		if err = s.makeRoom(); err == nil {
			err = s.save()
		}
	}
	if err == nil {
		err = s.deleteRetired()
	}
	if err == nil {
		err = s.deleteSwaps()
	}
	if err != nil {
		return fmt.Errorf("sync %s: %w", d.folder, err)
	}
	d.covered, s.done = s.progress.number, true
	return nil
}

func (s *Sync) save() error {
	f := s.disk.folder
	var paths []string
	for _, base := range s.segments {
		paths = append(paths, f.fileAt(base, logSuffix))
	}
	if !s.progress.provisional {
		for _, base := range s.segments {
			_ = datadir.Sync(f.fileAt(base, snapshotSuffix)) // It need not exist, and can be done without.
		}
		paths = append(paths, string(f))
	}
	if s.first {
		paths = append(paths, f.file(metadataFile), f.parent())
	}
	for _, path := range paths {
		if err := s.disk.fsync(path); err != nil {
			return err
		}
	}
	return s.disk.writeCheckpoint(&s.state, s.progress.provisional)
}

// makeRoom lets retention free a disk too full for a checkpoint. An empty file, which needs no
// block, tells recovery that the segments below its name are gone on purpose.
func (s *Sync) makeRoom() error {
	d, floor := s.disk, s.state.segments[0].Summary.Base
	if err := os.WriteFile(d.folder.fileAt(floor, floorSuffix), nil, 0o644); err != nil {
		return err
	}
	d.floors = append(d.floors, floor)
	if err := d.fsync(string(d.folder)); err != nil {
		return err
	}
	return s.deleteRetired()
}

func (s *Sync) deleteRetired() error {
	for _, base := range s.retired {
		if err := s.disk.folder.removeSegment(base); err != nil {
			return err
		}
	}
	return nil
}

// disk is what a Log shares with its Syncs. Only rare operations of the log take the lock, to keep
// an older checkpoint from overtaking theirs.
type disk struct {
	folder folder // The log's goroutine, which alone changes it, reads it without the lock.

	mu      sync.Mutex
	covered uint64         // The number of the latest sync that succeeded.
	floors  []batch.Offset // Floor files, which the next checkpoint makes needless.
	failed  error
}

// fsync remembers a failure, because the kernel drops the pages and a second try would succeed.
func (d *disk) fsync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	d.failed = file.Sync()
	return d.failed
}

func (d *disk) writeCheckpoint(c *checkpoint, provisional bool) error {
	data, err := c.encode()
	if err != nil {
		return err
	}
	if err := datadir.ReplaceFile(d.folder.file(checkpointFile), data); err != nil || provisional {
		return err
	}
	if err := d.fsync(string(d.folder)); err != nil {
		return err
	}
	return d.removeFloors()
}

func (d *disk) removeFloors() error {
	if err := d.folder.removeAt(d.floors, floorSuffix); err != nil {
		return err
	}
	d.floors = nil
	return nil
}

// stop waits for a running Sync, and fails those that follow.
func (d *disk) stop(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failed = err
}
