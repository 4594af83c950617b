package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/mirror/source"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	// quietPeriod is how long the source must have stood still before a promotion goes on.
	quietPeriod = 2 * time.Second
	// settlingPatience is how long the source is given to end its open transactions, before they are aborted here.
	// One that has committed can lack its markers for as long as it takes to replace a coordinator.
	settlingPatience = 15 * time.Second
	// recheckInterval is how often it is asked again while the brokers catch up.
	recheckInterval = 2 * time.Second
	// troublePatience is how long a promotion waits for a failure to pass, such as a change of leader.
	troublePatience = 20 * time.Second
)

// promotion is one attempt of a steward to promote a mirror. It keeps nothing that the next attempt would need.
//
// It notes where the source ends, and sees that stay so for the quiet period. Only then does it ask the brokers to
// drain, so the groups' offsets that they take are no older than those ends. Once each has reported, and the source
// still ends there, one record promotes all the topics.
type promotion struct {
	*steward
	mirror *metadata.Mirror
	// sourceEnds is nil if the promotion is forced.
	sourceEnds map[metadata.PartitionID]batch.Offset
	// sourceOpen says that the source had an open transaction when it was last asked.
	sourceOpen bool
}

// refused is a reason to call a promotion off at once.
type refused struct{ error }

func (p *promotion) lead(ctx context.Context) {
	err := p.attempt(ctx)
	reason, isRefusal := errors.AsType[refused](err)
	if !isRefusal || ctx.Err() != nil {
		return // It is done, or is begun again.
	}
	if _, err := p.Node.Propose(ctx, p.steer(metadata.RefusePromotion, shortened(reason))); err == nil {
		p.log.Warn().Err(reason).Msg("the mirror was not promoted")
	}
}

func (p *promotion) steer(action metadata.MirrorAction, refusal string) *metadata.SteerMirror {
	return &metadata.SteerMirror{Name: p.name, Action: action, Round: p.mirror.Round, Refusal: refusal}
}

func (p *promotion) attempt(ctx context.Context) error {
	if !p.mirror.Promotion.Forced {
		if err := p.awaitQuiet(ctx); err != nil {
			return err
		}
		if _, err := p.Node.Propose(ctx, p.steer(metadata.DrainMirror, "")); err != nil {
			return err
		}
		p.mirror = p.mirrorIn(p.Node.View())
		if p.mirror == nil || !p.mirror.IsDraining() || p.mirror.Promotion.Forced {
			return metadata.ErrConflict
		}
	}
	ends, err := p.awaitDrained(ctx)
	if err != nil {
		return err
	}
	record := &sequencer.Promote{Mirror: p.name, Round: p.mirror.Round, TimeMs: time.Now().UnixMilli(), Ends: ends}
	outcome, err := p.Node.Propose(ctx, record)
	if err == nil && outcome == nil {
		p.log.Info().Int("partitions", len(ends)).Msg("the mirror is promoted")
	}
	return err
}

// patiently repeats a step until it succeeds or is refused. One that keeps failing is refused too.
func patiently(ctx context.Context, step func() error) error {
	for began := time.Now(); ; {
		err := step()
		if _, final := errors.AsType[refused](err); err == nil || final || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), err)
		}
		if time.Since(began) >= troublePatience {
			return refused{fmt.Errorf("%w. If the source is gone for good, use --force", err)}
		}
		pause.For(ctx, time.Second)
	}
}

func (p *promotion) awaitQuiet(ctx context.Context) error {
	ctx, cancel := p.whileRound(ctx, p.mirror.Round)
	defer cancel()
	view := p.Node.View()
	for _, topic := range mirror.StatusOf(view.Image, p.mirror, time.Now()).Topics {
		if topic.Stopped > 0 {
			return refused{fmt.Errorf("topic %q, %s. A topic that is deleted here is copied afresh, and --force keeps what there is", topic.Name, topic.Problem)}
		}
	}
	err := patiently(ctx, func() error {
		_, problems := p.survey(ctx, p.mirror)
		return cmp.Or(problems...)
	})
	if err == nil && len(p.Node.View().TopicsOfMirror(p.name)) == 0 {
		err = refused{fmt.Errorf("no topic of the source matches %.300q", p.mirror.Spec.Topics)}
	}
	if err == nil {
		err = p.standStill(ctx)
	}
	if err != nil || !p.sourceOpen {
		return err
	}
	for began := time.Now(); p.sourceOpen && err == nil && time.Since(began) < settlingPatience-2*quietPeriod; {
		pause.For(ctx, time.Second)
		p.sourceEnds = nil // Markers move them.
		err = p.checkQuiet(ctx)
	}
	if err != nil {
		return err
	}
	return p.standStill(ctx)
}

// standStill refuses unless the source's ends stay as they are for the quiet period.
func (p *promotion) standStill(ctx context.Context) error {
	p.sourceEnds = nil
	if err := p.checkQuiet(ctx); err != nil {
		return err
	}
	pause.For(ctx, quietPeriod)
	return p.checkQuiet(ctx)
}

