// Package margin sets the tracker's predictions against the real rules of retention, in simulated time.
package margin

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/locallog"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/retention"
)

// A record of about 1 kB is written every second. A segment or a row group spans several checks.
const (
	epochMs, checkMs = 1_700_000_000_000, 5_000
	perUnit          = 40
	recordBytes      = 1070
)

var id = metadata.PartitionID{Topic: metadata.TopicID{1}}

// partition is a log of either mode. The group "g" has read it up to held.
type partition interface {
	write(nowMs int64)
	retain(nowMs int64, held batch.Offset)
	outline() lag.Outline
}

type classic struct {
	*testing.T
	*locallog.Log
	*notebook
	topic *settings.Topic
}

// notebook is the metadata of the one partition, which takes retention's notes.
type notebook struct{ image *metadata.Image }

func newNotebook() *notebook {
	topic := &metadata.Topic{ID: id.Topic, Partitions: []*metadata.Partition{{Leader: metadata.NoNode}}}
	return &notebook{metadata.NewImage(metadata.Globals{RaisedFormat: metadata.Format2}, nil, []*metadata.Topic{topic})}
}

func (n *notebook) noteOverdue(t *testing.T, start, end batch.Offset, nowMs int64) {
	note := metadata.RetentionNote{Start: start, Overdue: metadata.Overdue{End: end, SinceMs: nowMs}}
	record := &metadata.NoteRetention{Notes: []metadata.PartitionNote{{Partition: id, Note: note}}}
	image, _, err := n.image.Apply(1, record)
	require.NoError(t, err)
	n.image = image
}

func (n *notebook) noted(outline lag.Outline) lag.Outline {
	outline.Notes = lag.NotesOf(n.image, id)
	return outline
}

func newClassic(t *testing.T, topic *settings.Topic) partition {
	config := locallog.Config{SegmentBytes: topic.SegmentBytes, RetentionMs: topic.RetentionMs, RetentionBytes: topic.RetentionBytes}
	log, err := locallog.Open(t.TempDir(), locallog.Name{Topic: "t", TopicID: id.Topic}, config, zerolog.Nop())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, log.Close()) })
	return classic{t, log, newNotebook(), topic}
}

func recordAt(t require.TestingT, nowMs int64) batch.Batch {
	b, err := batch.Build([]batch.Record{{Timestamp: nowMs, Value: make([]byte, 1000)}}, batch.Options{})
	require.NoError(t, err)
	require.Len(t, b, recordBytes)
	return b
}

func (c classic) write(nowMs int64) {
	_, err := c.Append(recordAt(c, nowMs), 0, nowMs)
	require.NoError(c, err)
	c.SetHighWatermark(c.End())
}

func (c classic) retain(nowMs int64, held batch.Offset) {
	var hold *retention.Hold
	if caps := c.topic.Held(c.topic.Hold.Max, c.topic.Hold.MaxBytes); c.topic.Hold.Groups != nil {
		hold = &retention.Hold{From: held, Caps: caps.Retention()}
		hold.ServedTo = c.image.NotesOf(id).OverdueBy(nowMs - c.topic.Hold.Max.Milliseconds())
		if end := c.Expiry(nowMs, nil); end > held {
			c.noteOverdue(c.T, c.Start(), end, nowMs)
		}
	}
	_, err := c.DropSegmentsBefore(c.Expiry(nowMs, hold))
	require.NoError(c, err)
}

func (c classic) outline() lag.Outline { return c.noted(lag.OutlineLog(c.Log)) }

// diskless has the real planner, and a model of the index that packs every so many batches, or none.
type diskless struct {
	*testing.T
	sequencer.Index
	*notebook
	topic     *settings.Topic
	packEvery int
	heldReads int // Those of row groups in which nothing could go but held records.
}

func writtenAt(offset batch.Offset) int64 { return epochMs + 1000*int64(offset) }

