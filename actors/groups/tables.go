package groups

import (
	"slices"

	"github.com/tarnlog/tarn/actors/supervisor"
	"github.com/tarnlog/tarn/cluster/coordinator/group"
	"github.com/tarnlog/tarn/cluster/lag"
	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// Each table shows as an empty group whose offsets are its cursors. No coordinator stores it: it is
// made from the metadata by the broker that would coordinate a group of that name.

// tablesCoordinated lists the topics whose tables' groups fall to this broker. Until there is an
// offsets topic, they all fall to the first.
func (g *Groups) tablesCoordinated(view *supervisor.View) (topics []*metadata.Topic) {
	brokers := view.LiveBrokers()
	standsIn := view.Topic(metadata.OffsetsTopic) == nil && len(brokers) > 0 && brokers[0].ID == g.node.ID
	for topic := range view.TopicsWithTables() {
		if standsIn || In(view).Of(lag.TableGroupPrefix+topic.Table).Err == nil {
			topics = append(topics, topic)
		}
	}
	return topics
}

// tableOf returns the topic whose table a group stands for, or nil.
func (g *Groups) tableOf(id string) *metadata.Topic {
	if !lag.IsTableGroup(id) {
		return nil
	}
	return g.node.View().TopicOfTable(id[len(lag.TableGroupPrefix):])
}

// tableCursor returns the offset of a table's group in a partition. That is -1 until a classic partition's body has
// begun: it seems to start at 0 meanwhile, and all before the partition's real start would count as lost.
func (g *Groups) tableCursor(topic *metadata.Topic, partition int32) int64 {
	id := topic.PartitionID(partition)
	index, _ := g.node.State.StoredIndex(id)
	progress := g.node.State.Image().Progress // No older than the index, which follows it.
	_, reported := progress.Lookup(topic.ID)
	if topic.Partitions[partition].Mode() == metadata.Classic && !index.Copying.Begun && !reported {
		return -1
	}
	return int64(index.TableCursor(progress, id).Committed)
}

func (g *Groups) listTables(filter group.Filter) (listings []group.Listing) {
	if filter.Selects(group.Empty, group.ClassicType) {
		for _, topic := range g.tablesCoordinated(g.node.View()) {
			listings = append(listings, group.Listing{Group: lag.TableGroupPrefix + topic.Table, State: group.Empty, Type: group.ClassicType})
		}
	}
	return listings
}

// tableOffsets answers as group.Machine's Fetch does.
func (g *Groups) tableOffsets(topic *metadata.Topic, request group.FetchRequest) []group.Offset {
	asked := slices.Clip(request.Partitions)
	for i := int32(0); request.All && topic.Has(i); i++ {
		asked = append(asked, group.TopicPartition{Topic: topic.Name, Partition: i})
	}
	offsets := make([]group.Offset, len(asked))
	for i, p := range asked {
		offsets[i] = group.Offset{TopicPartition: p, Position: group.Position{Offset: -1, LeaderEpoch: -1}}
		if p.Topic == topic.Name && topic.Has(p.Partition) {
			offsets[i].TopicID, offsets[i].Offset = topic.ID, g.tableCursor(topic, p.Partition)
		}
	}
	return offsets
}
