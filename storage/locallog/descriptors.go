package locallog

import (
	"container/list"
	"os"
	"sync"
	"sync/atomic"
)

// Descriptors bounds the segment files that logs hold open, so that a broker can have more replicas
// than it has file descriptors. It is safe for concurrent use. A nil Descriptors bounds nothing.
//
// A log keeps its active segment open until another needs the descriptor, and then opens it again at
// its next write. Sections keep their files open until they are released. They may take half of the
// limit, beyond which Read withholds records unless it was asked for at least one batch. So each
// fetch can exceed the limit by one file.
type Descriptors struct {
	limit int64
	// kept counts the files in queue, and pinned those that Sections use. A file can be both.
	kept, pinned atomic.Int64
	reopened     atomic.Uint64

	mu    sync.Mutex
	queue list.List // Of *activeFile. The first is the next that may be closed.
}

// NewDescriptors returns a bound of so many open files.
func NewDescriptors(limit int) *Descriptors {
	return &Descriptors{limit: int64(max(limit, 2))}
}

// Reopened counts the times that a log had to open its active segment again.
func (d *Descriptors) Reopened() uint64 { return d.reopened.Load() }

func (d *Descriptors) overLimit() bool {
	return d.kept.Load()+min(d.pinned.Load(), d.limit/2) > d.limit
}

// keep makes h the file of f, in place of any other. With nil it only closes the old one.
func (d *Descriptors) keep(f *activeFile, h *handle) {
	d.mu.Lock()
	old := f.swap(h)
	if f.queued != nil {
		d.dequeue(f)
	}
	if h != nil {
		f.queued = d.queue.PushBack(f)
		d.kept.Add(1)
	}
	d.mu.Unlock()
	old.release()
	d.closeIdle()
}

func (d *Descriptors) dequeue(f *activeFile) {
	d.queue.Remove(f.queued)
	f.queued = nil
	d.kept.Add(-1)
}

// closeIdle closes active segments until the limit is kept.
func (d *Descriptors) closeIdle() {
	for d.overLimit() {
		d.takeIdlest().release()
	}
}

// takeIdlest takes the file from the first log in the queue that has not used it since it last came
// to the front. If all have, it takes the first one's.
func (d *Descriptors) takeIdlest() *handle {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.overLimit() || d.queue.Len() == 0 {
		return nil
	}
	for range d.queue.Len() {
		if !d.queue.Front().Value.(*activeFile).used.Swap(false) {
			break
		}
		d.queue.MoveToBack(d.queue.Front())
	}
	idlest := d.queue.Front().Value.(*activeFile)
	d.dequeue(idlest)
	return idlest.swap(nil)
}

// pin counts a Section's use of a file. Unless the Section is needed, it reports false if Sections
// have all their share.
func (d *Descriptors) pin(h *handle, needed bool) bool {
	if d == nil || h.sections.Add(1) > 1 {
		return true
	}
	if d.pinned.Add(1) > d.limit/2 && !needed {
		d.unpin(h)
		return false
	}
	d.closeIdle()
	return true
}

func (d *Descriptors) unpin(h *handle) {
	if d != nil && h.sections.Add(-1) == 0 {
		d.pinned.Add(-1)
	}
}

// activeFile is a log's hold on its active segment's file, which Descriptors can take away.
type activeFile struct {
	used   atomic.Bool
	queued *list.Element // Guarded by Descriptors.mu.

	mu     sync.Mutex
	handle *handle // Nil while the file is closed.
}

func (f *activeFile) swap(h *handle) (old *handle) {
	f.mu.Lock()
	defer f.mu.Unlock()
	old, f.handle = f.handle, h
	return old
}

// share returns the file, which the caller releases, or nil if it is closed.
func (f *activeFile) share() *handle {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.handle != nil {
		f.handle.references.Add(1)
		f.used.Store(true)
	}
	return f.handle
}

// keepOpen takes over the active segment's file, and closes the one before. It takes nil for none.
func (l *Log) keepOpen(h *handle) {
	if l.descriptors == nil {
		l.file.swap(h).release()
	} else {
		l.descriptors.keep(&l.file, h)
	}
}

// openForWriting returns the active segment's file, which the caller releases.
func (l *Log) openForWriting() (*handle, error) {
	if h := l.file.share(); h != nil {
		return h, nil
	}
	h, err := openHandle(l.disk.folder.fileAt(l.active().Base, logSuffix), os.O_RDWR)
	if err != nil {
		return nil, err
	}
	if l.descriptors != nil {
		l.descriptors.reopened.Add(1)
	}
	h.references.Add(1)
	l.keepOpen(h)
	return h, nil
}

// cutActive durably cuts the active segment's file down to the batches that the log knows of.
func (l *Log) cutActive() error {
	h, err := l.openForWriting()
	if err != nil {
		return err
	}
	defer h.release()
	if err := h.file.Truncate(l.active().SizeBytes); err != nil {
		return err
	}
	return h.file.Sync()
}
