package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
	"github.com/tarnlog/tarn/storage/wal"
)

// ErrNoCopy means that the store works, and holds no whole copy of the cluster's state.
var ErrNoCopy = errors.New("the bucket has no whole copy")

// Copy is the state that a cluster's pieces add up to.
type Copy struct {
	State *state.State
	Index uint64
	Time  time.Time
	// Damage says what is wrong with each piece that had to be passed over.
	Damage []string
}

// Load reads a cluster's newest whole copy. It passes over a damaged piece, but not one that a newer
// release wrote, as that release can restore more.
func Load(ctx context.Context, store object.Store, clusterID string) (*Copy, error) {
	return LoadUpTo(ctx, store, clusterID, math.MaxUint64)
}

// LoadUpTo is Load without the pieces that reach past a raft index. It gets at the copy from before
// a recovery, which the recovered cluster's own copy hides.
func LoadUpTo(ctx context.Context, store object.Store, clusterID string, index uint64) (*Copy, error) {
	pieces, err := listPieces(ctx, store, clusterID)
	if err != nil {
		return nil, err
	}
	if len(pieces) == 0 {
		return uncopied(ctx, store, clusterID)
	}
	pieces = slices.DeleteFunc(pieces, func(p piece) bool { return p.through > index })
	c := &Copy{State: state.New()}
	take := func(p piece, apply func(body []byte) error) error {
		body, err := read(ctx, store, p.key(clusterID), p.bytes)
		if errors.Is(err, errDamaged) {
			c.Damage = append(c.Damage, err.Error())
			return nil
		} else if err != nil {
			return err
		}
		if err := apply(body); err != nil {
			return fmt.Errorf("%s: %w", p.key(clusterID), err)
		}
		c.Index, c.Time = p.through, time.UnixMilli(p.timeMs).UTC()
		return nil
	}
	for _, p := range slices.Backward(pieces) {
		if c.Index == 0 && p.isSnapshot() {
			if err := take(p, func(body []byte) error { return c.State.Restore(bytes.NewReader(body)) }); err != nil {
				return nil, err
			}
		}
	}
	if c.Index == 0 {
		return nil, fmt.Errorf("%w under %s", ErrNoCopy, strings.Join(append([]string{Prefix(clusterID)}, c.Damage...), "; "))
	}
	for _, p := range pieces {
		if !p.isSnapshot() && p.after <= c.Index && c.Index < p.through {
			if err := take(p, c.applyTail); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

// uncopied returns the empty state, for a cluster that was lost before it had written a copy. All its
// records are then in the WAL. If any have been compacted, the copy must have been deleted.
func uncopied(ctx context.Context, store object.Store, clusterID string) (*Copy, error) {
	inWAL, err := object.Exists(ctx, store, wal.Prefix(clusterID))
	if err != nil {
		return nil, err
	}
	compacted, err := object.Exists(ctx, store, packed.Prefix(clusterID))
	if err != nil {
		return nil, err
	}
	if compacted || !inWAL {
		return nil, fmt.Errorf("%w under %s", ErrNoCopy, Prefix(clusterID))
	}
	return &Copy{State: state.New()}, nil
}

func read(ctx context.Context, store object.Store, key string, size int64) ([]byte, error) {
	data := make([]byte, size)
	if err := store.Get(ctx, key, 0, data); err != nil {
		return nil, err
	}
	return unseal(key, data)
}

func (c *Copy) applyTail(body []byte) error {
	var entries []state.Entry
	if err := decodeList(body, &entries); err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Index > c.Index {
			c.State.Apply(entry.Index, entry.Payload)
		}
	}
	return Halted(c.State)
}

// Halted returns why a state that was filled offline stopped applying records, or nil.
func Halted(s *state.State) error {
	select {
	case err := <-s.Halted():
		return err
	default:
		return nil
	}
}
