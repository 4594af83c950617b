package locallog

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// abortEntryBytes is a version, then the fields of a producer.Transaction: Kafka's .txnindex.
const abortEntryBytes = 34

// Stable is the last stable offset: below it everything is committed, and every transaction has a
// marker that is.
func (l *Log) Stable() batch.Offset { return l.StableFrom(l.start) }

// StableFrom is Stable for a partition that starts at another offset than the log, as a tiered one does.
func (l *Log) StableFrom(start batch.Offset) batch.Offset {
	stable := l.highWatermark
	if first, found := l.producers.FirstOpen(); found {
		stable = min(stable, first)
	}
	for _, t := range l.ending {
		stable = min(stable, t.First)
	}
	return max(stable, start)
}

// Aborted lists the aborted transactions that overlap [from, to), in the order of their markers.
func (l *Log) Aborted(from, to batch.Offset) (aborted []producer.Transaction, err error) {
	for _, s := range l.segments[max(l.segmentAt(from), 0):] {
		for s.aborts.Entries > 0 {
			_, entry, err := l.searchIndex(s, abortIndexSuffix, func(entry []byte) bool { return abortEntry(entry).Last < from })
			if err != nil {
				return nil, err
			}
			if entry == nil {
				break
			}
			t := abortEntry(entry)
			if from = t.Last + 1; t.First < to {
				aborted = append(aborted, t)
			}
			if t.Stable >= to {
				return aborted, nil
			}
		}
	}
	return aborted, nil
}

// forgetEnded drops the transactions whose markers have been committed, or truncated.
func (l *Log) forgetEnded() {
	l.ending = slices.DeleteFunc(l.ending, func(t producer.Transaction) bool { return t.Last < l.highWatermark || t.Last >= l.End() })
}

// noAborts is an index that needs no file until it has an entry.
func noAborts() index { return index{entryBytes: abortEntryBytes, trusted: true, tidy: true} }

func addAbort(x *index, t producer.Transaction) {
	from := len(x.pending)
	x.pending = append(x.pending, 0, 0)
	for _, field := range []int64{t.ProducerID, int64(t.First), int64(t.Last), int64(t.Stable)} {
		x.pending = binary.BigEndian.AppendUint64(x.pending, uint64(field))
	}
	x.added(from)
}

func abortEntry(entry []byte) producer.Transaction {
	field := func(i int) batch.Offset { return batch.Offset(binary.BigEndian.Uint64(entry[2+8*i:])) }
	return producer.Transaction{ProducerID: int64(field(0)), First: field(1), Last: field(2), Stable: field(3)}
}

// reindexAborts rebuilds a segment's index of aborted transactions in memory, by replaying the
// segment from what was open at its base. The next sync writes it.
func (l *Log) reindexAborts(s *segment) error {
	l.logger.Warn().Str("file", l.disk.folder.fileAt(s.Base, abortIndexSuffix)).Msg("Rebuilding the aborted transactions of a segment")
	table, err := l.replayProducers(l.upToBaseOf(s))
	if err != nil {
		return err
	}
	rebuilt := emptyIndex(abortEntryBytes)
	err = l.readHeaders(s, 0, s.SizeBytes, func(b batch.Batch) {
		if t, _, aborted := table.Replay(b, s.LastAppendMs); aborted {
			addAbort(&rebuilt, t)
		}
	})
	if err == nil {
		s.aborts = rebuilt
		l.changes.layoutChanged()
	}
	return err
}

// abortsBefore returns a segment's index without the markers from end on. No file changes.
func (l *Log) abortsBefore(s *segment, end batch.Offset) (index, error) {
	if s.aborts.Entries == 0 {
		return s.aborts, nil
	}
	path := l.disk.folder.fileAt(s.Base, abortIndexSuffix)
	if _, err := s.aborts.load(path); errors.Is(err, errBadIndex) {
		if err := l.reindexAborts(s); err != nil {
			return index{}, err
		}
	}
	short := s.aborts
	_, err := short.keep(path, func(entry []byte) bool { return abortEntry(entry).Last < end })
	return short, err
}
