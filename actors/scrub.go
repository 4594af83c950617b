package actors

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/locallog"
)

const (
	scrubStepBytes = 1 << 20
	// leastScrubStepBytes is what a step counts as, however little it reads. Opening a small segment and
	// the files beside it costs about as much as reading that.
	leastScrubStepBytes = 256 << 10
	// raftEntryScrubBytes is what decoding an entry of the metadata log counts as, beyond its size.
	raftEntryScrubBytes = 4 << 10
)

// scrubber reads all that a node has on disk, over and over and slowly, to find damage before a client
// does. It only reads: each replica confirms and repairs what is found in it.
type scrubber struct {
	system *System
	bytes  prometheus.Counter
	passes prometheus.Counter
}

// Findings lists the damage that this node has found since it started.
func (s *System) Findings() []findings.Finding { return s.config.Findings.List() }

func (s *System) scrub() {
	factory := promauto.With(s.config.Metrics)
	sc := scrubber{
		system: s,
		bytes: factory.NewCounter(prometheus.CounterOpts{
			Name: "tarn_scrub_bytes_total", Help: "Bytes that the scrub has read and verified.",
		}),
		passes: factory.NewCounter(prometheus.CounterOpts{
			Name: "tarn_scrub_passes_total", Help: "Times that the scrub has been through all of this node's files.",
		}),
	}
	for began := time.Now(); sc.awaitTurn(s.ctx, began); {
		began = time.Now()
		sc.pass(s.ctx)
	}
}

// awaitTurn waits until the next pass is due, by the settings as they are then. It reports false if ctx ends.
func (sc scrubber) awaitTurn(ctx context.Context, lastBegan time.Time) bool {
	for ctx.Err() == nil {
		view := sc.system.View()
		var due <-chan time.Time
		if settings.TarnScrubRate.Of(view.Settings) > 0 {
			due = time.After(time.Until(lastBegan.Add(settings.TarnScrubInterval.Of(view.Settings))))
		}
		select {
		case <-due:
			return true
		case <-view.outdated:
		case <-ctx.Done():
		}
	}
	return false
}

func (sc scrubber) pass(ctx context.Context) {
	s := sc.system
	readBytes, entries := s.quorum.Scrub()
	sc.bytes.Add(float64(readBytes))
	if !sc.pay(ctx, readBytes+entries*raftEntryScrubBytes) {
		return
	}
	if dir := s.config.MetadataDir; dir != nil {
		if err := dir.Mend(s.config.Findings.Rewritten); err != nil {
			s.config.Log.Warn().Err(err).Msg("cannot check the metadata directory's own files")
		}
	}
	if s.node.Broker {
		if err := s.config.Dirs.Mend(s.config.Findings.Rewritten); err != nil {
			s.config.Log.Warn().Err(err).Msg("cannot check a log directory's own files")
		}
	}
	// In a fixed order, a broker that restarts more often than a pass ends would never reach the last.
	replicas := slices.DeleteFunc(slices.Collect(s.View().local()), func(p *Partition) bool {
		return p.slot.Assignment.Load().Topic.Diskless
	})
	rand.Shuffle(len(replicas), func(i, j int) { replicas[i], replicas[j] = replicas[j], replicas[i] })
	for _, p := range replicas {
		if !sc.scrubReplica(ctx, p) {
			return
		}
	}
	sc.passes.Inc()
}

// scrubReplica reports whether the pass goes on.
func (sc scrubber) scrubReplica(ctx context.Context, p *Partition) bool {
	// A log that grows faster than the scrub reads would keep it for ever, so it stops at the present end.
	end := batch.Offset(-1)
	for from := batch.Offset(0); end < 0 || from <= end; {
		m := &msg.Examine{From: from}
		lent, err := msg.Ask(ctx, p.ref, m, &m.Reply)
		if err != nil || lent.Examination == nil {
			break
		}
		if end < 0 {
			end = lent.LogEnd
		}
		if !sc.scrubSegment(ctx, p, lent.Examination) {
			return false
		}
		from = lent.Examination.Base() + 1
	}
	return ctx.Err() == nil
}

// scrubSegment reports whether the pass goes on.
func (sc scrubber) scrubSegment(ctx context.Context, p *Partition, e *locallog.Examination) bool {
	for {
		readBytes, err := e.Run(scrubStepBytes)
		sc.bytes.Add(float64(readBytes))
		suspect := e.Flaw() != nil || e.NeedsRebuild()
		finished := suspect || e.Done() || err != nil
		if err != nil {
			sc.system.config.Log.Warn().Err(err).Msg("the scrub passes over a segment that it cannot read")
		}
		if suspect {
			p.ref.Send(msg.Suspect{Examination: e})
		}
		if !sc.pay(ctx, readBytes) {
			return false
		}
		if finished {
			return true
		}
	}
}

// pay waits as long as reading some bytes takes at the scrub's rate. It reports false if ctx ends or the
// scrub has been turned off.
func (sc scrubber) pay(ctx context.Context, bytes int64) bool {
	for began := time.Now(); ; {
		view := sc.system.View()
		rate := settings.TarnScrubRate.Of(view.Settings)
		if rate == 0 {
			return false
		}
		cost := time.Duration(float64(max(bytes, leastScrubStepBytes)) / float64(rate) * float64(time.Second))
		select {
		case <-time.After(time.Until(began.Add(cost))):
			return true
		case <-view.outdated:
		case <-ctx.Done():
			return false
		}
	}
}
