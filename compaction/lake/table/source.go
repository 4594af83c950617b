package table

import (
	"cmp"
	"context"
	"errors"

	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/settings"
	"github.com/tarnlog/tarn/cluster/state"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

// SourceOf returns a topic as it is now, with the deleted records that are kept for its table, and about
// how many stored bytes the table has yet to read. It reports false if there is nothing to do for that id.
func SourceOf(s *state.State, reader *bucket.Reader, id metadata.TopicID, values *settings.Values) (source Source, backlog int64, exists bool) {
	image := s.Image()
	topic, progress := image.StoredTopic(id), image.Progress.Get(id)
	source = Source{ID: id, Owed: progress.Cursors, Era: state.EraStart(s.Summary().Applied), Rewind: progress.Rewind}
	source.Deleted = image.Topics.Get(id) == nil
	if topic == nil {
		for _, end := range progress.Final {
			source.Partitions = append(source.Partitions, Span{Start: end, End: end})
		}
		return source, 0, progress.Final != nil
	}

	indexes := make([]sequencer.Index, len(topic.Partitions))
	for p := range int32(len(indexes)) {
		indexes[p], exists = s.StoredIndex(topic.PartitionID(p))
		if !exists {
			return source, 0, false
		}
		indexes[p] = indexes[p].Settled()
		// Until a body has begun it seems to start at 0, and the table would count all before the real start as lost.
		unknown := topic.Partitions[p].Mode() == metadata.Classic && !indexes[p].Copying.Begun
		if _, begun := image.Progress.Lookup(id); unknown && !begun {
			return source, 0, false
		}
		source.Partitions = append(source.Partitions, spanOf(indexes[p]))
		source.Undecided = source.Undecided || indexes[p].Stable() < indexes[p].End
		source.Notes = append(source.Notes, cmp.Or(s.Image().NotesOf(topic.PartitionID(p)), topic.Partitions[p].Notes))
		cursor := indexes[p].TableCursor(image.Progress, topic.PartitionID(p)).Next
		for extent := range indexes[p].Extents.From(cursor).All() {
			backlog += extent.BytesFrom(cursor)
		}
	}
	source.Topic, source.Settings = topic.Name, values.Topic(topic.Configs).Table
	source.Follows = followsAnother(image, topic)
	source.Read = func(ctx context.Context, p int32, from batch.Offset, visit func(batch.Record) bool) (batch.Offset, error) {
		// The index from before a pass points to the WAL, which is cached. But its objects go in time.
		next, err := readPartition(ctx, reader, indexes[p], from, visit)
		if err != nil {
			if fresh, exists := s.StoredIndex(topic.PartitionID(p)); exists && fresh.Start <= next {
				indexes[p] = fresh.Settled()
				return readPartition(ctx, reader, indexes[p], next, visit)
			}
		}
		return next, err
	}
	return source, backlog, topic.Table != ""
}

// followsAnother reports whether a topic's table has yet to finish with one that was deleted earlier.
func followsAnother(image *metadata.Image, topic *metadata.Topic) bool {
	own := image.Deleted.Get(topic.ID)
	for other := range image.Deleted.Values() {
		if other.Topic.Table == topic.Table && (own == nil || other.Index < own.Index) {
			return true
		}
	}
	return false
}

// readBytes is how much of a partition is read in one turn.
const readBytes = 4 << 20

// spanOf returns the offsets of a partition that its table may read.
func spanOf(index sequencer.Index) Span {
	return Span{Start: index.Start, End: index.Stable(), Undecided: index.Stable() < index.End}
}

// readPartition is Source.Read for a partition's body. It visits committed records only.
func readPartition(ctx context.Context, reader *bucket.Reader, index sequencer.Index, from batch.Offset, visit func(batch.Record) bool) (batch.Offset, error) {
	run := reader.PlanCommitted(index, from, readBytes, true)
	if run == nil {
		return spanOf(index).End, nil
	}
	defer run.Release()
	run.Once()
	if err := run.Load(ctx); err != nil {
		return from, err
	}
	next, aborts := from, producer.Aborts{}
	aborts.Add(run.Aborted()...)
	for rest := run.Bytes(); len(rest) > 0; {
		b, after, err := batch.Next(rest)
		refused := false
		if err == nil && !b.Control() && !aborts.Has(b) {
			err = b.Each(func(r batch.Record) bool {
				if r.Offset >= next {
					next, refused = r.Offset, !visit(r)
					if !refused {
						next++
					}
				}
				return !refused
			})
		}
		if err != nil || refused {
			return next, err
		}
		next, rest = max(next, b.EndOffset()), after
	}
	if next == from {
		return from, errors.New("the index names no batch there")
	}
	return next, nil
}
