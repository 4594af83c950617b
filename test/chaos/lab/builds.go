package lab

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/test/chaos/history"
)

// upgradePatience is how long an upgrade waits for a node before the next, as faults may hold it up.
const upgradePatience = 2 * time.Second

// build says which binary a node starts from. Only whoever may restart the node may change it.
type build struct {
	// released says that it is the release, and not this build.
	released atomic.Bool
	// wavering makes each start choose afresh.
	wavering bool
}

// binary returns what a node is to start from now, and records a change.
func (n *Node) binary() string {
	if n.build.wavering {
		n.setReleased(rand.IntN(2) == 0)
	}
	if n.build.released.Load() {
		return n.lab.config.Release
	}
	return n.lab.config.Binary
}

func (n *Node) setReleased(released bool) {
	before := n.build.released.Swap(released)
	if released == before {
		return
	}
	change := history.Op{Kind: history.Hit, Client: n.String(), Value: "upgraded"}
	if released {
		change.Value = "rolled-back"
	}
	n.lab.History.Add(change)
}

// beginOnRelease makes the nodes start on the release, and has it recorded whenever one build writes a
// table's metadata after the other.
func (l *Lab) beginOnRelease() {
	members := l.Members()
	for _, n := range members {
		n.build.released.Store(true)
	}
	var lastByThisBuild atomic.Bool
	l.Store.observe = func(id int, request Request) {
		i := slices.IndexFunc(members, func(n *Node) bool { return n.ID == id })
		if request != PutTableMetadata || i < 0 {
			return
		}
		byThisBuild := !members[i].build.released.Load()
		before := lastByThisBuild.Swap(byThisBuild)
		if before != byThisBuild {
			l.History.Add(history.Op{Kind: history.Hit, Client: members[i].String(), Value: "table-changed-builds"})
		}
	}
}

// upgrade puts a node on this build, and keeps it there.
func (n *Node) upgrade(ctx context.Context) error {
	n.build.wavering = false
	if !n.build.released.Load() {
		return nil
	}
	n.Stop()
	n.setReleased(false)
	if err := n.Start(); err != nil {
		return err
	}
	_ = await(ctx, upgradePatience, pollInterval, n.Ready) // An impatient operator goes on.
	return nil
}

// MixBuilds upgrades two brokers and a compactor of a cluster that runs the release. From then on a node that
// restarts takes either build, but for one broker. That stays on the release, so the format cannot rise.
func (l *Lab) MixBuilds(ctx context.Context, seed uint64) error {
	order := rand.New(rand.NewPCG(seed, 0)).Perm(Brokers)
	for _, n := range []*Node{l.Nodes[order[0]], l.Nodes[order[1]], l.Compactors[0]} {
		if err := n.upgrade(ctx); err != nil {
			return err
		}
	}
	for _, n := range l.Members() {
		n.build.wavering = n != l.Nodes[order[2]]
	}
	return nil
}

// FinishUpgrade restarts each node that runs the release on this build, one after the other. Nobody else may
// start, stop or pause a node meanwhile.
func (l *Lab) FinishUpgrade(ctx context.Context) error {
	// A node that has just gone back may not have registered yet, so the one that holds the format goes last.
	wavering := slices.DeleteFunc(l.Members(), func(n *Node) bool { return !n.build.wavering })
	for _, n := range slices.Concat(wavering, l.Members()) {
		if err := n.upgrade(ctx); err != nil {
			return err
		}
	}
	return nil
}

// AuditFormat records an anomaly unless every node of a healed cluster comes to have the newest format.
func (l *Lab) AuditFormat(ctx context.Context) {
	err := Await(ctx, func() error {
		for _, n := range l.Members() {
			format, err := n.Metric("tarn_cluster_format")
			if err != nil {
				return err
			}
			if format != float64(metadata.NewestFormat) {
				return fmt.Errorf("%s has format %v, though every node runs this build", n, format)
			}
		}
		return nil
	})
	if err != nil {
		l.History.Trouble("cluster", "unsettled", "%v", err)
	}
}
