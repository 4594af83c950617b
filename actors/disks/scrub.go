package disks

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/datadir"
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

// Scrubber reads all that a node has on disk, over and over and slowly, to find damage before a client
// does. It only reads: each replica confirms and repairs what is found in it.
type Scrubber struct {
	*Disks
	metadataDir *datadir.Dir
	bytes       prometheus.Counter
	passes      prometheus.Counter
}

// NewScrubber returns the scrubber of a node's disks. metadataDir holds the raft log, and may be nil.
func NewScrubber(disks *Disks, metadataDir *datadir.Dir, metrics prometheus.Registerer) Scrubber {
	factory := promauto.With(metrics)
	return Scrubber{
		Disks: disks, metadataDir: metadataDir,
		bytes: factory.NewCounter(prometheus.CounterOpts{
			Name: "tarn_scrub_bytes_total", Help: "Bytes that the scrub has read and verified.",
		}),
		passes: factory.NewCounter(prometheus.CounterOpts{
			Name: "tarn_scrub_passes_total", Help: "Times that the scrub has been through all of this node's files.",
		}),
	}
}

// Run scrubs until ctx ends.
func (sc Scrubber) Run(ctx context.Context) {
	for began := time.Now(); sc.awaitTurn(ctx, began); {
		began = time.Now()
		sc.pass(ctx)
	}
}

// awaitTurn waits until the next pass is due, by the settings as they are then. It reports false if ctx ends.
func (sc Scrubber) awaitTurn(ctx context.Context, lastBegan time.Time) bool {
	for ctx.Err() == nil {
		view := sc.node.View()
		var due <-chan time.Time
		if settings.TarnScrubRate.Of(view.Settings) > 0 {
			due = time.After(time.Until(lastBegan.Add(settings.TarnScrubInterval.Of(view.Settings))))
		}
		select {
		case <-due:
			return true
		case <-view.Outdated():
		case <-ctx.Done():
		}
	}
	return false
}

func (sc Scrubber) pass(ctx context.Context) {
	readBytes, entries := sc.node.Quorum.Scrub()
	sc.bytes.Add(float64(readBytes))
	if !sc.pay(ctx, readBytes+entries*raftEntryScrubBytes) {
		return
	}
	if dir := sc.metadataDir; dir != nil {
		if err := dir.Mend(sc.Findings.Rewritten); err != nil {
			sc.node.Log.Warn().Err(err).Msg("cannot check the metadata directory's own files")
		}
	}
	if sc.dirs != nil {
		if err := sc.dirs.Mend(sc.Findings.Rewritten); err != nil {
			sc.node.Log.Warn().Err(err).Msg("cannot check a log directory's own files")
		}
	}
	// In a fixed order, a broker that restarts more often than a pass ends would never reach the last.
	replicas := sc.node.View().Replicas()
	rand.Shuffle(len(replicas), func(i, j int) { replicas[i], replicas[j] = replicas[j], replicas[i] })
	for _, p := range replicas {
		if !sc.scrubReplica(ctx, p) {
			return
		}
	}
	sc.passes.Inc()
}

// scrubReplica reports whether the pass goes on.
func (sc Scrubber) scrubReplica(ctx context.Context, p *supervisor.Partition) bool {
	// A log that grows faster than the scrub reads would keep it for ever, so it stops at the present end.
	end := batch.Offset(-1)
	for from := batch.Offset(0); end < 0 || from <= end; {
		m := &msg.Examine{From: from}
		lent, err := msg.Ask(ctx, p, m, &m.Reply)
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
func (sc Scrubber) scrubSegment(ctx context.Context, p *supervisor.Partition, e *locallog.Examination) bool {
	for {
		readBytes, err := e.Run(scrubStepBytes)
		sc.bytes.Add(float64(readBytes))
		suspect := e.Flaw() != nil || e.NeedsRebuild()
		finished := suspect || e.Done() || err != nil
		if err != nil {
			sc.node.Log.Warn().Err(err).Msg("the scrub passes over a segment that it cannot read")
		}
		if suspect {
			p.Send(msg.Suspect{Examination: e})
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
func (sc Scrubber) pay(ctx context.Context, bytes int64) bool {
	for began := time.Now(); ; {
		view := sc.node.View()
		rate := settings.TarnScrubRate.Of(view.Settings)
		if rate == 0 {
			return false
		}
		cost := time.Duration(float64(max(bytes, leastScrubStepBytes)) / float64(rate) * float64(time.Second))
		select {
		case <-time.After(time.Until(began.Add(cost))):
			return true
		case <-view.Outdated():
		case <-ctx.Done():
			return false
		}
	}
}
