// Package outline finds out, for the tracker of lag, where partitions begin and end and how old their records are.
// It asks a classic partition's leader, and reads a diskless one's index.
package outline

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/local"
	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/bucket"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/parallel"
	"github.com/tarnlog/tarn/cluster/state/metadata"
	"github.com/tarnlog/tarn/cluster/state/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

// Lookups has the partitions to outline, each with the offsets, in order, whose age is wanted.
type Lookups = map[metadata.PartitionID][]batch.Offset

// Outliner is safe for concurrent use.
type Outliner struct {
	Node   *local.Node
	Reader *bucket.Reader // Nil if diskless storage is off.
	// Lanes is how many reads of the object store a call has out at once, and ReadsPerLane how many it makes
	// in each lane. Ages beyond that are estimated.
	Lanes, ReadsPerLane int
}

const (
	// outlineTag is a tagged field on a partition of OffsetForLeaderEpoch, far above Kafka's own. In a
	// request it has the offsets to look up, and in the reply a lag.Outline; both in CBOR.
	outlineTag           = 10_000
	maxLookupBytes       = 9 * (msg.MaxLookups + 1)
	partitionsPerOutline = 128
	timeout              = 3 * time.Second
)

// Outline outlines partitions wherever they are led. It leaves out those that do not answer.
func (o *Outliner) Outline(ctx context.Context, lookups Lookups) map[metadata.PartitionID]lag.Outline {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	view, outlines := o.Node.View(), make(map[metadata.PartitionID]lag.Outline, len(lookups))
	var mu sync.Mutex
	take := func(id metadata.PartitionID, outline lag.Outline) {
		mu.Lock()
		defer mu.Unlock()
		outlines[id] = outline
	}
	var inBucket []metadata.PartitionID
	byLeader := map[metadata.NodeID][]metadata.PartitionID{}
	for id := range lookups {
		if p := view.Partition(id); p != nil && p.Mode() == metadata.Diskless {
			inBucket = append(inBucket, id)
		} else if p != nil && p.Leader != metadata.NoNode {
			byLeader[p.Leader] = append(byLeader[p.Leader], id)
		}
	}
	asked := parallel.Unlimited()
	for leader, ids := range byLeader {
		asked.Run(func() {
			if leader == o.Node.ID {
				outlineLocal(ctx, view, ids, lookups, take)
				return
			}
			slices.SortFunc(ids, metadata.ComparePartitions)
			for some := range slices.Chunk(ids, partitionsPerOutline) {
				o.outlineAt(ctx, view, leader, some, lookups, take)
			}
		})
	}
	for lane := range min(o.Lanes, len(inBucket)) {
		asked.Run(func() {
			reads := o.ReadsPerLane
			for i := lane; i < len(inBucket); i += o.Lanes {
				if outline, exists := o.outlineBody(ctx, inBucket[i], lookups[inBucket[i]], &reads); exists {
					take(inBucket[i], outline)
				}
			}
		})
	}
	asked.Join()
	return outlines
}

// outlineBody outlines a diskless partition from its index, and looks up offsets for as long as reads are left.
func (o *Outliner) outlineBody(ctx context.Context, id metadata.PartitionID, offsets []batch.Offset, reads *int) (lag.Outline, bool) {
	index, exists := o.Node.State.Index(id)
	outline := lag.OutlineIndex(index)
	outline.Notes = lag.NotesOf(o.Node.State.Image(), id)
	if len(offsets) == 0 {
		return outline, exists
	}
	// The answers are all that is wanted, and may correct the mark of the start.
	outline.Marks = o.markDiskless(ctx, index, offsets, reads)
	if outline.Notes.Transactions {
		o.skipAborted(ctx, index, outline.Marks, reads)
	}
	return outline, exists
}

// spread picks as many offsets as one request may name, evenly, so that they also date those between.
func spread(offsets []batch.Offset) []batch.Offset {
	picked := make([]batch.Offset, min(len(offsets), msg.MaxLookups))
	for i := range picked {
		picked[i] = offsets[i*len(offsets)/len(picked)]
	}
	return picked
}

func outlineLocal(ctx context.Context, v *supervisor.View, ids []metadata.PartitionID, lookups Lookups, take func(metadata.PartitionID, lag.Outline)) {
	answers := parallel.Unlimited()
	for _, id := range ids {
		if p, err := v.TopicByID(id.Topic).Partition(id.Index); err == nil {
			answers.Run(func() {
				m := &msg.Outline{Lookups: spread(lookups[id])}
				if outline, err := msg.Ask(ctx, p, m, &m.Reply); err == nil {
					take(id, outline)
				}
			})
		}
	}
	answers.Join()
}

