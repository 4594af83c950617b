package partition

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

var errMayLackRecords = refusal.New(kerr.NotLeaderForPartition,
	"this broker lacks the records before the consumer's position, and another may have become the leader and taken them")

func (h *localHead) read(m *msg.Read) (msg.Batches, error) {
	if m.Reader.Salvages {
		return h.salvage(m)
	}
	var index sequencer.Index
	if m.Reader.Replica == metadata.NoNode {
		index = h.lookAtBody()
	}
	l, err := h.leader(m.LeaderEpoch)
	if errors.Is(err, ErrNotLeader) && h.servesAsFollower(m) {
		return h.readUpTo(m, h.log.HighWatermark())
	}
	if errors.Is(err, ErrNotLeader) && h.sendsBack(m) {
		answer := h.bounds()
		answer.Redirect, answer.Urgent = new(h.assigned.Partition.Leader), true
		return answer, nil
	}
	if err != nil {
		return msg.Batches{}, err
	}
	if m.Reader.Replica != metadata.NoNode {
		return l.readForFollower(m)
	}
	if answer, refused, err := l.checkPosition(m, h.partitionStart()); refused {
		if m.Offset >= answer.Start && !h.env.Leased() { // Or the consumer would give up a position that it has from a later leader.
			return msg.Batches{}, errMayLackRecords
		}
		return answer, err
	}
	if m.Offset < min(h.localStart(), index.End) {
		return h.readBody(m, index)
	}
	if nearer, ok := l.nearerReplica(m); ok {
		answer := h.bounds()
		answer.Redirect, answer.Urgent = &nearer, true
		return answer, nil
	}
	return h.readUpTo(m, h.log.HighWatermark())
}

// checkPosition refuses a reader that stands outside the records from start on, or has some that the leader does not.
func (l *leadership) checkPosition(m *msg.Read, start batch.Offset) (answer msg.Batches, refused bool, err error) {
	at, diverged := replica.Diverges(l.localReplica, replica.EpochEnd{Epoch: m.LastEpoch, End: m.Offset})
	switch {
	case m.Offset > l.log.End() && m.Reader.Replica == metadata.NoNode && l.assigned.Origin.IsMirrored():
		return l.bounds(), true, errNotCopiedYet
	case m.Offset < start || at.End < 0 || (!diverged && m.Offset > l.log.End()):
		answer = l.bounds()
		answer.Start = start
		return answer, true, outOfRange(m.Offset, start, l.log.End())
	case diverged:
		answer = l.bounds()
		answer.Diverged, answer.Urgent = &at, true
		return answer, true, nil
	}
	return answer, false, nil
}

// servesAsFollower reports whether a consumer may read here. For an offset that it lacks, a
// follower sends the consumer to the leader: only that one can say that it is out of range.
func (h *localHead) servesAsFollower(m *msg.Read) bool {
	return h.following != nil && !h.body.outdated && m.Reader.Replica == metadata.NoNode && m.Reader.FollowerWillDo &&
		h.assigned.Partition.ISR.Has(h.env.Node) && h.localStart() <= m.Offset && m.Offset <= h.log.End()
}

// sendsBack reports whether a consumer that was sent to this follower asks for records that it has offloaded. It is
// then told to prefer the leader. An error would not do: franz-go stays with a follower while the leader is the same.
func (h *localHead) sendsBack(m *msg.Read) bool {
	return h.following != nil && m.Reader.Replica == metadata.NoNode && m.Reader.FollowerWillDo && m.Reader.Rack != "" &&
		h.isOffloaded() && h.assigned.Partition.Leader != metadata.NoNode && m.Offset < h.localStart()
}

// nearerReplica finds a follower in the consumer's rack, if the leader is not in it.
func (l *leadership) nearerReplica(m *msg.Read) (metadata.NodeID, bool) {
	if m.Reader.Rack == "" || !l.followersServe() || m.Reader.Rack == settings.BrokerRack.Of(l.assigned.Broker) {
		return 0, false
	}
	nodes := l.env.State.Image().Nodes
	for _, id := range l.assigned.Partition.ISR {
		if node := nodes[id]; node != nil && node.Rack == m.Reader.Rack && l.Holds(id, m.Offset) {
			return id, true
		}
	}
	return 0, false
}

// readForFollower tells a follower, as the start, how far it should trim its log.
func (l *leadership) readForFollower(m *msg.Read) (msg.Batches, error) {
	start := l.log.Start()
	if m.Offset < start && l.isOffloaded() && start <= l.lookAtBody().End {
		return msg.Batches{Start: start}, refusal.New(kerr.OffsetMovedToTieredStorage, "the offsets before %d are in the bucket alone", start)
	}
	answer, refused, err := l.checkPosition(m, start)
	if refused && err != nil {
		return answer, err
	}
	if !refused {
		answer, err = l.replicateTo(m)
	}
	if err != nil {
		return answer, err
	}
	answer.Start = l.trimmableTo()
	answer.Urgent = answer.Urgent || m.Start < answer.Start
	return answer, nil
}