func (d *diskless) write(nowMs int64) {
	d.Extents = d.Extents.Append(sequencer.Extent{Length: recordBytes, Base: d.End, End: d.End + 1, FirstTimestamp: nowMs, MaxTimestamp: nowMs})
	if d.End, d.Bytes = d.End+1, d.Bytes+recordBytes; d.packEvery > 0 && int(d.End)%d.packEvery == 0 {
		old, first := d.Extents, d.End-batch.Offset(d.packEvery)
		group, _ := old.From(first).First()
		group.Object.Format, group.Length, group.End, group.MaxTimestamp = 1, uint32(d.packEvery*recordBytes), d.End, nowMs
		d.Extents = sequencer.Extents{}
		for _, e := range append(old.Between(0, first), group) {
			d.Extents = d.Extents.Append(e)
		}
	}
}

func (d *diskless) retain(nowMs int64, held batch.Offset) {
	d.image.Topics.Get(id.Topic).Holds = map[string][]batch.Offset{"g": {held}}
	expiry := planner.ExpireHolding(&sequencer.Survey{Image: d.image}, id, d.Index, d.topic, nowMs)
	d.noteOverdue(d.T, d.Start, expiry.Overdue, nowMs)
	start, timestamp := expiry.Start, int64(0)
	if expiry.Inspect != nil {
		var rows []packed.Row
		for offset := expiry.Inspect.Base; offset < expiry.Inspect.End; offset++ {
			rows = append(rows, packed.Row{Base: offset, Batch: recordAt(d, writtenAt(offset))})
		}
		if start >= held {
			d.heldReads++
		}
		start, timestamp = expiry.Among(rows)
	}
	if start > expiry.Ceiling {
		start, timestamp = expiry.Ceiling, 0
	}
	if start > d.Start || timestamp != 0 {
		d.Start, d.StartTimestamp, d.Extents, d.Bytes = start, timestamp, d.Extents.From(start), 0
		for e := range d.Extents.All() {
			d.Bytes += int64(e.Length)
		}
	}
}

func (d *diskless) outline() lag.Outline { return d.noted(lag.OutlineIndex(d.Index)) }

// world has one partition, and a consumer that keeps up until it stalls.
type world struct {
	partition
	topic     *settings.Topic
	tracker   lag.Tracker
	nowMs     int64
	committed batch.Offset
	lookups   int
}

// check passes one interval, applies retention and runs a round of the tracker.
func (w *world) check(stallAt batch.Offset) lag.Report {
	for range checkMs / 1000 {
		w.write(w.nowMs)
		w.nowMs += 1000
	}
	w.committed = min(w.outline().End, stallAt)
	w.retain(w.nowMs, w.committed)
	round := w.tracker.Begin(lag.RoundConfig{
		NowMs: w.nowMs, Interval: checkMs * time.Millisecond, WarnMargin: time.Hour,
		Topic: func(metadata.TopicID) (lag.Topic, bool) { return lag.Topic{Name: "t", Settings: w.topic}, true },
	})
	round.Add("g", id, w.committed)
	round.Observe(id, w.outline())
	for _, offset := range round.Lookups()[id] {
		w.lookups++
		round.Learn(id, []lag.Mark{{Offset: offset, Ms: writtenAt(offset)}})
	}
	return round.Finish()
}

func inEveryWorld(t *testing.T, hold settings.Hold, test func(t *testing.T, w *world, slackMs int64)) {
	for limit, retention := range map[string]lag.Limits{"time": {Ms: 200_000, Bytes: -1}, "size": {Ms: -1, Bytes: 200_000}, "both": {Ms: 900_000, Bytes: 200_000}} {
		for _, mode := range []string{"classic", "WAL", "row groups"} {
			t.Run(fmt.Sprint(mode, " by ", limit), func(t *testing.T) {
				topic := &settings.Topic{
					Diskless: mode != "classic", Delete: true, RetentionMs: retention.Ms, RetentionBytes: retention.Bytes,
					SegmentBytes: perUnit * recordBytes, SegmentMs: math.MaxInt64, Hold: hold,
				}
				w, slackMs := &world{topic: topic, nowMs: epochMs}, int64(0)
				switch mode {
				case "classic":
					w.partition = newClassic(t, topic)
				case "WAL":
					w.partition = &diskless{T: t, notebook: newNotebook(), topic: topic}
				default:
					w.partition = &diskless{T: t, notebook: newNotebook(), topic: topic, packEvery: perUnit}
					slackMs = lag.RetentionSlackMs(200_000 + hold.Max.Milliseconds()) // Each limit comes to about 200 s.
				}
				test(t, w, slackMs)
			})
		}
	}
}

