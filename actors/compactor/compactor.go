// Package compactor has the actor that looks after the bucket.
//
// Every node with a store has one. Dedicated compactors do the work when any is alive, and brokers
// otherwise. Rewriting is shared among them, job by job; the chores that need doing only once fall
// to the one with the lowest id. The actor decides what is due, and a worker does it on a goroutine.
package compactor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/tarnlog/tarn/actors/compactor/duty"
	"github.com/tarnlog/tarn/actors/shell"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/compaction/backup"
	"github.com/tarnlog/tarn/compaction/reclaimer"
)

// ErrStopped is what a stopped compactor's requests would get. It takes none.
var ErrStopped = errors.New("the compactor stopped")

// Config is what a compactor works with.
type Config struct {
	Node   metadata.NodeID
	State  reclaimer.State
	Reader *bucket.Reader
	Copier *backup.Copier
	// Epoch returns this run's epoch in an image, or 0 while it is not registered or is fenced.
	Epoch func(*metadata.Image) metadata.NodeEpoch
	// Settings returns the node's settings, with those changed at run time.
	Settings   func() *settings.Values
	Propose    func(context.Context, state.Record) (any, error)
	AgreedTime duty.Clock

	Log     zerolog.Logger
	Metrics Metrics
}

type compactor struct {
	Config
	rota duty.Rota
}

// chore is one of the compactor's duties. The actor receives it when it is due.
type chore struct {
	*duty.Duty
	// applies says whether the work falls to this node.
	applies func(standing) bool
	run     work
	last    finished
}

// work is one run of a chore. It returns the time before which another run would find nothing to do,
// unless the standing changes. 0 promises nothing.
type work func(context.Context, standing) (idleUntilMs int64, err error)

// finished is the message that ends a run.
type finished struct {
	chore       *chore
	from        standing
	idleUntilMs int64
	err         error
}

// New returns an incarnation of the compactor.
func New(config Config) shell.Behavior { return &compactor{Config: config} }

func (c *compactor) Start(self *shell.Self) {
	c.rota = duty.Rota{Self: self, Receive: c.Receive, Log: c.Log}
	add := func(name string, every time.Duration, applies func(standing) bool, run work) {
		added := &chore{applies: applies, run: run}
		added.Duty = c.rota.Add(name, every, added)
	}
	w := &worker{Config: c.Config}
	w.reclaimer = &reclaimer.Reclaimer{State: c.State, Reader: c.Reader, Propose: c.Propose}
	values := c.Settings()
	interval := settings.TarnCompactionInterval.Of(values)
	always := func(standing) bool { return true }
	add("compaction", interval, standing.rewrites, w.pass)
	add("key cleaning", interval, standing.rewrites, w.clean)
	add("retention", settings.LogRetentionCheckInterval.Of(values), standing.keeps, w.retain)
	add("deleting objects", min(interval/2, time.Second), standing.keeps, everyTime(w.reclaim))
	add("sweeping", min(interval, sweepInterval(values)), standing.keeps, everyTime(w.sweep))
	add("copying the metadata", interval, always, everyTime(w.copyState))
}

// everyTime is for work that can tell cheaply by itself whether there is anything to do.
func everyTime(run func(context.Context, standing) error) work {
	return func(ctx context.Context, s standing) (int64, error) { return 0, run(ctx, s) }
}

func (c *compactor) Stop() { c.rota.Stop() }

func (c *compactor) Receive(message any) {
	switch m := message.(type) {
	case *chore:
		c.begin(m)
	case finished:
		m.chore.last = m
		m.chore.Done(m.err)
	}
}

// begin starts a run, unless it falls to another node or would only find again that nothing is due.
// Finding that out takes a look at every partition or object.
func (c *compactor) begin(due *chore) {
	s, last := c.standing(), due.last
	idle := last.err == nil && last.from == s && time.Now().UnixMilli() < last.idleUntilMs
	if idle || !due.applies(s) {
		due.Skip()
		return
	}
	c.rota.Go(func(ctx context.Context) any {
		idleUntilMs, err := due.run(ctx, s)
		return finished{chore: due, from: s, idleUntilMs: idleUntilMs, err: err}
	})
}

// standing is this node's place among those that could do the work, at one version of the cluster's state.
type standing struct {
	image   *metadata.Image
	values  *settings.Values
	applied uint64 // The raft index of the last change to the indexes or the ledger.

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

func (c *Config) standing() standing {
	image, summary := c.State.Image(), c.State.Summary()
	s := standing{image: image, values: c.Settings(), applied: summary.Applied, epoch: c.Epoch(image)}
	candidates := slices.DeleteFunc(image.SortedNodes(), func(n *metadata.Node) bool { return n.Fenced || !n.HasStore })
	dedicated := slices.ContainsFunc(candidates, func(n *metadata.Node) bool { return n.Compactor })
	if dedicated {
		candidates = slices.DeleteFunc(candidates, func(n *metadata.Node) bool { return !n.Compactor })
	}
	s.allowed = dedicated || settings.TarnCompactionOnBrokers.Of(s.values)
	if at := slices.IndexFunc(candidates, func(n *metadata.Node) bool { return n.ID == c.Node }); at >= 0 && s.epoch != 0 {
		s.candidate, s.first = true, at == 0
	}
	for _, job := range summary.Jobs {
		s.claims = s.claims || (job.Worker.Node == c.Node && job.Worker.Epoch == s.epoch)
	}
	return s
}
