// Package uploader has the actor that copies a broker's classic partitions to the bucket.
//
// Once in each interval it uploads the committed batches of the copied partitions that the broker leads, many
// partitions to an object. It also hands over to the sequencer those that are to become diskless. The actor decides
// when a round is due, and a worker does it on a goroutine. A round starts from the replicated state alone, so one
// that fails or dies leaves at worst an orphan in the bucket.
package uploader

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/pause"
)

// ErrStopped is what a stopped uploader's requests would get. It takes none.
var ErrStopped = errors.New("the uploader stopped")

// shortestPause is the least time from a round that failed to one that is hurried. It doubles up to the interval.
const shortestPause = 250 * time.Millisecond

// Source is a copied partition that this broker leads.
type Source struct {
	ID        metadata.PartitionID
	Topic     string
	Partition msg.Receiver
	Copy      metadata.Copy
	// ToDiskless says that it is to be handed over, and Sealed that it takes no writes for that.
	ToDiskless, Sealed bool
}

// Config is what an uploader works with.
type Config struct {
	Node   metadata.NodeID
	State  *state.State
	Reader *bucket.Reader
	// Sources lists the partitions as the broker's view has them now.
	Sources  func() []Source
	Interval time.Duration
	// ObjectBytes is the size at which an object is full.
	ObjectBytes int
	// ProducerExpiration returns producer.id.expiration.ms.
	ProducerExpiration func() time.Duration
	// Generation returns the raft-issued generation for a new object.
	Generation func() uint64
	Propose    func(context.Context, state.Record) (any, error)
	// Cover returns nil once the bucket's copy of the metadata includes a raft index.
	Cover func(context.Context, uint64) error
	// SaveJournal returns nil once the bucket has the sequencer's journal.
	SaveJournal func(context.Context) error
	// Paused reports whether a tiered topic has stopped uploading.
	Paused func(metadata.TopicID) bool
	// Pace returns the least time from one round for commits to the next.
	Pace func() time.Duration

	Log     zerolog.Logger
	Metrics *Metrics
}

// Messages that ask for a round before the next is due.
type (
	// ModesChanged says that some partition may have to become diskless.
	ModesChanged struct{}
	// Crowded says that a disk is nearly full, and could be relieved by uploading.
	Crowded struct{}
	// CommitWaits says that a transaction's commit is not answered until some partitions have been uploaded.
	CommitWaits struct{}
)

// wish is what a round is to cover.
type wish struct {
	all, crowded, modes bool
	// rest is what the bookmark has.
	rest bool
}

type uploader struct {
	Config
	self  *shell.Self
	alarm *shell.Alarm

	nextTick time.Time
	wanted   wish
	busy     bool
	running  sync.WaitGroup
	// After a round has failed, none is hurried until notBefore.
	notBefore time.Time
	backoff   pause.Backoff
	failing   bool

	// commitWaits asks for a round for commits, which comes before any other, and no sooner than commitsNotBefore.
	commitWaits      atomic.Bool
	commitsNotBefore time.Time
	lastForCommits   bool
	stopwatch        stopwatch
	bookmark         bookmark
	// wholeSince is when the last regular round began, or zero if it has left a partition behind. It may come in several parts.
	wholeSince time.Time
}

// New returns an incarnation of the uploader.
func New(config Config) shell.Behavior {
	return &uploader{Config: config, backoff: pause.Backoff{Shortest: min(shortestPause, config.Interval), Longest: config.Interval}}
}

func (u *uploader) Start(self *shell.Self) {
	u.self, u.alarm = self, self.NewAlarm(u.consider)
	u.nextTick = u.tickAfter(time.Now())
	u.wanted.modes = true // An earlier incarnation may have left partitions sealed.
	u.consider()
}

func (u *uploader) Stop() {
	u.alarm.Clear()
	u.running.Wait()
}