func (l *leadership) replicateTo(m *msg.Read) (msg.Batches, error) {
	now, follower := time.Now(), m.Reader.Replica
	if !l.Fetched(now, follower, m.Reader.ReplicaEpoch, m.Start, m.Offset) {
		return msg.Batches{}, refusal.New(kerr.NotLeaderForPartition,
			"this run of broker %d does not follow the partition", follower)
	}
	l.progress(now)
	listed := l.assigned.Topic.LeaderThrottled.Contains(l.slot.ID.Index, int32(l.env.Node))
	if listed && !l.assigned.Partition.ISR.Has(follower) && l.env.LeaderRate.Wait(now) > 0 {
		answer := l.bounds()
		answer.Withheld = true
		return answer, nil
	}
	answer, err := l.head.readUpTo(m, l.log.End())
	if listed && answer.Records != nil {
		l.env.LeaderRate.Spend(now, answer.Records.Size())
	}
	return answer, err
}

func (r *localReplica) bounds() msg.Batches {
	start := r.partitionStart()
	return msg.Batches{Start: start, HighWatermark: r.log.HighWatermark(), Stable: r.log.StableFrom(start)}
}

func (h *localHead) readUpTo(m *msg.Read, upTo batch.Offset) (msg.Batches, error) {
	answer := h.bounds()
	if m.Reader.Committed {
		upTo = answer.Stable
	}
	from := max(m.Offset, h.log.Start()) // They differ only if the records in between are lost from both parts.
	if from >= upTo {
		return answer, nil
	}
	read := h.log.Read
	if m.Reader.Replica == metadata.NoNode {
		read = h.log.ReadForConsumer
	}
	section, err := read(from, upTo, m.MaxBytes, m.AtLeastOne)
	if section != nil && m.Verify {
		err = h.log.Verify(section)
	}
	if err != nil {
		return answer, h.diskError(err)
	}
	if section == nil {
		answer.Withheld = true
		return answer, nil
	}
	records := &fileRecords{Section: section, repairer: &h.repairer, forConsumer: m.Reader.Replica == metadata.NoNode}
	if m.Reader.Committed {
		records.aborted, err = h.log.Aborted(m.Offset, section.Ceiling())
		if err != nil {
			section.Release()
			return answer, h.diskError(err)
		}
	}
	answer.Records = records
	return answer, nil
}

func (h *localHead) outline(m *msg.Outline) (lag.Outline, error) {
	l, err := h.leader(msg.AnyEpoch)
	if err != nil {
		return lag.Outline{}, err
	}
	if !l.Established() {
		return lag.Outline{}, refusal.New(kerr.OffsetNotAvailable, notEstablished)
	}
	h.lookAtBody()
	outline := lag.OutlineLog(h.log)
	outline.Start = h.partitionStart()
	outline.Notes = lag.NotesOf(h.env.State.Image(), h.slot.ID)
	for _, offset := range m.Lookups[:min(len(m.Lookups), msg.MaxLookups)] {
		// A batch that cannot be read goes without a mark. What to do about the damage is for a fetch to decide.
		next, err := h.log.NextRecord(offset)
		if err == nil && next > offset {
			outline.Marks = append(outline.Marks, lag.Mark{Offset: offset, Ms: batch.NoTimestamp, SkipTo: next})
			offset = next
		}
		_ = h.log.HeaderAt(offset, func(header batch.Batch) {
			outline.Marks = append(outline.Marks, lag.MarkOf(offset, header, header.EndOffset()))
		})
	}
	return outline, nil
}

// fileRecords is msg.Records for a section of a segment.
type fileRecords struct {
	*locallog.Section
	repairer *repairer
	loaded   *buffer.Buffer
	aborted  []producer.Transaction

	forConsumer bool
}

func (r *fileRecords) Aborted() []producer.Transaction { return r.aborted }

func (r *fileRecords) Remote() bool { return false }

func (r *fileRecords) Expect() {}

func (r *fileRecords) Load(context.Context) error {
	r.loaded = buffer.Get(r.Size())
	return r.reported(r.ReadInto(r.loaded.Bytes))
}

// Check leaves the checksums only to followers. By default librdkafka's consumers do not verify them, and
// Java's throw on a damaged batch again and again without asking for it a second time.
func (r *fileRecords) Check() error {
	if r.forConsumer {
		return r.reported(r.Section.Check())
	}
	return r.reported(r.CheckHeaders())
}

// reported tells the replica of an error that may be damage, and returns it.
func (r *fileRecords) reported(err error) error {
	if repairer := r.repairer; err != nil {
		repairer.later(func() { repairer.suspectDamage(err) })
	}
	return err
}

func (r *fileRecords) Bytes() []byte { return r.loaded.Bytes }

func (r *fileRecords) AppendTo(pieces net.Buffers) net.Buffers { return append(pieces, r.loaded.Bytes) }

func (r *fileRecords) Release() {
	r.Section.Release()
	r.loaded.Release()
	r.loaded = nil
}
