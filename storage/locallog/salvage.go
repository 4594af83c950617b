package locallog

import (
	"context"
	"encoding/binary"
	"math"
	"os"
	"slices"

	"github.com/tarnlog/tarn/storage/batch"
)

// Salvage returns about maxBytes of a replica's intact batches, from the first that ends after an offset,
// for another replica to mend itself with. It reads only files, and steps over damage in them, so it works
// whether the log is open, cannot be opened or has been set aside. The batches need not be committed.
func Salvage(ctx context.Context, dir string, name Name, from batch.Offset, maxBytes int) ([]byte, error) {
	f, err := name.folderIn(dir)
	if err != nil {
		return nil, err
	}
	current, err := f.salvage(ctx, from, maxBytes)
	if err != nil {
		return nil, err
	}
	aside, err := name.asideIn(dir).salvage(ctx, from, maxBytes)
	if err != nil || len(aside) == 0 {
		return current, err
	}
	if len(current) == 0 || batch.Batch(aside).BaseOffset() < batch.Batch(current).BaseOffset() {
		return aside, nil
	}
	return current, nil
}

func (f folder) salvage(ctx context.Context, from batch.Offset, maxBytes int) (batches []byte, err error) {
	files, err := f.offsets()
	if err != nil {
		return nil, ignoreMissing(err)
	}
	bases := files[logSuffix]
	later, _ := slices.BinarySearch(bases, from+1)
	for _, base := range bases[max(later-1, 0):] { // Replicas need not roll their segments alike.
		if len(batches) >= maxBytes {
			break
		}
		batches, err = f.salvageSegment(ctx, batches, base, from, maxBytes)
		if ignoreMissing(err) != nil {
			return nil, err
		}
	}
	return batches, nil
}

func (f folder) salvageSegment(
	ctx context.Context, batches []byte, base, from batch.Offset, maxBytes int,
) ([]byte, error) {
	file, err := os.Open(f.fileAt(base, logSuffix))
	if err != nil {
		return batches, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return batches, err
	}
	c := scanner{file: file, limit: info.Size(), readBytes: maxReadBytes}
	defer c.close()
	for at := f.positionBefore(base, from); at+batch.HeaderBytes <= c.limit && len(batches) < maxBytes; {
		b := intactBatchAt(&c, at, base)
		if c.err != nil || ctx.Err() != nil {
			break
		}
		if b == nil {
			at++
			continue
		}
		if b.EndOffset() > from {
			batches = append(batches, b...)
		}
		at += int64(len(b))
	}
	return batches, ctx.Err()
}

// intactBatchAt returns nil unless a batch that could belong to the segment at base starts at a position.
func intactBatchAt(c *scanner, position int64, base batch.Offset) batch.Batch {
	header := batch.Batch(c.bytes(position, batch.HeaderBytes))
	if c.err != nil || !header.Plausible() || int64(header.Size()) > c.limit-position {
		return nil
	}
	if header.BaseOffset() < base || header.BaseOffset()-base > math.MaxInt32 {
		return nil
	}
	b := batch.Batch(c.bytes(position, header.Size()))
	if c.err != nil || !b.ChecksumHolds() {
		return nil
	}
	return b
}

// positionBefore asks a segment's index file where to begin looking for an offset. The file may be damaged
// too, so of the last two entries before the offset it takes the lower position.
func (f folder) positionBefore(base, offset batch.Offset) int64 {
	entries, _ := os.ReadFile(f.fileAt(base, indexSuffix)) // Without it, the search begins at the start.
	var last, beforeLast int64
	for ; len(entries) >= offsetEntryBytes; entries = entries[offsetEntryBytes:] {
		if base+batch.Offset(binary.BigEndian.Uint32(entries)) >= offset {
			break
		}
		beforeLast, last = last, int64(binary.BigEndian.Uint32(entries[4:]))
	}
	return min(beforeLast, last)
}
