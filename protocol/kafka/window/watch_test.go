package window_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/tarnlog/tarn/protocol/kafka/window"
)

const (
	recordBytes = 1000
	flushBytes  = 8 << 20
)

// model is a producer and a broker with a 50 ms store, which run in steps of a millisecond.
type model struct {
	intervalMs int
	// inFlight and batchRecords make the window.
	inFlight, batchRecords int
	// arrivals returns how many records the application hands over in a millisecond.
	arrivals func(nowMs int) int
	// thinkMs, if arrivals is nil, is how long the application takes from each reply to its next record.
	thinkMs  int
	hindered bool
}

// run returns the share of the time for which the watch found the producer limited.
func (m model) run(duration time.Duration) float64 {
	const storeMs = 50
	var (
		watch             window.Watch
		waited            time.Duration
		queue, replies    []int // When each unsent record came up, and when each request in flight is answered.
		flushMs, thinksTo int
	)
	for ms := range int(duration.Milliseconds()) {
		now := time.UnixMilli(int64(ms))
		for len(replies) > 0 && replies[0] <= ms {
			replies, thinksTo = replies[1:], ms+m.thinkMs
			watch.Answered(now, !m.hindered)
		}
		if m.arrivals == nil && len(replies) == 0 && ms >= thinksTo {
			queue = append(queue, ms)
		} else if m.arrivals != nil && len(queue) < 100_000 {
			for range m.arrivals(ms) {
				queue = append(queue, ms)
			}
		}
		for len(queue) > 0 && len(replies) < m.inFlight {
			count := min(len(queue), m.batchRecords)
			var request window.Request
			request.Add(count, count*recordBytes, int64(queue[0]), int64(queue[count-1]))
			queue = queue[count:]
			if wait, limited := watch.Sent(now, request, flushBytes); limited {
				waited += wait.Lasted
			}
			if flushMs <= ms {
				flushMs = max(flushMs+m.intervalMs, ms+3)
			}
			replies = append(replies, flushMs+storeMs)
		}
	}
	return waited.Seconds() / duration.Seconds()
}

func steadily(perSecond int) func(int) int {
	return func(ms int) int { return (ms+1)*perSecond/1000 - ms*perSecond/1000 }
}

func randomly(perSecond int) func(int) int {
	random, next := rand.New(rand.NewPCG(1, uint64(perSecond))), 0.0
	return func(ms int) (count int) {
		for ; next <= float64(ms); count++ {
			next += random.ExpFloat64() * 1000 / float64(perSecond)
		}
		return count
	}
}

func TestAProducerWithMoreToSendThanItsWindowTakesIsLimited(t *testing.T) {
	for name, m := range map[string]model{
		"five small batches": {inFlight: 5, batchRecords: 16, arrivals: steadily(100_000)},
		"one small batch":    {inFlight: 1, batchRecords: 16, arrivals: steadily(1000)},
		"five large batches": {inFlight: 5, batchRecords: 1000, arrivals: steadily(100_000)},
		"a record at a time": {inFlight: 5, batchRecords: 16, thinkMs: 2},
	} {
		for _, m.intervalMs = range []int{100, 250} {
			assert.Greater(t, m.run(time.Minute), 0.8, "%s, every %d ms", name, m.intervalMs)
		}
	}
}

func TestAShorterIntervalFreesAProducerThatHasALittleTooMuch(t *testing.T) {
	assert.Greater(t, model{intervalMs: 250, inFlight: 5, batchRecords: 16, arrivals: randomly(400)}.run(time.Minute), 0.8)
	assert.Zero(t, model{intervalMs: 100, inFlight: 5, batchRecords: 16, arrivals: randomly(400)}.run(time.Minute))
}

func TestAProducerThatIsMerelySlowIsNotLimited(t *testing.T) {
	for _, intervalMs := range []int{25, 250, 1000} {
		for _, inFlight := range []int{1, 2, 5, 100} {
			for _, perSecond := range []int{1, 2, 3, 4, 5, 8, 13, 20, 50, 200, 900} {
				name := fmt.Sprintf("%d a second, %d in flight, every %d ms", perSecond, inFlight, intervalMs)
				m := model{intervalMs: intervalMs, inFlight: inFlight, batchRecords: 1000, arrivals: steadily(perSecond)}
				assert.Zero(t, m.run(5*time.Minute), "steadily "+name)
				m.arrivals = randomly(perSecond)
				assert.Zero(t, m.run(5*time.Minute), "randomly "+name)
			}
		}
	}
}

func TestSomethingElseMayBeTheLimit(t *testing.T) {
	for name, m := range map[string]model{
		"the application's own work":  {inFlight: 5, batchRecords: 16, thinkMs: 120},
		"a quota, or errors":          {inFlight: 5, batchRecords: 16, arrivals: steadily(100_000), hindered: true},
		"the store: it fills a flush": {inFlight: 10, batchRecords: 1000, arrivals: steadily(100_000)},
	} {
		m.intervalMs = 250
		assert.Zero(t, m.run(time.Minute), name)
	}
}

func TestABriefBacklogIsNotReported(t *testing.T) {
	m := model{intervalMs: 250, inFlight: 5, batchRecords: 16, arrivals: func(ms int) int {
		if ms%10_000 == 0 {
			return 1000
		}
		return 0
	}}
	assert.Zero(t, m.run(5*time.Minute))
}

// BenchmarkWatch is all that the watch adds to a Produce request.
func BenchmarkWatch(b *testing.B) {
	var watch window.Watch
	received := time.Now()
	b.ReportAllocs()
	for b.Loop() {
		var request window.Request
		request.Add(16, 16*recordBytes, 1, 2)
		watch.Sent(received, request, flushBytes)
		watch.Answered(time.Now(), true)
	}
}

func TestAClientThatPausesNowAndThenIsStillReported(t *testing.T) {
	var watch window.Watch
	now, reported := time.Unix(0, 0), 0
	for round := range 200 {
		if _, limited := watch.Sent(now, window.Request{Records: 1, Bytes: 100}, 1<<20); limited {
			reported++
		}
		now = now.Add(250 * time.Millisecond)
		watch.Answered(now, true)
		if round%15 == 0 {
			now = now.Add(100 * time.Millisecond)
		}
	}
	assert.Greater(t, reported, 100)
}
