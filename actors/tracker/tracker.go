// Package tracker has the actor that watches the groups which a broker coordinates: it warns of those
// that retention is catching up with, offers their figures as metrics, and tells the cluster where the
// groups that hold retention back stand.
//
// It works in rounds, one at a time. A round waits on other actors and brokers, so it runs on a goroutine.
package tracker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
)

const (
	minInterval = 50 * time.Millisecond
	// maxLines bounds the log lines of each kind in a round.
	maxLines = 20
)

// ErrStopped is what a stopped tracker's requests would get. It takes none.
var ErrStopped = errors.New("the tracker stopped")

// Config is what a tracker works with.
type Config struct {
	Source
	Settings func() *settings.Values
	// Standings returns the offsets of the broker's groups, having passed on those that hold retention.
	Standings func(context.Context) []group.Standing

	Log     zerolog.Logger
	Metrics *Metrics
}

type tracker struct {
	Config
	self    *shell.Self
	alarm   *shell.Alarm
	machine lag.Tracker // Lent to the round that is running.
	running sync.WaitGroup
}

// The actor's messages.
type (
	roundDue   struct{}
	roundEnded struct {
		lag.Report
		unmeasured int // The partitions that gave no outline.
	}
)

// New returns an incarnation of the tracker.
func New(config Config) shell.Behavior { return &tracker{Config: config} }

func (t *tracker) Start(self *shell.Self) {
	t.self = self
	t.alarm = self.NewAlarm(func() { t.Receive(roundDue{}) })
	t.alarm.RingIn(t.interval())
}

func (t *tracker) Stop() {
	t.alarm.Clear()
	t.running.Wait() // Its context has ended.
}

func (t *tracker) Receive(message any) {
	switch m := message.(type) {
	case roundDue:
		t.running.Add(1)
		t.self.Go(func(ctx context.Context) func() {
			defer t.running.Done()
			ended := t.round(ctx)
			return func() { t.Receive(ended) }
		})
	case roundEnded:
		t.Metrics.show(m.Rows, int(settings.TarnLagMaxSeries.Of(t.Settings())), m.unmeasured)
		t.tell(zerolog.WarnLevel, m.Lost, "a group has lost records: they were deleted before it had read them")
		t.tell(zerolog.WarnLevel, m.AtRisk, "a group is about to lose records to retention")
		t.tell(zerolog.InfoLevel, m.Recovered, "a group is clear of retention again")
		t.alarm.RingIn(t.interval())
	}
}

func (t *tracker) interval() time.Duration {
	values := t.Settings()
	return max(min(settings.TarnLagCheckInterval.Of(values), settings.LogRetentionCheckInterval.Of(values)), minInterval)
}

func (t *tracker) round(ctx context.Context) roundEnded {
	standings := t.Standings(ctx)
	round := t.machine.Begin(lag.RoundConfig{Interval: t.interval(), WarnMargin: settings.TarnLagWarnMargin.Of(t.Settings()), Topic: t.Topic})
	unmeasured := t.fill(ctx, round, standings)
	return roundEnded{Report: round.Finish(), unmeasured: unmeasured}
}

func (t *tracker) tell(level zerolog.Level, rows []lag.Row, news string) {
	for i, row := range rows[:min(len(rows), maxLines)] {
		event := t.Log.WithLevel(level).Str("group", row.Group).Str("topic", row.Topic).Int64("lag", row.Lag).Float64("lag_seconds", row.LagSeconds)
		if row.MarginSeconds != nil {
			event.Float64("margin_seconds", *row.MarginSeconds)
		}
		if row.Lost > 0 {
			event.Int64("lost", row.Lost)
		}
		if i == maxLines-1 && len(rows) > maxLines {
			event.Int("more_groups", len(rows)-maxLines)
		}
		event.Msg(news)
	}
}
