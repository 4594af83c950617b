// Package outline finds out, for the tracker of lag, where partitions begin and end and how old their records are.
// It asks a classic partition's leader, reads a diskless one's index, and does both for one that is offloaded.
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
	view := o.Node.View()
	var diskless []metadata.PartitionID
	ofLeaders, bodies := Lookups{}, map[metadata.PartitionID]offloaded{}
	for id, offsets := range lookups {
		switch p := view.Partition(id); {
		case p == nil:
		case p.Mode() == metadata.Diskless:
			diskless = append(diskless, id)
		case p.Leader == metadata.NoNode:
		case p.Copy == metadata.Offloaded:
			index, _ := o.Node.State.Index(id)
			bodies[id] = offloaded{index: index, uploading: !view.TopicByID(id.Topic).UploadsPaused()}
			ofLeaders[id] = bodies[id].leaderLookups(offsets)
		default:
			ofLeaders[id] = offsets
		}
	}

	var mu sync.Mutex
	var toJoin []metadata.PartitionID
	outlines, logs := make(map[metadata.PartitionID]lag.Outline, len(lookups)), map[metadata.PartitionID]lag.Outline{}
	take := func(id metadata.PartitionID, outline lag.Outline) {
		mu.Lock()
		defer mu.Unlock()
		outlines[id] = outline
	}
	asked := parallel.Unlimited()
	asked.Run(func() { o.askLeaders(ctx, view, ofLeaders, take) })
	o.inLanes(ctx, diskless, func(ctx context.Context, id metadata.PartitionID, reads *int) {
		if outline, exists := o.outlineBody(ctx, id, lookups[id], reads); exists {
			take(id, outline)
		}
	})
	asked.Join()

	for id := range bodies {
		if log, answered := outlines[id]; answered {
			toJoin, logs[id] = append(toJoin, id), log
		}
	}
	o.inLanes(ctx, toJoin, func(ctx context.Context, id metadata.PartitionID, reads *int) {
		take(id, o.join(ctx, bodies[id], logs[id], lookups[id], reads))
	})
	return outlines
}

// askLeaders has each partition's leader outline its log.
func (o *Outliner) askLeaders(ctx context.Context, view *supervisor.View, lookups Lookups, take func(metadata.PartitionID, lag.Outline)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	byLeader := map[metadata.NodeID][]metadata.PartitionID{}
	for id := range lookups {
		leader := view.Partition(id).Leader
		byLeader[leader] = append(byLeader[leader], id)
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
	asked.Join()
}

// inLanes shares out work that may read the object store, and waits for it. Each lane counts its own reads.
func (o *Outliner) inLanes(ctx context.Context, ids []metadata.PartitionID, work func(ctx context.Context, id metadata.PartitionID, reads *int)) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	lanes := parallel.Unlimited()
	for lane := range min(o.Lanes, len(ids)) {
		lanes.Run(func() {
			reads := o.ReadsPerLane
			for i := lane; i < len(ids); i += o.Lanes {
				work(ctx, ids[i], &reads)
			}
		})
	}
	lanes.Join()
}

// outlineBody outlines a diskless partition from its index, and looks up offsets for as long as reads are left.
func (o *Outliner) outlineBody(ctx context.Context, id metadata.PartitionID, offsets []batch.Offset, reads *int) (lag.Outline, bool) {
	index, exists := o.Node.State.Index(id)
	outline := lag.OutlineIndex(index)
	outline.Notes = lag.NotesOf(o.Node.State.Image(), id)
	if len(offsets) > 0 { // The answers are all that is wanted, and may correct the mark of the start.
		outline.Marks = o.lookUpInBody(ctx, index, outline.Notes, offsets, reads)
	}
	return outline, exists
}

// lookUpInBody looks up offsets, which are in order, for as long as reads are left.
func (o *Outliner) lookUpInBody(ctx context.Context, index sequencer.Index, notes lag.Notes, offsets []batch.Offset, reads *int) []lag.Mark {
	marks := o.markBatches(ctx, index, offsets, reads)
	if notes.Transactions {
		o.skipAborted(ctx, index, marks, reads)
	}
	return marks
}

// spread picks no more than so many offsets, evenly, so that they also date those between.
func spread(offsets []batch.Offset, most int) []batch.Offset {
	picked := make([]batch.Offset, min(len(offsets), most))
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
				m := &msg.Outline{Lookups: spread(lookups[id], msg.MaxLookups)}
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
		offsets, _ := cbor.Marshal(spread(lookups[id], msg.MaxLookups)) // Numbers cannot fail.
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

// markBatches dates the batches at offsets, which are in order, for as long as reads are left.
func (o *Outliner) markBatches(ctx context.Context, index sequencer.Index, offsets []batch.Offset, reads *int) (marks []lag.Mark) {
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
