package transactions

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/tarnlog/tarn/actors/coordinator"
	"github.com/tarnlog/tarn/actors/groups"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/partition"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/coordinator/journal"
	"github.com/tarnlog/tarn/cluster/coordinator/txn"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/producer"
)

const markerTimeout = 8 * time.Second

// WriteMarker writes a marker to partitions that this broker leads, or that are diskless, and returns
// an outcome for each. The diskless ones share one raft record.
func (t *Transactions) WriteMarker(ctx context.Context, d txn.Delivery) []error {
	if d.Marker.ProducerID < 0 || d.Marker.ProducerEpoch < 0 {
		return forAll(d.Partitions, kerr.InvalidRequest)
	}
	now, view, terms := time.Now(), t.node.View(), producer.Terms{Bumped: d.Bumped}
	deadline := now.Add(markerTimeout)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	record := &sequencer.Mark{Bumped: d.Bumped, TimeMs: now.UnixMilli()}
	record.Marker, record.Serial = sequencer.MarkerOf(d.Marker)
	outcomes := make([]error, len(d.Partitions))
	var recorded []int // The positions of the partitions that the record is for.
	var appended sync.WaitGroup
	marking := parallel.Unlimited()
	for i, p := range d.Partitions {
		topic := view.TopicByName(p.Topic)
		switch actor, err := topic.Partition(p.Index); {
		case topic != nil && topic.Has(p.Index) && topic.Partitions[p.Index].Mode() == metadata.Diskless:
			record.Partitions = append(record.Partitions, topic.PartitionID(p.Index))
			recorded = append(recorded, i)
		case err != nil:
			outcomes[i] = err
		case p.Topic == metadata.OffsetsTopic:
			marking.Run(func() { outcomes[i] = markOffsets(ctx, groups.In(view).At(p.Index), d.Marker, terms) })
		default:
			m := &msg.Append{
				Batch: d.Marker.Batch(now.UnixMilli()), Terms: terms, AllReplicas: true, Deadline: deadline, LeaderEpoch: msg.AnyEpoch,
			}
			appended.Add(1)
			m.To = func(_ msg.Appended, err error) {
				outcomes[i] = err
				appended.Done()
			}
			actor.Append(m)
		}
	}
	deleted, namesakes := deletedAmong(view.Image, d.Partitions)
	record.Partitions = append(record.Partitions, deleted...)
	var result any
	var unrecorded error
	if len(record.Partitions) > 0 {
		result, unrecorded = t.node.Propose(ctx, record)
	}
	for inRecord, i := range recorded {
		outcomes[i] = unrecorded
		if unrecorded == nil {
			outcomes[i] = result.([]error)[inRecord]
		}
	}
	appended.Wait()
	marking.Join()
	for _, i := range namesakes {
		outcomes[i] = cmp.Or(unrecorded, outcomes[i])
	}
	return outcomes
}

// deletedAmong returns the partitions of deleted topics that have the names of some partitions, and the
// positions of those. Their tables must learn how the transactions that were open at the deletion end.
func deletedAmong(image *metadata.Image, partitions []txn.Partition) (deleted []metadata.PartitionID, positions []int) {
	for i, p := range partitions {
		for _, topic := range image.DeletedNamed(p.Topic) {
			if topic.Has(p.Index) {
				deleted = append(deleted, topic.PartitionID(p.Index))
				positions = append(positions, i)
			}
		}
	}
	return deleted, positions
}

// markOffsets has a group coordinator write the marker, so that its offsets follow its log.
func markOffsets(ctx context.Context, to groups.Handle, marker batch.Marker, terms producer.Terms) error {
	_, err := coordinator.Ask[struct{}](ctx, to, (*group.Machine).Mark, journal.Write{Marker: &marker, Terms: terms})
	if err != nil && !errors.Is(err, kerr.InvalidProducerEpoch) && !errors.Is(err, kerr.TransactionCoordinatorFenced) {
		return partition.ErrNotLeader
	}
	return err
}
