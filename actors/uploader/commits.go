package uploader

import (
	"context"
	"errors"
	"hash/fnv"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

// An upload tells the sequencer of the commits in it, so that the sequencer knows when the bucket has all of a transaction.
// This file has that, and what a round does for the commits that are not settled yet.

// oldCommit is the age from which a body's first backlog does not tell of a commit. That was settled without the partition.
const oldCommit = time.Hour

// uploadAwaited uploads the partitions that hurried commits await.
func (w *worker) uploadAwaited(ctx context.Context) outcome {
	awaited, lacking := w.State.Awaited(), map[metadata.PartitionID]bool{}
	for _, each := range awaited {
		if each.Hurried {
			lacking[each.Partition] = true
		}
	}
	sent, err := w.upload(ctx, where(w.Sources(), func(s Source) bool { return lacking[s.ID] }), 0, time.Now().Add(w.Pace()))
	return outcome{bytes: sent.bytes, err: errors.Join(err, w.excuse(ctx, awaited, sent, 0))}
}

// excuse ends the wait for markers that will not come. awaited must be from before the upload read the high watermarks.
// A commit that was added up to the raft index overdue has waited long enough.
func (w *worker) excuse(ctx context.Context, awaited []sequencer.Awaited, sent progress, overdue uint64) error {
	if len(awaited) == 0 {
		return nil
	}
	still := map[sequencer.Lack]bool{}
	for _, each := range w.State.Awaited() {
		still[each.Lack] = true
	}
	var excused []sequencer.Excused
	image, late := w.State.Image(), 0
	for _, each := range awaited {
		if !still[each.Lack] {
			continue
		}
		described := image.Partition(each.Partition)
		log, led := sent.logs[each.Partition]
		switch {
		case led && (log.whole && each.Written || log.firstBacklog):
			excused = append(excused, sequencer.Excused{Lack: each.Lack, Epoch: log.epoch})
		case each.Added == 0 && described != nil && described.HasBody(): // Only its leader can tell that it has survived.
		case !w.reachesBucket(image, each.Partition), described.Mode() == metadata.Diskless && each.Written:
			excused = append(excused, sequencer.Excused{Lack: each.Lack, Epoch: -1})
		case each.Added <= overdue:
			excused, late = append(excused, sequencer.Excused{Lack: each.Lack, Epoch: -1}), late+1
		}
	}
	if len(excused) == 0 {
		return nil
	}
	if late > 0 {
		w.Log.Warn().Int("markers", late).Dur("waited_ms", longestWait).
			Msg("some transactions' markers have not been uploaded; going on without them, so a recovery may find those transactions in part")
	}
	for some := range slices.Chunk(excused, maxPerRecord) {
		if _, err := w.Propose(ctx, &sequencer.Excuse{Lacks: some}); err != nil {
			return err
		}
	}
	return w.SaveJournal(ctx)
}

// reachesBucket reports whether a marker that is written to a partition can be expected in the bucket.
func (c Config) reachesBucket(image *metadata.Image, id metadata.PartitionID) bool {
	described := image.Partition(id)
	return described != nil && described.HasBody() && !c.Paused(id.Topic)
}

// noteDecisions adds what some batches say of commits, if they are of the transactions topic.
func (c *cursor) noteDecisions(config Config, rows []packed.Row, uploaded *sequencer.Uploaded) error {
	if c.Topic != metadata.TransactionsTopic {
		return nil
	}
	note := func(record journal.Record) error {
		commit, found := txn.CommitIn(record)
		if !found || c.isOld(commit.Serial) {
			return nil
		}
		decision := Decide(c.state.Image(), commit, config.Paused)
		uploaded.Decisions = append(uploaded.Decisions, decision)
		c.awaitCopyOf(decision)
		return nil
	}
	for _, row := range rows {
		if err := journal.EachRecord(row.Batch, note); err != nil {
			return err
		}
	}
	return nil
}

// noteGroups remembers whose offsets a batch has, if it is part of a transaction in the offsets topic.
func (c *cursor) noteGroups(b batch.Batch) error {
	if c.Topic != metadata.OffsetsTopic || !b.Transactional() {
		return nil
	}
	return journal.EachRecord(b, func(record journal.Record) error {
		var key kmsg.OffsetCommitKey
		if err := key.ReadFrom(record.Key); err != nil {
			return err
		}
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(key.Group))
		pending := sequencer.PendingOffsets{ProducerID: b.ProducerID(), Group: sequencer.GroupHash(hash.Sum64())}
		if !slices.Contains(c.pending, pending) {
			c.pending = append(c.pending, pending)
		}
		return nil
	})
}