func (o *Outliner) outlineAt(ctx context.Context, view *supervisor.View, leader metadata.NodeID, ids []metadata.PartitionID, lookups Lookups, take func(metadata.PartitionID, lag.Outline)) {
	request := &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: int32(o.Node.ID)}
	for i, id := range ids {
		if i == 0 || id.Topic != ids[i-1].Topic {
			request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: view.Topics.Get(id.Topic).Name})
		}
		epoch := int32(view.Partition(id).LeaderEpoch)
		asked := kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: id.Index, CurrentLeaderEpoch: epoch, LeaderEpoch: epoch}
		offsets, _ := cbor.Marshal(spread(lookups[id])) // Numbers cannot fail.
		asked.UnknownTags.Set(outlineTag, offsets)
		last := &request.Topics[len(request.Topics)-1]
		last.Partitions = append(last.Partitions, asked)
	}
	response, err := o.Node.AskBroker(ctx, leader, request)
	if err != nil {
		return
	}
	for _, answers := range response.(*kmsg.OffsetForLeaderEpochResponse).Topics {
		for _, answer := range answers.Partitions {
			id, err := view.FindPartition(answers.Topic, answer.Partition)
			var outline lag.Outline
			if err == nil && slices.Contains(ids, id) && cbor.Unmarshal(outlineField(answer.UnknownTags), &outline) == nil {
				take(id, outline)
			}
		}
	}
}

func outlineField(tags kmsg.Tags) (field []byte) {
	tags.Each(func(key uint32, value []byte) {
		if key == outlineTag {
			field = value
		}
	})
	return field
}

// Answer gives another broker's tracker the outlines that it asked for, of partitions whose
// epochs were answered. The reply has the request's topics and partitions, in their order.
func Answer(ctx context.Context, v *supervisor.View, request *kmsg.OffsetForLeaderEpochRequest, response *kmsg.OffsetForLeaderEpochResponse) {
	lookups, fields := Lookups{}, map[metadata.PartitionID]*kmsg.Tags{}
	var ids []metadata.PartitionID
	for i, topic := range request.Topics {
		for j, asked := range topic.Partitions {
			field, answer := outlineField(asked.UnknownTags), &response.Topics[i].Partitions[j]
			if len(field) == 0 || len(field) > maxLookupBytes || answer.ErrorCode != 0 || len(ids) == partitionsPerOutline {
				continue
			}
			var offsets []batch.Offset
			if id, err := v.FindPartition(topic.Topic, asked.Partition); err == nil && fields[id] == nil && cbor.Unmarshal(field, &offsets) == nil {
				ids, lookups[id], fields[id] = append(ids, id), offsets, &answer.UnknownTags
			}
		}
	}
	outlineLocal(ctx, v, ids, lookups, func(id metadata.PartitionID, outline lag.Outline) {
		field, _ := cbor.Marshal(outline) // Numbers cannot fail.
		fields[id].Set(outlineTag, field)
	})
}

// markDiskless looks up offsets, which are in order, for as long as reads are left.
func (o *Outliner) markDiskless(ctx context.Context, index sequencer.Index, offsets []batch.Offset, reads *int) (marks []lag.Mark) {
	for len(offsets) > 0 && *reads > 0 && o.Reader != nil {
		extent, ok := index.Extents.From(offsets[0]).First()
		if !ok {
			break
		}
		count, _ := slices.BinarySearch(offsets, extent.End)
		within := offsets[:count]
		offsets = offsets[count:]
		if extent.Object.Packed() || extent.Marker != nil {
			if extent.Marker == nil {
				*reads--
			}
			err := o.Reader.Visit(ctx, extent, func(row packed.Row) bool {
				for ; len(within) > 0 && within[0] < row.End(); within = within[1:] {
					marks = append(marks, lag.MarkOf(within[0], row.Batch, row.End()))
				}
				return len(within) > 0
			})
			if err != nil {
				continue
			}
		}
		for _, offset := range within { // The index says all about a batch in the WAL.
			marks = append(marks, lag.Mark{Offset: offset, Ms: extent.MaxTimestamp})
		}
	}
	return marks
}

// skipAborted makes marks pass over aborted records and markers, which a batch's header alone cannot.
func (o *Outliner) skipAborted(ctx context.Context, index sequencer.Index, marks []lag.Mark, reads *int) {
	for i := range marks {
		mark := &marks[i]
		next := o.Reader.NextRecord(ctx, index, mark.Offset, reads)
		if next > mark.Offset {
			mark.SkipTo = max(mark.SkipTo, next)
		}
	}
}