func (u *uploader) Receive(message any) {
	switch message.(type) {
	case ModesChanged:
		u.wanted.modes = true
	case Crowded:
		u.wanted.crowded = true
	case CommitWaits:
		u.commitWaits.Store(true)
	}
	u.consider()
}

// tickAfter keeps to the wall clock, as compaction does, so that all the brokers' rounds count as one for merging.
func (u *uploader) tickAfter(now time.Time) time.Time {
	return now.Add(now.Truncate(u.Interval).Add(u.Interval).Sub(now))
}

// consider begins a round if one is due or wanted, and otherwise sets the alarm.
func (u *uploader) consider() {
	if u.busy {
		return
	}
	now := time.Now()
	if !now.Before(u.nextTick) {
		u.wanted.all, u.notBefore = true, time.Time{}
		u.nextTick = u.tickAfter(now)
	}
	u.alarm.RingBy(u.nextTick)
	othersDue := u.wanted != (wish{}) && !now.Before(u.notBefore)
	commitsDue := u.commitWaits.Load() && !now.Before(u.commitsNotBefore)
	switch {
	case commitsDue && (!othersDue || !u.lastForCommits): // The two kinds take turns, so that neither starves.
		u.beginForCommits(now)
	case othersDue:
		u.begin(now)
	default:
		if u.wanted != (wish{}) {
			u.alarm.RingBy(u.notBefore)
		}
		if u.commitWaits.Load() {
			u.alarm.RingBy(u.commitsNotBefore)
		}
	}
}

// beginForCommits leaves it to the coordinators to ask again, and to the regular rounds to report a failure.
func (u *uploader) beginForCommits(now time.Time) {
	u.commitWaits.Store(false)
	u.busy, u.lastForCommits = true, true
	u.running.Add(1)
	u.self.Go(func(ctx context.Context) func() {
		defer u.running.Done()
		outcome := (&worker{Config: u.Config, forCommits: true}).uploadAwaited(ctx)
		return func() {
			u.busy = false
			if outcome.bytes > 0 || outcome.err != nil {
				u.commitsNotBefore = now.Add(u.Pace())
			}
			u.consider()
		}
	})
}

func (u *uploader) begin(now time.Time) {
	wanted, until := u.wanted, u.nextTick
	u.wanted, u.busy, u.lastForCommits = wish{}, true, false
	u.running.Add(1)
	u.self.Go(func(ctx context.Context) func() {
		defer u.running.Done()
		outcome := (&worker{Config: u.Config, commitWaits: &u.commitWaits, stopwatch: &u.stopwatch, bookmark: &u.bookmark}).round(ctx, wanted, until)
		return func() { u.finished(now, wanted, outcome) }
	})
}

func (u *uploader) finished(began time.Time, wanted wish, outcome outcome) {
	u.busy = false
	switch {
	case outcome.err != nil && !u.failing:
		u.Log.Error().Err(outcome.err).Msg("uploading is failing, and will be tried again; what is not uploaded stays on disk")
		u.failing = true
	case outcome.err == nil && u.failing && wanted.all:
		u.Log.Info().Msg("uploading works again")
		u.failing = false
	}
	if wanted.all {
		u.wholeSince = began
	}
	regular, unfinished := wanted.all || wanted.rest, len(u.bookmark.unfinished) > 0
	if regular && (outcome.err != nil || outcome.behind) {
		u.wholeSince = time.Time{}
	}
	if regular && !unfinished && !u.wholeSince.IsZero() {
		u.Metrics.caughtUp(u.wholeSince)
	}
	u.wanted.modes = u.wanted.modes || outcome.unchanged
	if outcome.gaveWay { // It goes on after the round for commits.
		u.wanted.rest, u.wanted.crowded = unfinished, u.wanted.crowded || wanted.crowded
	}
	if outcome.err != nil || outcome.unchanged && !outcome.gaveWay {
		u.notBefore = time.Now().Add(u.backoff.Next())
	} else {
		u.backoff.Reset()
	}
	u.consider()
}
