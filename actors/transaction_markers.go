package actors

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/cluster/txn"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

const (
	markerTimeout       = 8 * time.Second
	shortestMarkerPause = 10 * time.Millisecond
	longestMarkerPause  = time.Second
)

// WriteMarker writes a marker to partitions that this broker leads, or that are diskless, and returns
// an outcome for each. The diskless ones share one raft record.
func (s *System) WriteMarker(ctx context.Context, d txn.Delivery) []error {
	if d.Marker.ProducerID < 0 || d.Marker.ProducerEpoch < 0 {
		return forAll(d.Partitions, kerr.InvalidRequest)
	}
	now, view, terms := time.Now(), s.View(), producer.Terms{Bumped: d.Bumped}
	ctx, cancel := context.WithDeadline(ctx, now.Add(markerTimeout))
	defer cancel()
	record := &sequencer.Mark{Marker: sequencer.Marker(d.Marker), Bumped: d.Bumped, TimeMs: now.UnixMilli()}
	outcomes := make([]error, len(d.Partitions))
	var recorded []*error
	var written sync.WaitGroup
	for i, p := range d.Partitions {
		topic := view.TopicByName(p.Topic)
		switch actor, err := topic.Partition(p.Index); {
		case topic != nil && topic.Diskless && topic.Has(p.Index):
			record.Partitions, recorded = append(record.Partitions, topic.PartitionID(p.Index)), append(recorded, &outcomes[i])
		case err != nil:
			outcomes[i] = err
		case p.Topic == metadata.OffsetsTopic:
			written.Go(func() {
				outcomes[i] = view.markOffsets(ctx, p.Index, &coordinator.Mark{Marker: d.Marker, Terms: terms})
			})
		default:
			m := &msg.Append{Batch: d.Marker.Batch(now.UnixMilli()), Terms: terms, AllReplicas: true, Deadline: now.Add(markerTimeout), LeaderEpoch: msg.AnyEpoch}
			written.Add(1)
			m.To = func(_ msg.Appended, err error) {
				outcomes[i] = err
				written.Done()
			}
			actor.Append(m)
		}
	}
	deleted, namesakes := view.deletedAmong(d.Partitions)
	record.Partitions = append(record.Partitions, deleted...)
	var unrecorded error
	if len(record.Partitions) > 0 {
		var result any
		result, unrecorded = s.Propose(ctx, record)
		for i, outcome := range recorded {
			if *outcome = unrecorded; unrecorded == nil {
				*outcome = result.([]error)[i]
			}
		}
	}
	written.Wait()
	for _, i := range namesakes {
		outcomes[i] = cmp.Or(unrecorded, outcomes[i])
	}
	return outcomes
}

// deletedAmong returns the partitions of deleted topics that have the names of some partitions, and the
// positions of those. Their tables must learn how the transactions that were open at the deletion end.
func (v *View) deletedAmong(partitions []txn.Partition) (deleted []metadata.PartitionID, positions []int) {
	for i, p := range partitions {
		for _, topic := range v.DeletedNamed(p.Topic) {
			if topic.Has(p.Index) {
				deleted, positions = append(deleted, topic.PartitionID(p.Index)), append(positions, i)
			}
		}
	}
	return deleted, positions
}

// markOffsets has a group coordinator write the marker, so that its offsets follow its log.
func (v *View) markOffsets(ctx context.Context, index int32, m *coordinator.Mark) error {
	c, here := v.coordinators[coordinatorKey{metadata.OffsetsTopic, index}]
	if !here {
		return partition.ErrNotLeader
	}
	_, err := msg.Ask(ctx, c.ref, m, &m.Reply)
	if err != nil && !errors.Is(err, kerr.InvalidProducerEpoch) && !errors.Is(err, kerr.TransactionCoordinatorFenced) {
		return partition.ErrNotLeader
	}
	return err
}

