package state

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tarnlog/tarn/cluster/state/metadata"
)

// unnamedPrefix, with its id, names a topic whose records were recovered without its name.
const unnamedPrefix = "recovered-"

// restoreTopics brings the diskless topics up to date with what the notes say of them.
func (r *replay) restoreTopics(all []*Notes) error {
	for _, notes := range all {
		for _, note := range notes.Topics {
			if notes.AsOf <= r.applied {
				continue
			}
			if err := r.restoreTopic(notes.AsOf, note); err != nil {
				return fmt.Errorf("restore the topic %q: %w", note.Name, err)
			}
		}
	}
	return nil
}

func (r *replay) restoreTopic(index uint64, note TopicNote) error {
	if r.Image().Deleted.Get(note.ID) != nil {
		return nil
	}
	if r.Image().Topics.Get(note.ID) == nil {
		if err := r.createTopic(index, note); err != nil {
			return err
		}
	}
	if err := r.growTopic(index, note); err != nil {
		return err
	}
	topic := r.Image().Topics.Get(note.ID)
	if maps.Equal(topic.Configs, note.Configs) && topic.Table == note.Table && topic.Storage() == note.Storage {
		return nil
	}
	configs := &metadata.SetTopicConfigs{Topic: topic.ID, From: topic.Configs, To: note.Configs, Table: note.Table}
	if topic.Storage() != note.Storage {
		configs.Storage = &note.Storage
	}
	if r.changeMetadata(index, configs).Err == nil {
		return nil
	}
	// Another topic has the table, as far as the restored state knows. The other settings still hold.
	configs.Table = topic.Table
	return r.changeMetadata(index, configs).Err
}

// growTopic adds the partitions that a topic lacks as diskless ones, since the note does not say who had their replicas.
func (r *replay) growTopic(index uint64, note TopicNote) error {
	topic := r.Image().Topics.Get(note.ID)
	more := note.Partitions - len(topic.Partitions)
	if more <= 0 {
		return nil
	}
	if storage := topic.Storage(); !storage.Diskless {
		storage.Diskless = true
		change := &metadata.SetTopicConfigs{Topic: topic.ID, From: topic.Configs, To: topic.Configs, Table: topic.Table, Storage: &storage}
		if err := r.changeMetadata(index, change).Err; err != nil {
			return err
		}
	}
	growth := &metadata.AddPartitions{Topic: topic.ID, From: len(topic.Partitions), Replicas: make([]metadata.NodeSet, more)}
	return r.changeMetadata(index, metadata.Restored{Change: growth}).Err
}

func (r *replay) createTopic(index uint64, note TopicNote) error {
	// Names are unique, so an older topic of this name had been deleted. That does not follow if the
	// note is from a cluster that was recovered in between, and may have forgotten the older topic.
	if older := r.Image().Topic(note.Name); older != nil && EraStart(index) == EraStart(max(r.applied, older.Created)) {
		if err := r.changeMetadata(index, &metadata.DeleteTopic{Topic: older.ID}).Err; err != nil {
			return err
		}
	}
	if r.Image().CheckNewTopicName(note.Name) != nil {
		note.Name = unnamedPrefix + note.ID.String()
	}
	creation := &metadata.CreateTopic{ID: note.ID, Name: note.Name, Diskless: true, Replicas: make([]metadata.NodeSet, note.Partitions)}
	if note.Origin != nil && r.Image().Mirrors[note.Origin.Mirror] != nil { // Otherwise nothing could promote it.
		creation.Origin = note.Origin
	}
	return r.changeMetadata(index, metadata.Restored{Change: creation}).Err
}

// restoreUnnamedTopics makes room for the pending batches whose topics or partitions no note describes,
// because their objects have format 1, or because the object with the note is lost. Otherwise such a
// batch's topic was deleted.
func (r *replay) restoreUnnamedTopics() error {
	partitions := map[metadata.TopicID]int{}
	for _, o := range r.pending {
		for _, b := range o.Batches {
			if (o.Notes == nil || r.someLost) && r.Image().Partition(b.Partition) == nil {
				partitions[b.Partition.Topic] = max(partitions[b.Partition.Topic], int(b.Partition.Index)+1)
			}
		}
	}
	byID := func(a, b metadata.TopicID) int { return slices.Compare(a[:], b[:]) }
	for _, id := range slices.SortedFunc(maps.Keys(partitions), byID) {
		// Its retention is not known either, so it keeps everything.
		note := TopicNote{ID: id, Name: unnamedPrefix + id.String(), Configs: map[string]string{"retention.ms": "-1"}}
		note.Storage.Diskless = true
		if topic := r.Image().Topics.Get(id); topic != nil {
			note = NoteOf(topic)
		}
		note.Partitions = partitions[id]
		if err := r.restoreTopic(r.reached, note); err != nil {
			return fmt.Errorf("restore the topic with id %s: %w", id, err)
		}
	}
	return nil
}
