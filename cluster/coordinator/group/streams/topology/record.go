package topology

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/group/flexible"
)

// Value returns the value of the topology's record. It must not be changed.
func (t *Topology) Value() []byte { return t.encoded }

func (t *Topology) encode() []byte {
	value := kbin.AppendInt32(kbin.AppendInt16(nil, 0), t.Epoch)
	value = flexible.AppendArray(value, t.Subtopologies, appendSubtopology)
	return flexible.AppendTags(value, nil)
}

func appendSubtopology(value []byte, s Subtopology) []byte {
	value = kbin.AppendCompactString(value, s.SubtopologyID)
	value = flexible.AppendTexts(value, s.SourceTopics)
	value = flexible.AppendTexts(value, s.SourceTopicRegex)
	value = flexible.AppendArray(value, s.StateChangelogTopics, appendTopic)
	value = flexible.AppendTexts(value, s.RepartitionSinkTopics)
	value = flexible.AppendArray(value, s.RepartitionSourceTopics, appendTopic)
	value = flexible.AppendArray(value, s.CopartitionGroups, appendCopartition)
	return flexible.AppendTags(value, nil)
}

func appendTopic(value []byte, topic kmsg.TopicInfo) []byte {
	value = kbin.AppendCompactString(value, topic.Topic)
	value = kbin.AppendInt16(kbin.AppendInt32(value, topic.NumPartitions), topic.ReplicationFactor)
	value = flexible.AppendArray(value, topic.Configs, func(value []byte, config kmsg.TopicInfoConfig) []byte {
		return flexible.AppendPair(value, config.Key, config.Value)
	})
	return flexible.AppendTags(value, nil)
}

func appendCopartition(value []byte, set copartition) []byte {
	for _, indexes := range [][]int16{set.SourceTopics, set.SourceTopicRegex, set.RepartitionSourceTopics} {
		value = flexible.AppendArray(value, indexes, kbin.AppendInt16)
	}
	return flexible.AppendTags(value, nil)
}

// Read decodes what follows the version in a topology's record. If that fails it tells the reader, and returns nil.
func Read(r *flexible.Reader) *Topology {
	spec := Spec{Epoch: r.Int32()}
	spec.Subtopologies = flexible.Array(r, func() Subtopology { return readSubtopology(r) })
	r.Tags(nil)
	t, err := New(spec)
	r.Fail(err)
	return t
}

func readSubtopology(r *flexible.Reader) Subtopology {
	topic := func() kmsg.TopicInfo { return readTopic(r) }
	s := Subtopology{
		SubtopologyID:           r.CompactString(),
		SourceTopics:            r.Texts(),
		SourceTopicRegex:        r.Texts(),
		StateChangelogTopics:    flexible.Array(r, topic),
		RepartitionSinkTopics:   r.Texts(),
		RepartitionSourceTopics: flexible.Array(r, topic),
		CopartitionGroups:       flexible.Array(r, func() copartition { return readCopartition(r) }),
	}
	r.Tags(nil)
	return s
}

func readTopic(r *flexible.Reader) kmsg.TopicInfo {
	topic := kmsg.TopicInfo{Topic: r.CompactString(), NumPartitions: r.Int32(), ReplicationFactor: r.Int16()}
	topic.Configs = flexible.Array(r, func() kmsg.TopicInfoConfig {
		key, value := r.Pair()
		return kmsg.TopicInfoConfig{Key: key, Value: value}
	})
	r.Tags(nil)
	return topic
}

func readCopartition(r *flexible.Reader) copartition {
	set := copartition{
		SourceTopics:            flexible.Array(r, r.Int16),
		SourceTopicRegex:        flexible.Array(r, r.Int16),
		RepartitionSourceTopics: flexible.Array(r, r.Int16),
	}
	r.Tags(nil)
	return set
}
