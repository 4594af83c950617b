package partition

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/refusal"
)

// locate answers from the log, unless the records that a lookup by time is after may lie in the body alone.
func (h *localHead) locate(m *msg.Locate) {
	index := h.lookAtBody()
	l, err := h.leader(m.LeaderEpoch)
	if err != nil {
		m.Answer(msg.Nowhere, err)
		return
	}
	if m.Timestamp < 0 && m.Timestamp != msg.MaxTimestamp {
		m.Answer(l.locateBound(m, index))
		return
	}
	local, localErr := l.locateInLog(m)
	if h.log == nil || h.partitionStart() >= min(h.localStart(), index.End) {
		m.Answer(local, localErr)
		return
	}
	index.Start, index.End = h.partitionStart(), min(h.localStart(), index.End)
	index.Extents = index.Extents.From(index.Start)
	readableEnd := l.readableEnd(m)
	answerOffActor(h.self, &m.Reply, func() (msg.Located, error) {
		older, err := body{h.common}.findByTime(index, m.Timestamp)
		switch {
		case err != nil:
			return msg.Nowhere, err
		case older == msg.Nowhere || older.Offset >= index.End:
			return local, localErr
		case m.Timestamp == msg.MaxTimestamp && (localErr != nil || local.Timestamp > older.Timestamp):
			return local, localErr
		case older.Offset >= readableEnd:
			return msg.Nowhere, nil
		}
		return older, nil
	})
}

func (l *leadership) readableEnd(m *msg.Locate) batch.Offset {
	if m.Committed {
		return l.bounds().Stable
	}
	return l.HighWatermark()
}

// locateBound finds the offsets that ListOffsets has a timestamp of its own for.
func (l *leadership) locateBound(m *msg.Locate, index sequencer.Index) (msg.Located, error) {
	at := func(offset batch.Offset) (msg.Located, error) {
		epoch := l.log.EpochAt(offset)
		if offset < l.log.Start() {
			epoch = index.Epochs.At(offset)
		} else if offset == l.log.End() {
			epoch = l.assigned.Partition.LeaderEpoch
		}
		return msg.Located{Offset: offset, Timestamp: -1, Epoch: epoch}, nil
	}
	start := l.partitionStart()
	switch {
	case m.Timestamp == msg.Earliest:
		return at(start)
	case m.Timestamp == msg.EarliestLocal:
		return at(max(start, l.log.Start()))
	case m.Timestamp == msg.LatestTiered && l.isOffloaded() && index.End > start:
		return at(index.End - 1)
	case m.Timestamp == msg.EarliestPendingUpload && l.isOffloaded():
		return at(max(index.End, start))
	case !l.Established(): // The answer could be lower than an earlier leader's.
		return msg.Nowhere, refusal.New(kerr.OffsetNotAvailable, notEstablished)
	case m.Timestamp == msg.Latest:
		return msg.Located{Offset: l.readableEnd(m), Timestamp: -1, Epoch: l.assigned.Partition.LeaderEpoch}, nil
	}
	return msg.Nowhere, nil
}

func (l *leadership) locateInLog(m *msg.Locate) (msg.Located, error) {
	var found locallog.Found
	var ok bool
	var err error
	if records := l.log.From(l.localStart()); m.Timestamp == msg.MaxTimestamp {
		found, ok, err = records.MaxTimestamp(l.readableEnd(m))
	} else {
		found, ok, err = records.FindTime(m.Timestamp, l.readableEnd(m))
	}
	switch {
	case err != nil:
		return msg.Nowhere, l.head.diskError(err)
	case !l.Established() && (!ok || m.Timestamp < 0): // The answer could be lower than an earlier leader's.
		return msg.Nowhere, refusal.New(kerr.OffsetNotAvailable, notEstablished)
	case !ok:
		return msg.Nowhere, nil
	}
	return msg.Located(found), nil
}
