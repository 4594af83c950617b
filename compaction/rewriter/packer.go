package rewriter

import (
	"context"
	"time"

	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/compaction/planner"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/buffer"
	"github.com/tarnlog/tarn/storage/object"
	"github.com/tarnlog/tarn/storage/packed"
)

// packer fills a job's objects with row groups, and commits each object as it becomes full.
type packer struct {
	*Rewriter
	expected int // About how much the job will write.
	writer   *packed.Writer
	swap     sequencer.Swap // For the object being written.

	skipped map[metadata.PartitionID]bool // Those with a range that had changed.
	report  Report
}

// add writes rows as the row group that replaces a run's extents from base to the rows' end.
func (p *packer) add(ctx context.Context, run planner.Run, base batch.Offset, rows []packed.Row) error {
	rows = FromStart(rows, run.Start)
	if len(rows) == 0 {
		return nil
	}
	extent, bytes := ExtentOf(max(base, run.Start), rows)
	if err := p.makeRoom(ctx, packed.Bound(len(rows), bytes)); err != nil {
		return err
	}
	group := packed.Group{Topic: run.Topic, TopicID: run.Partition.Topic.String(), Partition: run.Partition.Index, Rows: rows, EpochAt: run.Epochs.At}
	span, err := p.writer.Add(group)
	if err != nil {
		return err
	}
	extent.Position, extent.Length, extent.Checksum = span.Position, span.Length, span.Checksum
	p.swap.Ranges = append(p.swap.Ranges, sequencer.Range{Partition: run.Partition, Extent: extent})
	return nil
}

// ExtentOf describes the row group that holds the offsets from base to the end of some rows, but for its place in
// an object. It also returns the size of the batches.
func ExtentOf(base batch.Offset, rows []packed.Row) (extent sequencer.Extent, bytes int) {
	extent = sequencer.Extent{Base: base, End: rows[len(rows)-1].End(), FirstTimestamp: -1, MaxTimestamp: -1}
	for _, row := range rows {
		bytes += len(row.Batch)
		if row.Batch.Count() > 0 && extent.FirstTimestamp < 0 {
			extent.FirstTimestamp = row.Batch.MaxTimestamp()
		}
		extent.MaxTimestamp = max(extent.MaxTimestamp, row.Batch.MaxTimestamp())
	}
	return extent, bytes
}

func (p *packer) makeRoom(ctx context.Context, bytes int) (err error) {
	if p.writer != nil && p.writer.Size()+bytes > planner.MaxObjectBytes {
		err = p.flush(ctx)
	}
	if err != nil || p.writer != nil {
		return err
	}
	if room := min(p.expected, planner.MaxObjectBytes); p.memory == nil || cap(p.memory.Bytes) < room {
		p.Close()
		p.memory = buffer.Get(room)
	}
	p.writer, err = packed.NewWriter(p.memory.Bytes)
	return err
}

// flush uploads the object being written, if there is one, and swaps the index over to it.
func (p *packer) flush(ctx context.Context) error {
	if p.writer == nil {
		return nil
	}
	data, err := p.writer.Finish()
	if err != nil {
		return err
	}
	swap, checksum := p.swap, object.CRC32C(p.writer.Checksum())
	swap.Object.Bytes = uint32(len(data))
	p.writer, p.swap.Ranges = nil, nil
	p.swap.Object.Sequence++

	upload, cancel := context.WithTimeout(ctx, p.Reader.Patience(len(data)))
	defer cancel()
	if err := p.Reader.Store.Put(upload, swap.Object.Key(p.Reader.ClusterID), data, checksum); err != nil {
		return err
	}
	p.report.WrittenBytes += int64(len(data))
	swap.TimeMs = time.Now().UnixMilli()
	skipped, err := p.Propose(ctx, &swap)
	if err != nil {
		return err
	}
	for _, id := range skipped.([]metadata.PartitionID) {
		p.skipped[id] = true
	}
	return nil
}
