package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/test/chaos/flip"
)

// secondDir is the name of a broker's second log directory. It lies within the first, as a mount point
// might, so that whatever copies or wipes a node's data takes both.
const secondDir = "second"

// LogDirs returns the node's log.dirs. Brokers with an even id have two.
func (n *Node) LogDirs() []string {
	if n.ID%2 == 1 || n.command != "broker" {
		return []string{n.DataDir()}
	}
	return []string{n.DataDir(), filepath.Join(n.DataDir(), secondDir)}
}

// FailSecondDir takes the second log directory from a node, running or not. A file stands in its place,
// so that it cannot be made again.
func (n *Node) FailSecondDir() error {
	dir := n.LogDirs()[1]
	if err := os.Rename(dir, dir+".failed"); err != nil {
		return err
	}
	return os.WriteFile(dir, nil, 0o644)
}

// MendSecondDir ends FailSecondDir on a node that is down. The directory has its files again, or is empty.
func (n *Node) MendSecondDir(withFiles bool) error {
	dir := n.LogDirs()[1]
	if err := os.Remove(dir); err != nil {
		return err
	}
	if withFiles {
		return os.Rename(dir+".failed", dir)
	}
	return os.RemoveAll(dir + ".failed")
}

// damage is the bytes that were last flipped, all on one node.
type damage struct {
	node  *Node
	flaws []*flip.Flaw
}

// RepairsDamage returns nil if the cluster's format is one in which nodes repair themselves.
func (l *Lab) RepairsDamage() (err error) {
	for _, n := range l.Nodes {
		format, failure := n.Metric("tarn_cluster_format")
		if format >= float64(metadata.Format2) {
			return nil
		}
		err = errors.Join(err, failure)
	}
	return errors.Join(errors.New("no node reports format 2"), err)
}

// ExpectRepair makes the next ClaimLoss, and AwaitRepair, wait until some damage is gone. ClaimLoss must
// have come before the damage.
func (l *Lab) ExpectRepair(n *Node, flaws []*flip.Flaw) { l.damage.Store(&damage{n, flaws}) }

// AwaitRepair waits until the flipped bytes are on no disk, and their node knows of no damage. Nobody else
// may kill a broker meanwhile.
func (l *Lab) AwaitRepair(ctx context.Context) error {
	d := l.damage.Load()
	if d == nil {
		return nil
	}
	err := l.AwaitUpkeep(ctx, func() error { return l.repaired(d) })
	if err == nil {
		l.damage.CompareAndSwap(d, nil)
	}
	return err
}

func (l *Lab) repaired(d *damage) error {
	var others []string
	for _, n := range l.Nodes {
		if n != d.node {
			others = append(others, n.LogDirs()...)
		}
	}
	for _, flaw := range d.flaws {
		if err := flaw.Gone(d.node.LogDirs(), others); err != nil {
			return err
		}
	}
	return d.node.knowsOfNoDamage()
}

func (n *Node) knowsOfNoDamage() error {
	for _, dir := range n.LogDirs() {
		if aside, _ := filepath.Glob(filepath.Join(dir, "*.tarn-damaged")); len(aside) > 0 {
			return fmt.Errorf("%s is still copying a replica afresh, and keeps %s", n, aside[0])
		}
	}
	unrepaired, err := n.Metric("tarn_damage_unrepaired")
	if unrepaired > 0 {
		return fmt.Errorf("%s has tarn_damage_unrepaired at %v", n, unrepaired)
	}
	return err
}

// AuditRepairs records an anomaly unless the last damage is repaired in time, and no broker is left with any.
func (l *Lab) AuditRepairs(ctx context.Context) {
	err := l.AwaitRepair(ctx)
	for _, n := range l.Nodes {
		if err == nil {
			err = l.AwaitUpkeep(ctx, n.knowsOfNoDamage)
		}
	}
	if err != nil {
		l.History.Trouble("cluster", "unrepaired", "%v", err)
	}
}
