// Package compactor has the actor that looks after the bucket.
//
// Every node with a store has one. Dedicated compactors do the work when any is alive, and brokers
// otherwise. Rewriting is shared among them, job by job; the chores that need doing only once fall
// to the one with the lowest id. The actor decides what is due; each duty runs on a goroutine.
package compactor

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/diskless"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/compaction/reclaimer"
	"github.com/tarnlog/tarn/compaction/table"
)

// maxJitter spreads the nodes' passes, which all start on the same tick of the wall clock, so that
// the first takes what there is and the others join in only if it cannot take it all.
const maxJitter = 50 * time.Millisecond

// ErrStopped is what a stopped compactor's requests would get. It takes none.
var ErrStopped = errors.New("the compactor stopped")

// Config is what a compactor works with.
type Config struct {
	Node   metadata.NodeID
	State  *state.State
	Reader *diskless.Reader
	Copier *backup.Copier
	Scribe *backup.Scribe
	Lake   *table.Lake // Nil if this node's settings forbid tables.
	// Epoch returns this run's epoch in an image, or 0 while it is not registered or is fenced.
	Epoch func(*metadata.Image) metadata.NodeEpoch
	// Settings returns the node's settings, with those changed at run time.
	Settings func() *settings.Values
	Propose  func(context.Context, state.Record) (any, error)
	// AgreedTime returns the time by which records' ages count, which another node's clock has reached too.
	AgreedTime func(context.Context) (now time.Time, known bool)
	// CopyOffsets puts in the bucket the offsets of the groups that this node coordinates.
	CopyOffsets func(context.Context) error

	Log     zerolog.Logger
	Metrics Metrics
}

// duty is work that recurs, one run at a time.
type duty struct {
	name  string
	every time.Duration
	// applies says whether the work falls to this node.
	applies func(standing) bool
	run     func(ctx context.Context, s standing) error

	alarm   *shell.Alarm
	failing bool
}

// standing is this node's place among those that could do the work.
type standing struct {
	epoch     metadata.NodeEpoch
	candidate bool // It is a dedicated compactor, or a broker while none is alive.
	first     bool // It is the candidate with the lowest id.
	allowed   bool // Its settings let it work.
	claims    bool // The raft state lists a job of its own.
}

func (s standing) shares() bool { return s.candidate && s.allowed }
func (s standing) keeps() bool  { return s.first && s.allowed }

// rewrites also holds for a node whose share has passed to others, until it has dropped its claims.
func (s standing) rewrites() bool { return s.shares() || s.claims }

type compactor struct {
	Config
	self      *shell.Self
	reclaimer *reclaimer.Reclaimer
	duties    []*duty
	tables    tables
	running   sync.WaitGroup

	compacted compactedTopics // Only the duty of log compaction touches it.
}

// New returns an incarnation of the compactor.
func New(config Config) shell.Behavior {
	c := &compactor{Config: config, reclaimer: &reclaimer.Reclaimer{State: config.State, Reader: config.Reader, Propose: config.Propose}}
	values := config.Settings()
	interval := settings.TarnCompactionInterval.Of(values)
	c.duties = []*duty{
		{name: "compaction", every: interval, applies: standing.rewrites, run: c.pass},
		{name: "key cleaning", every: interval, applies: standing.rewrites, run: c.clean},
		{name: "retention", every: settings.LogRetentionCheckInterval.Of(values), applies: standing.keeps, run: c.retain},
		{name: "deleting objects", every: min(interval/2, time.Second), applies: standing.keeps, run: c.reclaim},
		{name: "sweeping", every: min(interval, sweepInterval(values)), applies: standing.keeps, run: c.sweep},
		{name: "copying the metadata", every: interval, applies: func(standing) bool { return true }, run: c.copyState},
		{name: "copying groups' offsets", every: interval, applies: func(standing) bool { return true }, run: c.copyOffsets},
	}
	c.startTables()
	return c
}

func (c *compactor) Start(self *shell.Self) {
	c.self = self
	for _, d := range c.duties {
		d.alarm = self.NewAlarm(func() { c.begin(d) })
		d.schedule(time.Now())
	}
}

func (c *compactor) Stop() {
	for _, d := range c.duties {
		d.alarm.Clear()
	}
	c.running.Wait() // Their context has ended.
}

// Receive has nothing to do: alarms and completions are the compactor's only messages.
func (c *compactor) Receive(any) {}

// schedule sets the next run for the first tick after the last began, which may be past.
func (d *duty) schedule(lastBegan time.Time) {
	every := max(d.every, time.Millisecond)
	next := time.Until(lastBegan.Truncate(every).Add(every)) + rand.N(min(every/10, maxJitter))
	d.alarm.RingIn(min(next, every+maxJitter)) // The wall clock may have been set back.
}

func (c *compactor) begin(d *duty) {
	began, s := time.Now(), c.standing()
	if !d.applies(s) {
		d.schedule(began)
		return
	}
	c.running.Add(1)
	c.self.Go(func(ctx context.Context) func() {
		defer c.running.Done()
		err := d.run(ctx, s)
		return func() {
			if err != nil && !d.failing && ctx.Err() == nil {
				c.Log.Error().Err(err).Msgf("%s is failing, and will be tried again", d.name)
			} else if err == nil && d.failing {
				c.Log.Info().Msgf("%s works again", d.name)
			}
			d.failing = err != nil
			d.schedule(began)
		}
	})
}

func (c *compactor) standing() standing {
	image := c.State.Image()
	candidates := slices.DeleteFunc(image.SortedNodes(), func(n *metadata.Node) bool { return n.Fenced || !n.HasStore })
	isDedicated := func(n *metadata.Node) bool { return n.Compactor }
	dedicated := slices.ContainsFunc(candidates, isDedicated)
	if dedicated {
		candidates = slices.DeleteFunc(candidates, func(n *metadata.Node) bool { return !isDedicated(n) })
	}
	s := standing{epoch: c.Epoch(image), allowed: dedicated || settings.TarnCompactionOnBrokers.Of(c.Settings())}
	if at := slices.IndexFunc(candidates, func(n *metadata.Node) bool { return n.ID == c.Node }); at >= 0 && s.epoch != 0 {
		s.candidate, s.first = true, at == 0
	}
	for _, job := range c.State.Summary().Jobs {
		s.claims = s.claims || (job.Worker.Node == c.Node && job.Worker.Epoch == s.epoch)
	}
	return s
}

// topicSettings returns a function that resolves each topic's settings once.
func (c *compactor) topicSettings() func(*metadata.Topic) *settings.Topic {
	values, resolved := c.Settings(), map[*metadata.Topic]*settings.Topic{}
	// Whether this node could write a table does not matter: another may.
	forbidden := c.tableWriters(false).forbidden
	return func(topic *metadata.Topic) *settings.Topic {
		if resolved[topic] == nil {
			resolved[topic] = values.Topic(topic.Configs)
			resolved[topic].Table.Enable = topic.Table != "" && !forbidden
		}
		return resolved[topic]
	}
}
