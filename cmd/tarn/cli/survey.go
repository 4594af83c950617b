package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// survey is where the selected partitions start, and how far the group, if there is one, has read them.
type survey struct {
	starts, committed map[int32]int64
}

func (sel *selection) survey(ctx context.Context, s *session) (found survey, err error) {
	// In this order, a member that reads on meanwhile cannot seem to have been overtaken.
	found.starts, err = sel.offsets(ctx, s.admin().ListStartOffsets)
	if err != nil {
		return survey{}, err
	}
	found.committed, err = sel.committed(ctx, s)
	return found, err
}

// committed returns the group's offsets in the topic.
func (sel *selection) committed(ctx context.Context, s *session) (map[int32]int64, error) {
	if sel.resumeAt != nil {
		return sel.resumeAt, nil
	}
	committed := map[int32]int64{}
	if sel.group == "" {
		return committed, nil
	}
	fetched, err := s.groupOffsets(ctx, sel.group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("fetch the offsets of group %q: %w", sel.group, err)
	}
	for partition, offset := range fetched[sel.topic] {
		if offset.Err == nil && offset.At >= 0 {
			committed[partition] = offset.At
		}
	}
	return committed, nil
}

// beginnings returns the offset at which the reading of each partition begins.
func (sel *selection) beginnings(ctx context.Context, s *session, found survey) (begins map[int32]int64, err error) {
	switch sel.start {
	case earliest:
		begins = maps.Clone(found.starts)
	case latest:
		begins, err = sel.ends(ctx, s)
	case byDuration:
		begins, err = sel.offsets(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
			return s.admin().ListOffsetsAfterMilli(ctx, sel.sinceMs, topics...)
		})
	case noReset:
		begins, err = map[int32]int64{}, sel.requireCommitted(found)
	default:
		begins = map[int32]int64{*sel.partition: sel.exact}
	}
	if err != nil {
		return nil, err
	}
	maps.Copy(begins, found.committed)
	return begins, nil
}

func (sel *selection) requireCommitted(found survey) error {
	const advice = ", and auto.offset.reset is none: give --from-beginning"
	if sel.group == "" {
		return errors.New("there is no group to resume" + advice + ", --offset or --group")
	}
	for _, partition := range slices.Sorted(maps.Keys(found.starts)) {
		if _, resumes := found.committed[partition]; !resumes {
			return fmt.Errorf("group %q has no offset in %s-%d"+advice, sel.group, sel.topic, partition)
		}
	}
	return nil
}

// ends lists the offset before which each selected partition can be read.
func (sel *selection) ends(ctx context.Context, s *session) (map[int32]int64, error) {
	if sel.isolation == readCommitted {
		return sel.offsets(ctx, s.admin().ListCommittedOffsets)
	}
	return sel.offsets(ctx, s.admin().ListEndOffsets)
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

// dropBefore drops the partitions that have nothing to read from these offsets on.
func (b backlog) dropBefore(offsets map[int32]int64) {
	maps.DeleteFunc(b, func(partition int32, end int64) bool { return offsets[partition] >= end })
}
