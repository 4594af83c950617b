// Package window notices a producer to diskless topics that is limited by its own window: the requests, or
// the records, that it allows itself to have unanswered. Such a producer sends one window in each flush, however
// idle the broker is, and gets no error that would say why.
//
// A broker cannot see the client's settings or its queue. It goes by the timing and the batch headers of one
// connection's requests, and where those leave a doubt it says nothing.
package window

import (
	"sync"
	"time"
)

const (
	// minWait is the shortest silence that says anything. Shorter ones come of scheduling.
	minWait = 10 * time.Millisecond
	// A producer is limited once it has waited minWaits times in a row, over at least minRun.
	minWaits = 20
	minRun   = 3 * time.Second
	// One late request after so many prompt ones is taken for a pause of the client, and does not end the run.
	waitsPerPause = 5
)

// Request is what the watch needs to know of a Produce request's diskless batches.
type Request struct {
	Records, Bytes int
	// LargestBatch is in bytes.
	LargestBatch int
	// OldestMs and NewestMs span the records' timestamps. Only their difference is used, so the client's clock may be wrong.
	OldestMs, NewestMs int64
}

// Add counts a batch.
func (r *Request) Add(records, bytes int, oldestMs, newestMs int64) {
	if r.Bytes == 0 {
		r.OldestMs, r.NewestMs = oldestMs, newestMs
	}
	r.OldestMs, r.NewestMs = min(r.OldestMs, oldestMs, newestMs), max(r.NewestMs, oldestMs, newestMs)
	r.Records += records
	r.Bytes += bytes
	r.LargestBatch = max(r.LargestBatch, bytes)
}

// Burst is what a producer sent between one wait and the next.
type Burst struct {
	Requests, Records, Bytes int
	LargestBatch             int
}

// Wait is a time for which a limited producer had records to send, and sent none for want of a reply.
type Wait struct {
	Lasted time.Duration
	After  Burst
}

// Watch follows one connection. The zero value is ready, and it is safe for concurrent use.
type Watch struct {
	mu sync.Mutex

	lastSent, lastAnswered time.Time
	lastRecords            int // Of the last request.

	burst      Burst
	burstBegan time.Time

	// The run is the waits since the last sign that the window is not the limit.
	runWaits int
	runBegan time.Time
	// promptWaits counts those since the client last paused.
	promptWaits int
}

// Answered notes a reply. One that has an error, or that a quota slows, shows that something else limits the producer.
func (w *Watch) Answered(now time.Time, unhindered bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastAnswered = now
	if !unhindered {
		w.runWaits = 0
	}
}

// Sent notes a request. If that ends a wait of a producer which is limited by its window, it returns the wait.
// A window of flushBytes starts a flush by itself, so a larger one would gain nothing.
func (w *Watch) Sent(now time.Time, request Request, flushBytes int) (wait Wait, limited bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// A producer that sends at a pace of its own does not send just after each reply.
	silence, reaction := w.lastAnswered.Sub(w.lastSent), now.Sub(w.lastAnswered)
	waited := w.burst.Requests > 0 && silence >= minWait
	late := reaction > silence/4
	switch {
	case waited && late && reaction <= silence && w.promptWaits >= waitsPerPause:
		w.burst, w.burstBegan, w.promptWaits = Burst{}, now, 0
	case waited && !late:
		w.promptWaits++
		wait = Wait{Lasted: silence, After: w.burst}
		mostlyWaiting := w.lastSent.Sub(w.burstBegan) <= silence
		limited = w.extendRun(now, mostlyWaiting && w.burst.Bytes < flushBytes && !w.keepsUp(request, silence))
		w.burst, w.burstBegan = Burst{}, now
	}
	w.lastSent, w.lastRecords = now, request.Records
	w.burst.Requests++
	w.burst.Records += request.Records
	w.burst.Bytes += request.Bytes
	w.burst.LargestBatch = max(w.burst.LargestBatch, request.LargestBatch)
	return wait, limited
}

// keepsUp reports whether the request that ends a wait holds only what came up during that wait. A slow producer
// fills its window too, with small requests, but it has nothing left over and a larger window would carry no more.
func (w *Watch) keepsUp(next Request, silence time.Duration) bool {
	if w.burst.Requests > 1 { // Its requests shrank as it ran out of records.
		return 2*w.lastRecords <= next.Records
	}
	if next.Records < 2 {
		return false
	}
	// With one request at a time there is only the records' age to go by. When n of them come up at random
	// during some time, the first and the last lie (n-1)/(n+1) of it apart on average.
	spanMs := float64(next.NewestMs) - float64(next.OldestMs)
	cameUpDuringMs := spanMs * float64(next.Records+1) / float64(next.Records-1)
	return cameUpDuringMs >= float64(silence.Milliseconds())/2
}

// extendRun counts a wait or ends the run, and reports whether the run is long enough to rule out chance.
func (w *Watch) extendRun(now time.Time, counts bool) bool {
	if !counts {
		w.runWaits = 0
		return false
	}
	if w.runWaits == 0 {
		w.runBegan = now
	}
	w.runWaits++
	return w.runWaits >= minWaits && now.Sub(w.runBegan) >= minRun
}
