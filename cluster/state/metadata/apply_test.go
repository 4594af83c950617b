package metadata_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fxamacker/cbor/v2"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

func TestAnyRecordLeavesTheOldImageAloneAndTheNewOneSound(t *testing.T) {
	for seed := range uint64(40) {
		r := withPartition(t, 1, 2, 3)
		g := generator{Rand: rand.New(rand.NewPCG(seed, 0)), image: r.Image}
		before := describe(t, g.image)
		for index := r.index + 1; index < 250; index++ {
			change := g.change()
			next, _, err := g.image.Apply(index, change)
			require.Equal(t, before, describe(t, g.image), "seed %d: %+v altered the old image", seed, change)
			if err != nil {
				require.Same(t, g.image, next)
				continue
			}
			again, _, _ := g.image.Apply(index, change)
			before = describe(t, next)
			require.Equal(t, before, describe(t, again), "seed %d: %+v is not deterministic", seed, change)
			for topic := range next.Topics.Values() {
				require.Same(t, topic, next.Topic(topic.Name))
				for id, p := range topic.Classic() {
					require.Empty(t, flaw(next, g.image.Partition(id), p), "seed %d: %+v led to %+v", seed, change, p)
				}
			}
			g.image = next
		}
	}
}

func describe(t *testing.T, image *metadata.Image) string {
	named := []bool{image.Topic("a") != nil, image.Topic("t") != nil}
	encoding, err := cbor.CoreDetEncOptions().EncMode()
	require.NoError(t, err)
	text, err := encoding.Marshal([]any{image.Globals, image.StoredTables(), image.SortedNodes(), image.SortedTopics(), named})
	require.NoError(t, err)
	return string(text)
}

// flaw names the rule that a partition breaks, if any. before is nil for a new one.
func flaw(image *metadata.Image, before, p *metadata.Partition) string {
	candidates := slices.Concat(p.ISR, p.Eligible, p.Unclean)
	switch {
	case len(p.Replicas) == 0 || len(nodes{}.With(p.Replicas...)) != len(p.Replicas):
		return "the replicas are not a set of at least one"
	case len(p.Replicas.Where(candidates.Has)) != len(candidates):
		return "ISR, Eligible and Unclean are not separate sets of replicas"
	case slices.ContainsFunc(p.ISR, func(id metadata.NodeID) bool { return !image.CanServe(p, id) }):
		return "a member of the ISR cannot serve"
	case (p.Leader != metadata.NoNode || len(p.ISR) > 0) && !p.ISR.Has(p.Leader):
		return "the leader is not from the ISR"
	case slices.ContainsFunc(p.Reports, func(r metadata.LogEnd) bool { return !p.Unclean.Has(r.Node) }):
		return "a report is not from an unclean replica"
	case before == nil || before == p:
	case p.Version <= before.Version:
		return "the version did not rise"
	case p.LeaderEpoch < before.LeaderEpoch || (p.Leader != before.Leader && p.LeaderEpoch == before.LeaderEpoch):
		return "the leader epoch did not follow the leader"
	}
	return ""
}

// generator makes records from few enough values that many are valid.
type generator struct {
	*rand.Rand
	image *metadata.Image
}

func (g generator) change() metadata.Change {
	id, partition := g.node(), g.partition()
	switch g.IntN(20) {
	case 0, 1, 2, 3:
		return &metadata.RegisterNode{
			Node:       metadata.Node{ID: id, Process: g.Uint64N(4), Broker: !g.oneIn(10), Dirs: [][16]byte{{byte(g.IntN(2))}}},
			CleanEpoch: g.epoch(id) - metadata.NodeEpoch(g.IntN(2)), Missing: some(g, g.partition), Failed: some(g, g.partition),
		}
	case 4, 5:
		return &metadata.FenceNode{Node: id, Epoch: g.epoch(id), Fenced: g.oneIn(2)}
	case 6:
		return []metadata.Change{&metadata.UnregisterNode{Node: id}, &metadata.DeleteTopic{Topic: partition.Topic}}[g.IntN(2)]
	case 7, 8:
		name := []string{"a", "t", "a.b", "a_b", "", "/"}[g.IntN(6)]
		return &metadata.CreateTopic{ID: partition.Topic, Name: name, Diskless: g.oneIn(5), Replicas: some(g, g.nodes), GrowTo: g.IntN(4)}
	case 9:
		return &metadata.AddPartitions{Topic: partition.Topic, From: g.IntN(4) - 1, Replicas: some(g, g.nodes)}
	case 10:
		return []metadata.Change{
			&metadata.SetTopicConfigs{Topic: partition.Topic, From: g.configs(), To: g.configs()},
			&metadata.SetBrokerConfigs{Broker: id, From: g.configs(), To: g.configs()},
			&metadata.ReserveProducerIDs{Count: g.Uint32()},
		}[g.IntN(3)]
	case 11:
		return &metadata.ElectLeaders{Partitions: some(g, g.partition), Unclean: g.oneIn(2)}
	case 12, 13:
		return &metadata.Reassign{KeepCount: g.oneIn(4), Moves: some(g, func() metadata.Move {
			return metadata.Move{Partition: g.partition(), Target: g.nodes(), Cancel: g.oneIn(4)}
		})}
	}
	return &metadata.UpdateReplicas{Node: id, Epoch: g.epoch(id), Updates: some(g, func() metadata.ReplicaUpdate { return g.update(id) })}
}

func (g generator) update(from metadata.NodeID) metadata.ReplicaUpdate {
	update, p := metadata.ReplicaUpdate{Partition: g.partition(), Failed: g.oneIn(2)}, &metadata.Partition{}
	if known := g.image.Partition(update.Partition); known != nil {
		p = known
	}
	if g.oneIn(2) {
		update.ISR = &metadata.ChangeISR{Version: p.Version, ISR: g.nodes().With(from), Release: g.oneIn(2), Joining: map[metadata.NodeID]metadata.NodeEpoch{}}
		for id, node := range g.image.Nodes {
			update.ISR.Joining[id] = node.Epoch
		}
	} else if !g.oneIn(4) {
		update.Report = &metadata.ReportLog{LeaderEpoch: p.LeaderEpoch, End: batch.Offset(g.IntN(3) - 1)}
	}
	return update
}

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }
func (g generator) nodes() nodes     { return some(g, g.node) }

func (g generator) node() metadata.NodeID {
	if g.oneIn(30) {
		return metadata.NoNode
	}
	return metadata.NodeID(1 + g.IntN(4))
}

func (g generator) epoch(id metadata.NodeID) metadata.NodeEpoch {
	if node := g.image.Nodes[id]; node != nil && !g.oneIn(10) {
		return node.Epoch
	}
	return 0
}

func (g generator) partition() metadata.PartitionID {
	return metadata.PartitionID{Topic: metadata.TopicID{byte(g.IntN(2))}, Index: []int32{-1, 0, 0, 0, 1, 7}[g.IntN(6)]}
}

func (g generator) configs() map[string]string {
	return []map[string]string{nil, {"k": "1"}, {"k": "2"}}[g.IntN(3)]
}

func some[T any](g generator, one func() T) (items []T) {
	for range g.IntN(4) {
		items = append(items, one())
	}
	return items
}