// untilLoss returns the time of loss that each round predicted, and the reports from the stall on.
func (w *world) untilLoss(t *testing.T, stallAt batch.Offset) (predictedMs []float64, reports []lag.Report) {
	for range 1000 {
		report := w.check(stallAt)
		row := report.Rows[0]
		if reports = append(reports, report); row.Lost > 0 {
			require.EqualValues(t, w.outline().Start-w.committed, row.Lost)
			return predictedMs, reports
		}
		if row.Lag > 0 {
			require.InDelta(t, w.nowMs-writtenAt(w.committed), 1000*row.LagSeconds, 2*checkMs)
			predictedMs = append(predictedMs, float64(w.nowMs)+1000*row.Margin())
		}
	}
	require.FailNow(t, "nothing was ever lost")
	return nil, nil
}

func TestTheTimeOfLossIsPredictedWithinOneRetentionCheck(t *testing.T) {
	for _, stallAt := range []batch.Offset{0, 17, 333} {
		inEveryWorld(t, settings.Hold{}, func(t *testing.T, w *world, slackMs int64) {
			predicted, reports := w.untilLoss(t, stallAt)
			require.InDelta(t, w.nowMs, predicted[len(predicted)-1], checkMs)
			// What goes with a record is settled once its segment is complete. A rate takes two checks.
			settled := perUnit * 1000 / checkMs
			if w.topic.Diskless {
				settled = 1
			}
			for _, at := range predicted[settled:] {
				require.LessOrEqual(t, at, float64(w.nowMs+1000), "never later than the truth")
				require.InDelta(t, w.nowMs, at, float64(checkMs+slackMs))
			}

			warnings := slices.DeleteFunc(reports, func(r lag.Report) bool { return len(r.AtRisk)+len(r.Lost) == 0 })
			require.Len(t, warnings, 2)
			require.Greater(t, warnings[0].AtRisk[0].Margin(), 60.0)
			require.Len(t, warnings[1].Lost, 1)
			require.Empty(t, w.check(stallAt).Lost, "it is said once")
			require.Len(t, w.check(math.MaxInt64).Recovered, 1)
			require.LessOrEqual(t, w.lookups, 2)
		})
	}
}

func TestAHoldLosesNothingUntilItsCap(t *testing.T) {
	const stallAt = 57
	for _, hold := range []settings.Hold{{Max: 1000 * time.Second, MaxBytes: -1}, {Max: time.Hour, MaxBytes: 1000 * recordBytes}} {
		hold.Groups = []string{"g"}
		inEveryWorld(t, hold, func(t *testing.T, w *world, slackMs int64) {
			for w.nowMs < writtenAt(stallAt+900) {
				require.Zero(t, w.check(stallAt).Rows[0].Lost)
			}
			require.GreaterOrEqual(t, w.outline().Start, batch.Offset(perUnit), "what the group has read goes")
			if d, ok := w.partition.(*diskless); ok {
				require.LessOrEqual(t, d.heldReads, 1, "what is held is read only to date it")
			}
			predicted, _ := w.untilLoss(t, stallAt)
			require.InDelta(t, w.nowMs, predicted[0], perUnit*1000+checkMs)
			require.LessOrEqual(t, predicted[0], float64(w.nowMs+1000))
		})
	}
}

func TestATrackerThatStartsLateLooksARecordUpOnce(t *testing.T) {
	topic := &settings.Topic{Diskless: true, Delete: true, RetentionMs: 86_400_000, RetentionBytes: -1}
	w := &world{partition: &diskless{T: t, notebook: newNotebook(), topic: topic, packEvery: 1000}, topic: topic, nowMs: epochMs}
	for ; w.nowMs < writtenAt(1000); w.nowMs += 1000 {
		w.write(w.nowMs)
	}
	for offset := range batch.Offset(10) {
		w.check(100 + offset)
	}
	require.Zero(t, w.lookups, "a group that moves, far from loss, is not worth a read")
	for range 50 {
		row := w.check(500).Rows[0]
		require.InDelta(t, w.nowMs-writtenAt(500), 1000*row.LagSeconds, 1000)
	}
	require.Equal(t, 1, w.lookups)
}
