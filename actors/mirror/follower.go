package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/groups"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/mirror/source"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

const (
	// roundInterval is the least time between two looks at the source's groups or topics. Where a look takes long,
	// the next waits restFactor times as long as it took.
	roundInterval = 5 * time.Second
	restFactor    = 10
	// hurriedInterval is the time between two looks while a promotion waits for one to succeed.
	hurriedInterval = 200 * time.Millisecond
	roundTimeout    = 2 * time.Minute
	parallelChanges = 16
)

// rest waits between two rounds. It ends early if the mirror is steered, or if wake says so of a view.
func (p *post) rest(ctx context.Context, m *metadata.Mirror, interval time.Duration, wake func(*supervisor.View) bool) {
	waiting, cancel := context.WithTimeout(ctx, interval)
	defer cancel()
	_ = p.Node.Supervisor.Await(waiting, func(view *supervisor.View) bool { // It fails when the time is up.
		now := p.mirrorIn(view)
		return now != nil && now.Round != m.Round || wake(view)
	})
}

func restAfter(began time.Time) time.Duration {
	return max(roundInterval, restFactor*time.Since(began))
}

// follower takes the offsets of the source's groups that this broker coordinates here.
type follower struct {
	*post
	copier msg.Receiver
	// round is the mirror's, as last seen.
	round      uint64
	roundBegan time.Time
	// shareStarts has, by group, those that were last set.
	shareStarts map[string][]groups.ShareStart
}

func (f *follower) run(ctx context.Context) {
	for ctx.Err() == nil {
		view, began := f.Node.View(), time.Now()
		m := f.mirrorIn(view)
		if m == nil {
			return
		}
		coordinators, interval := coordinatorsIn(view), roundInterval
		if m.Copies() {
			if m.Round != f.round {
				f.round, f.roundBegan = m.Round, began
			}
			// A transaction that has committed may have yet to get its marker in the source's offsets topic.
			err := f.follow(ctx, view, m.IsDraining() && began.Sub(f.roundBegan) < settlingPatience)
			f.copier.Send(groupsFollowed{round: m.Round, coordinators: coordinators, err: err})
			interval = restAfter(began)
			if err != nil && m.IsDraining() {
				interval = hurriedInterval
			}
		}
		f.rest(ctx, m, interval, func(next *supervisor.View) bool { return !slices.Equal(coordinatorsIn(next), coordinators) })
	}
}

// coordinatorsIn lists the partitions of the offsets topic that this broker leads.
func coordinatorsIn(view *supervisor.View) (indexes []int32) {
	for _, handle := range groups.In(view).All() {
		indexes = append(indexes, handle.Log.ID.Index)
	}
	slices.Sort(indexes)
	return indexes
}

func (f *follower) follow(ctx context.Context, view *supervisor.View, stable bool) error {
	here := groups.In(view)
	if len(here.All()) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	wanted := func(name string) bool { return here.Of(name).Err == nil && !lag.IsTableGroup(name) }
	found, failure := f.source.Groups(ctx, wanted, stable)
	outcomes := make([]error, len(found))
	commits, _ := parallel.New(ctx, parallelChanges)
	for i, g := range found {
		if g.Share {
			outcomes[i] = f.moveShares(ctx, view, g)
		} else {
			commits.Run(func() { outcomes[i] = f.commit(ctx, view, g) })
		}
	}
	commits.Join()
	for i, err := range outcomes {
		if err != nil {
			failure = cmp.Or(failure, fmt.Errorf("cannot take the offsets of the group %.300q: %w", found[i].Name, err))
		}
	}
	return failure
}

// copyOf returns the topic that a position at the source is for, or nil if the mirror does not copy that partition.
func (f *follower) copyOf(view *supervisor.View, position source.Position) *metadata.Topic {
	topic := view.Topic(position.Topic)
	if topic == nil || !topic.Origin.IsMirrored() || topic.Origin.Mirror != f.name || !topic.Has(position.Index) {
		return nil
	}
	if topic.Origin.Of(position.Index).Halt != "" { // The source's offsets have come to mean other records.
		return nil
	}
	return topic
}

func (f *follower) commit(ctx context.Context, view *supervisor.View, g source.Group) error {
	request := group.FollowRequest{Group: g.Name}
	for _, position := range g.Positions {
		if topic := f.copyOf(view, position); topic != nil {
			request.Offsets = append(request.Offsets, group.Offset{
				TopicPartition: group.TopicPartition{Topic: topic.Name, Partition: position.Index}, TopicID: topic.ID,
				Position: group.Position{Offset: position.Offset, Metadata: position.Metadata},
			})
		}
	}
	if len(request.Offsets) == 0 {
		return nil
	}
	outcomes, err := coordinator.Ask[[]error](ctx, groups.In(view).Of(g.Name), (*group.Machine).Follow, request)
	return cmp.Or(err, cmp.Or(outcomes...))
}

// moveShares has a share group start where it does at the source, or at the end of the copy if that is earlier.
// It is not told of single records that the source's group has finished after its start, and delivers those again.
func (f *follower) moveShares(ctx context.Context, view *supervisor.View, g source.Group) error {
	var starts []groups.ShareStart
	lookups := map[metadata.PartitionID][]batch.Offset{}
	for _, position := range g.Positions {
		if topic := f.copyOf(view, position); topic != nil {
			id := topic.PartitionID(position.Index)
			starts, lookups[id] = append(starts, groups.ShareStart{Partition: id, Offset: batch.Offset(position.Offset)}), nil
		}
	}
	if slices.Equal(starts, f.shareStarts[g.Name]) {
		return nil
	}
	outlines, behind := f.Outlines(ctx, lookups), false
	for i, start := range starts {
		outline, known := outlines[start.Partition]
		if !known {
			return errors.New("a partition of its topics has no leader")
		}
		behind = behind || outline.End < start.Offset
		starts[i].Offset = min(start.Offset, outline.End)
	}
	outcomes, err := f.Groups.AlterShareOffsets(ctx, g.Name, starts)
	if errors.Is(err, kerr.NonEmptyGroup) {
		return nil // It has moved here already.
	}
	if err := cmp.Or(err, cmp.Or(outcomes...)); err != nil {
		return err
	}
	if f.shareStarts == nil {
		f.shareStarts = map[string][]groups.ShareStart{}
	}
	f.shareStarts[g.Name] = starts
	if behind && f.mirrorIn(view).IsDraining() {
		return errors.New("it is ahead of the records that have been copied")
	}
	return nil
}
