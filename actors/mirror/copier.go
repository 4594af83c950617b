package mirror

import (
	"context"
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/mirror"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
)

const (
	// tick is the longest that the copier goes without looking for work.
	tick = 250 * time.Millisecond
	// settling lets a burst of changes, or of answers, cause one look.
	settling = 5 * time.Millisecond
	// stepTimeout bounds one piece of work on a goroutine.
	stepTimeout = 30 * time.Second
)

// The copier's messages.
type (
	viewChanged struct{}
	// groupsFollowed is the outcome of a round of the follower.
	groupsFollowed struct {
		round        uint64
		coordinators []int32
		err          error
	}
)

// copier is the actor that copies a broker's partitions of one mirror. It decides what is due, and goroutines do
// whatever waits for the source or for a partition.
type copier struct {
	*post
	self    *shell.Self
	alarm   *shell.Alarm
	working sync.WaitGroup

	view   *supervisor.View
	mirror *metadata.Mirror
	tracks map[metadata.PartitionID]*track
	// ordered has the tracks by topic and partition.
	ordered []*track

	fetcher  fetcher
	reporter reporter
}

// track is one partition in the copier's care, for one of its leader epochs.
type track struct {
	target
	cursor mirror.Cursor
	// busy says that a goroutine is working for it. Only one does at a time.
	busy bool
	// drained is its end for a promotion. It is nil again once anything more is copied.
	drained *metadata.MirroredEnd
}

func (t *track) isHalted() bool { return t.topic.Origin.Of(t.id.Index).Halt != "" }

func newCopier(p *post) *copier {
	c := &copier{post: p, tracks: map[metadata.PartitionID]*track{}}
	c.fetcher = fetcher{copier: c, lanes: map[int32]*lane{}, rate: quota.NewBucket()}
	c.reporter = reporter{copier: c}
	return c
}

func (c *copier) Start(self *shell.Self) {
	c.self, c.alarm = self, self.NewAlarm(c.look)
	c.alarm.RingIn(0)
}

func (c *copier) Stop() {
	c.alarm.Clear()
	c.working.Wait() // Their context has ended.
}

func (c *copier) Receive(message any) {
	if followed, ok := message.(groupsFollowed); ok {
		c.reporter.noteGroups(time.Now(), followed)
	}
	c.alarm.RingIn(settling)
}

// begin runs work on a goroutine, and then its completion in the actor.
func (c *copier) begin(work func(context.Context) (completion func())) {
	c.working.Add(1)
	c.self.Go(func(ctx context.Context) func() {
		defer c.working.Done()
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		return work(ctx)
	})
}

// look starts whatever is due.
func (c *copier) look() {
	now, view := time.Now(), c.Node.View()
	c.alarm.RingIn(tick)
	c.mirror = c.mirrorIn(view)
	if c.mirror == nil || !c.Node.Membership.Active(view.Image) {
		return
	}
	if c.view == nil || view.Topics != c.view.Topics || !maps.Equal(view.Nodes, c.view.Nodes) || len(c.tracks) < c.fetcher.owned {
		c.assign(view)
	}
	c.view = view
	for _, t := range c.ordered {
		switch forced := c.mirror.Promotion.Forced; {
		case t.busy || t.isHalted() && !forced:
		case !t.cursor.IsPlaced() && t.cursor.IsDue(now):
			c.place(t)
		case t.cursor.IsPlaced() && c.mirror.IsDraining() && t.drained == nil && (forced || t.cursor.IsCaughtUp()):
			c.drain(t)
		}
	}
	c.fetcher.look(now)
	c.reporter.look(now)
}

// assign gives the copier a track for each of the mirror's partitions that is this broker's to copy.
func (c *copier) assign(view *supervisor.View) {
	before := c.tracks
	c.tracks, c.ordered = map[metadata.PartitionID]*track{}, nil
	c.fetcher.owned, c.fetcher.total = 0, 0
	writers := slices.DeleteFunc(view.LiveBrokers(), func(broker *metadata.Node) bool { return !broker.HasStore })
	for _, described := range view.TopicsOfMirror(c.name) {
		topic := view.TopicByID(described.ID)
		c.fetcher.total += len(topic.Partitions)
		for i, p := range topic.Partitions {
			id := topic.PartitionID(int32(i))
			if copierOf(id, p, writers) != c.Node.ID {
				continue
			}
			c.fetcher.owned++
			actor, err := topic.Partition(id.Index)
			if err != nil { // It starts once the broker is registered.
				continue
			}
			t := before[id]
			if t == nil || t.actor != actor || t.partition.LeaderEpoch != p.LeaderEpoch {
				currentMs := max(c.mirror.Survey.CurrentMs, topic.Origin.BeganMs)
				t = &track{cursor: mirror.NewCursor(time.UnixMilli(currentMs)), target: target{writer: c.Governor.NewWriter()}}
			}
			t.target = target{post: c.post, id: id, topic: topic, partition: p, actor: actor, writer: t.writer}
			c.tracks[id], c.ordered = t, append(c.ordered, t)
		}
	}
}

// copierOf returns the broker that copies a partition. Any broker with a store can write to a diskless one, and
// they take those in turn. It does no harm if two disagree for a moment, as a batch is taken only at its own offset.
func copierOf(id metadata.PartitionID, p *metadata.Partition, writers []*metadata.Node) metadata.NodeID {
	if p.Mode() == metadata.Classic || len(writers) == 0 {
		return p.Leader
	}
	turn := int(binary.BigEndian.Uint16(id.Topic[:])) + int(id.Index)
	return writers[turn%len(writers)].ID
}

// workOn runs a step for a track. If it fails, the copy is looked at afresh after a pause.
func (c *copier) workOn(t *track, step func(context.Context, target) error, done func(error)) {
	t.busy = true
	at := t.target
	c.begin(func(ctx context.Context) func() {
		err := step(ctx, at)
		if diverged, ok := errors.AsType[mirror.Diverged](err); ok {
			at.halt(ctx, diverged)
		}
		return func() {
			t.busy = false
			if err != nil {
				t.cursor.Lose(time.Now(), err)
			}
			done(err)
		}
	})
}

func (c *copier) place(t *track) {
	var copied metadata.Span
	c.workOn(t, func(ctx context.Context, at target) (err error) {
		copied, err = at.offsets(ctx)
		return err
	}, func(err error) {
		if err == nil {
			t.cursor.Place(copied)
			t.drained = nil
			c.alarm.RingIn(settling)
		}
	})
}

func (c *copier) drain(t *track) {
	var end metadata.MirroredEnd
	c.workOn(t, func(ctx context.Context, at target) (err error) {
		end, err = at.end(ctx)
		return err
	}, func(err error) {
		if err == nil {
			end.SourceEpoch = t.cursor.SourceEpoch()
			t.drained = &end
			c.alarm.RingIn(settling)
		}
	})
}
