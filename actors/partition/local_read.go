package partition

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/replica"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/refusal"
)

func (a *classic) read(m *msg.Read) (msg.Batches, error) {
	if m.Reader.Salvages {
		return a.salvage(m)
	}
	_, err := a.leader(m.LeaderEpoch)
	if errors.Is(err, ErrNotLeader) && a.servesAsFollower(m) {
		return a.readUpTo(m, a.log.HighWatermark())
	}
	if err != nil {
		return msg.Batches{}, err
	}
	answer := a.bounds()
	at, diverged := replica.Diverges(a.log, replica.EpochEnd{Epoch: m.LastEpoch, End: m.Offset})
	switch {
	case m.Offset < a.log.Start() || at.End < 0 || (!diverged && m.Offset > a.log.End()):
		return answer, outOfRange(m.Offset, a.log.Start(), a.log.End())
	case diverged:
		answer.Diverged, answer.Urgent = &at, true
		return answer, nil
	case m.Reader.Replica != metadata.NoNode:
		return a.readForFollower(m)
	}
	if nearer, ok := a.nearerReplica(m); ok {
		answer.Redirect, answer.Urgent = &nearer, true
		return answer, nil
	}
	return a.readUpTo(m, a.log.HighWatermark())
}

// servesAsFollower reports whether a consumer may read here. For an offset that it lacks, a
// follower sends the consumer to the leader: only that one can say that it is out of range.
func (a *classic) servesAsFollower(m *msg.Read) bool {
	return a.following != nil && m.Reader.Replica == metadata.NoNode && m.Reader.FollowerWillDo &&
		a.assigned.Partition.ISR.Has(a.env.Node) && a.log.Start() <= m.Offset && m.Offset <= a.log.End()
}

// followersServe reports whether consumers are sent to followers, which then need to hear of each
// rise of the high watermark.
func (a *classic) followersServe() bool {
	return settings.ReplicaSelectorClass.Of(a.assigned.Broker) == settings.RackAwareReplicaSelector
}

// nearerReplica finds a follower in the consumer's rack, if the leader is not in it.
func (a *classic) nearerReplica(m *msg.Read) (metadata.NodeID, bool) {
	if m.Reader.Rack == "" || !a.followersServe() || m.Reader.Rack == settings.BrokerRack.Of(a.assigned.Broker) {
		return 0, false
	}
	nodes := a.env.State.Image().Nodes
	for _, id := range a.assigned.Partition.ISR {
		if node := nodes[id]; node != nil && node.Rack == m.Reader.Rack && a.leading.Holds(id, m.Offset) {
			return id, true
		}
	}
	return 0, false
}

func (a *classic) readForFollower(m *msg.Read) (msg.Batches, error) {
	now, follower := time.Now(), m.Reader.Replica
	if !a.leading.Fetched(now, follower, m.Reader.ReplicaEpoch, m.Start, m.Offset) {
		return msg.Batches{}, refusal.New(kerr.NotLeaderForPartition, "this run of broker %d does not follow the partition", follower)
	}
	a.progress(now)
	listed := a.assigned.Topic.LeaderThrottled.Contains(a.slot.ID.Index, int32(a.env.Node))
	if listed && !a.assigned.Partition.ISR.Has(follower) && a.env.LeaderRate.Wait(now) > 0 {
		answer := a.bounds()
		answer.Withheld = true
		return answer, nil
	}
	answer, err := a.readUpTo(m, a.log.End())
	if listed && answer.Records != nil {
		a.env.LeaderRate.Spend(now, answer.Records.Size())
	}
	answer.Urgent = m.Start < answer.Start
	return answer, err
}

func (a *classic) bounds() msg.Batches {
	return msg.Batches{Start: a.log.Start(), HighWatermark: a.log.HighWatermark(), Stable: a.log.Stable()}
}

func (a *classic) readUpTo(m *msg.Read, upTo batch.Offset) (msg.Batches, error) {
	answer := a.bounds()
	if m.Reader.Committed {
		upTo = answer.Stable
	}
	if m.Offset >= upTo {
		return answer, nil
	}
	read := a.log.Read
	if m.Reader.Replica == metadata.NoNode {
		read = a.log.ReadForConsumer
	}
	section, err := read(m.Offset, upTo, m.MaxBytes, m.AtLeastOne)
	if section != nil && m.Verify {
		err = a.log.Verify(section)
	}
	if err != nil {
		return answer, a.diskError(err)
	}
	if answer.Withheld = section == nil; section == nil {
		return answer, nil
	}
	records := &fileRecords{Section: section, replica: a, forConsumer: m.Reader.Replica == metadata.NoNode}
	if m.Reader.Committed {
		if records.aborted, err = a.log.Aborted(m.Offset, section.Ceiling()); err != nil {
			section.Release()
			return answer, a.diskError(err)
		}
	}
	answer.Records = records
	return answer, nil
}

func (a *classic) locate(m *msg.Locate) (msg.Located, error) {
	l, err := a.leader(m.LeaderEpoch)
	if err != nil {
		return msg.Nowhere, err
	}
	found, ok, end := locallog.Found{}, false, l.HighWatermark()
	if m.Committed {
		end = a.log.Stable()
	}
	switch m.Timestamp {
	case msg.Earliest, msg.EarliestLocal:
		return msg.Located{Offset: a.log.Start(), Timestamp: -1, Epoch: a.epochAt(a.log.Start())}, nil
	case msg.Latest:
		found, ok = locallog.Found{Offset: end, Timestamp: -1, Epoch: a.assigned.Partition.LeaderEpoch}, true
	case msg.MaxTimestamp:
		found, ok, err = a.log.MaxTimestamp(end)
	default:
		if m.Timestamp >= 0 {
			found, ok, err = a.log.FindTime(m.Timestamp, end)
		}
	}
	switch {
	case err != nil:
		return msg.Nowhere, a.diskError(err)
	case !l.Established() && (!ok || m.Timestamp < 0): // The answer could be lower than an earlier leader's.
		return msg.Nowhere, refusal.New(kerr.OffsetNotAvailable, "the new leader does not know yet how much is committed")
	case !ok:
		return msg.Nowhere, nil
	}
	return msg.Located(found), nil
}

func (a *classic) epochAt(offset batch.Offset) batch.LeaderEpoch {
	if offset == a.log.End() {
		return a.assigned.Partition.LeaderEpoch
	}
	return a.log.EpochAt(offset)
}

// fileRecords is msg.Records for a section of a segment.
type fileRecords struct {
	*locallog.Section
	replica *classic
	loaded  *buffer.Buffer
	aborted []producer.Transaction

	forConsumer bool
}

func (r *fileRecords) Aborted() []producer.Transaction { return r.aborted }

func (r *fileRecords) Remote() bool { return false }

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
	if a := r.replica; err != nil {
		a.later(func() { a.suspectDamage(err) })
	}
	return err
}

func (r *fileRecords) Bytes() []byte { return r.loaded.Bytes }

func (r *fileRecords) Release() {
	r.Section.Release()
	r.loaded.Release()
	r.loaded = nil
}
