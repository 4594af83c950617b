package probe

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/batch"
)

// HadNoRecord reports whether a partition's deleted offsets in [from, to) are known to have been only
// markers, aborted records and gaps. Apache Kafka does not know.
func HadNoRecord(ctx context.Context, client *kgo.Client, topicName string, index int32, from, to batch.Offset) bool {
	m := &measurement{client: client, topics: map[string]*topic{}}
	p := m.partition(topicName, index)
	m.listOffsets(ctx, []*partition{p}, earliest, func(*partition, batch.Offset, int64) {})
	return p.notes.Retention.BlankOffsets(from, to) == int64(to-from)
}
