// Package disks looks after a node's directories as a whole: it squares their replicas with the metadata at
// start-up, notices when one fails or runs short of space, and scrubs them. Each replica's files are its own actor's.
package disks

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/findings"
	"github.com/tarnlog/tarn/storage/logdirs"
	"github.com/tarnlog/tarn/storage/pause"
)

const checkInterval = time.Second

// Disks is safe for concurrent use.
type Disks struct {
	// Findings has the damage that the node has found since it started.
	Findings *findings.Book
	// Crowded, unless nil, is called while a disk in the cluster is nearly full. Set it before Watch.
	Crowded func()

	node *local.Node
	dirs *logdirs.Set // Nil unless the node is a broker.
	fail func(error)
}

// New returns the disks of a node. dirs is nil unless it is a broker, and fail stops it.
func New(node *local.Node, dirs *logdirs.Set, found *findings.Book, fail func(error)) *Disks {
	return &Disks{Findings: found, node: node, dirs: dirs, fail: fail}
}

// Watch notices directories that vanish, whose open files would go on taking writes, until ctx ends. The node
// cannot go on without its metadata log, whose directory was raftDir when it opened that at raftPath.
func (d *Disks) Watch(ctx context.Context, raftPath string, raftDir os.FileInfo) {
	for pause.For(ctx, checkInterval) {
		if now, err := os.Stat(raftPath); err != nil || !os.SameFile(now, raftDir) {
			d.fail(fmt.Errorf("the metadata log is gone: %s was removed, replaced or unmounted", raftPath))
		}
		if d.dirs != nil {
			d.checkLogDirs()
			d.offloadEarly()
			d.hastenRetention()
			d.yieldHolds()
		}
	}
}

// checkLogDirs takes a failed directory's replicas offline, even those that are idle. With the last
// directory the node fails, as it could not hold the replicas that it would still be given.
func (d *Disks) checkLogDirs() {
	for _, dir := range d.dirs.Check() {
		d.node.Log.Error().Err(dir.Failure).Str("dir", dir.Path).Msg("a log directory has failed; its replicas go offline")
		for p := range d.node.View().Local() {
			p.Send(msg.DirFailed{Dir: dir.Path, Cause: dir.Failure})
		}
		if working, _ := d.dirs.IDs(); len(working) == 0 {
			d.fail(fmt.Errorf("none of log.dirs can be used: %w", dir.Failure))
		}
	}
}

// hastenRetention has the replicas in directories that are short of space apply retention now, so
// that an operator who cuts it need not wait for log.retention.check.interval.ms.
func (d *Disks) hastenRetention() {
	if short := d.dirs.Short(); len(short) > 0 {
		for p := range d.node.View().Local() {
			p.Send(msg.DirsShort{Dirs: short})
		}
	}
}

// offloadEarly has tiered replicas give up uploaded segments before their directory's writes are held back, and
// internal ones clean what is not uploaded. It also hurries the uploads, for the sake of followers' disks too.
func (d *Disks) offloadEarly() {
	view := d.node.View()
	if d.Crowded == nil || !view.HasBodies() {
		return
	}
	crowded := d.dirs.Crowded()
	if len(crowded) > 0 || view.HoldsWritesBack() {
		d.Crowded()
	}
	if len(crowded) == 0 {
		return
	}
	for topic := range view.CopiedTopics() {
		for id, p := range topic.Classic() {
			replica, err := view.TopicByID(topic.ID).Partition(id.Index)
			if err == nil && (p.Copy == metadata.Offloaded || metadata.IsInternal(topic.Name)) {
				replica.Send(msg.DirsCrowded{Dirs: crowded})
			}
		}
	}
}

// yieldHolds has leaders give up held records for the sake of followers' volumes. A follower deletes
// none by itself.
func (d *Disks) yieldHolds() {
	view := d.node.View()
	for held := range view.TopicsWithHolds() {
		topic := view.TopicByID(held.ID)
		if len(topic.Settings.Hold.Groups) == 0 {
			continue
		}
		for id, p := range topic.Classic() {
			if replica, err := topic.Partition(id.Index); err == nil && p.Leader == d.node.ID && view.ShortOfSpace(id) {
				replica.Send(msg.YieldHold{})
			}
		}
	}
}

// KeepRosters keeps the log directories' lists of replicas up to date, once the broker has registered.
func (d *Disks) KeepRosters(ctx context.Context) {
	failing := false
	for {
		err := d.dirs.UpdateRosters(ctx)
		if err != nil && !failing {
			d.node.Log.Warn().Err(err).Msg("cannot note which replicas a log directory holds, and keeps trying")
		}
		failing = err != nil
		if !pause.For(ctx, checkInterval) {
			return
		}
	}
}
