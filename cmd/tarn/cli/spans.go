package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// partitionSpan is the offsets that a partition has.
type partitionSpan struct {
	partition  int32
	start, end int64
	// atTime is the first offset whose record is not older than the time that was asked for, or the end.
	atTime int64
}

// spans looks up the given partitions of a topic, or all. Unless the time is zero, it finds that in each too.
func (s *session) spans(ctx context.Context, name string, partitions []int32, at time.Time) (spans []partitionSpan, _ error) {
	topic, err := s.topic(ctx, name, false)
	if err != nil {
		return nil, err
	}
	for _, partition := range partitions {
		if err := checkPartition(topic, partition); err != nil {
			return nil, err
		}
	}
	var timed kadm.ListedOffsets
	var timeErr error
	if !at.IsZero() {
		timed, timeErr = s.admin().ListOffsetsAfterMilli(ctx, max(at.UnixMilli(), 0), name)
	}
	starts, startErr := s.admin().ListStartOffsets(ctx, name)
	ends, endErr := s.admin().ListEndOffsets(ctx, name)
	for partition := range int32(len(topic.Partitions)) {
		if len(partitions) > 0 && !slices.Contains(partitions, partition) {
			continue
		}
		span := partitionSpan{partition: partition}
		span.start, err = listedOffset(starts, name, partition, startErr)
		if err == nil {
			span.end, err = listedOffset(ends, name, partition, endErr)
		}
		if err == nil && !at.IsZero() {
			span.atTime, err = listedOffset(timed, name, partition, timeErr)
		}
		if err != nil {
			return nil, fmt.Errorf("look up the offsets of %s-%d: %w", name, partition, err)
		}
		spans = append(spans, span)
	}
	return spans, nil
}

// listedOffset lets a listing that failed for other partitions answer for this one.
func listedOffset(listed kadm.ListedOffsets, topic string, partition int32, failure error) (int64, error) {
	offset, found := listed.Lookup(topic, partition)
	if !found || offset.Err == nil && offset.Offset < 0 {
		return 0, cmp.Or(failure, errors.New("its leader did not answer"))
	}
	return offset.Offset, offset.Err
}

// check refuses an offset that the partition does not have, unless that is its end.
func (p partitionSpan) check(topic string, offset int64) error {
	if offset < p.start || offset > p.end {
		return fmt.Errorf("offset %d is not between the start of %s-%d, %d, and its end, %d: --partition picks others",
			offset, topic, p.partition, p.start, p.end)
	}
	return nil
}

// parseTime reads a moment with its zone, or how long ago that is.
func parseTime(flag, text string) (time.Time, error) {
	if ago, err := time.ParseDuration(strings.TrimPrefix(text, "-")); err == nil {
		return time.Now().Add(-ago), nil
	}
	at, err := time.Parse(time.RFC3339Nano, strings.Replace(text, " ", "T", 1))
	if err != nil {
		return at, fmt.Errorf("%s takes a time with its zone, such as 2027-01-31T08:00:00Z, or how long ago, such as 90m; not %q", flag, text)
	}
	return at, nil
}