// checkQuiet notes where the source's partitions end, and refuses if it has noted other ends before.
func (p *promotion) checkQuiet(ctx context.Context) error {
	return patiently(ctx, func() error {
		ends, err := p.askEnds(ctx)
		if err != nil {
			return err
		}
		for id, end := range p.sourceEnds {
			if now, kept := ends[id]; kept && now != end {
				return refused{fmt.Errorf("the source is still being written to, as in partition %d of %q: stop its producers first",
					id.Index, p.nameOf(id))}
			}
		}
		p.sourceEnds = ends
		return nil
	})
}

func (p *promotion) nameOf(id metadata.PartitionID) string {
	if topic := p.Node.View().Topics.Get(id.Topic); topic != nil {
		return topic.Name
	}
	return id.Topic.String()
}

func (p *promotion) askEnds(ctx context.Context) (map[metadata.PartitionID]batch.Offset, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	cluster, err := describeSource(ctx, p.source, nil, p.mirror.SourceCluster)
	if err != nil {
		return nil, err
	}
	view := p.Node.View()
	selection, _ := mirror.Select(p.mirror.Spec) // The survey has.
	wanted, _ := sortTopics(view.Image, p.name, selection, cluster)
	if at := slices.IndexFunc(wanted, func(name string) bool { return view.Topic(name) == nil }); at >= 0 {
		return nil, refused{fmt.Errorf("the source has the topic %q, which has yet to be copied", wanted[at])}
	}
	var ids []metadata.PartitionID
	var wants []source.Want
	for _, ours := range view.TopicsOfMirror(p.name) {
		theirs, err := cluster.Origin(ours)
		if err != nil {
			return nil, refused{fmt.Errorf("topic %q: %w. Delete it here, or use --force", ours.Name, err)}
		}
		if len(theirs.Leaders) > len(ours.Partitions) {
			return nil, refused{fmt.Errorf("topic %q has just gained partitions at the source", ours.Name)}
		}
		for index := range int32(len(ours.Partitions)) {
			ids, wants = append(ids, ours.PartitionID(index)), append(wants, theirs.Want(index))
		}
	}
	ends := make(map[metadata.PartitionID]batch.Offset, len(ids))
	p.sourceOpen = false
	for i, answer := range p.source.Offsets(ctx, wants) {
		if answer.Err != nil {
			return nil, fmt.Errorf("topic %q, partition %d: %w", wants[i].Topic, wants[i].Index, answer.Err)
		}
		ends[ids[i]], p.sourceOpen = answer.Offsets.End, p.sourceOpen || answer.Open
	}
	return ends, nil
}

// awaitDrained returns the partitions' ends once the brokers have reported them, and the source has not moved.
func (p *promotion) awaitDrained(ctx context.Context) ([]metadata.MirroredEnd, error) {
	ctx, cancel := p.whileRound(ctx, p.mirror.Round)
	defer cancel()
	for lastWell := time.Now(); ctx.Err() == nil; {
		var ends []metadata.MirroredEnd
		waiting, stop := context.WithTimeout(ctx, recheckInterval)
		late := p.Node.Supervisor.Await(waiting, func(view *supervisor.View) (complete bool) {
			ends, complete = p.drainedIn(view)
			return complete
		})
		stop()
		if p.sourceEnds != nil {
			if err := p.checkQuiet(ctx); err != nil {
				return nil, err
			}
		}
		view := p.Node.View()
		m := p.mirrorIn(view)
		if late == nil || m == nil || !p.isInCharge(view) {
			return ends, late
		}
		if trouble := mirror.StatusOf(view.Image, m, time.Now()).Trouble(); trouble == "" || m.Promotion.Forced {
			lastWell = time.Now()
		} else if time.Since(lastWell) >= troublePatience {
			return nil, refused{errors.New(trouble)}
		}
	}
	return nil, ctx.Err()
}

func (p *promotion) drainedIn(view *supervisor.View) (_ []metadata.MirroredEnd, complete bool) {
	m := p.mirrorIn(view)
	if m == nil {
		return nil, false
	}
	ends, coordinators := map[metadata.PartitionID]metadata.MirroredEnd{}, map[int32]bool{}
	for _, report := range view.LiveReports(m) {
		if report.Drained == nil || report.Drained.Round != p.mirror.Round {
			continue
		}
		for _, index := range report.Drained.Coordinators {
			coordinators[index] = true
		}
		for _, end := range report.Drained.Ends {
			current := view.Partition(end.Partition)
			if current != nil && current.LeaderEpoch == end.LeaderEpoch && (p.sourceEnds == nil || p.sourceEnds[end.Partition] == end.End) {
				ends[end.Partition] = end
			}
		}
	}
	if p.sourceEnds != nil && len(coordinators) < len(view.Topic(metadata.OffsetsTopic).Partitions) {
		return nil, false
	}
	return slices.Collect(maps.Values(ends)), len(view.Undrained(view.TopicsOfMirror(p.name), ends)) == 0
}
