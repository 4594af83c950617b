package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// positions follows how far a consumer has got, to notice records that are deleted before it reads
// them: the client skips those in silence. It goes by where a partition starts, because compaction
// and transactions also leave gaps between offsets.
type positions struct {
	topic  string
	remark func(format string, args ...any)
	// strict makes such a deletion an error, as auto.offset.reset=none asks.
	strict bool
	// hadNoRecord reports whether deleted offsets, from one up to another, are known to be no loss.
	hadNoRecord func(partition int32, from, to int64) bool

	mu   sync.Mutex
	next map[int32]int64 // The first offset that is yet to be read, in the partitions where that is known.
}

// advance notes that whatever lies before an offset has been read, or is not wanted.
func (p *positions) advance(partition int32, next int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next[partition] = max(p.next[partition], next)
}

// resume takes the offsets that a group's member is given, as other members may have read on.
func (p *positions) resume(_ context.Context, _ *kgo.Client, fetched *kmsg.OffsetFetchResponse) error {
	for _, topic := range fetched.Topics {
		for _, committed := range topic.Partitions {
			if committed.ErrorCode == 0 && committed.Offset >= 0 {
				p.advance(committed.Partition, committed.Offset)
			}
		}
	}
	return nil
}

// startsAt notes that a partition has nothing left before an offset, and tells of what was not read.
func (p *positions) startsAt(partition int32, start int64) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	next, known := p.next[partition]
	if !known || start <= next {
		return nil
	}
	loss := fmt.Sprintf("offsets %d to %d of %s-%d were deleted before they were read", next, start-1, p.topic, partition)
	if p.strict {
		return errors.New(loss + ", and auto.offset.reset is none")
	}
	p.next[partition] = start
	if !p.hadNoRecord(partition, next, start) {
		p.remark("%s", loss)
	}
	return nil
}

// compare takes a survey's word for where the partitions start and how far the group has read.
func (p *positions) compare(found survey) error {
	for partition, offset := range found.committed {
		p.advance(partition, offset)
	}
	for _, partition := range slices.Sorted(maps.Keys(found.starts)) {
		if err := p.startsAt(partition, found.starts[partition]); err != nil {
			return err
		}
	}
	return nil
}
