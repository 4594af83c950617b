package tracker

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// Source is where a round learns about partitions. Its functions leave out what they cannot find out soon.
type Source struct {
	Topic func(metadata.TopicID) (lag.Topic, bool)
	// Outlines outlines partitions, each with marks at some of the given offsets.
	Outlines func(context.Context, map[metadata.PartitionID][]batch.Offset) map[metadata.PartitionID]lag.Outline
}

// Measure runs a single round, outside any tracker. It returns a row for each group and partition. With an
// error, some rows are missing or have only rough times.
func (s Source) Measure(ctx context.Context, standings []group.Standing) ([]lag.Row, error) {
	round := new(lag.Tracker).Begin(lag.RoundConfig{Topic: s.Topic, LookUpAll: true})
	unmeasured := s.fill(ctx, round, standings)
	s.lookUp(ctx, round, round.Lookups()) // The records that follow markers and aborted transactions.
	rows, rough := round.PartitionRows()
	switch {
	case unmeasured > 0:
		return rows, fmt.Errorf("the leaders of %d partitions did not answer", unmeasured)
	case rough > 0:
		return rows, fmt.Errorf("%d of the times are estimates, because their records could not be read in time", rough)
	}
	return rows, nil
}

// fill gives a round all that it needs before it can finish.
func (s Source) fill(ctx context.Context, round *lag.Round, standings []group.Standing) (unmeasured int) {
	for _, standing := range standings {
		for _, c := range standing.Offsets {
			round.Add(standing.Group, metadata.PartitionID{Topic: c.TopicID, Index: c.Partition}, batch.Offset(c.Offset))
		}
	}
	all := map[metadata.PartitionID][]batch.Offset{}
	for _, id := range round.Partitions() {
		all[id] = nil
	}
	outlines := s.Outlines(ctx, all)
	round.NowMs = time.Now().UnixMilli()
	for id, outline := range outlines {
		round.Observe(id, outline)
	}
	lookups := round.Lookups()
	maps.DeleteFunc(lookups, func(id metadata.PartitionID, _ []batch.Offset) bool {
		_, answered := outlines[id]
		return !answered
	})
	s.lookUp(ctx, round, lookups)
	return len(all) - len(outlines)
}

func (s Source) lookUp(ctx context.Context, round *lag.Round, lookups map[metadata.PartitionID][]batch.Offset) {
	for id, outline := range s.Outlines(ctx, lookups) {
		round.Learn(id, outline.Marks)
		round.Learn(id, outline.DeletedBlanks(lookups[id]))
	}
}
