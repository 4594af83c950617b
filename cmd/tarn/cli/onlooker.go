package cli

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tarnlog/tarn/storage/pause"
)

// growthCheckInterval is how often an onlooker looks for partitions that have been added to its topic.
const growthCheckInterval = 5 * time.Second

// onlookerStarts returns where to read each partition from: the group's offset, or else fallback.
func (sel *selection) onlookerStarts(
	ctx context.Context, s *session, partitions int, fallback kgo.Offset,
) (map[int32]kgo.Offset, error) {
	committed, err := sel.committed(ctx, s)
	if err != nil {
		return nil, err
	}
	sel.resumeAt, sel.assigned = committed, partitions
	starts := map[int32]kgo.Offset{}
	for partition := range int32(partitions) {
		starts[partition] = fallback
		if offset, resumes := committed[partition]; resumes {
			starts[partition] = kgo.NewOffset().At(offset)
		}
	}
	return starts, nil
}

// followGrowth has an onlooker's client read, from their start, the partitions that are added to the
// topic. It returns when ctx ends.
func followGrowth(ctx context.Context, s *session, client *kgo.Client, name string, assigned int) {
	for pause.For(ctx, growthCheckInterval) {
		topic, err := s.topic(ctx, name, false)
		if err != nil {
			continue // The reading itself reports a topic that is gone, and waits out a broker that is.
		}
		for ; assigned < len(topic.Partitions); assigned++ {
			added := map[int32]kgo.Offset{int32(assigned): kgo.NewOffset().AtStart()}
			client.AddConsumePartitions(map[string]map[int32]kgo.Offset{name: added})
		}
	}
}
