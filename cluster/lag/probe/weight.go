package probe

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/tierstate"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
)

// The write rate is that of the last recentWindow, else of the last longWindow. A partition with no
// timestamp in either is watched for watchFor, as its producers may set old ones.
const recentWindow, longWindow, watchFor = 10 * time.Second, 5 * time.Minute, time.Second

// weight is what retention.bytes goes by. No request tells where an offset lies in bytes, so all of a
// partition's offsets are taken to weigh the same.
type weight struct {
	sizeBytes                    int64 // Not positive if the broker does not say.
	sampledBytes, sampledOffsets int64
	offsetsPerSecond             float64
	oldestMs                     int64 // The timestamp of a classic log's first record, or 0.
}

// weigh finds sizes and write rates, where they matter.
func (m *measurement) weigh(ctx context.Context) {
	matters := func(p *partition) bool {
		return len(p.found) > 0 && slices.ContainsFunc(p.commits, func(c commit) bool { return lag.PolicyFor(p.topic.settings, c.group).WeighsSize() })
	}
	classic := m.partitions(func(p *partition) bool { return matters(p) && p.storage.Mode == tierstate.Classic })
	m.describeLogDirs(ctx, classic)
	m.listOffsets(ctx, classic, 0, func(p *partition, _ batch.Offset, timestampMs int64) { p.oldestMs = max(timestampMs, 0) })

	seemsIdle := func(p *partition) bool { return matters(p) && p.offsetsPerSecond == 0 }
	for _, window := range []time.Duration{recentWindow, longWindow} {
		now := time.Now()
		m.listOffsets(ctx, m.partitions(seemsIdle), now.Add(-window).UnixMilli(), func(p *partition, offset batch.Offset, timestampMs int64) {
			took := window
			if window == recentWindow || offset <= p.start { // Writing may have begun within it.
				took = max(now.Sub(time.UnixMilli(timestampMs)), watchFor)
			}
			if offset >= 0 {
				p.offsetsPerSecond = float64(p.offsetsIn(offset, p.end)) / took.Seconds()
			}
		})
	}

	ends, began := map[*partition]batch.Offset{}, time.Now()
	m.listOffsets(ctx, m.partitions(seemsIdle), latest, func(p *partition, end batch.Offset, _ int64) { ends[p] = end })
	if len(ends) > 0 {
		pause.For(ctx, watchFor)
		m.listOffsets(ctx, m.partitions(seemsIdle), latest, func(p *partition, end batch.Offset, _ int64) {
			p.offsetsPerSecond = float64(p.offsetsIn(ends[p], end)) / time.Since(began).Seconds()
		})
	}
}

// describeLogDirs asks the leaders for sizes. It takes a permission that the rest does not, so
// without an answer the batches that were fetched stand for the log.
func (m *measurement) describeLogDirs(ctx context.Context, partitions []*partition) {
	requests := map[int32]*kmsg.DescribeLogDirsRequest{}
	for _, p := range partitions {
		if requests[p.leader] == nil {
			requests[p.leader] = kmsg.NewPtrDescribeLogDirsRequest()
		}
		r := requests[p.leader]
		if len(r.Topics) == 0 || r.Topics[len(r.Topics)-1].Topic != p.topic.name {
			r.Topics = append(r.Topics, kmsg.DescribeLogDirsRequestTopic{Topic: p.topic.name})
		}
		last := &r.Topics[len(r.Topics)-1]
		last.Partitions = append(last.Partitions, p.index)
	}
	for leader, request := range requests {
		response, err := request.RequestWith(ctx, m.client.Broker(int(leader)))
		if err != nil {
			continue
		}
		for _, dir := range response.Dirs {
			for _, t := range dir.Topics {
				for _, replica := range t.Partitions {
					if p := m.known(t.Topic, replica.Partition); p != nil && p.leader == leader && !replica.IsFuture {
						p.sizeBytes = replica.Size
					}
				}
			}
		}
	}
}

// bytesPerOffset goes by the size of as much of the partition as is known: all of it, what the bucket has of a
// tiered one, or else the batches that were fetched.
func (p *partition) bytesPerOffset() float64 {
	bytes, end := p.sizeBytes, p.end
	if p.storage.Mode == tierstate.Tiered {
		bytes, end = p.storage.BucketBytes, batch.Offset(p.storage.UploadedTo)
	} else if p.storage.Mode == tierstate.Diskless && p.storage.BucketBytes > 0 {
		bytes = p.storage.BucketBytes
	}
	if offsets := p.offsetsIn(p.start, end); bytes > 0 && offsets > 0 {
		return float64(bytes) / float64(offsets)
	}
	return float64(p.sampledBytes) / float64(max(p.sampledOffsets, 1))
}

// unread describes the first record from an offset on, or returns nil if there is none.
func (p *partition) unread(offset batch.Offset, nowMs int64) *lag.Unread {
	r, exists := p.found[offset]
	if !exists {
		return nil
	}
	perOffset := p.bytesPerOffset()
	unread := &lag.Unread{
		TimestampMs: r.timestampMs, AgesFromMs: r.batchMs,
		BytesAfter: int64(perOffset * float64(p.offsetsIn(r.batchEnd, p.end))), BytesPerSecond: perOffset * p.offsetsPerSecond,
	}
	// No request shows a log's segments. But in one that is younger than segment.ms they all ended by size.
	topic, ageMs := p.topic.settings, nowMs-p.oldestMs
	if p.sizeBytes > 0 && p.oldestMs > 0 && topic.SegmentBytes > 0 && ageMs < topic.SegmentMs-topic.SegmentJitterMs {
		segmentEnd := int64(math.Ceil(float64(p.sizeBytes-unread.BytesAfter)/float64(topic.SegmentBytes))) * topic.SegmentBytes
		if unread.BytesAfter = p.sizeBytes - segmentEnd; unread.BytesAfter < 0 {
			unread.BytesAfter = -lag.SegmentRoom(topic, topic.SegmentBytes+unread.BytesAfter, ageMs, unread.BytesPerSecond)
		}
	}
	return unread
}
