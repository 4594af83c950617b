package locallog

import (
	"slices"
	"sort"

	"github.com/tarnlog/tarn/storage/batch"
)

const noEpoch batch.LeaderEpoch = -1

type epochStart struct {
	Epoch batch.LeaderEpoch
	Start batch.Offset
}

// epochs rises strictly in both fields.
type epochs []epochStart

// begin notes that an epoch holds the given offset, and drops the entries that contradict it.
func (e *epochs) begin(epoch batch.LeaderEpoch, offset batch.Offset) {
	list := *e
	if epoch < 0 || len(list) > 0 && list[len(list)-1].Epoch == epoch {
		return
	}
	for len(list) > 0 && (list[len(list)-1].Epoch > epoch || list[len(list)-1].Start >= offset) {
		list = list[:len(list)-1]
	}
	if len(list) == 0 || list[len(list)-1].Epoch != epoch {
		list = append(list, epochStart{epoch, offset})
	}
	*e = list
}

// epochRun is some batches in a row that claim the same epoch.
type epochRun struct {
	epochStart
	batches int
}

// epochRuns is what the batches that are read back after a crash claim.
type epochRuns []epochRun

func (runs *epochRuns) add(b batch.Batch) {
	if n := len(*runs); n == 0 || (*runs)[n-1].Epoch != b.LeaderEpoch() {
		*runs = append(*runs, epochRun{epochStart: epochStart{b.LeaderEpoch(), b.BaseOffset()}})
	}
	(*runs)[len(*runs)-1].batches++
}

// replay notes the epochs of batches that follow one of the epoch last. No checksum covers a batch's epoch, but
// epochs never fall. A lone batch that is out of line is noted under its neighbour's epoch, so that an examination
// finds it damaged and has it mended.
func (e *epochs) replay(runs epochRuns, last batch.LeaderEpoch) {
	for i, run := range runs {
		epoch, later := run.Epoch, runs[i+1:]
		switch {
		case run.batches > 1:
		case epoch < 0 && last == noEpoch && len(later) > 0:
			epoch = later[0].Epoch
		case epoch < last:
			continue
		case len(later) > 1 && later[1].Epoch == epoch: // It is the next batch that is out of line.
		case len(later) > 0 && later[0].Epoch < epoch && later[0].Epoch >= max(last, 0):
			epoch = later[0].Epoch
		}
		e.begin(epoch, run.Start)
		last = epoch
	}
}

// startedBy counts the epochs that start at or before offset.
func (e epochs) startedBy(offset batch.Offset) int {
	return sort.Search(len(e), func(i int) bool { return e[i].Start > offset })
}

func (e epochs) at(offset batch.Offset) batch.LeaderEpoch {
	if n := e.startedBy(offset); n > 0 {
		return e[n-1].Epoch
	}
	return noEpoch
}

// from returns a copy of the epochs that hold offset or later ones.
func (e epochs) from(offset batch.Offset) epochs {
	return slices.Clone(e[max(e.startedBy(offset)-1, 0):])
}

func (e *epochs) dropFrom(end batch.Offset) { *e = (*e)[:e.startedBy(end-1)] }

func (e *epochs) dropBefore(start batch.Offset) {
	if n := e.startedBy(start); n > 0 {
		*e = (*e)[n-1:]
		(*e)[0].Start = start
	}
}

// BeginEpoch notes that this replica leads from End on. It does not make the log dirty: an epoch
// that a crash can erase is one in which nothing was written.
func (l *Log) BeginEpoch(epoch batch.LeaderEpoch) { l.epochs.begin(epoch, l.End()) }

// FirstEpoch is the earliest epoch that the log knows, or -1.
func (l *Log) FirstEpoch() batch.LeaderEpoch {
	if len(l.epochs) == 0 {
		return noEpoch
	}
	return l.epochs[0].Epoch
}

// LastEpoch is the epoch of the last batch held, or -1 if the log is empty.
func (l *Log) LastEpoch() batch.LeaderEpoch { return l.EpochAt(l.End() - 1) }

// EpochAt is the epoch that holds an offset, or -1 if there is none, as below Start.
func (l *Log) EpochAt(offset batch.Offset) batch.LeaderEpoch { return l.epochs.at(offset) }

// EndOfEpoch answers OffsetForLeaderEpoch: the latest epoch here that is not after the given one,
// and the offset at which it ends. An epoch older than all ends where the first begins, and one
// newer than all gives -1 and -1.
func (l *Log) EndOfEpoch(epoch batch.LeaderEpoch) (batch.LeaderEpoch, batch.Offset) {
	later := sort.Search(len(l.epochs), func(i int) bool { return l.epochs[i].Epoch > epoch })
	switch {
	case epoch < 0 || len(l.epochs) == 0:
		return noEpoch, -1
	case later == 0:
		return epoch, l.epochs[0].Start
	case later < len(l.epochs):
		return l.epochs[later-1].Epoch, l.epochs[later].Start
	case l.epochs[later-1].Epoch == epoch:
		return epoch, l.End()
	}
	return noEpoch, -1
}
