package partition

import (
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

// maxHold is how long an append waits for a change of mode. It holds up the replies behind it on its connection.
const maxHold = 3 * time.Second

// ErrSealed answers an append that waited for a change of mode. It was not stored.
var ErrSealed = refusal.New(kerr.NotLeaderForPartition, "the partition is changing its mode")

// heldAppends keeps the appends that come while a leader is sealed, or is getting ready to go on from the body.
// That takes a few round trips. A client that was refused at once would back off for longer, and only learn that
// nothing had changed yet.
type heldAppends struct {
	part
	appends []*msg.Append
	alarm   *shell.Alarm
}

func (q *heldAppends) applies() bool {
	return q.head.resumer.attempt != nil || q.head.leading != nil && q.assigned.Partition.Sealed
}

func (q *heldAppends) add(m *msg.Append) {
	q.appends = append(q.appends, m)
	q.alarm.RingIn(min(time.Until(m.Deadline), maxHold))
}

// release appends what was held, in order, unless the cause remains.
func (q *heldAppends) release() {
	if len(q.appends) == 0 || q.applies() {
		return
	}
	for len(q.appends) > 0 { // Those behind stay listed, in case this one takes the replica offline.
		next := q.appends[0]
		q.appends = q.appends[1:]
		q.head.append(next)
	}
	q.alarm.Clear()
}

// refuse fails them all, so that none overtakes an earlier one.
func (q *heldAppends) refuse() {
	for _, m := range q.appends {
		m.Fail(ErrSealed)
	}
	q.appends = nil
	q.alarm.Clear()
}

func (h *localHead) surrender(m *msg.Surrender) (log sequencer.SealedLog, err error) {
	l, err := h.leader(msg.AnyEpoch)
	if err != nil {
		return log, err
	}
	p := h.assigned.Partition
	if !p.Sealed || l.HighWatermark() < h.log.End() {
		return log, errors.New("the log is not sealed and committed")
	}
	h.lookAtBody()
	log = sequencer.SealedLog{
		Leader:  sequencer.Leader{Partition: h.slot.ID, Epoch: p.LeaderEpoch},
		Version: p.Version, Start: h.partitionStart(), End: h.log.End(),
	}
	h.env.State.WithProducers(h.slot.ID, func(index sequencer.Index, uploaded *producer.Table) {
		if index.End != log.End {
			err = fmt.Errorf("the body ends at offset %d, and the log at %d", index.End, log.End)
			return
		}
		log.Producers, log.More = h.log.Producers().Corrections(uploaded, m.MaxProducers)
	})
	return log, err
}
