// Package topology is the shape of a Streams application: which topics its parts read, write and keep state in.
// It checks a topology, stores it, and works out its tasks and internal topics from the topics that exist.
package topology

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/refusal"
)

// The limits of a topology, which is stored as one record.
const (
	maxBytes         = 1000 << 10
	maxSubtopologies = 2000
	maxIDBytes       = 100
	maxTasks         = 50_000
)

// These are the parts of a topology as a member sends them.
type (
	Spec        = kmsg.StreamsGroupHeartbeatRequestTopology
	Subtopology = kmsg.StreamsGroupHeartbeatRequestTopologySubtopology
	copartition = kmsg.StreamsGroupHeartbeatRequestTopologySubtopologyCopartitionGroup
)

// Topology is a Spec that makes sense. It never changes.
type Topology struct {
	Epoch         int32
	Subtopologies []Subtopology // In order of id.

	readers map[string]string // The id of the subtopology that reads each topic.
	encoded []byte
}

// New checks a topology, and keeps its slices.
func New(spec Spec) (*Topology, error) {
	t := &Topology{Epoch: spec.Epoch, Subtopologies: slices.Clone(spec.Subtopologies), readers: map[string]string{}}
	// Ids are numbers in practice, and upstream subtopologies tend to have the lower ones.
	slices.SortFunc(t.Subtopologies, func(a, b Subtopology) int {
		return cmp.Or(len(a.SubtopologyID)-len(b.SubtopologyID), cmp.Compare(a.SubtopologyID, b.SubtopologyID))
	})
	t.encoded = t.encode()
	if err := t.check(); err != nil {
		return nil, err
	}
	for _, s := range t.Subtopologies {
		for _, topic := range Inputs(s) {
			if _, taken := t.readers[topic]; taken {
				return nil, invalid("it reads %s twice", topic)
			}
			t.readers[topic] = s.SubtopologyID
		}
	}
	return t, nil
}

// Equal reports whether two topologies are the same, epochs included.
func (t *Topology) Equal(other *Topology) bool { return bytes.Equal(t.encoded, other.encoded) }

// Reader returns the id of the subtopology that reads a topic.
func (t *Topology) Reader(topic string) (id string, read bool) {
	id, read = t.readers[topic]
	return id, read
}

// Inputs lists the topics that a subtopology reads.
func Inputs(s Subtopology) []string {
	return slices.Concat(s.SourceTopics, names(s.RepartitionSourceTopics))
}

// Topics lists, in order, every topic that some subtopologies name.
func Topics(subtopologies []Subtopology) (topics []string) {
	for _, s := range subtopologies {
		topics = append(topics, slices.Concat(Inputs(s), s.RepartitionSinkTopics, names(s.StateChangelogTopics))...)
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

func names(topics []kmsg.TopicInfo) (names []string) {
	for _, topic := range topics {
		names = append(names, topic.Topic)
	}
	return names
}

// CheckNames refuses the topics that no topology may name.
func CheckNames(topics []string) error {
	for _, topic := range topics {
		if metadata.IsInternal(topic) {
			return invalid("it may not use %s, which is one of the cluster's own topics", topic)
		}
		if metadata.CheckTopicName(topic) != nil {
			return invalid("%.300q is not a valid name for a topic", topic)
		}
	}
	return nil
}

func invalid(format string, args ...any) error {
	return refusal.New(kerr.StreamsInvalidTopology, "the topology is invalid: "+format, args...)
}

func (t *Topology) check() error {
	switch {
	case t.Epoch < 0:
		return invalid("its epoch is negative")
	case len(t.Subtopologies) > maxSubtopologies:
		return invalid("it has %d subtopologies, and the limit is %d", len(t.Subtopologies), maxSubtopologies)
	case len(t.encoded) > maxBytes:
		return invalid("it takes %d bytes, and the limit is %d", len(t.encoded), maxBytes)
	}
	for i, s := range t.Subtopologies {
		if i > 0 && s.SubtopologyID == t.Subtopologies[i-1].SubtopologyID {
			return invalid("two subtopologies have the id %.100q", s.SubtopologyID)
		}
		if err := checkSubtopology(s); err != nil {
			return err
		}
	}
	// Whether a size can be derived does not depend on how large the source topics are.
	sizes := t.repartitionSizes(func(string) int32 { return 1 })
	for _, s := range t.Subtopologies {
		for _, topic := range s.RepartitionSourceTopics {
			if sizes[topic.Topic] == 0 {
				return invalid("repartition topic %s has no number of partitions, and no source topic leads to it", topic.Topic)
			}
		}
	}
	return nil
}

func checkSubtopology(s Subtopology) error {
	switch {
	case len(s.SubtopologyID) > maxIDBytes:
		return invalid("a subtopology's id is longer than %d bytes", maxIDBytes)
	case len(s.SourceTopicRegex) > 0:
		return refusal.New(kerr.InvalidRequest,
			"a streams group cannot read topics by regular expression: name them, or use group.protocol=classic")
	case len(Inputs(s)) == 0:
		return invalid("subtopology %q reads no topic", s.SubtopologyID)
	}
	for _, topic := range s.StateChangelogTopics {
		if topic.NumPartitions != 0 {
			return invalid("changelog topic %s sets a number of partitions, which follows from the source topics", topic.Topic)
		}
	}
	for _, topic := range s.RepartitionSourceTopics {
		if topic.NumPartitions < 0 {
			return invalid("repartition topic %s has a negative number of partitions", topic.Topic)
		}
	}
	for _, set := range s.CopartitionGroups {
		if len(set.SourceTopicRegex) > 0 || !within(set.SourceTopics, len(s.SourceTopics)) ||
			!within(set.RepartitionSourceTopics, len(s.RepartitionSourceTopics)) {
			return invalid("a copartition group of subtopology %q refers to a topic that it does not read", s.SubtopologyID)
		}
	}
	return nil
}

func within(indexes []int16, length int) bool {
	return !slices.ContainsFunc(indexes, func(i int16) bool { return i < 0 || int(i) >= length })
}
