package partition

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// errNotCopiedYet has a consumer wait whose group is further on at a mirror's source. If it were told that its offset
// is out of range, it would reset that.
var errNotCopiedYet = refusal.New(kerr.OffsetNotAvailable, "the partition's mirror has yet to copy the offset")

// storeMirrored is store for a partition that a mirror keeps, or for a mirror's batches.
func (l *leadership) storeMirrored(now time.Time, m *msg.Append) (producer.Written, error) {
	base := l.log.End()
	switch {
	case m.CopiedAfter == nil && m.Batch.Control():
		// A transaction of this cluster has named the partition, but cannot have written to it. Its marker is left
		// out, as it would take the offset of the source's next record.
		return producer.Written{Base: base, Last: l.HighWatermark() - 1}, nil
	case m.CopiedAfter == nil:
		return producer.Written{}, ErrNotLeader // The sender has heard of the promotion first.
	case *m.CopiedAfter != base || !l.assigned.Origin.IsMirrored():
		return producer.Written{}, sequencer.ErrMisplaced
	}
	if err := l.env.Dirs.Admit(l.dir, len(m.Batch)); err != nil {
		return producer.Written{}, l.head.diskError(err)
	}
	if err := l.log.AppendReplicated(m.Batch, now.UnixMilli()); err != nil {
		return producer.Written{}, l.head.diskError(err)
	}
	return producer.Written{Base: base, Last: l.log.End() - 1}, nil
}

// disownSource readies a promoted partition for this cluster's producers: it aborts the transactions that the source
// left open, and forgets the source's producers. Every leader does so, as replaying the log brings them back.
func (l *leadership) disownSource() {
	origin := l.assigned.Origin.Of(l.slot.ID.Index)
	if origin.OwnEpoch == 0 {
		return
	}
	_, epochStart := l.EndOfEpoch(origin.OwnEpoch - 1) // It is the lower of the two if records have been lost.
	ownFrom, now := min(origin.OwnFrom, epochStart), time.Now()
	aborts := l.log.Producers().AbortsBefore(ownFrom)
	for _, abort := range aborts {
		if _, err := l.log.Append(abort.Batch(now.UnixMilli()), l.assigned.Partition.LeaderEpoch, now.UnixMilli()); err != nil {
			l.head.suspend(err) // No producer may write before this is done.
			return
		}
	}
	l.log.Producers().ForgetBefore(ownFrom)
	if len(aborts) > 0 {
		l.head.syncer.consider(now)
		l.Appended(now, l.log.End(), l.head.syncer.ceiling)
		l.slot.Appended.Signal()
	}
}
