package topology_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group/flexible"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/tasks"
	"github.com/tarnlog/tarn/cluster/coordinator/group/streams/topology"
)

type (
	sizes       = map[string]int32
	copartition = kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup
)

// join rekeys "clicks", and joins the result with "users" in a store. The reader comes first.
func join() topology.Spec {
	return topology.Spec{Subtopologies: []topology.Subtopology{{
		SubtopologyID: "0", SourceTopics: []string{"users"}, RepartitionSourceTopics: []kmsg.TopicInfo{{Topic: "rekeyed"}},
		StateChangelogTopics: []kmsg.TopicInfo{{Topic: "store", ReplicationFactor: 2, Configs: []kmsg.TopicInfoConfig{{Key: "k", Value: "v"}}}},
		CopartitionGroups:    []copartition{{SourceTopics: []int16{0}, RepartitionSourceTopics: []int16{0}}},
	}, {
		SubtopologyID: "1", SourceTopics: []string{"clicks"}, RepartitionSinkTopics: []string{"rekeyed"},
	}}}
}

func lay(t *testing.T, spec topology.Spec, existing sizes) *topology.Layout {
	checked, err := topology.New(spec)
	require.NoError(t, err)
	return checked.Lay(func(topic string) int32 { return existing[topic] })
}

func missing(layout *topology.Layout) sizes {
	all := sizes{}
	for _, topic := range layout.Missing {
		all[topic.Topic] = topic.NumPartitions
	}
	return all
}

func TestInternalTopicsTakeTheirSizesFromTheSources(t *testing.T) {
	sources := sizes{"users": 3, "clicks": 8}
	require.Equal(t, sizes{"rekeyed": 3, "store": 3}, missing(lay(t, join(), sources)))

	unjoined := join()
	unjoined.Subtopologies[0].CopartitionGroups = nil
	require.Equal(t, sizes{"rekeyed": 8, "store": 8}, missing(lay(t, unjoined, sources)))
	unjoined.Subtopologies[0].RepartitionSourceTopics[0].NumPartitions = 5
	require.Equal(t, sizes{"rekeyed": 5, "store": 5}, missing(lay(t, unjoined, sources)))

	chain := join()
	chain.Subtopologies[0].SourceTopics, chain.Subtopologies[0].CopartitionGroups = nil, nil
	chain.Subtopologies[0].RepartitionSinkTopics = []string{"back"}
	chain.Subtopologies[1].RepartitionSourceTopics = []kmsg.TopicInfo{{Topic: "back"}}
	require.Equal(t, sizes{"rekeyed": 8, "store": 8, "back": 8}, missing(lay(t, chain, sources)))

	ready := lay(t, join(), sizes{"users": 3, "clicks": 8, "rekeyed": 3, "store": 3})
	require.Equal(t, &topology.Layout{Tasks: []tasks.Subtopology{{ID: "0", Tasks: 3, Stateful: true}, {ID: "1", Tasks: 8}}}, ready)
}

func TestALayoutSaysWhatIsInTheWay(t *testing.T) {
	fixed := join()
	fixed.Subtopologies[0].RepartitionSourceTopics[0].NumPartitions = 5
	for _, c := range []struct {
		spec     topology.Spec
		existing sizes
		code     topology.StatusCode
		cause    string
	}{
		{join(), sizes{"users": 3}, topology.MissingSourceTopics, "clicks"},
		{fixed, sizes{"users": 3, "clicks": 8}, topology.IncorrectlyPartitionedTopics, "rekeyed has 5 and users has 3"},
		{join(), sizes{"users": 3, "clicks": 8, "store": 2}, topology.IncorrectlyPartitionedTopics, "store has 2 partitions, and needs 3"},
		{join(), sizes{"users": 3, "clicks": 50_000}, topology.IncorrectlyPartitionedTopics, "50003 tasks"},
	} {
		layout := lay(t, c.spec, c.existing)
		require.Equal(t, c.code, layout.Obstacle.Code)
		require.Contains(t, layout.Obstacle.Detail, c.cause)
		require.Empty(t, layout.Missing)
		require.Empty(t, layout.Tasks)
	}
}

func TestATopologyThatMakesNoSenseIsRefused(t *testing.T) {
	for cause, spoil := range map[string]func(*topology.Spec){
		"epoch is negative":     func(s *topology.Spec) { s.Epoch = -1 },
		"two subtopologies":     func(s *topology.Spec) { s.Subtopologies[1].SubtopologyID = "0" },
		"id is longer":          func(s *topology.Spec) { s.Subtopologies[1].SubtopologyID = strings.Repeat("1", 101) },
		"reads users twice":     func(s *topology.Spec) { s.Subtopologies[1].SourceTopics[0] = "users" },
		"reads no topic":        func(s *topology.Spec) { s.Subtopologies[1].SourceTopics = nil },
		"no source topic leads": func(s *topology.Spec) { s.Subtopologies[1].RepartitionSinkTopics = nil },
		"changelog topic store": func(s *topology.Spec) { s.Subtopologies[0].StateChangelogTopics[0].NumPartitions = 1 },
		"negative number":       func(s *topology.Spec) { s.Subtopologies[0].RepartitionSourceTopics[0].NumPartitions = -1 },
		"that it does not read": func(s *topology.Spec) { s.Subtopologies[0].CopartitionGroups[0].SourceTopics[0] = 1 },
		"bytes, and the limit is": func(s *topology.Spec) {
			s.Subtopologies[0].StateChangelogTopics[0].Configs[0].Value = strings.Repeat("v", 1<<20)
		},
		"2002 subtopologies": func(s *topology.Spec) {
			for id := range 2000 {
				s.Subtopologies = append(s.Subtopologies, topology.Subtopology{SubtopologyID: fmt.Sprint(id + 2), SourceTopics: []string{"t"}})
			}
		},
	} {
		spec := join()
		spoil(&spec)
		_, err := topology.New(spec)
		require.ErrorIs(t, err, kerr.StreamsInvalidTopology, cause)
		require.ErrorContains(t, err, cause)
	}
}

func TestATopologyIsReadAsItWasStored(t *testing.T) {
	stored, err := topology.New(join())
	require.NoError(t, err)
	r, err := flexible.Open(stored.Value())
	require.NoError(t, err)
	require.Equal(t, stored, topology.Read(r))
	require.NoError(t, r.Finish())
}
