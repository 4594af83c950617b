package metadata

import (
	"math"
	"strconv"
	"unicode/utf16"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/settings"
)

// The names of the internal topics.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
	ShareStateTopic   = "__share_group_state"
)

// InternalTopic is a topic in which coordinators keep their state. It is always classic.
type InternalTopic struct {
	Name string
	// These settings of the brokers shape the topic when it is created.
	Partitions, Factor, SegmentBytes *settings.Key[int32]
	// Configs returns its other configs.
	Configs func(*settings.Values) map[string]string
	// ImpossibleKey is a key that no real record has, so a tombstone with it changes nothing.
	ImpossibleKey []byte
}

var internalTopics = []*InternalTopic{
	{
		Name:         OffsetsTopic,
		Partitions:   settings.OffsetsTopicNumPartitions,
		Factor:       settings.OffsetsTopicReplicationFactor,
		SegmentBytes: settings.OffsetsTopicSegmentBytes,
		Configs: func(*settings.Values) map[string]string {
			return map[string]string{"compression.type": "producer"}
		},
		ImpossibleKey: (&kmsg.OffsetCommitKey{Version: 1, Partition: -1}).AppendTo(nil),
	},
	{
		Name:         TransactionsTopic,
		Partitions:   settings.TransactionStateLogNumPartitions,
		Factor:       settings.TransactionStateLogReplicationFactor,
		SegmentBytes: settings.TransactionStateLogSegmentBytes,
		Configs: func(values *settings.Values) map[string]string {
			return map[string]string{
				"compression.type":               "uncompressed",
				"unclean.leader.election.enable": "false",
				"min.insync.replicas":            strconv.Itoa(int(settings.TransactionStateLogMinISR.Of(values))),
			}
		},
		ImpossibleKey: new(kmsg.TxnMetadataKey).AppendTo(nil),
	},
	{
		Name:         ShareStateTopic,
		Partitions:   settings.ShareStateNumPartitions,
		Factor:       settings.ShareStateReplicationFactor,
		SegmentBytes: settings.ShareStateSegmentBytes,
		Configs: func(values *settings.Values) map[string]string {
			return map[string]string{
				"compression.type":               "producer",
				"unclean.leader.election.enable": "false",
				"min.insync.replicas":            strconv.Itoa(int(settings.ShareStateMinISR.Of(values))),
			}
		},
		ImpossibleKey: []byte{0xff, 0xff},
	},
}

// Internal returns the internal topic that has a name, or nil.
func Internal(name string) *InternalTopic {
	for _, topic := range internalTopics {
		if topic.Name == name {
			return topic
		}
	}
	return nil
}

// IsInternal reports whether a name is that of an internal topic.
func IsInternal(name string) bool { return Internal(name) != nil }

// PartitionOfKey picks the partition of an internal topic for a group or a transactional id. It does so as
// Kafka does, so that tools which read the topic find it: by the absolute value of the name's hash in Java.
func (t *Topic) PartitionOfKey(key string) int32 {
	var hash int32
	for _, unit := range utf16.Encode([]rune(key)) {
		hash = 31*hash + int32(unit)
	}
	if hash == math.MinInt32 {
		return 0
	}
	return max(hash, -hash) % int32(len(t.Partitions))
}