// takeGroups returns the groups of a producer's transaction that has ended, and forgets them.
func (c *cursor) takeGroups(producerID int64) (groups []sequencer.GroupHash) {
	for _, each := range c.pending {
		if each.ProducerID == producerID {
			groups = append(groups, each.Group)
		}
	}
	c.pending = slices.DeleteFunc(c.pending, func(each sequencer.PendingOffsets) bool { return each.ProducerID == producerID })
	return groups
}

// stillPending returns the groups of the open transactions. It forgets those whose markers were lost with a stretch of the log.
func (c *cursor) stillPending() []sequencer.PendingOffsets {
	c.pending = slices.DeleteFunc(c.pending, func(each sequencer.PendingOffsets) bool {
		described, known := c.producers.DescribeOne(each.ProducerID)
		return !known || described.TransactionStart < 0
	})
	return slices.Clone(c.pending)
}

// awaitCopyOf holds the upload back until the bucket's copy of the metadata knows a commit's classic partitions. A
// recovery would otherwise take them for deleted, and keep the rest of the transaction.
func (c *cursor) awaitCopyOf(decision sequencer.Decision) {
	for _, topic := range decision.Partitions {
		for _, i := range topic.Indexes {
			id := metadata.PartitionID{Topic: topic.Topic, Index: i}
			if described := c.state.Image().Partition(id); described == nil || described.Mode() == metadata.Diskless {
				continue
			}
			index, _ := c.state.StoredIndex(id)
			c.awaits = max(c.awaits, index.Copying.Awaits)
			if !index.Copying.Begun {
				notes, _ := c.state.Notes(0)
				c.awaits = max(c.awaits, notes.AsOf)
			}
		}
	}
}

// isMirrored reports whether a batch was copied from another cluster, whose coordinators are not this one's.
func (c *cursor) isMirrored(row packed.Row) bool {
	topic := c.state.Image().Topics.Get(c.ID.Topic)
	return topic != nil && (topic.Origin.IsMirrored() || row.Batch.LeaderEpoch() < topic.Origin.Of(c.ID.Index).OwnEpoch)
}

func (c *cursor) isOld(serial int64) bool {
	return !c.filled && time.Since(time.UnixMilli(serial)) > oldCommit
}

// Decide describes a commit for the sequencer, with those of its partitions whose markers go to the bucket. paused is as in Config.
func Decide(image *metadata.Image, commit txn.Commit, paused func(metadata.TopicID) bool) sequencer.Decision {
	decision := sequencer.Decision{
		Commit: sequencer.CommitID{ProducerID: commit.ProducerID, Serial: commit.Serial}, Delivered: commit.Delivered,
	}
	for name, indexes := range txn.ByTopic(commit.Partitions) {
		topic := image.Topic(name)
		if topic == nil || paused(topic.ID) {
			continue
		}
		indexes = slices.DeleteFunc(indexes, func(i int32) bool { return !topic.Has(i) || !topic.Partitions[i].HasBody() })
		if len(indexes) > 0 {
			decision.Partitions = append(decision.Partitions, sequencer.TopicPartitions{Topic: topic.ID, Indexes: indexes})
		}
	}
	return decision
}
