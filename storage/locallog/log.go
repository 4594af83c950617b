// Package locallog stores one replica of a classic partition, in Kafka's segment format.
//
// A Log is driven by one goroutine. Only Sections, Sync.Run, a Cleaning and an Examination may be used
// from others.
// Appending and reading never fsync; TruncateTo, ResetTo, Promote and Close do.
//
// Invariants:
//   - Each segment starts where the one before it ends, and only the last is written to. A segment
//     ends where its last batch does, also after cleaning.
//   - The checkpoint lists what was synced. Those bytes are cut or deleted only after a newer
//     checkpoint or a swap record has let go of them, so any shortfall at start-up is damage.
//   - Indexes and producer snapshots can be rebuilt, and are checked before they are believed.
//
// The files are described in docs/reference/formats/segments.md.
package locallog

import (
	"errors"
	"fmt"
	"math"
	"sort"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/producer"
)

// Config holds the topic settings that shape a log.
type Config struct {
	SegmentBytes       int64 // At most 2 GiB, which is also what 0 stands for.
	SegmentMs          int64 // 0: no limit.
	SegmentJitterMs    int64
	IndexIntervalBytes int
	IndexMaxBytes      int   // 0: no limit.
	RetentionMs        int64 // -1: no limit.
	RetentionBytes     int64 // -1: no limit.

	// OthersComplete says that, as the log is opened, another replica has all that is committed, or had when it
	// stopped. After all have crashed the longest log is elected, so a raised base offset must not make it this one.
	OthersComplete bool
	// GapsIndexed says that no release which left gaps out of the index has written to the log since it was last open.
	GapsIndexed bool

	Descriptors *Descriptors // Only the value that the log is opened with counts.
	// ProducersAt, unless nil, gives the producers as of an offset, if the records before it lie elsewhere. A log that has
	// had to delete all that its checkpoint knew of asks for them.
	ProducersAt func(batch.Offset) *producer.Table
	// Findings, unless nil, hears of the damaged files that the log has written again by itself.
	Findings *findings.Book
}

func (c *Config) segmentLimitBytes() int64 {
	if c.SegmentBytes <= 0 {
		return math.MaxInt32
	}
	return min(c.SegmentBytes, math.MaxInt32)
}

// DamageError reports stored bytes that are not what was written.
type DamageError struct {
	File     string
	Position int64
	Cause    string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %s", e.File, e.Position, e.Cause)
}

// Segment returns the base offset of the damaged file, if that is a segment.
func (e *DamageError) Segment() (base batch.Offset, isSegment bool) {
	_, base, isSegment = parseSegmentPath(e.File)
	return base, isSegment
}

func damage(file string, position int64, format string, args ...any) error {
	return &DamageError{File: file, Position: position, Cause: fmt.Sprintf(format, args...)}
}

var errClosed = errors.New("the log is closed")

// Log is one replica of a partition. It holds the offsets from Start up to End.
type Log struct {
	name   Name
	config Config
	logger zerolog.Logger
	disk   *disk

	descriptors *Descriptors

	segments  []*segment // Never empty. The last is the active one.
	file      activeFile // The active segment's, and the only one kept open.
	recent    recentBatches
	sizeBytes int64
	retired   []batch.Offset // Segments to delete after the next checkpoint.

	start         batch.Offset
	highWatermark batch.Offset
	epochs        epochs
	producers     producer.Table
	ending        []producer.Transaction // Those whose markers are not committed yet.
	moves         uint32                 // How often the replica has changed its log directory.

	cleaned  CleanProgress
	cleaning *Cleaning      // The one whose segments may be installed.
	swapped  []batch.Offset // Swap records to delete after the next checkpoint.

	changes  changes // Up to now.
	synced   progress
	begun    uint64 // The number of syncs begun.
	lastSync *Sync  // Set from BeginSync to FinishSync.
	failed   error  // Once set, the log takes no more changes.
}

// Configure applies changed settings from the next append or Expiry on.
func (l *Log) Configure(config Config) { l.config = config }

// Start is the first offset that may be read.
func (l *Log) Start() batch.Offset { return l.start }

// End is the offset that the next record gets.
func (l *Log) End() batch.Offset { return l.active().End }

// SizeBytes is the size of the segments, without their indexes.
func (l *Log) SizeBytes() int64 { return l.sizeBytes }

// Producers is the log's own table, which appends and truncation keep up to date. The caller
// checks batches against it and expires its entries.
func (l *Log) Producers() *producer.Table { return &l.producers }

// HighWatermark is the end of what is committed, as last set or recovered.
func (l *Log) HighWatermark() batch.Offset { return l.highWatermark }

// SetHighWatermark records the end of what is committed, clamped to the log.
func (l *Log) SetHighWatermark(offset batch.Offset) {
	if offset = min(max(offset, l.start), l.End()); offset != l.highWatermark {
		l.highWatermark = offset
		l.forgetEnded()
		l.changes.any++
	}
}

// Close syncs what is dirty and releases the log's file. Sections stay usable. Closing twice does
// nothing.
func (l *Log) Close() error {
	if errors.Is(l.failed, errClosed) {
		return nil
	}
	err := l.failed
	if err == nil {
		err = l.FollowReplacement()
	}
	if err == nil && (l.Dirty() || l.synced.provisional) {
		err = l.syncNow()
	}
	l.abandon()
	return err
}

// abandon closes the log without syncing it.
func (l *Log) abandon() {
	l.fail(errClosed)
	l.keepOpen(nil)
}

// fail stops all writing, because memory and disk may no longer agree. Opening the log again
// recovers it.
func (l *Log) fail(err error) {
	l.failed = err
	l.disk.stop(err)
}

func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// segmentAt returns the place of the last segment that starts at or before offset, or -1.
func (l *Log) segmentAt(offset batch.Offset) int {
	return sort.Search(len(l.segments), func(i int) bool { return l.segments[i].Base > offset }) - 1
}
