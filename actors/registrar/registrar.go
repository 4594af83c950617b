// Package registrar is how a node reads and changes the built-in schema registry.
//
// It parses and compares schemas on the node that is asked, and proposes a record that applies only if the
// subject is still as it was then. It does not know who asks: rights are the caller's to check.
package registrar

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/registry"
	"github.com/tarnlog/tarn/compaction/backup"
)

// concurrentParses bounds the cores and the memory that checking schemas can take.
const concurrentParses = 2

// maxSecuring is how many requests may wait for the bucket beyond crowdPatience. Each holds one of the HTTP port's turns, which the requests
// for older schemas need too.
const maxSecuring, crowdPatience = 8, 2 * time.Second

var errNoQuorum = registry.Refuse(registry.TimedOut, "this broker cannot reach the metadata quorum, so its registry may be out of date")

// Registrar is safe for concurrent use.
type Registrar struct {
	node   *local.Node
	copier *backup.Copier // Nil if the node has no object store.

	parsing *semaphore.Weighted
	// securing lets one request at a time wait for the bucket. Those behind it usually find their work done.
	securing *semaphore.Weighted
	waiting  atomic.Int32 // For securing.
}

// New returns a node's registrar. copier is nil if the node has no object store.
func New(node *local.Node, copier *backup.Copier) *Registrar {
	return &Registrar{
		node: node, copier: copier,
		parsing: semaphore.NewWeighted(concurrentParses), securing: semaphore.NewWeighted(1),
	}
}

// Known returns the registry as this node has it, which may lack the last changes.
func (r *Registrar) Known() *registry.State { return &r.node.State.Image().Registry }

// ClusterID returns the id of the cluster whose registry this is.
func (r *Registrar) ClusterID() string { return r.node.ClusterID() }

// Current returns a state with every change that any node has acknowledged.
func (r *Registrar) Current(ctx context.Context) (*registry.State, error) {
	ctx, cancel := context.WithTimeout(ctx, local.ProposalTimeout)
	defer cancel()
	if r.node.Barrier(ctx) != nil {
		return nil, errNoQuorum
	}
	return r.Known(), nil
}

// Find looks in the Current state for something that only a deletion can take away, such as a schema by its id.
// Without a quorum, what this node has is good enough if it is there. That it is missing is never said on a guess.
func Find[T any](ctx context.Context, r *Registrar, look func(*registry.State) (T, error)) (T, error) {
	isCurrent := r.node.CaughtUpSince(ctx, time.Now())
	found, err := look(r.Known())
	if isCurrent || err == nil {
		return found, err
	}
	current, err := r.Current(ctx)
	if err != nil {
		return found, err
	}
	return look(current)
}

// Secure returns nil once a version would be recovered from the bucket, if there is one. No client may learn a
// version's id before that: records with the id could reach the bucket, and outlive their schema.
func (r *Registrar) Secure(ctx context.Context, version registry.Version) error {
	return r.secure(ctx, version.Registered, "schema")
}

// secure returns nil once the changes up to a raft index would be recovered from the bucket, if there is one.
// Its errors call the last of them what.
func (r *Registrar) secure(ctx context.Context, index uint64, what string) error {
	if index <= r.Known().Secured {
		return nil
	}
	if !r.awaitSecuring(ctx) {
		return registry.Refuse(registry.TimedOut, "the %s is still on its way to the bucket: ask again", what)
	}
	defer r.securing.Release(1)
	if index <= r.Known().Secured {
		return nil
	}
	through := r.Known().Changed
	if r.copier != nil {
		if err := r.copier.Secure(ctx, through); err != nil {
			r.node.Log.Warn().Err(err).Msg("a change of the schema registry cannot be acknowledged")
			return registry.Refuse(registry.StoreFailed,
				"the %s could not be copied to the bucket, and the broker's log says why: ask again", what)
		}
	}
	_, err := r.node.Propose(ctx, &metadata.SecureSchemas{Through: through})
	return err
}

// awaitSecuring reports whether the request has got its turn. Beyond the first few, it waits only as long as a bucket
// that works would take.
func (r *Registrar) awaitSecuring(ctx context.Context) bool {
	defer r.waiting.Add(-1)
	if r.waiting.Add(1) > maxSecuring {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, crowdPatience)
		defer cancel()
	}
	return r.securing.Acquire(ctx, 1) == nil
}

// Delete deletes versions, and returns their numbers.
func (r *Registrar) Delete(ctx context.Context, deletion registry.Deletion) ([]int32, error) {
	return change[[]int32](ctx, r, (*metadata.DeleteSchemas)(&deletion))
}

// Adjust changes settings, and returns those that it replaced.
func (r *Registrar) Adjust(ctx context.Context, adjustment registry.Adjustment) (registry.Settings, error) {
	return change[registry.Settings](ctx, r, (*metadata.AdjustRegistry)(&adjustment))
}

// change proposes a record, and answers once the bucket has it. A refusal waits for the bucket too: "already deleted"
// acknowledges an earlier attempt, which may have got no further than the quorum.
func change[Result any](ctx context.Context, r *Registrar, record state.Record) (Result, error) {
	result, refusal := propose[Result](ctx, r, record)
	if _, isRefusal := errors.AsType[*registry.Error](refusal); refusal != nil && !isRefusal {
		return result, refusal
	}
	current, err := r.Current(ctx)
	if err != nil {
		return result, err
	}
	return result, cmp.Or(r.secure(ctx, current.Changed, "change"), refusal)
}

func propose[Result any](ctx context.Context, r *Registrar, record state.Record) (result Result, err error) {
	if err := r.node.State.Image().Require(metadata.Format2, "the schema registry"); err != nil {
		return result, err
	}
	ctx, cancel := context.WithTimeout(ctx, local.ProposalTimeout)
	defer cancel()
	value, err := r.node.Propose(ctx, record)
	if err != nil {
		return result, err
	}
	return value.(Result), nil
}
