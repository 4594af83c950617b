package backup

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/compaction/turn"
)

const (
	// maxTails bounds the objects that a recovery reads after its snapshot.
	maxTails     = 1000
	pruneTimeout = time.Minute
)

// Copier writes one node's state to the bucket. It is safe for concurrent use. A state has only one.
type Copier struct {
	State  *state.State
	Reader *bucket.Reader

	// currentAt is when the copy was last known to lack nothing, or else when this node took the duty.
	currentAt atomic.Pointer[time.Time]

	// firstWrite makes uploads wait for the copy before the first of them, until triedFirstCopy is set.
	firstWrite     turn.Lock
	triedFirstCopy atomic.Bool
	// recoveryCopied says that the bucket is known to have a copy from after the last recovery.
	recoveryCopied atomic.Bool
	// covered is a raft index that Cover has found the copy to include.
	covered atomic.Uint64

	mu       turn.Lock
	chain    chain
	unpruned bool
}

// chain is the last snapshot that this copier wrote, and the tails after it.
type chain struct {
	through                  uint64 // 0 if there is none.
	snapshotBytes, tailBytes int
	tails                    int
}

// Age returns for how long the copy may have been behind, or 0 if the duty is not this node's.
func (c *Copier) Age() time.Duration {
	if at := c.currentAt.Load(); at != nil {
		return time.Since(*at)
	}
	return 0
}

// Begun reports whether the copier has been at work since it last resigned.
func (c *Copier) Begun() bool { return c.currentAt.Load() != nil }

// Resign frees what the copier holds, as the duty has passed to another node.
func (c *Copier) Resign() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.State.DropTail()
	c.chain, c.unpruned = chain{}, false
	c.currentAt.Store(nil)
}

// Copy brings the copy up to date, and deletes the pieces that are no longer needed.
func (c *Copier) Copy(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.catchUp(ctx); err != nil || !c.unpruned || c.State.Summary().Held {
		return err
	}
	err := c.prune(ctx)
	c.unpruned = err != nil
	return err
}

