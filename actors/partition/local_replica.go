package partition

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/locallog"
)

// rejectionPause keeps a replica whose updates are rejected from repeating them in a tight loop.
const rejectionPause = 50 * time.Millisecond

// localReplica is the log, and what all the parts of a localHead do with it alike.
type localReplica struct {
	lender
	logger  zerolog.Logger
	dir     string
	log     *locallog.Log  // Nil if it could not be opened, or has failed.
	failure error          // Why log is nil.
	body    bodySpan       // As of the last lookAtBody.
	onDisk  sync.WaitGroup // The goroutines that must end before the log is closed.
}

func (r *localReplica) name() locallog.Name {
	return locallog.Name{Topic: r.slot.Topic, TopicID: r.slot.ID.Topic, Partition: r.slot.ID.Index}
}

func (r *localReplica) logConfig() locallog.Config {
	topic, limits := r.assigned.Topic, r.assigned.Topic.Retention()
	if r.isOffloaded() {
		limits = topic.LocalRetention()
	}
	p := r.assigned.Partition
	candidates := slices.Concat(p.ISR, p.Eligible, p.Unclean)
	return locallog.Config{
		SegmentBytes: topic.SegmentBytes, SegmentMs: topic.SegmentMs, SegmentJitterMs: topic.SegmentJitterMs,
		IndexIntervalBytes: topic.IndexIntervalBytes, IndexMaxBytes: topic.SegmentIndexBytes,
		RetentionMs: limits.Ms, RetentionBytes: limits.Bytes, Descriptors: r.env.Files.logs, Findings: r.env.Findings,
		OthersComplete: len(candidates.Without(r.env.Node)) > 0,
		ProducersAt:    r.producersAt,
		GapsIndexed:    r.hasFormat2(), // The format rises only once this build has opened the broker's logs.
	}
}

func (r *localReplica) signal() {
	r.slot.Committed.Signal()
	r.slot.Appended.Signal()
}

// update sends the controller an update. By the time answered runs, its result has been assigned.
func (r *localReplica) update(update metadata.ReplicaUpdate, answered func()) {
	update.Partition = r.slot.ID
	request := &msg.UpdateReplica{Update: update}
	request.To = func(_ struct{}, err error) {
		if err == nil {
			r.later(answered)
		} else {
			r.after(rejectionPause, answered)
		}
	}
	r.env.Controller.Send(request)
}

// updateWhile is update for a sender that has one out at a time: pending is true until the answer.
func (r *localReplica) updateWhile(pending *bool, update metadata.ReplicaUpdate, answered func()) {
	*pending = true
	r.update(update, func() {
		*pending = false
		answered()
	})
}

// inTurn does work on the disk once it has one of a limited number of turns.
func inTurn(turns *semaphore.Weighted, work func() error) error {
	_ = turns.Acquire(context.Background(), 1) // Fails only with its context.
	defer turns.Release(1)
	return work()
}

func (r *localReplica) checkLimit(applies bool) error {
	if !applies {
		return nil
	}
	return r.env.Dirs.CheckLimit(r.dir)
}

func (r *localReplica) isCurrent(id metadata.NodeID, epoch metadata.NodeEpoch) bool {
	image := r.env.State.Image()
	return image.CanServe(r.assigned.Partition, id) && image.Nodes[id].Epoch == epoch &&
		!r.assigned.Partition.Damaged.Has(id)
}

// followersServe reports whether consumers are sent to followers, which then need to hear of each
// rise of the high watermark.
func (r *localReplica) followersServe() bool {
	return settings.ReplicaSelectorClass.Of(r.assigned.Broker) == settings.RackAwareReplicaSelector
}

// hasFormat2 reports whether every node knows about CopiedTo, and about damaged replicas and how to help one.
func (r *localReplica) hasFormat2() bool { return r.env.State.Image().Format() >= metadata.Format2 }
