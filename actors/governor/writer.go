package governor

import (
	"context"
	"iter"
	"math"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/quota"
)

const (
	// storagePatience is how long a request waits for its volumes before its batches are refused.
	storagePatience = 2 * time.Second
	// mixedMemory is how long a connection is taken to go on writing to a partition.
	mixedMemory = 10 * time.Second
	// With an allowance below tightBytes, what the followers have yet to fetch matters.
	tightBytes = 1 << 30
)

// Writer holds one connection's batches to the storage limits. It is not safe for concurrent use.
type Writer struct {
	governor *Governor
	client   quota.Client
	credit   map[string]*quota.Credit // By volume.
	lastFree Write                    // The last that no volume slowed.
}

// NewWriter returns the writer for a new connection.
func (g *Governor) NewWriter() *Writer { return &Writer{governor: g} }

// Write is a batch that a client wants to store.
type Write struct {
	Client    quota.Client
	ID        metadata.PartitionID
	Partition *metadata.Partition // A diskless one has no replicas.
	Bytes     int64
	Received  time.Time
	// Unanswered says that the client would not hear of a refusal, so waiting is the lesser harm.
	Unanswered bool
}

// Permit lets a batch go to its partition.
type Permit struct {
	// Pause is how long the client should now hold off.
	Pause time.Duration
	// Tight says that Settle should wait for the followers, even if the producer does not.
	Tight bool

	intakes []*quota.Intake
	bytes   int64
}

// NeedsSettling reports whether Settle has anything to do.
func (p Permit) NeedsSettling() bool { return len(p.intakes) > 0 }

// Settle must be called once, when the batch is on its replicas' volumes or never will be.
func (p Permit) Settle() {
	for _, intake := range p.intakes {
		intake.Arrived(p.bytes)
	}
}

// Binds reports whether a principal's writes can be held back at all.
func (w *Writer) Binds(principal string) bool {
	s := w.governor.situation.Load()
	return (s.quotas.Storage.Any() || w.governor.outlook.Load() != nil) && !s.rules.Excludes(principal)
}

// Admit waits until the volumes of all a partition's replicas can take a batch, or refuses it.
func (w *Writer) Admit(ctx context.Context, write Write) (Permit, error) {
	permit, free, seen := Permit{bytes: write.Bytes}, true, w.governor.outlook.Load()
	for v := range seen.volumesOf(write) {
		if v.factor == 0 {
			return Permit{}, w.refuse(v)
		}
	}
	for v := range seen.volumesOf(write) {
		if v.factor == 1 {
			continue
		}
		patience := w.patience(seen, write, v)
		grant := w.take(ctx, write, v, write.Received.Add(patience))
		if free = false; !grant.Granted {
			return Permit{}, v.refusal()
		}
		permit.Pause = max(permit.Pause, min(grant.Pause, patience/2))
	}
	for {
		seen = w.governor.outlook.Load()
		blocked := seen.enter(write, &permit)
		if blocked == nil {
			break
		}
		if blocked.factor == 0 || ctx.Err() != nil || time.Since(write.Received) >= w.patience(seen, write, blocked) {
			return Permit{}, w.refuse(blocked)
		}
		select {
		case <-seen.outdated:
		case <-ctx.Done():
		}
	}
	if free {
		w.lastFree = write
	}
	return permit, nil
}

// patience returns how long a write may wait for a volume: not at all, if that would hold up what
// its connection sends to partitions that are free.
func (w *Writer) patience(o *outlook, write Write, awaited *volumeOutlook) time.Duration {
	if write.Unanswered || write.Received.Sub(w.lastFree.Received) > mixedMemory {
		return storagePatience
	}
	for v := range o.volumesOf(w.lastFree) {
		if v == awaited || v.factor < 1 {
			return storagePatience
		}
	}
	return 0
}

func (w *Writer) refuse(v *volumeOutlook) error {
	w.governor.metrics.refused[quota.Storage].Inc()
	return v.refusal()
}

// volumesOf yields the volumes with limits that a write will reach. The outlook may be nil.
func (o *outlook) volumesOf(write Write) iter.Seq[*volumeOutlook] {
	return func(yield func(*volumeOutlook) bool) {
		if o == nil {
			return
		}
		for _, node := range write.Partition.Replicas {
			if v := o.volumeOf(node, write.ID); v != nil && !write.Partition.Failed.Has(node) && !yield(v) {
				return
			}
		}
	}
}

func (w *Writer) take(ctx context.Context, write Write, v *volumeOutlook, deadline time.Time) quota.Grant {
	if w.credit == nil || w.client != write.Client {
		w.credit, w.client = map[string]*quota.Credit{}, write.Client
	}
	if w.credit[v.name].Spend(write.Bytes) {
		return quota.Grant{Granted: true}
	}
	flow := quota.Flow{Client: write.Client, Resource: quota.Storage, Via: v.name}
	grant := w.governor.ask(ctx, quota.Claim{Flow: flow, Amount: write.Bytes, Deadline: deadline})
	w.credit[v.name] = grant.Credit
	return grant
}

// enter counts a batch against all its volumes, or against none and returns the one in the way. A
// follower that is out of sync stops by itself at its limit, so nothing waits for it.
func (o *outlook) enter(write Write, permit *Permit) *volumeOutlook {
	for v := range o.volumesOf(write) {
		allowance := v.allowance
		if !write.Partition.ISR.Has(v.node) {
			allowance = math.MaxInt64
		}
		if v.factor == 0 || !v.intake.Enter(write.Bytes, allowance) {
			for _, intake := range permit.intakes {
				intake.Withdraw(write.Bytes)
			}
			permit.intakes = nil
			return v
		}
		permit.intakes, permit.Tight = append(permit.intakes, v.intake), permit.Tight || allowance < tightBytes
	}
	return nil
}
