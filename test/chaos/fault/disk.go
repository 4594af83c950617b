package fault

import (
	"errors"
	"time"

	"github.com/tarnlog/tarn/test/chaos/lab"
)

const (
	// repairPatience is how long a fault waits for the previous loss of data to be made good.
	repairPatience = 6 * time.Second
	// lowSpareBytes is less than the reserve that appends leave for raft.
	lowSpareBytes  = 2 << 20
	refillInterval = 100 * time.Millisecond
)

// SyncedPrefix starts the name of every topic that has flush.messages=1.
const SyncedPrefix = "synced"

func diskFaults() []Fault {
	return []Fault{
		{Name: "wipe", Lane: NodeLane, Summary: "a node is killed and comes back with an empty disk", Inject: wipe},
		{Name: "torn-tail", Lane: NodeLane, Summary: "a node is killed and loses or tears what it had not synced", Inject: tearTail},
		{Name: "power-cut", Lane: NodeLane, Summary: "all are killed; one loses every unsynced tail, and all lose those of flush.messages=1 topics", Inject: cutPower},
		{Name: "low-disk", Lane: NodeLane, SmallDisks: true, Summary: "one disk, or all, has only raft's reserve left", Inject: fill(lowSpareBytes)},
		{Name: "full-disk", Lane: NodeLane, SmallDisks: true, Summary: "another program takes every byte of one disk, or of all", Inject: fill(0)},
	}
}

// lose kills nodes and lets harm destroy data, unless the cluster has yet to recover from the last loss.
func (t *Turn) lose(harm func() error, nodes ...*lab.Node) error {
	if err := t.claimLoss(); err != nil {
		return err
	}
	return t.crash(harm, nodes...)
}

func wipe(t *Turn) error {
	n := t.Victim()
	return t.lose(n.Wipe, n)
}

func tearTail(t *Turn) error {
	n := t.Victim()
	return t.lose(func() error {
		lost, err := tearTails(t.Rand, "", n.LogDirs()...)
		t.Notef("%s loses %d bytes", n, lost)
		return err
	}, n)
}

func cutPower(t *Turn) error {
	victims := t.Victims()
	return t.lose(func() error {
		total, err := tearTails(t.Rand, "", victims[0].LogDirs()...)
		for _, n := range victims[1:] {
			lost, failure := tearTails(t.Rand, SyncedPrefix, n.LogDirs()...)
			total, err = total+lost, errors.Join(err, failure)
		}
		t.Notef("%d bytes lost, most on %s", total, victims[0])
		return err
	}, victims...)
}

func fill(spareBytes int64) func(*Turn) error {
	return func(t *Turn) error {
		victims := t.Victims()
		if t.Rand.IntN(3) > 0 {
			victims = victims[:1]
		}
		t.Notef("%v", victims)
		err := t.Repeat(refillInterval, func() (err error) {
			for _, n := range victims {
				err = errors.Join(err, n.Fill(spareBytes))
			}
			return err
		})
		for _, n := range victims {
			err = errors.Join(err, n.Unfill())
		}
		return err
	}
}
