package transactions

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/pause"
)

const (
	shortestMarkerPause = 10 * time.Millisecond
	longestMarkerPause  = time.Second
)

// deliver writes a marker to every partition of a transaction, wherever it is, until ctx ends.
//
// A diskless partition's marker must also be in the bucket before the coordinator forgets the
// transaction. Otherwise a recovery would find the transaction open, with nobody who knows how it ended.
// So must the rest of a commit, or a recovery would void it.
//
// Such a commit's offsets come last. Their replicas may survive a loss that makes a recovery abort the diskless
// records, and the group would then skip input.
func (t *Transactions) deliver(ctx context.Context, d txn.Delivery) {
	left := d.Partitions
	output, offsets := splitOffOffsets(d.Partitions)
	if d.Marker.Commit && len(offsets) > 0 && t.inBucket(output) {
		if !t.deliverUntilDone(ctx, d, output, t.listAndSave) {
			return
		}
		left = offsets
	}
	if !t.deliverUntilDone(ctx, d, left, t.settleAndSave) {
		return
	}
	outcome := "aborted"
	if d.Marker.Commit {
		outcome = "committed"
	}
	t.ended.WithLabelValues(outcome).Inc()
}

func splitOffOffsets(partitions []txn.Partition) (others, offsets []txn.Partition) {
	for _, p := range partitions {
		if p.Topic == metadata.OffsetsTopic {
			offsets = append(offsets, p)
		} else {
			others = append(others, p)
		}
	}
	return others, offsets
}

// deliverUntilDone writes the marker to some of a transaction's partitions, and returns false if ctx ended first.
// save follows if any of the transaction's markers go to the bucket.
func (t *Transactions) deliverUntilDone(
	ctx context.Context, whole txn.Delivery, to []txn.Partition, save func(context.Context, txn.Delivery) error,
) bool {
	if len(to) == 0 {
		return true
	}
	d, mustSave := whole, t.inBucket(whole.Partitions)
	d.Partitions = to
	backoff := pause.Backoff{Shortest: shortestMarkerPause, Longest: longestMarkerPause}
	for {
		var cause error
		d.Partitions, cause = t.deliverOnce(ctx, d)
		mustSave = mustSave || t.inBucket(whole.Partitions) // A topic may have changed its mode meanwhile.
		if cause == nil && mustSave {
			cause = save(ctx, whole)
		}
		if cause == nil {
			return true
		}
		wait := backoff.Next()
		if !pause.For(ctx, wait) {
			return false
		}
		t.retries.Add(float64(len(d.Partitions)))
		if wait < longestMarkerPause && 2*wait >= longestMarkerPause {
			t.node.Log.Warn().Err(cause).Str("transactional_id", d.ID).Int("partitions", len(d.Partitions)).
				Msg("cannot end a transaction in all its partitions; still trying")
		}
	}
}

// inBucket reports whether a transaction's marker must reach the bucket. A topic that this broker has
// yet to hear of may be diskless.
func (t *Transactions) inBucket(partitions []txn.Partition) bool {
	image := t.node.State.Image()
	mayBeDiskless := func(p txn.Partition) bool {
		topic := image.Topic(p.Topic)
		return topic == nil || topic.Diskless || topic.Changing() > 0 || len(image.DeletedNamed(p.Topic)) > 0
	}
	return t.scribe != nil && image.Format() >= metadata.Format2 && slices.ContainsFunc(partitions, mayBeDiskless)
}

// deliverOnce returns the partitions that may still lack the marker, and why one does.
func (t *Transactions) deliverOnce(ctx context.Context, d txn.Delivery) (left []txn.Partition, cause error) {
	ctx, cancel := context.WithTimeout(ctx, markerTimeout)
	defer cancel()
	byBroker, image := map[metadata.NodeID][]txn.Partition{}, t.node.State.Image()
	for _, p := range d.Partitions {
		broker := t.node.ID
		if topic := image.Topic(p.Topic); topic != nil && topic.Has(p.Index) {
			broker = topic.Partitions[p.Index].ServedBy(t.node.ID)
		}
		byBroker[broker] = append(byBroker[broker], p)
	}
	var mu sync.Mutex
	sent := parallel.Unlimited()
	for broker, partitions := range byBroker {
		share := d
		share.Partitions = partitions
		sent.Run(func() {
			began := time.Now()
			for i, err := range t.writeMarkerAt(ctx, broker, share) {
				// A partition that has seen a later epoch got this marker from an earlier attempt.
				marked := err == nil || errors.Is(err, kerr.InvalidProducerEpoch)
				if marked || errors.Is(err, kerr.UnknownTopicOrPartition) && t.isGone(ctx, began, partitions[i]) {
					continue
				}
				mu.Lock()
				left, cause = append(left, partitions[i]), err
				mu.Unlock()
			}
		})
	}
	sent.Join()
	return left, cause
}

// isGone reports whether a partition has been deleted, and is not just news to this broker.
func (t *Transactions) isGone(ctx context.Context, since time.Time, p txn.Partition) bool {
	if !t.node.CaughtUpSince(ctx, since) {
		return false
	}
	topic := t.node.State.Image().Topic(p.Topic)
	return topic == nil || !topic.Has(p.Index)
}

func (t *Transactions) writeMarkerAt(ctx context.Context, broker metadata.NodeID, d txn.Delivery) []error {
	switch broker {
	case t.node.ID:
		return t.WriteMarker(ctx, d)
	case metadata.NoNode:
		return forAll(d.Partitions, kerr.LeaderNotAvailable)
	}
	response, err := t.node.AskBroker(ctx, broker, markerRequest(d.Marker, d.Bumped, d.Partitions))
	if err != nil {
		return forAll(d.Partitions, err)
	}
	codes := map[txn.Partition]int16{}
	for _, marker := range response.(*kmsg.WriteTxnMarkersResponse).Markers {
		for _, topic := range marker.Topics {
			for _, p := range topic.Partitions {
				codes[txn.Partition{Topic: topic.Topic, Index: p.Partition}] = p.ErrorCode
			}
		}
	}
	return outcomesOf(d.Partitions, codes)
}

func markerRequest(m batch.Marker, bumped bool, partitions []txn.Partition) *kmsg.WriteTxnMarkersRequest {
	marker := kmsg.WriteTxnMarkersRequestMarker{ProducerID: m.ProducerID, ProducerEpoch: m.ProducerEpoch, Committed: m.Commit, CoordinatorEpoch: m.CoordinatorEpoch}
	if bumped {
		marker.TransactionVersion = txn.BumpingVersion
	}
	if m.Serial != 0 {
		marker.UnknownTags.Set(SerialTag, m.AppendSerial(nil))
	}
	for topic, indexes := range txn.ByTopic(partitions) {
		marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: indexes})
	}
	return &kmsg.WriteTxnMarkersRequest{Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}
}
