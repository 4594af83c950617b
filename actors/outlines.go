package actors

import (
	"context"
	"slices"
	"sync"

	"github.com/fxamacker/cbor/v2"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tarnlog/tarn/actors/msg"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/metadata"
	"github.com/tarnlog/tarn/cluster/sequencer"
	"github.com/tarnlog/tarn/storage/batch"
	"github.com/tarnlog/tarn/storage/packed"
)

const (
	// outlineTag is a tagged field on a partition of OffsetForLeaderEpoch, far above Kafka's own. In a
	// request it has the offsets to look up, and in the reply a lag.Outline; both in CBOR.
	outlineTag           = 10_000
	maxLookupBytes       = 9 * (msg.MaxLookups + 1)
	partitionsPerOutline = 128
	// extentsPerRound bounds the reads of the object store in one round of the tracker.
	extentsPerRound = 16
)

// outlines outlines partitions wherever they are led. It leaves out those that do not answer.
func (s *System) outlines(ctx context.Context, lookups map[metadata.PartitionID][]batch.Offset) map[metadata.PartitionID]lag.Outline {
	ctx, cancel := context.WithTimeout(ctx, trackingTimeout)
	defer cancel()
	view, outlines := s.View(), make(map[metadata.PartitionID]lag.Outline, len(lookups))
	var mu sync.Mutex
	take := func(id metadata.PartitionID, outline lag.Outline) {
		mu.Lock()
		defer mu.Unlock()
		outlines[id] = outline
	}
	var diskless []metadata.PartitionID
	byLeader := map[metadata.NodeID][]metadata.PartitionID{}
	for id := range lookups {
		if p := view.Partition(id); p != nil && view.Topics.Get(id.Topic).Diskless {
			diskless = append(diskless, id)
		} else if p != nil && p.Leader != metadata.NoNode {
			byLeader[p.Leader] = append(byLeader[p.Leader], id)
		}
	}
	var asked sync.WaitGroup
	for leader, ids := range byLeader {
		asked.Go(func() {
			if leader == s.id {
				view.outlineLocal(ctx, ids, lookups, take)
				return
			}
			slices.SortFunc(ids, metadata.ComparePartitions)
			for some := range slices.Chunk(ids, partitionsPerOutline) {
				s.outlineAt(ctx, view, leader, some, lookups, take)
			}
		})
	}
	reads := extentsPerRound
	for _, id := range diskless {
		if index, exists := s.state.Index(id); exists {
			outline := lag.OutlineIndex(index)
			outline.Notes = lag.NotesOf(s.state.Image(), id)
			marks := s.markDiskless(ctx, index, lookups[id], &reads)
			if outline.Notes.Transactions {
				s.skipAborted(ctx, index, marks, &reads)
			}
			if len(lookups[id]) > 0 { // The answers are all that is wanted, and may correct the mark of the start.
				outline.Marks = marks
			}
			take(id, outline)
		}
	}
	asked.Wait()
	return outlines
}

// spread picks as many offsets as one request may name, evenly, so that they also date those between.
func spread(offsets []batch.Offset) []batch.Offset {
	picked := make([]batch.Offset, min(len(offsets), msg.MaxLookups))
	for i := range picked {
		picked[i] = offsets[i*len(offsets)/len(picked)]
	}
	return picked
}

func (v *View) outlineLocal(ctx context.Context, ids []metadata.PartitionID, lookups map[metadata.PartitionID][]batch.Offset, take func(metadata.PartitionID, lag.Outline)) {
	var answers sync.WaitGroup
	for _, id := range ids {
		if p, err := v.TopicByID(id.Topic).Partition(id.Index); err == nil {
			answers.Go(func() {
				m := &msg.Outline{Lookups: spread(lookups[id])}
				if outline, err := msg.Ask(ctx, p.ref, m, &m.Reply); err == nil {
					take(id, outline)
				}
			})
		}
	}
	answers.Wait()
}

func (s *System) outlineAt(ctx context.Context, view *View, leader metadata.NodeID, ids []metadata.PartitionID, lookups map[metadata.PartitionID][]batch.Offset, take func(metadata.PartitionID, lag.Outline)) {
	request := &kmsg.OffsetForLeaderEpochRequest{Version: 4, ReplicaID: int32(s.id)}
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
	response, err := s.askBroker(ctx, leader, request)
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

// AddOutlines gives another broker's tracker the outlines that it asked for, of partitions whose
// epochs were answered. The reply has the request's topics and partitions, in their order.
func (v *View) AddOutlines(ctx context.Context, request *kmsg.OffsetForLeaderEpochRequest, response *kmsg.OffsetForLeaderEpochResponse) {
	lookups, fields := map[metadata.PartitionID][]batch.Offset{}, map[metadata.PartitionID]*kmsg.Tags{}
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
	v.outlineLocal(ctx, ids, lookups, func(id metadata.PartitionID, outline lag.Outline) {
		field, _ := cbor.Marshal(outline) // Numbers cannot fail.
		fields[id].Set(outlineTag, field)
	})
}

// markDiskless looks up offsets, which are in order, for as long as reads are left.
func (s *System) markDiskless(ctx context.Context, index sequencer.Index, offsets []batch.Offset, reads *int) (marks []lag.Mark) {
	for len(offsets) > 0 && *reads > 0 && s.env.Reader != nil {
		extent, ok := index.Extents.From(offsets[0]).First()
		if !ok {
			break
		}
		count, _ := slices.BinarySearch(offsets, extent.End)
		within := offsets[:count]
		if offsets = offsets[count:]; extent.Object.Packed() || extent.Marker != nil {
			if extent.Marker == nil {
				*reads--
			}
			err := s.env.Reader.Visit(ctx, extent, func(row packed.Row) bool {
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
func (s *System) skipAborted(ctx context.Context, index sequencer.Index, marks []lag.Mark, reads *int) {
	for i := range marks {
		mark := &marks[i]
		next := s.env.Reader.NextRecord(ctx, index, mark.Offset, reads)
		if next > mark.Offset {
			mark.SkipTo = max(mark.SkipTo, next)
		}
	}
}
