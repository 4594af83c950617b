// Package reclaimer frees bucket space: it applies retention, deletes the objects that no index
// points to, and sweeps up those that were uploaded and never committed.
//
// It deletes only keys of this cluster's WAL and compacted objects, and none while the sequencer
// says Held. Two reclaimers at once, or one that stalls, do no harm.
package reclaimer

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/wal"
)

const (
	parallelDeletes = 8
	maxPerRecord    = 10_000
	listTimeout     = 30 * time.Minute
)

// State is the replicated state, of which a reclaimer reads this much.
type State interface {
	Image() *metadata.Image
	Summary() sequencer.Summary
	Survey() *sequencer.Survey
}

// Reclaimer works on one cluster's objects.
type Reclaimer struct {
	State  State
	Reader *bucket.Reader
	// Propose commits a record and returns its result.
	Propose func(context.Context, state.Record) (any, error)

	// weighed has the row groups that the last Retain had cut to size. The index only estimates what
	// is left of one, so a quiet partition could otherwise be read at every check.
	weighed map[metadata.PartitionID]weighing
	// postponements counts, for each partition, the checks in a row that could not read how its trim ends.
	postponements map[metadata.PartitionID]int
	// refused has the partitions whose row group the store would not give when it was last asked.
	refused map[metadata.PartitionID]bool
	// Due has seen the state at seenIndex at seenAt, and that at agedIndex at least a delay ago.
	seenAt               time.Time
	seenIndex, agedIndex uint64
}

type weighing struct {
	object    sequencer.Object
	start     batch.Offset
	keepBytes int64
}

// Retain moves the start of each partition that retention.ms or retention.bytes has caught up with.
// It returns the time before which the same state and settings call for nothing more, or 0 if it cannot tell.
// Calls must not overlap.
func (r *Reclaimer) Retain(
	ctx context.Context, now time.Time, settingsOf func(*metadata.Topic) *settings.Topic,
) (idleUntilMs int64, err error) {
	idleUntilMs = planner.Never
	survey, nowMs := r.State.Survey(), now.UnixMilli()
	var findings []finding
	var outage error
	lastWeighed := r.weighed
	r.weighed = map[metadata.PartitionID]weighing{}
	lastRefused := r.refused
	r.refused = map[metadata.PartitionID]bool{}
	for _, id := range refusedLast(survey, lastRefused) {
		if survey.Image.Deleted.Get(id.Topic) != nil {
			continue
		}
		index, topic := survey.Indexes.Get(id), settingsOf(survey.Image.Topics.Get(id.Topic))
		expiry := planner.Expiry{Start: index.Start, Ceiling: index.Start, NextMs: planner.Never}
		if survey.Image.Partition(id).Copy != metadata.Backed { // Or its replicas' retention decides, and its leader tells.
			expiry = planner.ExpireHolding(survey, id, index, topic, nowMs)
		}
		idleUntilMs = min(idleUntilMs, expiry.NextMs)
		trim := sequencer.Trim{Partition: id, Start: expiry.Start, TimeMs: nowMs}
		if outage != nil && lastRefused[id] {
			r.refused[id] = true
		}
		if expiry.Inspect != nil && outage == nil {
			w := weighing{expiry.Inspect.Object, expiry.Start, expiry.KeepBytes}
			if expiry.ByAge() || lastWeighed[id] != w {
				outage = r.inspect(ctx, expiry, &trim)
			}
			w.start = trim.Start
			if outage == nil {
				r.weighed[id] = w
			} else {
				r.refused[id] = true
			}
		}
		// What a user has deleted is due to go too, whatever groups have yet to read it.
		due := max(min(trim.Start, expiry.Ceiling), index.Hidden)
		start := min(due, planner.HeldFrom(survey.Image, id, topic, nowMs))
		if start != trim.Start {
			trim.Start, trim.StartTimestamp = start, 0
		}
		if due > max(start, index.Start) {
			expiry.Overdue = max(expiry.Overdue, due)
		}
		if trim.Start > index.Start || trim.StartTimestamp != 0 || expiry.Overdue != 0 {
			note := metadata.RetentionNote{Start: index.Start}
			if expiry.Overdue != 0 {
				note.Overdue = metadata.Overdue{End: expiry.Overdue, SinceMs: nowMs}
			}
			findings = append(findings, finding{trim: trim, note: note})
		}
	}
	if len(findings) > 0 || survey.Image.Deleted.Len() > 0 { // A hold may be running out.
		idleUntilMs = 0
	}
	unsettled := r.settle(ctx, survey, findings)
	return idleUntilMs, cmp.Or(unsettled, r.checkDeleted(ctx, survey.Image, settingsOf, nowMs), outage)
}

// checkDeleted starts and ends the holds of tables on the records of deleted topics.
func (r *Reclaimer) checkDeleted(
	ctx context.Context, image *metadata.Image, settingsOf func(*metadata.Topic) *settings.Topic, nowMs int64,
) error {
	for id, deleted := range image.Deleted.All() {
		check := &metadata.CheckDeletedTopic{Topic: id, TimeMs: nowMs}
		if table := settingsOf(deleted.Topic).Table; table.Enable {
			check.HoldMs = table.MaxHold.Milliseconds()
		}
		if !check.Changes(deleted) {
			continue
		}
		if _, err := r.Propose(ctx, check); err != nil {
			return err
		}
	}
	return nil
}

