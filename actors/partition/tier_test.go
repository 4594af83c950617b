package partition_test

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

func tiered(r *rig) {
	r.mustApply(&metadata.SetTopicConfigs{Topic: id.Topic, Storage: &metadata.Storage{Tiered: true}})
}

func (r *rig) leader() sequencer.Leader {
	return sequencer.Leader{Partition: id, Epoch: r.partition().LeaderEpoch}
}

// upload has the body reach an offset. No object is written, so nothing may be read from it.
func (r *rig) upload(end batch.Offset) {
	r.mustApply(&sequencer.Advance{Starts: []sequencer.NewStart{{Leader: r.leader()}}})
	body, _ := r.env.State.Index(id)
	r.mustApply(&sequencer.Upload{
		Object: sequencer.Object{Generation: 1, Sequence: r.index, Bytes: 200, Format: packed.Format},
		Ranges: []sequencer.Uploaded{{Leader: r.leader(), Extent: sequencer.Extent{Base: body.End, End: end, Length: 100}}},
	})
	synctest.Wait()
}

func (r *rig) seal(sealed bool) {
	r.mustApply(&metadata.SetTopicConfigs{Topic: id.Topic, Storage: &metadata.Storage{Diskless: true, Tiered: true}})
	r.mustApply(&metadata.SealPartitions{Node: self, Partitions: []metadata.PartitionID{id}, Sealed: sealed})
	synctest.Wait()
}

// applyUnannounced commits a record that the supervisor has yet to act on.
func (r *rig) applyUnannounced(record state.Record) {
	r.index++
	require.NoError(r.t, r.env.State.Apply(r.index, state.Encode(record)).(state.Outcome).Err)
}

func TestWritesWaitWhileAPartitionIsSealedAndGoOnInOrder(t *testing.T) {
	run(t, topic{replicas: alone, prepare: tiered}, func(t *testing.T, r *rig) {
		r.seal(true)
		first, second := r.append(), r.append()
		require.Zero(t, r.locate(msg.Latest).get(t).Offset)
		r.seal(false)
		require.Equal(t, []batch.Offset{0, 1}, []batch.Offset{first.get(t).Base, second.get(t).Base})

		r.seal(true)
		began := time.Now()
		require.ErrorIs(t, r.append().wait(), partition.ErrSealed)
		require.LessOrEqual(t, time.Since(began), 3*time.Second)
	})
}

func TestAReplicaThatHasBeenHandedOverDoesNotSayThatTheBodysRecordsAreGone(t *testing.T) {
	run(t, topic{replicas: alone, prepare: tiered}, func(t *testing.T, r *rig) {
		r.upload(5)
		r.mustApply(&metadata.FenceNode{Node: self, Epoch: r.env.State.Image().Nodes[self].Epoch, Fenced: true})
		r.mustApply(&metadata.FenceNode{Node: self, Epoch: r.env.State.Image().Nodes[self].Epoch})
		synctest.Wait()
		require.EqualValues(t, 5, r.locate(msg.EarliestLocal).get(t).Offset, "the empty log goes on from the body's end")
		require.Zero(t, r.locate(msg.Earliest).get(t).Offset)

		r.seal(true)
		r.applyUnannounced(&sequencer.HandOver{Partitions: []sequencer.SealedLog{{Leader: r.leader(), Version: r.partition().Version, End: 5}}})
		require.ErrorIs(t, r.read(0).wait(), kerr.NotLeaderForPartition)
		require.ErrorIs(t, r.locate(msg.Earliest).wait(), kerr.NotLeaderForPartition)
	})
}

func TestDeletedRecordsStayDeletedWhenTheBodyIsDropped(t *testing.T) {
	run(t, topic{replicas: alone, prepare: tiered}, func(t *testing.T, r *rig) {
		r.append().get(t)
		r.append().get(t)
		r.applyUnannounced(&sequencer.Advance{Starts: []sequencer.NewStart{{Leader: r.leader(), Start: 1}}})
		r.mustApply(&metadata.SetTopicConfigs{Topic: id.Topic, Storage: &metadata.Storage{}, DropBodies: true})
		require.EqualValues(t, 1, r.locate(msg.Earliest).get(t).Offset)
		require.ErrorIs(t, r.read(0).wait(), kerr.OffsetOutOfRange)
	})
}

func TestAnEmptyReplicaGivesOutNoOffsetOfADroppedBodyAgain(t *testing.T) {
	run(t, topic{prepare: func(r *rig) {
		r.commit()
		r.mustApply(&metadata.SetTopicConfigs{Topic: id.Topic, Storage: &metadata.Storage{Tiered: true}})
		r.mustApply(&sequencer.PlaceReplicas{Topic: id.Topic, Replicas: []metadata.NodeSet{alone}})
		r.mustApply(&metadata.SetTopicConfigs{Topic: id.Topic, Storage: &metadata.Storage{}, DropBodies: true})
	}}, func(t *testing.T, r *rig) {
		require.EqualValues(t, 1, r.append().get(t).Base)
	})
}

func TestALeaderThatMayHaveBeenReplacedDoesNotTellAConsumerThatItIsPastTheEnd(t *testing.T) {
	var leased atomic.Bool
	run(t, topic{replicas: alone, prepare: func(r *rig) { r.env.Leased = leased.Load }}, func(t *testing.T, r *rig) {
		require.ErrorIs(t, r.read(5).wait(), kerr.NotLeaderForPartition)
		leased.Store(true)
		require.ErrorIs(t, r.read(5).wait(), kerr.OffsetOutOfRange)
	})
}

func TestAFollowerSendsAConsumerBackToTheLeaderForWhatItHasOffloaded(t *testing.T) {
	run(t, topic{replicas: metadata.NodeSet{2, self}, prepare: tiered}, func(t *testing.T, r *rig) {
		r.upload(5)
		r.deliver(&msg.Deliver{For: <-r.follows, Err: kerr.OffsetMovedToTieredStorage, Start: 5})
		require.EqualValues(t, 5, (<-r.follows).End)

		reader := &msg.Reader{Replica: metadata.NoNode, FollowerWillDo: true, Rack: "z"}
		m := &msg.Read{MaxBytes: 1, LeaderEpoch: msg.AnyEpoch, LastEpoch: msg.AnyEpoch, Reader: reader}
		require.Equal(t, new(metadata.NodeID(2)), send(r, m, &m.Reply).get(t).Redirect)
	})
}

func TestALeaderThatGoesOnFromABodyIgnoresAFormerOne(t *testing.T) {
	run(t, topic{replicas: alone, prepare: func(r *rig) {
		tiered(r)
		r.upload(100)
		r.mustApply(&metadata.SetTopicConfigs{Topic: id.Topic, Storage: &metadata.Storage{}, DropBodies: true})
		tiered(r)
		r.upload(30)
	}}, func(t *testing.T, r *rig) {
		require.EqualValues(t, 30, r.append().get(t).Base)
	})
}
