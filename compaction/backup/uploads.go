package backup

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
)

// readUploads reads the footers of compacted objects, and returns the notes of those that leaders uploaded. It also
// says what is wrong with each footer that is damaged.
func readUploads(ctx context.Context, store object.Store, listed []object.Info) (uploads []*sequencer.Upload, damage []string, err error) {
	damage = []string{}
	var mu sync.Mutex
	reads, ctx := parallel.New(ctx, parallelReads)
	for _, info := range listed {
		reads.Go(func() error {
			upload, err := readUpload(ctx, store, info)
			mu.Lock()
			defer mu.Unlock()
			if errors.Is(err, errDamaged) {
				damage = append(damage, err.Error())
				return nil
			}
			if upload != nil {
				uploads = append(uploads, upload)
			}
			return err
		})
	}
	err = reads.Wait()
	return uploads, damage, err
}

// readUpload returns nil for an object that compaction wrote.
func readUpload(ctx context.Context, store object.Store, info object.Info) (*sequencer.Upload, error) {
	footerEnd := info.Size - packed.TrailerBytes
	if footerEnd < 0 {
		return nil, fmt.Errorf("%s is %w: it is cut short", info.Key, errDamaged)
	}
	trailer := make([]byte, packed.TrailerBytes)
	if err := store.Get(ctx, info.Key, footerEnd, trailer); err != nil {
		return nil, err
	}
	length := packed.FooterBytes(trailer)
	if length == 0 || length > footerEnd {
		return nil, fmt.Errorf("%s is %w: it claims a footer of %d bytes", info.Key, errDamaged, length)
	}
	footer := make([]byte, length)
	if err := store.Get(ctx, info.Key, footerEnd-length, footer); err != nil {
		return nil, err
	}
	notes, err := packed.Notes(footer)
	if err != nil {
		return nil, fmt.Errorf("%s is %w: %w", info.Key, errDamaged, err)
	}
	if notes == nil {
		return nil, nil
	}
	upload, err := state.DecodeUpload(notes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", info.Key, err)
	}
	upload.Object.Bytes = uint32(info.Size)
	return upload, nil
}
