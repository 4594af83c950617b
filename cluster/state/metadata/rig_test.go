package metadata_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

type nodes = metadata.NodeSet

// only is the partition that withPartition makes.
var only = metadata.PartitionID{Topic: metadata.TopicID{1}}

// rig applies records to an image, and fails the test if one is rejected as a whole.
type rig struct {
	t *testing.T
	*metadata.Image
	index uint64
}

// newRig registers a broker in each of the given racks, with ids from 1.
func newRig(t *testing.T, racks ...string) *rig {
	r := &rig{t: t, Image: metadata.NewImage(metadata.Globals{}, nil, nil)}
	for i, rack := range racks {
		r.apply(&metadata.RegisterNode{CleanEpoch: -1, Node: metadata.Node{
			ID: metadata.NodeID(i + 1), Broker: true, Rack: rack, Dirs: [][16]byte{{1}},
			Endpoints: []metadata.Endpoint{{Listener: "PLAINTEXT"}},
		}})
	}
	return r
}

// withPartition returns a rig of four brokers and one partition.
func withPartition(t *testing.T, replicas ...metadata.NodeID) *rig {
	r := newRig(t, "", "", "", "")
	r.apply(&metadata.CreateTopic{ID: only.Topic, Name: "t", Replicas: []nodes{replicas}})
	return r
}

// try returns the outcome of the record's first item, if it has items.
func (r *rig) try(change metadata.Change) error {
	r.t.Helper()
	r.index++
	image, result, err := r.Apply(r.index, change)
	require.NoError(r.t, err)
	r.Image = image
	if errs, _ := result.([]error); len(errs) > 0 {
		return errs[0]
	}
	return nil
}

func (r *rig) p() *metadata.Partition { return r.Partition(only) }

func (r *rig) setFenced(fenced bool, ids ...metadata.NodeID) {
	for _, id := range ids {
		r.apply(&metadata.FenceNode{Node: id, Epoch: r.Nodes[id].Epoch, Fenced: fenced})
	}
}

func (r *rig) fence(ids ...metadata.NodeID)   { r.setFenced(true, ids...) }
func (r *rig) unfence(ids ...metadata.NodeID) { r.setFenced(false, ids...) }

// restart registers a new run of a broker, by default after a crash.
func (r *rig) restart(id metadata.NodeID, how ...func(*metadata.RegisterNode)) {
	record := &metadata.RegisterNode{Node: *r.Nodes[id], CleanEpoch: -1}
	record.Node.Process++
	for _, edit := range how {
		edit(record)
	}
	r.apply(record)
}

func cleanly(r *metadata.RegisterNode)        { r.CleanEpoch = r.Node.Epoch }
func withNewDisk(r *metadata.RegisterNode)    { r.Node.Dirs = [][16]byte{{2}} }
func withoutReplica(r *metadata.RegisterNode) { r.Missing = []metadata.PartitionID{only} }

func (r *rig) update(from metadata.NodeID, update metadata.ReplicaUpdate) error {
	update.Partition = only
	return r.try(&metadata.UpdateReplicas{Node: from, Epoch: r.Nodes[from].Epoch, Updates: []metadata.ReplicaUpdate{update}})
}

// isrChange is what the leader would propose for an ISR that is large enough to commit.
func (r *rig) isrChange(isr ...metadata.NodeID) *metadata.ChangeISR {
	change := &metadata.ChangeISR{Version: r.p().Version, ISR: isr, Release: true, Joining: map[metadata.NodeID]metadata.NodeEpoch{}}
	for _, id := range isr {
		change.Joining[id] = r.Nodes[id].Epoch
	}
	return change
}

func (r *rig) setISR(isr ...metadata.NodeID) {
	r.t.Helper()
	require.NoError(r.t, r.update(r.p().Leader, metadata.ReplicaUpdate{ISR: r.isrChange(isr...)}))
}

func (r *rig) report(from metadata.NodeID, epoch batch.LeaderEpoch, end batch.Offset) {
	r.t.Helper()
	require.NoError(r.t, r.update(from, metadata.ReplicaUpdate{Report: &metadata.ReportLog{LeaderEpoch: r.p().LeaderEpoch, LastEpoch: epoch, End: end}}))
}

func (r *rig) move(target ...metadata.NodeID) error {
	return r.try(&metadata.Reassign{Moves: []metadata.Move{{Partition: only, Target: target}}})
}

func (r *rig) cancel() error {
	return r.try(&metadata.Reassign{Moves: []metadata.Move{{Partition: only, Cancel: true}}})
}

func (r *rig) elect(unclean bool) error {
	return r.try(&metadata.ElectLeaders{Partitions: []metadata.PartitionID{only}, Unclean: unclean})
}

func (r *rig) requireLeader(id metadata.NodeID) {
	r.t.Helper()
	require.Equal(r.t, id, r.p().Leader, "%+v", r.p())
}

func (r *rig) apply(change metadata.Change) {
	r.t.Helper()
	require.NoError(r.t, r.try(change))
}
