package fault

import (
	"time"

	"github.com/tarnlog/tarn/test/chaos/lab"
)

// ClockLane has one node's wall clock wrong at a time. Its faults need real processes, and run only if they
// or the lane are named.
const ClockLane Lane = "clocks"

// jumps outlast, in turn: sessions and delays; the minute by which Iceberg lets times run back; what S3
// allows a signature; sweeps and snapshots; a day's timers; and the age of a table's orphans.
var jumps = []time.Duration{
	7 * time.Second, 100 * time.Second, 20 * time.Minute, 3 * time.Hour, 26 * time.Hour, lab.LongestJump,
}

// compactorJump outlasts retention. A broker then rightly deletes its classic records, as Kafka's does, but a
// compactor's clock must delete nothing.
const compactorJump = 30 * 24 * time.Hour

func clockFaults() []Fault {
	return []Fault{
		{
			Name: "clock-ahead", Lane: ClockLane, Inject: jump(1),
			Summary: "a node's wall clock jumps forward by seconds to days, and is later set right",
		},
		{
			Name: "clock-behind", Lane: ClockLane, Inject: jump(-1),
			Summary: "a node's wall clock jumps back by seconds to days, and is later set right",
		},
	}
}

func jump(direction time.Duration) func(*Turn) error {
	return func(t *Turn) error {
		n, offset := t.Victims()[0], direction*jumps[t.Rand.IntN(len(jumps))]
		if t.Rand.IntN(2) == 0 {
			n = t.Compactors[t.Rand.IntN(len(t.Compactors))]
			if t.Rand.IntN(3) == 0 {
				offset = direction * compactorJump
			}
		}
		t.Notef("%s by %v", n, offset)
		if err := n.SetClock(offset); err != nil {
			return err
		}
		t.Hold()
		return n.SetClock(0)
	}
}