// Reach returns nil once the copy includes the record at a raft index, which this node has applied.
func (c *Copier) Reach(ctx context.Context, index uint64) error {
	if index == 0 {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chain.through >= index {
		return nil
	}
	return c.catchUp(ctx)
}

// Secure is Reach for a change that waits for the copy on any node, and may do so often. It deletes what its
// snapshot has made needless, since the node that keeps the copy does so only after one of its own.
func (c *Copier) Secure(ctx context.Context, index uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.chain.through >= index {
		return nil
	}
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	if c.unpruned && !c.State.Summary().Held {
		c.unpruned = c.prune(ctx) != nil // The next snapshot tries again.
	}
	return nil
}

// Cover is Reach for a node that may not be the one which keeps the copy. It first looks whether that one has got there.
func (c *Copier) Cover(ctx context.Context, index uint64) error {
	if index <= c.covered.Load() {
		return nil
	}
	if !c.Begun() {
		listing, cancel := context.WithTimeout(ctx, c.Reader.Timeout)
		defer cancel()
		pieces, err := listPieces(listing, c.Reader.Store, c.Reader.ClusterID)
		if err != nil {
			return fmt.Errorf("look for the copy of the metadata: %w", err)
		}
		for _, p := range pieces {
			if p.through >= index && state.EraStart(p.through) == state.EraStart(index) {
				c.covered.Store(p.through)
				return nil
			}
		}
	}
	if err := c.Reach(ctx, index); err != nil {
		return err
	}
	c.covered.Store(index)
	return nil
}

// PrepareUpload makes the copies that must come before a WAL object. After an error, the object must
// not be uploaded.
func (c *Copier) PrepareUpload(ctx context.Context) error {
	if err := c.requireCopyOfRecovery(ctx); err != nil {
		return err
	}
	c.copyBeforeFirstWrite(ctx)
	return nil
}

// requireCopyOfRecovery returns nil once the bucket has a copy from after the cluster's last recovery.
// The journal in new objects begins at that recovery. With only an older copy, another recovery could
// not follow it, and would abort transactions that had been committed.
func (c *Copier) requireCopyOfRecovery(ctx context.Context) error {
	if c.recoveryCopied.Load() {
		return nil
	}
	notes, _ := c.State.Notes(0)
	if notes == nil {
		return nil
	}
	// Committing an object moves the journal's start on, and that object has waited for the copy.
	recovery := state.EraStart(notes.Journal.After)
	if recovery == 0 || notes.Journal.After > recovery {
		return nil
	}
	pieces, err := listPieces(ctx, c.Reader.Store, c.Reader.ClusterID)
	if err != nil {
		return fmt.Errorf("look for a copy of the recovered metadata: %w", err)
	}
	isOfRecovery := func(p piece) bool { return p.isSnapshot() && state.EraStart(p.through) == recovery }
	if !slices.ContainsFunc(pieces, isOfRecovery) {
		if err := c.Reach(ctx, recovery); err != nil {
			return err
		}
	}
	c.recoveryCopied.Store(true)
	return nil
}

// copyBeforeFirstWrite makes a copy if the cluster has yet to commit an object, so that its first
// records do not wait an interval for one. It tries once: the regular copy reports a failure.
func (c *Copier) copyBeforeFirstWrite(ctx context.Context) {
	if c.triedFirstCopy.Load() {
		return
	}
	c.firstWrite.Lock()
	defer c.firstWrite.Unlock()
	if !c.triedFirstCopy.Load() && c.State.Summary().Objects == 0 && !c.Begun() {
		c.mu.Lock()
		defer c.mu.Unlock()
		_ = c.catchUp(ctx)
	}
	c.triedFirstCopy.Store(true)
}

func (c *Copier) catchUp(ctx context.Context) (err error) {
	began := time.Now()
	c.currentAt.CompareAndSwap(nil, &began)
	entries, whole := c.State.Tail(c.chain.through)
	tailBytes := c.chain.tailBytes
	for _, entry := range entries {
		tailBytes += len(entry.Payload)
	}
	switch {
	case !whole || c.chain.through == 0:
		err = c.putSnapshot(ctx, began)
	case len(entries) == 0:
	case tailBytes > c.chain.snapshotBytes || c.chain.tails >= maxTails:
		err = c.putSnapshot(ctx, began)
	default:
		err = c.putTail(ctx, began, entries, tailBytes)
	}
	if err != nil {
		return fmt.Errorf("copy the metadata to the bucket: %w", err)
	}
	c.currentAt.Store(&began)
	return nil
}

func (c *Copier) putSnapshot(ctx context.Context, now time.Time) error {
	index, write := c.State.Export(settings.MayBeSecret)
	content := bytes.NewBuffer(header())
	if err := write(content); err != nil {
		return err
	}
	if err := c.put(ctx, piece{through: index, timeMs: now.UnixMilli()}, content.Bytes()); err != nil {
		return err
	}
	c.chain, c.unpruned = chain{through: index, snapshotBytes: content.Len()}, true
	return nil
}

func (c *Copier) putTail(ctx context.Context, now time.Time, entries []state.Entry, tailBytes int) error {
	content := bytes.NewBuffer(header())
	if err := cbor.MarshalToBuffer(entries, content); err != nil {
		return err
	}
	p := piece{after: c.chain.through, through: entries[len(entries)-1].Index, timeMs: now.UnixMilli()}
	if err := c.put(ctx, p, content.Bytes()); err != nil {
		return err
	}
	c.chain.through, c.chain.tailBytes = p.through, tailBytes
	c.chain.tails++
	return nil
}

func (c *Copier) put(ctx context.Context, p piece, content []byte) error {
	ctx, cancel := context.WithTimeout(ctx, c.Reader.Patience(len(content)))
	defer cancel()
	key := p.key(c.Reader.ClusterID)
	return c.Reader.Store.Put(ctx, key, seal(key, content))
}

// prune deletes what the last snapshot but one covers. That one stays in case the last is damaged.
func (c *Copier) prune(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pruneTimeout)
	defer cancel()
	pieces, err := listPieces(ctx, c.Reader.Store, c.Reader.ClusterID)
	// Pieces from a later era are those of a cluster that was recovered while this one runs. They cover
	// nothing that has happened here since.
	era := state.EraStart(c.chain.through)
	pieces = slices.DeleteFunc(pieces, func(p piece) bool { return state.EraStart(p.through) > era })
	snapshots := slices.DeleteFunc(slices.Clone(pieces), func(p piece) bool { return !p.isSnapshot() })
	if err != nil || len(snapshots) < 2 {
		return err
	}
	spare, last := snapshots[len(snapshots)-2], snapshots[len(snapshots)-1]
	for _, p := range pieces {
		if p.through <= spare.through && p != spare && p != last {
			if err := c.Reader.Store.Delete(ctx, p.key(c.Reader.ClusterID)); err != nil {
				return err
			}
		}
	}
	return nil
}
