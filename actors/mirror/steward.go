package mirror

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/mirror/source"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

const (
	// maxProblems bounds those that a survey keeps.
	maxProblems = 20
	// currentInterval is how often a mirror that keeps up notes the time.
	currentInterval = 10 * time.Minute
)

// steward looks after what a mirror needs only once in the cluster. It works on the live broker with the lowest id.
// For a moment two may think so, which does no harm: each of their records checks what it was planned from.
type steward struct {
	*post
}

func (s *steward) isInCharge(view *supervisor.View) bool {
	live := view.LiveBrokers()
	return len(live) > 0 && live[0].ID == s.Node.ID
}

func (s *steward) run(ctx context.Context) {
	for ctx.Err() == nil {
		view, began := s.Node.View(), time.Now()
		m, inCharge := s.mirrorIn(view), s.isInCharge(view)
		if m == nil {
			return
		}
		interval := roundInterval
		switch {
		case !inCharge || m.Phase == metadata.MirrorPaused:
		case m.Phase == metadata.MirrorPromoting:
			(&promotion{steward: s, mirror: m}).lead(ctx)
			interval = hurriedInterval
		default:
			s.surveyUntilSteered(ctx, m)
			interval = restAfter(began)
		}
		s.rest(ctx, m, interval, func(next *supervisor.View) bool { return s.isInCharge(next) != inCharge })
	}
}

// surveyUntilSteered gives up on a source that does not answer as soon as there is something else to do.
func (s *steward) surveyUntilSteered(ctx context.Context, m *metadata.Mirror) {
	ctx, cancel := s.whileRound(ctx, m.Round)
	defer cancel()
	s.survey(ctx, m)
}

// whileRound returns a context that ends when the mirror is steered.
func (s *steward) whileRound(ctx context.Context, round uint64) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		defer cancel()
		_ = s.Node.Supervisor.Await(ctx, func(view *supervisor.View) bool { // It fails when the caller is done.
			m := s.mirrorIn(view)
			return m == nil || m.Round != round
		})
	}()
	return ctx, cancel
}

// survey brings the topics, their configs, the ACLs and the quotas up to the source's. It records its problems,
// and returns them with the source's topics.
func (s *steward) survey(ctx context.Context, m *metadata.Mirror) (source.Cluster, []error) {
	asking, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	cluster, err := describeSource(asking, s.source, nil, m.SourceCluster)
	problems := []error{err}
	if err == nil {
		problems = append(s.followTopics(asking, m, cluster), s.followACLs(asking, m), s.followQuotas(asking, m))
		_, err := s.Node.InternalTopic(asking, metadata.OffsetsTopic)
		problems = append(problems, err)
	}
	problems = slices.DeleteFunc(problems, func(err error) bool { return err == nil })
	if ctx.Err() == nil {
		s.record(ctx, problems)
	}
	return cluster, problems
}

func (s *steward) record(ctx context.Context, problems []error) {
	view, now := s.Node.View(), time.Now()
	m := s.mirrorIn(view)
	if m == nil {
		return
	}
	survey := metadata.MirrorSurvey{Done: true, CurrentMs: m.Survey.CurrentMs}
	for _, problem := range problems[:min(len(problems), maxProblems)] {
		survey.Problems = append(survey.Problems, shortened(problem))
	}
	if seconds := mirror.StatusOf(view.Image, m, now).Seconds; seconds != nil {
		current := now.Add(-time.Duration(*seconds*float64(time.Second)) - roundInterval)
		if current.Sub(time.UnixMilli(survey.CurrentMs)) >= currentInterval {
			survey.CurrentMs = current.UnixMilli()
		}
	}
	if reflect.DeepEqual(survey, m.Survey) {
		return
	}
	if len(problems) > 0 && !slices.Equal(survey.Problems, m.Survey.Problems) {
		s.log.Warn().Err(problems[0]).Msg("the mirror cannot follow its source")
	}
	_, _ = s.Node.Propose(ctx, &metadata.ReportMirror{Name: s.name, Started: s.started, Node: s.Node.ID, Survey: &survey}) // The next survey tries again.
}

func (s *steward) followACLs(ctx context.Context, m *metadata.Mirror) error {
	if !m.Spec.ACLs {
		return nil
	}
	theirs, err := s.source.ACLs(ctx)
	if err != nil {
		return err
	}
	if record := s.Node.View().PlanACLs(m, theirs); record != nil {
		_, err = s.Node.Propose(ctx, record)
	}
	return failedTo("copy the source's ACLs", err)
}

func (s *steward) followQuotas(ctx context.Context, m *metadata.Mirror) error {
	if !m.Spec.Quotas {
		return nil
	}
	theirs, err := s.source.Quotas(ctx)
	if err != nil {
		return err
	}
	if record := (&metadata.FollowQuotas{Mirror: s.name, Source: theirs}); len(record.Changes(m)) > 0 {
		_, err = s.Node.Propose(ctx, record)
	}
	return failedTo("copy the source's quotas", err)
}

// failedTo passes nil on.
func failedTo(what string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s: %w", what, err)
}
