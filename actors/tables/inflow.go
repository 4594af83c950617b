package tables

import "time"

const (
	// wantedFill leaves a commit room for a burst, so that a second, small one seldom has to follow.
	wantedFill = 0.85
	// shortestFillTime is how often a table that keeps up commits at most. It is also the step of its intervals.
	shortestFillTime = time.Second
)

// inflow measures how fast records come for a table of current state. Such a table commits a bufferful at a time, so to let
// several pile up over its interval would save no commit, and only make the last of them later.
type inflow struct {
	since time.Time // When the last append began that caught up.
	fill  float64   // The commits' worth that have been taken since.
	// fillTime is how long the records for one commit take to come, or 0 if that is not known.
	fillTime time.Duration
}

func (f *inflow) note(began time.Time, fill float64, caughtUp bool) {
	f.fill += fill
	if !caughtUp {
		return
	}
	f.fillTime = 0
	if f.fill > 0 && !f.since.IsZero() {
		seconds := min(began.Sub(f.since).Seconds()*wantedFill/f.fill, time.Hour.Seconds())
		f.fillTime = max(time.Duration(seconds*float64(time.Second)).Truncate(shortestFillTime), shortestFillTime)
	}
	f.since, f.fill = began, 0
}

// shorten returns the interval, or less if a commit's worth comes sooner. A quiet table is not hurried.
func (f *inflow) shorten(interval time.Duration) time.Duration {
	if f.fillTime == 0 || f.fillTime >= time.Hour {
		return interval
	}
	return min(interval, f.fillTime)
}
