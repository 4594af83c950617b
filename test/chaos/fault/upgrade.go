package fault

import (
	"context"
	"slices"
	"time"

	"github.com/tarnlog/tarn/test/chaos/lab"
)

// UpgradeLane has the one fault that makes a run begin on the release. It needs real processes, and runs
// only if it is named.
const UpgradeLane Lane = "upgrade"

// Of the faults, the release promised to withstand these, and has no known bug that they bring out. It
// repairs no damage, and can be left without a leader by a change of voters.
var (
	withstood = []string{
		"upgrade", "kill", "kill-two", "kill-all", "restart", "rolling-restart", "strand",
		"wipe", "torn-tail", "power-cut", "client-partition", "drop-replies",
		"store-outage", "store-slow", "store-503", "store-deny-put", "store-cut-get",
		"kill-compactor", "kill-table-writer", "pause-table-writer", "pause-compactor", "no-compactors",
		"isolate-compactor",
	}
	// deposing ones can have a partition's leader replaced without its knowing.
	deposing = []string{"pause", "pause-upload", "isolate", "unplug", "split", "one-way", "partial", "delay", "cut"}
)

// SuitsRelease reports whether the fault may meet nodes of the release.
func (f Fault) SuitsRelease() bool { return slices.Contains(withstood, f.Name) || f.Deposes() }

// Deposes reports whether the fault can have a partition's leader replaced without its knowing.
func (f Fault) Deposes() bool { return slices.Contains(deposing, f.Name) }

func upgradeFaults() []Fault {
	return []Fault{{
		Name: "upgrade", Lane: UpgradeLane, Inject: upgrade,
		Summary: "nodes restart on the last release or on this build, until all run this build and the format rises",
	}}
}

// upgrade leaves the builds mixed for most of the run, and the rest to faults that meet the new format.
// It lasts as long as the run.
func upgrade(t *Turn) error {
	end, _ := t.ctx.Deadline()
	lab.Sleep(t.ctx, time.Until(end)*3/5)
	t.processes.Lock()
	t.Notef("the last nodes leave the release from %.0f s on", t.History.Now().Seconds())
	err := t.FinishUpgrade(context.WithoutCancel(t.ctx))
	t.processes.Unlock()
	if err == nil {
		<-t.ctx.Done()
	}
	return err
}
