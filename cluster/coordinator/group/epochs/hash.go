package epochs

import (
	"encoding/binary"
	"hash/fnv"

	"github.com/tarnlog/tarn/cluster/coordinator/group/assignor"
)

// HashOf sums up the ids and sizes of a group's topics. The group's epoch rises when that changes.
func HashOf(topics []assignor.Topic) int64 {
	if len(topics) == 0 {
		return 0
	}
	hash := fnv.New64a()
	for _, topic := range topics {
		_, _ = hash.Write(binary.BigEndian.AppendUint32(topic.ID[:], uint32(topic.Partitions))) // It cannot fail.
	}
	return int64(hash.Sum64())
}
