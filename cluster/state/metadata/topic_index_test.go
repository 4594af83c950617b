package metadata_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// derived is all that an image answers from its index.
type derived struct {
	sorted, withTables, withHolds []*metadata.Topic
	stranded                      []metadata.PartitionID
	growth                        []metadata.Move
	diskless                      bool
	nameRefusal, limitRefusal     error
}

func derive(image *metadata.Image) derived {
	tooMany := &metadata.CreateTopic{
		ID: metadata.TopicID{9}, Name: "z", Diskless: true, Replicas: make([]nodes, 2), MaxPartitions: 1,
	}
	return derived{
		sorted:     image.SortedTopics(),
		withTables: slices.Collect(image.TopicsWithTables()), withHolds: slices.Collect(image.TopicsWithHolds()),
		stranded: image.Stranded(func(*metadata.Topic) bool { return true }), growth: image.Growth(),
		diskless:    image.HasBodies(),
		nameRefusal: image.CheckNewTopicName("a_b"), limitRefusal: image.CheckLimits(tooMany),
	}
}

// changeWithTables adds the records that give topics tables and holds.
func (g generator) changeWithTables() metadata.Change {
	id := g.partition().Topic
	table := []string{"", "n.x", "n.y", "n.x_dlt"}[g.IntN(4)]
	configs := []map[string]string{nil, {"tarn.retention.hold.groups": "g"}}[g.IntN(2)]
	topic := g.image.Topics.Get(id)
	switch {
	case !g.oneIn(4):
		return g.change()
	case topic == nil:
		name := []string{"a.b", "c"}[g.IntN(2)]
		return &metadata.CreateTopic{ID: id, Name: name, Diskless: true, Replicas: make([]nodes, 1), Table: table}
	}
	return &metadata.SetTopicConfigs{Topic: id, From: topic.Configs, To: configs, Table: table}
}

func TestAnImageKnowsWhatARebuiltOneDoesAndWhichTopicsChanged(t *testing.T) {
	tables := 0
	for seed := range uint64(40) {
		r := withPartition(t, 1, 2, 3)
		g := generator{Rand: rand.New(rand.NewPCG(seed, 1)), image: r.Image}
		for index := r.index + 1; index < 250; index++ {
			change := g.changeWithTables()
			next, _, _ := g.image.Apply(index, change)

			rebuilt := metadata.NewImage(next.Globals, next.SortedNodes(), slices.Collect(next.Topics.Values()))
			require.Equal(t, derive(rebuilt), derive(next), "seed %d: after %+v", seed, change)
			checkAgainstAScan(t, next)
			require.ElementsMatch(t, differingTopics(g.image, next), next.TopicsChangedSince(g.image))
			require.ElementsMatch(t, differingTopics(r.Image, next), next.TopicsChangedSince(r.Image))
			tables += len(derive(next).withTables)
			g.image = next
		}
	}
	require.Positive(t, tables)
}

// checkAgainstAScan works out without the index what the rebuilt image would get wrong in the same way.
func checkAgainstAScan(t *testing.T, image *metadata.Image) {
	partitions, diskless := 0, false
	stranded := image.Stranded(func(*metadata.Topic) bool { return true })
	for topic := range image.Topics.Values() {
		partitions += len(topic.Partitions)
		diskless = diskless || topic.Diskless
		if topic.Table != "" {
			require.Same(t, topic, image.TopicOfTable(topic.Table))
		}
		for id, p := range topic.Classic() {
			canServe := func(node metadata.NodeID) bool { return image.CanServe(p, node) }
			if p.Leader == metadata.NoNode && len(p.Eligible) > 0 && slices.ContainsFunc(p.Replicas, canServe) {
				require.Contains(t, stranded, id)
			}
		}
	}
	require.Equal(t, diskless, image.HasBodies())
	twoMore := &metadata.CreateTopic{ID: metadata.TopicID{9}, Name: "z", Diskless: true, Replicas: make([]nodes, 2)}
	twoMore.MaxPartitions = partitions + 2
	require.NoError(t, image.CheckLimits(twoMore))
	twoMore.MaxPartitions--
	require.Error(t, image.CheckLimits(twoMore))
}

func differingTopics(a, b *metadata.Image) (ids []metadata.TopicID) {
	for _, id := range slices.AppendSeq(slices.Collect(a.Topics.Keys()), b.Topics.Keys()) {
		if a.Topics.Get(id) != b.Topics.Get(id) && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}
