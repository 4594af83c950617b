package cli

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	readCommitted   = "read_committed"
	readUncommitted = "read_uncommitted"
)

// selection says which records a consumer reads.
type selection struct {
	topic     string
	partition *int32 // Nil means all.
	// start is an offset, or a kind of auto.offset.reset. A group's own offsets come first.
	start     string
	exact     int64 // start as a number, if it is one.
	sinceMs   int64 // The time to start at, if start is byDuration.
	group     string
	isolation string
	// onlooker says that the reader starts at the group's offsets and stays out of the group, whose
	// members would otherwise have to give it partitions.
	onlooker bool
	// resumeAt has the group's offsets as an onlooker found them. What the group reads later does not count.
	resumeAt map[int32]int64
	assigned int // How many partitions an onlooker reads.
}

// complete takes from a client's file what the flags have left open.
func (sel *selection) complete(s *session) {
	if sel.start == "" {
		sel.start = cmp.Or(s.choice("auto.offset.reset"), latest)
	}
	if strings.HasPrefix(sel.start, byDuration) {
		span, _ := parseReset(sel.start) // It was checked when the file was read.
		sel.start, sel.sinceMs = byDuration, max(time.Now().Add(-span).UnixMilli(), 0)
	}
	sel.isolation = cmp.Or(sel.isolation, s.choice("isolation.level"), readUncommitted)
}

// options checks the selection against the topic, and returns a client's options for it.
func (sel *selection) options(ctx context.Context, s *session) ([]kgo.Opt, error) {
	topic, err := s.topic(ctx, sel.topic, false)
	if err != nil {
		return nil, err
	}
	if sel.partition != nil {
		if err := checkPartition(topic, *sel.partition); err != nil {
			return nil, err
		}
	}
	start := kgo.NewOffset().AtStart()
	options := []kgo.Opt{kgo.ConsumeResetOffset(start)} // A reader that retention overtakes skips no more than it must.
	if sel.isolation == readCommitted {
		options = append(options, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	switch sel.start {
	case earliest, noReset: // With noReset, this serves only partitions that are added later.
	case byDuration:
		start = start.AfterMilli(sel.sinceMs)
	case latest:
		start = start.AtEnd()
	default:
		if sel.partition == nil && len(topic.Partitions) > 1 {
			return nil, fmt.Errorf("--offset %s needs --partition, as topic %q has %d", sel.start, sel.topic, len(topic.Partitions))
		} else if sel.partition == nil {
			sel.partition = new(int32)
		}
		sel.exact, err = sel.exactStart(ctx, s)
		if err != nil {
			return nil, err
		}
		start = start.At(sel.exact)
	}
	if sel.onlooker {
		starts, err := sel.onlookerStarts(ctx, s, len(topic.Partitions), start)
		return append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{sel.topic: starts})), err
	}
	if sel.partition != nil {
		return append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{sel.topic: {*sel.partition: start}})), nil
	}
	return append(options, kgo.ConsumeTopics(sel.topic), kgo.ConsumeStartOffset(start)), nil
}

// exactStart returns start as a number that lies within the partition.
func (sel *selection) exactStart(ctx context.Context, s *session) (int64, error) {
	offset, err := strconv.ParseInt(sel.start, 10, 64)
	if err != nil {
		return 0, err
	}
	starts, err := sel.offsets(ctx, s.admin().ListStartOffsets)
	if err != nil {
		return 0, err
	}
	ends, err := sel.offsets(ctx, s.admin().ListEndOffsets)
	if first, end := starts[*sel.partition], ends[*sel.partition]; err == nil && (offset < first || offset > end) {
		err = fmt.Errorf("offset %d is out of range: partition %d starts at %d and ends at %d", offset, *sel.partition, first, end)
	}
	return offset, err
}

// The values of auto.offset.reset, which says where a consumer starts that has no offset.
const (
	earliest, latest = "earliest", "latest"
	noReset          = "none"
	byDuration       = "by_duration:" // A length of time follows.
)

// isoDuration matches the ISO 8601 durations that Kafka takes: days, hours, minutes and seconds.
var isoDuration = regexp.MustCompile(`^\+?p(?:(\d+)d)?(?:t(\d+h)?(\d+m)?(\d+(?:[.,]\d*)?s)?)?$`)

// parseReset checks a value of auto.offset.reset in lower case. For by_duration, it returns the duration.
func parseReset(value string) (time.Duration, error) {
	if value == earliest || value == latest || value == noReset {
		return 0, nil
	}
	text, timed := strings.CutPrefix(value, byDuration)
	if parts := isoDuration.FindStringSubmatch(text); timed && parts != nil {
		// Go's durations have no days, so those are written as hours, 24 times over.
		spelt := parts[2] + parts[3] + strings.Replace(parts[4], ",", ".", 1)
		if parts[1] != "" {
			spelt += strings.Repeat(parts[1]+"h", 24)
		}
		if span, err := time.ParseDuration(spelt); err == nil {
			return span, nil
		}
	}
	return 0, fmt.Errorf("%q is not earliest, latest, none, or by_duration: with a duration such as PT1H or P7D", value)
}
