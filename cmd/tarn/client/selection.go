package client

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	earliest, latest = "earliest", "latest"
	readCommitted    = "read_committed"
	readUncommitted  = "read_uncommitted"
)

// selection says which records a consumer reads.
type selection struct {
	topic     string
	partition *int32 // Nil means all.
	start     string // An offset, earliest or latest. A group's own offsets come first.
	group     string
	isolation string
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
	case earliest:
	case latest:
		start = start.AtEnd()
	default:
		if sel.partition == nil && len(topic.Partitions) > 1 {
			return nil, fmt.Errorf("--offset %s needs --partition, as topic %q has %d", sel.start, sel.topic, len(topic.Partitions))
		} else if sel.partition == nil {
			sel.partition = new(int32)
		}
		offset, err := sel.exactStart(ctx, s)
		if err != nil {
			return nil, err
		}
		start = start.At(offset)
	}
	if sel.partition != nil {
		return append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{sel.topic: {*sel.partition: start}})), nil
	}
	if sel.group != "" {
		options = append(options, kgo.ConsumerGroup(sel.group), kgo.AutoCommitMarks(), kgo.BlockRebalanceOnPoll())
	}
	return append(options, kgo.ConsumeTopics(sel.topic), kgo.ConsumeStartOffset(start)), nil
}

// exactStart returns start as a number that lies within the partition.
func (sel *selection) exactStart(ctx context.Context, s *session) (int64, error) {
	offset, err := strconv.ParseInt(sel.start, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("--offset takes a number, earliest or latest, not %q", sel.start)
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

// offsets lists an offset for each selected partition.
func (sel *selection) offsets(ctx context.Context, list offsetLister) (map[int32]int64, error) {
	listed, err := list(ctx, sel.topic)
	if err != nil {
		return nil, fmt.Errorf("list the offsets of topic %q: %w", sel.topic, err)
	}
	offsets := map[int32]int64{}
	for partition, found := range listed[sel.topic] {
		if sel.partition != nil && partition != *sel.partition {
			continue
		}
		if found.Err != nil {
			return nil, fmt.Errorf("list the offsets of %s-%d: %w", sel.topic, partition, found.Err)
		}
		offsets[partition] = found.Offset
	}
	return offsets, nil
}

// backlog has the offset at which to stop, for each partition that has not got there.
type backlog map[int32]int64

// take reports whether a record lies before the stop, and notes when its partition is done.
func (b backlog) take(record *kgo.Record) bool {
	end := b[record.Partition]
	if record.Offset+1 >= end {
		delete(b, record.Partition)
	}
	return record.Offset < end
}

// measureBacklog finds the partitions that have records between where the reading starts and their end.
func (sel *selection) measureBacklog(ctx context.Context, s *session) (backlog, error) {
	list := s.admin().ListEndOffsets
	if sel.isolation == readCommitted {
		list = s.admin().ListCommittedOffsets
	}
	ends, err := sel.offsets(ctx, list)
	if err != nil {
		return nil, err
	}
	committed, err := sel.prune(ctx, s, ends)
	exact, _ := strconv.ParseInt(sel.start, 10, 64)
	maps.DeleteFunc(ends, func(partition int32, end int64) bool {
		_, resumes := committed[partition]
		return !resumes && (sel.start == latest || exact >= end)
	})
	return ends, err
}

// prune drops the partitions whose records have been deleted, or read by any member of the group.
// It returns the group's offsets.
func (sel *selection) prune(ctx context.Context, s *session, b backlog) (committed map[int32]int64, err error) {
	starts, err := sel.offsets(ctx, s.admin().ListStartOffsets)
	if err != nil {
		return nil, err
	}
	if committed = map[int32]int64{}; sel.group != "" {
		fetched, err := s.groupOffsets(ctx, sel.group)
		if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
			return nil, fmt.Errorf("fetch the offsets of group %q: %w", sel.group, err)
		}
		for partition, offset := range fetched[sel.topic] {
			if offset.Err == nil && offset.At >= 0 {
				committed[partition] = offset.At
			}
		}
	}
	maps.DeleteFunc(b, func(partition int32, end int64) bool { return max(starts[partition], committed[partition]) >= end })
	return committed, nil
}
