package backup

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/producer"
	"github.com/tarnlog/tarn/storage/wal"
)

const parallelReads = 8

// readNewer reads WAL objects, and keeps all that a recovery needs of them, which is none of their records.
// For each that is damaged it also returns the cause.
func readNewer(ctx context.Context, store object.Store, listed []object.Info) ([]*state.NewerObject, []error, error) {
	objects, damage := make([]*state.NewerObject, len(listed)), make([]error, len(listed))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for i, info := range listed {
		reads.Go(func() error {
			data := buffer.Get(int(info.Size))
			defer data.Release()
			if err := store.Get(ctx, info.Key, 0, data.Bytes); err != nil {
				return err
			}
			objects[i], damage[i] = describeObject(info, data.Bytes)
			if errors.Is(damage[i], wal.ErrUnknownVersion) || errors.Is(damage[i], metadata.ErrUnknownFormat) {
				return damage[i] // That release can restore more.
			}
			return nil
		})
	}
	return objects, damage, reads.Wait()
}

// describeObject returns what is sound in an object, even with an error.
func describeObject(info object.Info, data []byte) (*state.NewerObject, error) {
	_, id, _ := wal.ParseKey(info.Key) // The listing has.
	o := &state.NewerObject{
		Object:   sequencer.Object{Generation: id.Generation, Node: id.Node, Sequence: id.Sequence, Bytes: uint32(len(data))},
		StoredMs: info.Modified.UnixMilli(),
	}
	extents, notes, damage := wal.Open(data)
	if damage == nil {
		o.Notes, damage = state.DecodeNotes(notes)
	}
	for _, e := range extents {
		b := batch.Batch(data[e.Position:][:e.Length])
		if err := b.Verify(); err != nil {
			damage = fmt.Errorf("the batch at byte %d: %w", e.Position, err)
			continue
		}
		described := sequencer.Batch{
			Partition: metadata.PartitionID{Topic: e.Topic, Index: e.Partition}, Position: e.Position, Length: e.Length,
			Records: b.Count(), MaxTimestamp: b.MaxTimestamp(), Producer: sequencer.Producer(producer.StampOf(b)),
		}
		if o.Notes != nil {
			described.Copied = o.Notes.Copied[e.Position]
		}
		o.Batches = append(o.Batches, described)
	}
	if damage != nil {
		o.Damaged = true
		return o, fmt.Errorf("%s: %w", info.Key, damage)
	}
	return o, nil
}
