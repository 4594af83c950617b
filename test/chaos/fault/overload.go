package fault

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	// A flood ends after so many bytes, or after so long.
	floodBytes   = 600_000_000
	longestFlood = 30 * time.Second
	// floodWake outlasts a broker's session, so that a fencing which the flood's last moments cause is seen.
	floodWake = 3 * time.Second
	// A throttled node runs and stands still by turns, as a container does that has used up its CPU quota.
	throttledRun, throttledPause = 40 * time.Millisecond, 160 * time.Millisecond
)

func overloadFaults() []Fault {
	return []Fault{{
		Name: "overload", Lane: NodeLane, Floods: true, Inject: overload,
		Summary: "three brokers are sent 600 MB for a diskless topic, and one of them gets a fifth of its CPU time",
		// With the lab's own interval, an object would be swept before a busy broker could commit it.
		Timers: map[string]string{"tarn.object.sweep.interval.ms": "7000"},
	}}
}

func overload(t *Turn) error {
	flood := t.NewFlood(fmt.Sprintf("flood.%x", t.Rand.Uint64()))
	if err := flood.Create(t.ctx); err != nil {
		return errWithheld // Other faults have prevented it. If the topic has been made after all, it is empty.
	}
	stopWatching := t.WatchFences()
	err := t.pour(flood)
	// The other lanes heal by themselves when the time is up, and the topic can then be deleted.
	err = errors.Join(err, flood.Delete(context.WithoutCancel(t.ctx)))
	time.Sleep(floodWake)
	return errors.Join(err, stopWatching())
}

// pour floods three brokers, and throttles one of them, so that it is short of CPU on any machine. That one
// is not the quorum's leader, which would be too slow to notice that heartbeats are late.
func (t *Turn) pour(flood *lab.Flood) error {
	brokers, leader := t.Victims()[1:], t.QuorumLeader()
	throttled := brokers[slices.IndexFunc(brokers, func(n *lab.Node) bool { return n != leader })]
	ctx, cancel := context.WithTimeout(t.ctx, longestFlood)
	var throttling sync.WaitGroup
	throttling.Go(func() {
		for lab.Sleep(ctx, throttledRun) {
			throttled.Pause()
			lab.Sleep(ctx, throttledPause)
			throttled.Resume()
		}
	})
	began := time.Now()
	acknowledged, err := flood.Pour(ctx, brokers, floodBytes)
	cancel()
	throttling.Wait()
	t.Notef("%v, with %s throttled, acknowledged %d MB in %.1f s",
		brokers, throttled, acknowledged/1e6, time.Since(began).Seconds())
	return err
}