// deliver writes a marker to every partition of a transaction, wherever it is, until ctx ends.
//
// A diskless partition's marker must also be in the bucket before the coordinator forgets the
// transaction. Otherwise a recovery would find the transaction open, with nobody who knows how it ended.
//
// Committed offsets come after that. The bucket has a copy of them, which must not get ahead of the
// records that were written with them.
func (s *System) deliver(ctx context.Context, d txn.Delivery) {
	mustSave := s.marksInBucket(d.Partitions)
	offsets := d
	offsets.Partitions = nil
	if mustSave && d.Marker.Commit {
		d.Partitions, offsets.Partitions = splitOffOffsets(d.Partitions)
	}
	if !s.deliverUntilDone(ctx, d, mustSave) || !s.deliverUntilDone(ctx, offsets, false) {
		return
	}
	outcome := "aborted"
	if d.Marker.Commit {
		outcome = "committed"
	}
	s.transactions.ended.WithLabelValues(outcome).Inc()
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

// deliverUntilDone returns false if ctx ended first.
func (s *System) deliverUntilDone(ctx context.Context, d txn.Delivery, mustSave bool) bool {
	if len(d.Partitions) == 0 {
		return true
	}
	for pause := shortestMarkerPause; ; pause = min(2*pause, longestMarkerPause) {
		var cause error
		d.Partitions, cause = s.deliverOnce(ctx, d)
		if cause == nil && mustSave {
			cause = s.transactions.scribe.Save(ctx)
		}
		if cause == nil {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
		s.transactions.markerRetries.Add(float64(len(d.Partitions)))
		if pause < longestMarkerPause && 2*pause >= longestMarkerPause {
			s.config.Log.Warn().Err(cause).Str("transactional_id", d.ID).Int("partitions", len(d.Partitions)).Msg("cannot end a transaction in all its partitions; still trying")
		}
	}
}

// marksInBucket reports whether a transaction's marker must reach the bucket. A topic that this broker has
// yet to hear of may be diskless.
func (s *System) marksInBucket(partitions []txn.Partition) bool {
	image := s.state.Image()
	mayBeDiskless := func(p txn.Partition) bool {
		topic := image.Topic(p.Topic)
		return topic == nil || topic.Diskless || len(image.DeletedNamed(p.Topic)) > 0
	}
	return s.transactions.scribe != nil && image.Format() >= metadata.Format2 && slices.ContainsFunc(partitions, mayBeDiskless)
}

// deliverOnce returns the partitions that may still lack the marker, and why one does.
func (s *System) deliverOnce(ctx context.Context, d txn.Delivery) (left []txn.Partition, cause error) {
	ctx, cancel := context.WithTimeout(ctx, markerTimeout)
	defer cancel()
	byBroker, image := map[metadata.NodeID][]txn.Partition{}, s.state.Image()
	for _, p := range d.Partitions {
		broker := s.id
		if topic := image.Topic(p.Topic); topic != nil && topic.Has(p.Index) && !topic.Diskless {
			broker = topic.Partitions[p.Index].Leader
		}
		byBroker[broker] = append(byBroker[broker], p)
	}
	var mu sync.Mutex
	var sent sync.WaitGroup
	for broker, partitions := range byBroker {
		share := d
		share.Partitions = partitions
		sent.Go(func() {
			began := time.Now()
			for i, err := range s.writeMarkerAt(ctx, broker, share) {
				// A partition that has seen a later epoch got this marker from an earlier attempt.
				if err == nil || errors.Is(err, kerr.InvalidProducerEpoch) || errors.Is(err, kerr.UnknownTopicOrPartition) && s.isGone(ctx, began, partitions[i]) {
					continue
				}
				mu.Lock()
				left, cause = append(left, partitions[i]), err
				mu.Unlock()
			}
		})
	}
	sent.Wait()
	return left, cause
}

// isGone reports whether a partition has been deleted, and is not just news to this broker.
func (s *System) isGone(ctx context.Context, since time.Time, p txn.Partition) bool {
	if !s.caughtUpSince(ctx, since) {
		return false
	}
	topic := s.state.Image().Topic(p.Topic)
	return topic == nil || !topic.Has(p.Index)
}

func (s *System) writeMarkerAt(ctx context.Context, broker metadata.NodeID, d txn.Delivery) []error {
	switch broker {
	case s.id:
		return s.WriteMarker(ctx, d)
	case metadata.NoNode:
		return forAll(d.Partitions, kerr.LeaderNotAvailable)
	}
	response, err := s.askBroker(ctx, broker, markerRequest(d.Marker, d.Bumped, d.Partitions))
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
	for topic, indexes := range txn.ByTopic(partitions) {
		marker.Topics = append(marker.Topics, kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: topic, Partitions: indexes})
	}
	return &kmsg.WriteTxnMarkersRequest{Version: 2, Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}
}
