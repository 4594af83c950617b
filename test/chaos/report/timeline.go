package report

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tarnlog/tarn/test/chaos/check"
	"github.com/tarnlog/tarn/test/chaos/history"
)

// The timeline's measures, in SVG units. The template draws within left and left+width.
const (
	left, width    = 70.0, 1100.0
	laneHeight     = 26.0
	chartHeight    = 150.0
	chartGap       = 44.0
	letterWidth    = 6.2
	maxBuckets     = 240
	maxTimeTicks   = 16
	latencyDecades = 5 // From 1 ms.
)

// timeline is the faults above charts of throughput and latency, all on one time axis.
type timeline struct {
	span   time.Duration
	nights history.History // They take no room.

	Height    float64
	Lanes     []mark
	Faults    []bar
	Charts    []chart
	Ticks     []mark
	Legend    []string
	Anomalies []mark
	Healed    float64
}

type mark struct {
	At   float64
	Text string
}

type bar struct {
	X, Y, Width  float64
	Label, Title string
	Lane         string
}

type chart struct {
	Title string
	Top   float64
	Grid  []mark
	Paths []string // One for each entry of the legend.
}

func (t *timeline) x(at time.Duration) float64 {
	return math.Round(10*(left+width*float64(t.awake(at))/float64(t.span))) / 10
}

// awake returns how much of the run up to a time was not night.
func (t *timeline) awake(at time.Duration) time.Duration {
	awake := at
	for _, night := range t.nights {
		awake -= max(min(at, night.End)-night.Start, 0)
	}
	return awake
}

// clock is the reverse of awake.
func (t *timeline) clock(awake time.Duration) time.Duration {
	for _, night := range t.nights {
		if awake > night.Start {
			awake += night.End - night.Start
		}
	}
	return awake
}

func draw(h history.History, anomalies []check.Anomaly) *timeline {
	t := &timeline{span: time.Second, nights: h.Of(history.Night)}
	for _, op := range h {
		if op.Kind != history.Heal { // That ends at a deadline, which may never have come.
			t.span = max(t.span, t.awake(op.End))
		}
	}
	for _, heal := range h.Of(history.Heal) {
		t.Healed = t.x(heal.Start)
	}
	for at, step := time.Duration(0), (t.span/maxTimeTicks/(5*time.Second)+1)*5*time.Second; at <= t.span; at += step {
		t.Ticks = append(t.Ticks, mark{t.x(t.clock(at)), fmt.Sprintf("%.0f s", t.clock(at).Seconds())})
	}
	marked := map[int]bool{}
	for _, a := range anomalies {
		if x := t.x(a.Evidence[0].Start); !marked[int(x/4)] {
			marked[int(x/4)] = true
			t.Anomalies = append(t.Anomalies, mark{x, a.Name + ": " + a.Summary})
		}
	}
	t.drawFaults(h.Of(history.Fault))
	t.drawSends(h.Of(history.Send))
	return t
}

func (t *timeline) drawFaults(faults history.History) {
	lanes := map[string]history.History{}
	for _, op := range faults {
		if op.Outcome == history.OK {
			lanes[op.Client] = append(lanes[op.Client], op)
		}
	}
	for _, lane := range slices.Sorted(maps.Keys(lanes)) {
		t.Lanes = append(t.Lanes, mark{t.Height, lane})
		for _, op := range lanes[lane] {
			b := bar{X: t.x(op.Start), Y: t.Height, Width: max(t.x(op.End)-t.x(op.Start), 1), Title: op.Detail(), Lane: lane}
			b.Label = strings.TrimPrefix(op.Value, lane+"-")
			if room := int((b.Width - 4) / letterWidth); room < len(b.Label) {
				b.Label = b.Label[:max(room, 0)]
			}
			t.Faults = append(t.Faults, b)
		}
		t.Height += laneHeight
	}
}

// drawSends charts the acknowledged sends of each topic, with all its incarnations as one.
func (t *timeline) drawSends(sends history.History) {
	bucket := (t.span/maxBuckets/time.Second + 1) * time.Second
	latencies, most := map[string][][]time.Duration{}, 1
	for _, op := range sends {
		if op.Outcome != history.OK {
			continue
		}
		topic, _, _ := strings.Cut(op.Topic, "#")
		if latencies[topic] == nil {
			latencies[topic] = make([][]time.Duration, t.span/bucket+1)
		}
		in := &latencies[topic][t.awake(op.End)/bucket]
		*in = append(*in, op.End-op.Start)
		most = max(most, len(*in))
	}
	t.Legend = slices.Sorted(maps.Keys(latencies))

	top := math.Ceil(float64(most)/bucket.Seconds()/20) * 20
	t.addChart("Sends acknowledged per second", []string{"0", fmt.Sprint(top / 2), fmt.Sprint(top)}, latencies, bucket,
		func(in []time.Duration) (float64, bool) { return float64(len(in)) / bucket.Seconds() / top, true })
	t.addChart("Slowest acknowledgement, retries included", []string{"1 ms", "10 ms", "100 ms", "1 s", "10 s", "100 s"}, latencies, bucket,
		func(in []time.Duration) (float64, bool) {
			if len(in) == 0 {
				return 0, false
			}
			return min(math.Log10(max(slices.Max(in).Seconds()*1000, 1))/latencyDecades, 1), true
		})
}

// addChart plots each bucket's level, which runs from 0 to 1. A bucket without one leaves a gap.
func (t *timeline) addChart(title string, grid []string, series map[string][][]time.Duration, bucket time.Duration, level func([]time.Duration) (float64, bool)) {
	c := chart{Title: title, Top: t.Height + chartGap}
	t.Height = c.Top + chartHeight
	for i, text := range grid {
		c.Grid = append(c.Grid, mark{t.Height - chartHeight*float64(i)/float64(len(grid)-1), text})
	}
	for _, name := range t.Legend {
		var path strings.Builder
		joined := false
		for i, in := range series[name] {
			share, ok := level(in)
			middle := t.clock(min(time.Duration(i)*bucket+bucket/2, t.span))
			if x, y := t.x(middle), t.Height-chartHeight*share; ok && joined {
				fmt.Fprintf(&path, "L%.1f %.1f", x, y)
			} else if ok {
				fmt.Fprintf(&path, "M%.1f %.1fh0.1", x, y)
			}
			joined = ok
		}
		c.Paths = append(c.Paths, path.String())
	}
	t.Charts = append(t.Charts, c)
}

// ViewHeight leaves room for the anomalies above and the time axis below.
func (t *timeline) ViewHeight() float64 { return t.Height + chartGap }
