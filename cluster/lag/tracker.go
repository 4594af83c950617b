package lag

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
)

// A timestamp is looked up when it is uncertain by more than two rounds, and by more than this share
// of both the record's age and its margin.
const tolerance = 1.0 / 20

// Tracker follows the groups of one broker from round to round. The zero value is ready.
type Tracker struct {
	histories map[metadata.PartitionID]*history
	warned    map[pair]warned
}

type warned struct{ atRisk, lost bool }

// Topic is a topic as a round needs it.
type Topic struct {
	Name     string
	Settings *settings.Topic
}

// Round is one look at the groups. Call Add for every committed offset, Observe for each of Partitions,
// Learn for any of Lookups, and then Finish.
type Round struct {
	tracker *Tracker
	RoundConfig
	partitions map[metadata.PartitionID]*readers
	sums       map[sumKey]*sum
	last       *sum
}

// RoundConfig is what holds for a whole round.
type RoundConfig struct {
	NowMs                int64
	Interval, WarnMargin time.Duration
	// LookUpAll is for a round that no other follows, and which so cannot wait to see who has stopped.
	LookUpAll bool
	// Topic returns false for one that has been deleted.
	Topic func(metadata.TopicID) (Topic, bool)
}

type sumKey struct {
	group string
	topic metadata.TopicID
}

// sum is one group in one topic.
type sum struct {
	sumKey
	Topic
	policy Policy
	Figures
	measured bool
}

// readers is the groups in one partition.
type readers struct {
	*history
	commits []commit
}

type commit struct {
	sum    *sum
	offset batch.Offset
}

// Begin starts a round. The last must have finished, or be dropped.
func (t *Tracker) Begin(config RoundConfig) *Round {
	return &Round{tracker: t, RoundConfig: config, partitions: map[metadata.PartitionID]*readers{}, sums: map[sumKey]*sum{}}
}

// Add takes a group's committed offset.
func (r *Round) Add(group string, id metadata.PartitionID, offset batch.Offset) {
	if key := (sumKey{group, id.Topic}); r.last == nil || r.last.sumKey != key {
		if r.last = r.sums[key]; r.last == nil {
			topic, exists := r.Topic(id.Topic)
			if !exists {
				return
			}
			r.last = &sum{sumKey: key, Topic: topic, policy: PolicyFor(topic.Settings, group), Figures: Figures{MarginSeconds: math.Inf(1)}}
			r.sums[key] = r.last
		}
	}
	p := r.partitions[id]
	if p == nil {
		if p = (&readers{history: r.tracker.histories[id]}); p.history == nil {
			p.history = &history{}
		}
		p.beginRound()
		r.partitions[id] = p
	}
	p.commits = append(p.commits, commit{r.last, offset})
}

// Partitions lists those in which a group has an offset.
func (r *Round) Partitions() []metadata.PartitionID { return slices.Collect(maps.Keys(r.partitions)) }

// Observe takes a partition's outline. One that gets none goes by its last.
func (r *Round) Observe(id metadata.PartitionID, outline Outline) {
	r.partitions[id].observe(r.NowMs, outline)
}

// Learn takes the answers to lookups.
func (r *Round) Learn(id metadata.PartitionID, marks []Mark) { r.partitions[id].learn(marks) }

// Lookups lists, in order, the offsets whose timestamps are worth finding. In a partition's body that
// can cost a read of the object store, so the group must also have stopped there or be near loss. An
// offset is never asked for again once answered.
func (r *Round) Lookups() map[metadata.PartitionID][]batch.Offset {
	lookups := map[metadata.PartitionID][]batch.Offset{}
	for id, p := range r.partitions {
		var offsets []batch.Offset
		for _, c := range p.commits {
			d, exists := p.date(max(c.offset, p.Start))
			if !exists || d.lookedUp {
				continue
			}
			if r.LookUpAll || r.worthLookingUp(p, c, d) {
				offsets = append(offsets, d.offset)
			}
		}
		if slices.Sort(offsets); len(offsets) > 0 {
			lookups[id] = slices.Compact(offsets)
		}
	}
	return lookups
}