// refusedLast orders the partitions for a check. A check inspects no row group after the first that
// fails, so one that keeps failing must not come before the others, nor always before another that
// has failed.
func refusedLast(survey *sequencer.Survey, refused map[metadata.PartitionID]bool) []metadata.PartitionID {
	var first, last []metadata.PartitionID
	for id := range survey.Indexes.Keys() {
		if refused[id] {
			last = append(last, id)
		} else {
			first = append(first, id)
		}
	}
	shuffle(last)
	return append(first, last...)
}

func shuffle[T any](items []T) {
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

// inspect moves a trim up to the first batch of a row group that stays. A damaged one goes whole, in its time.
func (r *Reclaimer) inspect(ctx context.Context, expiry planner.Expiry, trim *sequencer.Trim) error {
	gathered, err := r.Reader.Gather(ctx, []sequencer.Extent{*expiry.Inspect})
	if err != nil {
		return unlessDamage(err)
	}
	defer gathered.Release()
	rows, err := gathered.Rows(nil, *expiry.Inspect)
	if err == nil {
		trim.Start, trim.StartTimestamp = expiry.Among(rows)
	}
	return unlessDamage(err)
}

func unlessDamage(err error) error {
	if _, damaged := errors.AsType[*bucket.DamageError](err); damaged {
		return nil
	}
	return err
}

// Due lists the objects that have been dead for the delay, and the latest raft index at which one
// of them died. Calls must not overlap.
//
// The time of a death is by another node's clock, which may have been days ahead. So an object is also due
// once this reclaimer has itself known it to be dead for the delay.
func (r *Reclaimer) Due(delay time.Duration) (due []sequencer.Object, diedBy uint64) {
	summary := r.State.Summary()
	if summary.DeadObjects == 0 || summary.Held {
		return nil, 0
	}
	if time.Since(r.seenAt) >= delay {
		r.agedIndex, r.seenIndex, r.seenAt = r.seenIndex, summary.Applied, time.Now()
	}
	diedBeforeMs := time.Now().Add(-delay).UnixMilli()
	dead := r.State.Survey().Dead
	for o, entry := range dead.All() {
		if entry.DiedMs <= diedBeforeMs || entry.Died <= r.agedIndex {
			due = append(due, o)
		}
	}
	// In a fixed order, a few dozen objects that the store refuses to delete would hold up all the others.
	shuffle(due)
	due = due[:min(len(due), maxPerRecord)]
	for _, o := range due {
		diedBy = max(diedBy, dead.Get(o).Died)
	}
	return due, diedBy
}

// Delete deletes dead objects and strikes them from the ledger. It returns how many went.
func (r *Reclaimer) Delete(ctx context.Context, dead []sequencer.Object) (int, error) {
	gone, err := deleteAll(ctx, r.Reader, dead, func(o sequencer.Object) string { return o.Key(r.Reader.ClusterID) })
	if len(gone) > 0 {
		_, proposeErr := r.Propose(ctx, &sequencer.Reclaim{Objects: gone})
		err = errors.Join(err, proposeErr)
	}
	return len(gone), err
}

// Sweep raises the fence, and then deletes the objects behind it that the ledger does not list.
// An orphan goes at the second sweep after its upload began. It returns how many went.
func (r *Reclaimer) Sweep(ctx context.Context) (int, error) {
	if _, err := r.Propose(ctx, &sequencer.Fence{TimeMs: time.Now().UnixMilli()}); err != nil {
		return 0, err
	}
	survey, clusterID := r.State.Survey(), r.Reader.ClusterID
	if survey.Held {
		return 0, nil
	}
	listed := make(map[string]bool, survey.Ledger.Len())
	for o := range survey.Ledger.Keys() {
		listed[o.Key(clusterID)] = true
	}
	listing, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	var orphans []string
	for prefix, parse := range map[string]func(string) (string, wal.ID, error){wal.Prefix(clusterID): wal.ParseKey, packed.Prefix(clusterID): packed.ParseKey} {
		err := r.Reader.Store.List(listing, prefix, func(info object.Info) error {
			if owner, id, err := parse(info.Key); err == nil && owner == clusterID && id.Generation < survey.Floor && !listed[info.Key] {
				orphans = append(orphans, info.Key)
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
	}
	gone, err := deleteAll(ctx, r.Reader, orphans, func(key string) string { return key })
	return len(gone), err
}

// deleteAll returns the items that it deleted. One that the store refuses holds up no other, but
// after many failures the store is taken to be down.
func deleteAll[T any](ctx context.Context, reader *bucket.Reader, items []T, keyOf func(T) string) (gone []T, failure error) {
	var mu sync.Mutex
	var failures int
	deletes, _ := parallel.New(ctx, parallelDeletes)
	for _, item := range items {
		mu.Lock()
		down := failures >= 4*parallelDeletes && failures > len(gone)
		mu.Unlock()
		if down || ctx.Err() != nil {
			break
		}
		deletes.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, reader.Timeout)
			defer cancel()
			err := reader.Store.Delete(ctx, keyOf(item))
			reader.Cache.Drop(keyOf(item))
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				failures++
			} else {
				gone = append(gone, item)
			}
			return err
		})
	}
	failure = deletes.Wait()
	return gone, failure
}
