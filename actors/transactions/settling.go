package transactions

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tarnlog/tarn/actors/uploader"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
)

// SerialTag is the tagged field of WriteTxnMarkers in which a marker's serial goes to another broker.
const SerialTag = 10000

// hurryPatience is how long a commit waits for uploads before it asks for them again. The first may have shown that it
// builds on other commits, which await other partitions.
const hurryPatience = 300 * time.Millisecond

// tracks reports whether the sequencer must follow a commit into the bucket. One in diskless partitions alone gets there
// all at once, but must not outlive an earlier commit of its producer.
func (t *Transactions) tracks(commit txn.Commit) bool {
	image := t.node.State.Image()
	if topic := image.Topic(metadata.TransactionsTopic); topic == nil || !topic.Backup || t.scribe == nil {
		return false
	}
	mayBeCopied := func(p txn.Partition) bool {
		topic := image.Topic(p.Topic)
		return topic == nil || !topic.Has(p.Index) || topic.Partitions[p.Index].Copy != metadata.NotCopied || topic.Changing() > 0
	}
	if slices.ContainsFunc(commit.Partitions, mayBeCopied) {
		return true
	}
	last := sequencer.CommitID{ProducerID: commit.ProducerID, Serial: commit.Serial}
	return last.Serial != 0 && t.inBucket(commit.Partitions) && !t.node.State.IsFinal(last)
}

// save puts the markers that have been written to diskless partitions in the bucket.
func (t *Transactions) save(ctx context.Context, _ txn.Delivery) error { return t.scribe.Save(ctx) }

// settleAndSave is save for a transaction that may be a tracked commit. It returns nil once a recovery would keep all of it.
func (t *Transactions) settleAndSave(ctx context.Context, d txn.Delivery) error {
	if d.Marker.Serial != 0 {
		if err := t.settle(ctx, d); err != nil {
			return fmt.Errorf("have the transaction's classic partitions uploaded: %w", err)
		}
	}
	return t.save(ctx, d)
}

func (t *Transactions) settle(ctx context.Context, d txn.Delivery) error {
	commit := txn.Commit{ProducerID: d.Marker.ProducerID, Serial: d.Marker.Serial, Partitions: d.Partitions, Delivered: true}
	paused := func(id metadata.TopicID) bool { return t.node.View().TopicByID(id).UploadsPaused() }
	decision := uploader.Decide(t.node.State.Image(), commit, paused)
	if err := t.hurry(ctx, decision, d.Marker.Coordinator); err != nil {
		return err
	}
	waiting, stop := context.WithTimeout(ctx, hurryPatience)
	defer stop()
	return t.node.State.AwaitFinal(waiting, decision.Commit)
}

// listAndSave is save for a commit whose offsets have yet to get their marker. It also has the coordinator's record of a tracked
// commit uploaded, since a recovery would abort the diskless records without that.
func (t *Transactions) listAndSave(ctx context.Context, d txn.Delivery) error {
	if d.Marker.Serial == 0 {
		return t.save(ctx, d)
	}
	id := sequencer.CommitID{ProducerID: d.Marker.ProducerID, Serial: d.Marker.Serial}
	if err := t.hurry(ctx, sequencer.Decision{Commit: id}, d.Marker.Coordinator); err != nil {
		return err
	}
	if err := t.save(ctx, d); err != nil {
		return err
	}
	waiting, stop := context.WithTimeout(ctx, hurryPatience)
	defer stop()
	if err := t.node.State.AwaitListed(waiting, id); err != nil {
		return fmt.Errorf("have the transaction's partition of %s uploaded: %w", metadata.TransactionsTopic, err)
	}
	return nil
}

func (t *Transactions) hurry(ctx context.Context, decision sequencer.Decision, coordinator int32) error {
	ctx, cancel := context.WithTimeout(ctx, markerTimeout)
	defer cancel()
	_, err := t.node.Propose(ctx, &sequencer.Hurry{Decision: decision, Coordinator: coordinator})
	return err
}