// worthLookingUp also remembers a doubt, so that the next round can tell that the group has stopped there.
func (r *Round) worthLookingUp(p *readers, c commit, d dating) bool {
	mayBeMarker := d.offset == p.End-1
	if !mayBeMarker && !p.Notes.Transactions && d.gapMs <= 2*r.Interval.Milliseconds() {
		return false
	}
	worst := r.assess(p, c, d, d.earliestMs)
	vague := r.vague(d, worst)
	if !vague && !mayBeMarker {
		return p.Notes.Transactions && r.atRisk(worst, 1) // An aborted record is no reason for a warning.
	}
	p.unsure[d.offset] = true
	return p.lastUnsure[d.offset] || r.atRisk(worst, 1) || (vague && !p.inBody(d.unit))
}

func (r *Round) assess(p *readers, c commit, d dating, timestampMs int64) Figures {
	unread := p.unread(r.NowMs, c.sum.Settings, d, timestampMs)
	goesWith := d.offset
	if !p.inBody(d.unit) { // A segment goes when its last record may.
		goesWith = p.Units[d.unit].End - 1
	}
	unread.HeldSinceMs = p.Notes.HeldSince(c.sum.policy, goesWith)
	return Assess(r.NowMs, c.sum.policy, p.Notes.Position(c.offset, p.Start, p.End), &unread)
}

func (r *Round) vague(d dating, f Figures) bool {
	return float64(d.gapMs)/1000 > max(2*r.Interval.Seconds(), tolerance*min(f.LagSeconds, f.MarginSeconds))
}

// atRisk asks for half the time to be gone too, or every group of a short-lived topic would be.
func (r *Round) atRisk(f Figures, slack float64) bool {
	return f.MarginSeconds < slack*r.WarnMargin.Seconds() && f.MarginSeconds <= slack*f.LagSeconds
}

// Report is the outcome of a round.
type Report struct {
	// Rows has one for each group and topic, worst first.
	Rows []Row
	// The rows of groups that have come near loss, lost records, or are out of both since the last round.
	AtRisk, Lost, Recovered []Row
}

// Finish works out the figures.
func (r *Round) Finish() (report Report) {
	histories := make(map[metadata.PartitionID]*history, len(r.partitions))
	for id, p := range r.partitions {
		if histories[id] = p.history; p.ends == nil {
			continue
		}
		for _, c := range p.commits {
			figures, _ := r.figures(p, c)
			c.sum.Add(figures)
			c.sum.measured = true
		}
	}
	warnings := map[pair]warned{}
	for _, s := range r.sums {
		if !s.measured {
			continue
		}
		key, row := pair{s.group, s.Name}, s.Row(s.group, s.Name, AllPartitions)
		before := r.tracker.warned[key]
		// A warning stands until the margin has doubled, so a group near the line is not reported again and again.
		now := warned{lost: s.Lost > 0, atRisk: r.atRisk(s.Figures, 1) || (before.atRisk && r.atRisk(s.Figures, 2))}
		switch {
		case now.lost && !before.lost:
			report.Lost = append(report.Lost, row)
		case now.atRisk && !now.lost && !before.atRisk:
			report.AtRisk = append(report.AtRisk, row)
		case now == warned{} && before != warned{}:
			report.Recovered = append(report.Recovered, row)
		}
		if report.Rows = append(report.Rows, row); now != (warned{}) {
			warnings[key] = now
		}
	}
	r.tracker.histories, r.tracker.warned = histories, warnings
	for _, rows := range [][]Row{report.Rows, report.AtRisk, report.Lost, report.Recovered} {
		SortWorstFirst(rows)
	}
	return report
}

// PartitionRows takes the place of Finish for a caller that wants each partition's figures, worst first.
// It also counts the rows whose times are too uncertain to be taken as they stand.
func (r *Round) PartitionRows() (rows []Row, rough int) {
	for id, p := range r.partitions {
		if p.ends == nil {
			continue
		}
		for _, c := range p.commits {
			figures, estimated := r.figures(p, c)
			if estimated {
				rough++
			}
			row := figures.Row(c.sum.group, c.sum.Name, id.Index)
			row.Position = p.Notes.Position(c.offset, p.Start, p.End)
			rows = append(rows, row)
		}
	}
	SortWorstFirst(rows)
	return rows, rough
}

// figures takes a record to be as old as it can be, unless too little is known for that to be near.
func (r *Round) figures(p *readers, c commit) (_ Figures, estimated bool) {
	d, exists := p.date(max(c.offset, p.Start))
	if !exists {
		return Assess(r.NowMs, c.sum.policy, p.Notes.Position(c.offset, p.Start, p.End), nil), false
	}
	if worst := r.assess(p, c, d, d.earliestMs); !r.vague(d, worst) {
		return worst, false
	}
	return r.assess(p, c, d, d.likelyMs), true
}
